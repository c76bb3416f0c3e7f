// Keys. An element with `data-shortcut` is pressed or focused by it, and j and k walk `data-row`s.
import { show } from './dialog.js';
import { h } from './dom.js';

const FOCUSABLE = 'a[href], button:enabled';
const HELP = [
  ['g s', 'Sandboxes'],
  ['g n', 'Snapshots'],
  ['g d', 'Drives'],
  ['g i', 'Images'],
  ['g p', 'Approvals'],
  ['g u', 'Usage'],
  ['g a', 'Audit log'],
  ['g t', 'Tokens'],
  ['/', 'Search, or type a command'],
  ['c', 'Create'],
  ['j k', 'Next and previous row'],
  ['[ ]', 'Previous and next page'],
  ['1 … 8', "A sandbox's tabs"],
  ['p', 'Choose a project'],
  ['t', 'Light or dark'],
  ['Ctrl `', 'Leave the terminal'],
];

export function showShortcuts() {
  const rows = HELP.map(([keys, meaning]) => {
    const caps = keys.split(' ').map((key) => (key === '…' ? key : h('kbd', {}, key)));
    return h('div', {}, h('dt', {}, meaning), h('dd', {}, caps));
  });
  show('Keyboard shortcuts', h('dl', { class: 'shortcuts' }, rows));
}

/** @param {number} step */
function walkRows(step) {
  const rows = [...document.querySelectorAll('main [data-row]')].filter(
    (row) => row.checkVisibility() && row.querySelector(FOCUSABLE),
  );
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  const target = rows[at < 0 ? 0 : at + step]?.querySelector(FOCUSABLE);
  if (target instanceof HTMLElement) target.focus();
}

/** @param {string} keys */
function press(keys) {
  const targets = document.querySelectorAll(`[data-shortcut="${CSS.escape(keys)}"]`);
  const target = [...targets].find((it) => it.checkVisibility());
  if (!(target instanceof HTMLElement)) return false;
  target.focus();
  if (target.matches('a, button')) target.click();
  return true;
}

export function listenForShortcuts() {
  let prefix = '';
  addEventListener('keydown', (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (!(target instanceof HTMLElement) || document.querySelector('dialog[open]')) return;
    if (target.matches('input:not([type=checkbox], [type=radio]), textarea, select')) {
      if (key === 'Escape' && !target.closest('.terminal')) target.blur();
      return;
    }
    const keys = prefix + key;
    prefix = keys === 'g' ? 'g ' : '';
    if (keys === 'j' || keys === 'k') walkRows(keys === 'j' ? 1 : -1);
    else if (press(keys)) event.preventDefault();
  });
}
