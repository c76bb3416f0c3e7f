// Buttons and fields.
import { h } from './dom.js';
import { icon } from './icons.js';
import { refresh } from './poll.js';
import { toastFailure } from './toast.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {import('./dom.js').Props} Props */

/** @param {Child} label @param {() => unknown} onclick @param {Props} props */
export const button = (label, onclick, props = {}) =>
  h('button', { type: 'button', onclick, ...props }, label);

/**
 * A button that is busy until `work` is done, reports its failure, and refreshes the page.
 * It is not disabled meanwhile, which would lose the focus.
 * @param {Child} label @param {() => Promise<unknown>} work @param {Props} props
 */
export function action(label, work, props = {}) {
  /** @param {{currentTarget: HTMLElement}} event */
  async function onclick({ currentTarget: self }) {
    if (self.ariaBusy) return;
    self.ariaBusy = 'true';
    await work().catch(toastFailure);
    self.ariaBusy = null;
    refresh();
  }
  return h('button', { type: 'button', onclick, ...props }, label);
}

/**
 * What `c` does on a page.
 * @param {string} label @param {() => unknown} onclick
 */
export const createButton = (label, onclick) =>
  button([icon('plus'), label], onclick, { class: 'primary', 'data-shortcut': 'c' });

/** @param {Props} props */
export const input = (props) =>
  h('input', { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...props });

/**
 * For the name of a sandbox, drive or token.
 * @param {Props} props
 */
export const nameInput = (props = {}) =>
  input({
    name: 'name',
    maxlength: 128,
    pattern: '[\\w\\-]+',
    title: 'Letters, digits, - and _',
    ...props,
  });

/**
 * @param {[value: string | number, label: string][]} choices @param {unknown} chosen
 * @param {Props} props
 */
export const select = (choices, chosen, props) =>
  h(
    'select',
    props,
    choices.map(([value, label]) => h('option', { value, selected: value === chosen }, label)),
  );

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export const field = (label, control, hint) =>
  h(
    'div',
    { class: 'field' },
    h('label', {}, h('span', {}, label), control),
    hint && h('small', {}, hint),
  );

/** @param {string} label @param {Props} props */
export const checkbox = (label, props) =>
  h('label', { class: 'check' }, h('input', { type: 'checkbox', ...props }), label);

/**
 * What `/` goes to.
 * @param {string} label @param {string} value @param {(text: string) => void} onChange
 */
export function searchBox(label, value, onChange) {
  const box = input({
    type: 'search',
    value,
    placeholder: label,
    'aria-label': label,
    'data-shortcut': '/',
    oninput: () => onChange(box.value.trim()),
  });
  return h('div', { class: 'search' }, icon('search'), box, h('kbd', {}, '/'));
}

/** @param {string} text */
export const copyButton = (text) =>
  // There is none on a page that came without TLS from another machine.
  navigator.clipboard &&
  h(
    'button',
    {
      type: 'button',
      onclick: ({ currentTarget: self }) =>
        navigator.clipboard.writeText(text).then(() => (self.textContent = 'Copied'), toastFailure),
    },
    'Copy',
  );
