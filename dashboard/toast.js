// Messages about what an action did.
import { h } from './dom.js';
import { explain } from './widgets.js';

const SHOWN_MS = 5000;
const SHOWN_MAX = 4;

export const toasts = h('div', { class: 'toasts', role: 'status' });

/** @param {HTMLElement} node */
function add(node) {
  [...toasts.children].find((it) => it.textContent === node.textContent)?.remove();
  toasts.append(node);
  if (toasts.children.length > SHOWN_MAX) toasts.firstChild?.remove();
}

/** @param {string} text */
export function toast(text) {
  const node = h('div', { class: 'toast' }, text);
  add(node);
  setTimeout(() => node.remove(), SHOWN_MS);
}

/**
 * It stays until it is dismissed.
 * @param {unknown} error
 */
export function toastFailure(error) {
  if (error instanceof DOMException && error.name === 'AbortError') return;
  /** @type {HTMLElement} */
  const dismiss = h('button', { class: 'quiet', onclick: () => node.remove() }, 'Dismiss');
  const node = h('div', { class: 'toast bad' }, explain(error), dismiss);
  add(node);
}
