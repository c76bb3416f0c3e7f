// The project, the menu, and who is signed in.
import { OWN, send } from './api.js';
import { action, button, select } from './controls.js';
import { h } from './dom.js';
import { icon } from './icons.js';
import { describeIsolation } from './isolation.js';
import { href } from './route.js';
import { dropSecret, readSecret } from './secret.js';
import { sectionsFor } from './sections.js';
import { showShortcuts } from './shortcuts.js';
import { switchTheme } from './theme.js';
import { badge, muted } from './widgets.js';

/** @typedef {import('./route.js').Route} Route */

const RIGHTS = { read: 'read-only', write: 'read and write', admin: 'admin', metrics: 'metrics' };

async function signOut() {
  const secret = readSecret();
  try {
    await send('DELETE', `${OWN}/dashboard/sign-in`);
  } finally {
    dropSecret(secret, '');
  }
}

/** @param {Project[]} projects @param {Route} route */
function switcher(projects, route) {
  const choice = select(
    projects.map(({ name }) => [name, name]),
    route.project,
    {
      'aria-label': 'Project',
      'data-shortcut': 'p',
      // Made again for each, since a field that was used no longer follows its attributes.
      'data-key': route.project,
      onchange: (event) => (location.hash = href([event.target.value, route.section])),
    },
  );
  return h('label', { class: 'switcher' }, h('span', {}, 'Project'), choice);
}

/** @param {Status} status @param {Route} route @param {number} waiting */
const menu = (status, route, waiting) =>
  sectionsFor(status).map(({ id, label, key }) =>
    h(
      'a',
      {
        href: href([route.project, id]),
        'aria-current': id === route.section && 'page',
        'data-shortcut': `g ${key}`,
      },
      icon(id),
      label,
      id === 'approvals' && waiting > 0 && badge(waiting, 'warn'),
    ),
  );

/** @param {import('./shell.js').Server} server @param {Route} route */
export function sidebar({ status, projects, approvals }, route) {
  const own = projects.find(({ name }) => name === route.project)?.isolation ?? status.isolation;
  const isolation = describeIsolation(own, own === status.isolation ? status.engine : undefined);
  /** @param {string} label @param {string} [key] */
  const tool = (label, key) => ({
    class: 'quiet',
    title: label,
    'aria-label': label,
    'data-shortcut': key,
  });
  return [
    h(
      'a',
      { class: 'brand', href: href([route.project, 'sandboxes']) },
      h('img', { src: '/dashboard/logo.svg', alt: '', width: 26, height: 26 }),
      h('strong', {}, 'Sandlot'),
      muted(status.version),
    ),
    switcher(projects, route),
    h('nav', { 'aria-label': 'Sections' }, menu(status, route, approvals.length)),
    h('p', { class: 'isolation' }, h('strong', {}, isolation.label), muted(isolation.meaning)),
    h(
      'div',
      { class: 'account' },
      h('p', {}, h('strong', {}, status.token.name || 'Token'), muted(RIGHTS[status.token.kind])),
      button(icon('theme'), switchTheme, tool('Light or dark', 't')),
      button(icon('keyboard'), showShortcuts, tool('Keyboard shortcuts', '?')),
      action(icon('leave'), signOut, tool('Sign out')),
    ),
  ];
}
