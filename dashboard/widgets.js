// The pieces that views are made of. None holds state, so all can be patched.
import { messageOf } from './api.js';
import { h } from './dom.js';
import { dateTime, relative } from './format.js';
import { icon } from './icons.js';
import { untrusted } from './untrusted.js';

/** @typedef {import('./dom.js').Child} Child */

/** @param {Child} title @param {Child} summary @param {Child[]} actions */
export const heading = (title, summary, ...actions) =>
  h(
    'header',
    { class: 'heading' },
    h('div', {}, h('h1', {}, title), summary && h('p', { class: 'muted' }, summary)),
    h('div', { class: 'row' }, actions),
  );

/** @param {Child} title @param {Child} actions @param {Child[]} content */
export const panel = (title, actions, ...content) =>
  h(
    'section',
    { class: 'panel' },
    h('header', {}, h('h2', {}, title), h('div', { class: 'row' }, actions)),
    content,
  );

export const loading = () => h('p', { class: 'loading', 'data-key': 'loading' }, 'Loading…');

/**
 * @param {import('./icons.js').IconName} picture @param {string} title @param {Child} text
 * @param {Child[]} more
 */
export const empty = (picture, title, text, ...more) =>
  h(
    'div',
    { class: 'empty', 'data-key': title },
    icon(picture),
    h('h2', {}, title),
    h('p', {}, text),
    more,
  );

/**
 * The API's messages are clauses, and may quote a guest.
 * @param {unknown} error
 */
export const explain = (error) => untrusted(messageOf(error).replace(/^./, (c) => c.toUpperCase()));

/** @param {unknown} error */
export const failure = (error) => empty('warning', 'This cannot be shown', explain(error));

/** @param {'warn' | 'bad'} tone @param {Child[]} text */
export const notice = (tone, ...text) =>
  h('div', { class: `notice ${tone}` }, icon('warning'), h('div', {}, text));

/**
 * A command to type.
 * @param {string} text
 */
export const snippet = (text) => h('code', { class: 'snippet' }, text);

/** @param {Child} text @param {string} [tone] @param {string} [title] */
export const badge = (text, tone = '', title) => h('span', { class: `badge ${tone}`, title }, text);

/** @param {{safe?: boolean}} disk a snapshot or a drive; only a cluster says whether it is safe */
export const unsafeBadge = ({ safe }) =>
  safe === false && badge('not yet safe', 'warn', 'Only one node has all of it so far');

/** @param {Child[]} text */
export const muted = (...text) => h('span', { class: 'muted' }, text);

/** @param {Child[]} text */
export const mono = (...text) => h('code', {}, text);

/** @param {number} time */
export const when = (time) => h('time', { title: dateTime(time) }, relative(time));

/** @param {string} status of a sandbox or a session */
export const statusDot = (status) => h('span', { class: `status ${status}` }, status);

/** @param {[string, Child][]} pairs those without a value are left out */
export const facts = (pairs) =>
  h(
    'dl',
    { class: 'facts' },
    pairs.map(([name, value]) => !!value && h('div', {}, h('dt', {}, name), h('dd', {}, value))),
  );

/** @param {string} label @param {Child} value */
export const figure = (label, value) =>
  h('div', { class: 'figure' }, muted(label), h('strong', {}, value));

/**
 * @template Item
 * @typedef {[title: string, cell: (item: Item) => Child, classes?: string]} Column
 * The classes are `number`, `wide`, `clipped`, `actions`, `extra` for what only a wide screen
 * shows, and `minor` for what a narrow one leaves out.
 */

/**
 * @template Item
 * @param {Column<Item>[]} columns @param {Item[]} items @param {(item: Item) => string} [keyOf]
 */
export function table(columns, items, keyOf) {
  const titles = columns.map(([title, , classes]) =>
    h('th', { class: classes, 'aria-label': !title && 'Actions' }, title),
  );
  const rows = items.map((item) =>
    h(
      'tr',
      { 'data-key': keyOf?.(item), 'data-row': true },
      columns.map(([, cell, classes]) => h('td', { class: classes }, cell(item))),
    ),
  );
  return h(
    'div',
    { class: 'table', 'data-key': 'table' },
    h('table', {}, h('thead', {}, h('tr', {}, titles)), h('tbody', {}, rows)),
  );
}
