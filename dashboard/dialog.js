// Modal dialogs.
import { button } from './controls.js';
import { h, mount } from './dom.js';
import { refresh } from './poll.js';
import { toastFailure } from './toast.js';
import { explain, notice } from './widgets.js';

/** @typedef {import('./dom.js').Child} Child */

/** @param {string} title @param {Child} content */
function open(title, content, classes = '') {
  /** @type {HTMLDialogElement} */
  const dialog = h(
    'dialog',
    { class: classes, 'aria-label': title, onclose: () => dialog.remove() },
    h('h2', {}, title),
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeDialogs = () => document.querySelectorAll('dialog').forEach((it) => it.close());

/** @param {string} title @param {Child} content @param {string} [classes] */
export function show(title, content, classes) {
  const close = button('Close', () => dialog.close());
  const dialog = open(
    title,
    h('div', { class: 'stack' }, content, h('footer', {}, close)),
    classes,
  );
  return dialog;
}

/**
 * A form. If `submit` fails, it stays open with what was typed, and says why.
 * @param {object} wish
 * @param {string} wish.title
 * @param {Child} wish.content
 * @param {string} wish.verb
 * @param {boolean} [wish.destroys] the focus then starts on Cancel
 * @param {(values: Record<string, string>) => Promise<unknown>} wish.submit
 */
export function ask({ title, content, verb, destroys, submit }) {
  const problem = h('div', { role: 'alert' });
  const confirm = h('button', { class: destroys ? 'primary danger' : 'primary' }, verb);
  const cancel = button('Cancel', () => dialog.close(), { autofocus: destroys });

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (confirm.ariaBusy) return;
    confirm.ariaBusy = 'true';
    mount(problem);
    const values = [...new FormData(form)].map(([name, value]) => [name, `${value}`.trim()]);
    try {
      await submit(Object.fromEntries(values));
      dialog.close();
    } catch (error) {
      if (dialog.open) mount(problem, notice('bad', explain(error)));
      else toastFailure(error);
    }
    confirm.ariaBusy = null;
    refresh();
  }

  const footer = h('footer', {}, cancel, confirm);
  const form = h('form', { class: 'stack', onsubmit }, content, problem, footer);
  const dialog = open(title, form);
}
