// Shows text that a guest or a client chose, so that it looks like what it is.
import { h } from './dom.js';

// Controls, what reorders text, what has no ink, and spaces other than the plain one.
export const HIDDEN = /[\p{C}\p{Default_Ignorable_Code_Point}\u2800\ufffc\ufffd]|[^\P{Z} ]/gu;
// Further ones are spelled out all the same, but cost no element.
const MARKS_MAX = 500;

/** @param {string} character */
const spell = (character) =>
  `‹U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}›`;

/** @param {string} text @param {string} kept characters to leave as they are */
export function reveal(text, kept = '') {
  const parts = [];
  let plain = '';
  let from = 0;
  for (const { 0: character, index } of text.matchAll(HIDDEN)) {
    if (kept.includes(character)) continue;
    const shown = { '\n': '↵\n', '\t': '⇥' }[character] ?? spell(character);
    plain += text.slice(from, index);
    from = index + character.length;
    if (parts.length >= 2 * MARKS_MAX) plain += shown;
    else {
      parts.push(plain, h('mark', { class: 'hidden-character' }, shown));
      plain = '';
    }
  }
  return [...parts, plain + text.slice(from)];
}

/**
 * Within a line, whose order it cannot change.
 * @param {string} text
 */
export const untrusted = (text, limit = 1000) =>
  h('bdi', {}, reveal(text.slice(0, limit)), text.length > limit && '…');

/**
 * As a shell would need it, so that the end of each word is plain.
 * @param {string} word
 */
export function quote(word) {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  if (word.includes("'") && !/["$`\\!]/.test(word)) return `"${word}"`;
  return `'${word.replaceAll("'", `'\\''`)}'`;
}

/** @param {string} command @param {string[]} args */
export function commandLine(command, args = []) {
  // Bare, a program named `A=b/c` would read as a variable for the next word.
  const program = quote(command).replace(/^\w+\+?=.*/, "'$&'");
  return [program, ...args.map(quote)].join(' ');
}

/**
 * Undoes the API's `\\` and `\xNN`. Returns undefined if the name is not UTF-8.
 * @param {string} name
 */
export function unescapeName(name) {
  const encoded = name.replace(/\\x(\w\w)|\\\\|%/g, (all, hex) =>
    hex ? `%${hex}` : encodeURIComponent(all[0]),
  );
  try {
    return decodeURIComponent(encoded);
  } catch {
    return undefined;
  }
}
