// What stands in for the dashboard while it cannot be shown.
import { h } from './dom.js';
import { explain, notice, snippet } from './widgets.js';

/** @param {string} title @param {import('./dom.js').Child[]} content */
function gate(title, ...content) {
  document.title = `${title} · Sandlot`;
  const logo = h('img', { src: '/dashboard/logo.svg', alt: '', width: 40, height: 40 });
  return h('main', { class: 'gate stack' }, logo, h('h1', {}, title), content);
}

/** @param {import('./dom.js').Child} reason */
export const signedOut = (reason) =>
  gate(
    'You are signed out',
    reason && notice('warn', reason),
    h('p', {}, 'To sign in to Sandlot, run this in a terminal, and open the link that it prints.'),
    snippet('sandlot dashboard'),
    h('p', { class: 'muted' }, 'The link works once, and acts as your token.'),
  );

/** @param {unknown} error */
export const unreachable = (error) =>
  gate(
    'Waiting for Sandlot',
    notice('warn', explain(error)),
    h('p', {}, 'This page keeps trying. To see what is wrong, run this on the server.'),
    snippet('sandlot doctor'),
  );
