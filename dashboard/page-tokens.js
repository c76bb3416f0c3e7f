// The server's tokens, for an admin.
import { OWN } from './api.js';
import {
  button,
  checkbox,
  copyButton,
  createButton,
  field,
  nameInput,
  select,
} from './controls.js';
import { ask, show } from './dialog.js';
import { h } from './dom.js';
import { DAY } from './format.js';
import { SlicePager } from './pager.js';
import { live } from './poll.js';
import { badge, empty, heading, mono, muted, snippet, table, when } from './widgets.js';

const TOKENS = `${OWN}/tokens`;

/** @type {[string, string][]} */
const KINDS = [
  ['write', 'Read and write'],
  ['read', 'Read only'],
  ['admin', 'Admin, of all projects'],
  ['metrics', 'Metrics only'],
];
/** @type {[number | '', string][]} */
const LIFETIMES = [
  [DAY, 'In a day'],
  [30 * DAY, 'In 30 days'],
  [365 * DAY, 'In a year'],
  ['', 'Never'],
];

/** @param {Token} token */
const isValid = ({ revokedAt, expiresAt = Infinity }) => !revokedAt && expiresAt > Date.now();

/** @param {View} view */
function askCreate(view) {
  const teams = new Set(view.projects.map(({ team }) => team));
  const reaches = /** @type {[string, string][]} */ ([
    ...view.projects.map(({ name }) => [`project:${name}`, `The project ${name}`]),
    ...[...teams].map((name) => [`team:${name}`, `The team ${name}`]),
  ]);
  const reach = select(reaches, `project:${view.project}`, { name: 'reach' });
  const onchange = () => (reach.disabled = ['admin', 'metrics'].includes(kinds.value));
  const kinds = select(KINDS, 'write', { name: 'kind', onchange });
  ask({
    title: 'New token',
    verb: 'Create',
    content: [
      field('Name', nameInput({ required: true }), 'The audit log shows it.'),
      h('div', { class: 'pair' }, field('Kind', kinds), field('Reaches', reach)),
      field('Expires', select(LIFETIMES, 30 * DAY, { name: 'lifetime' })),
    ],
    async submit({ name, kind, lifetime, reach: chosen }) {
      const scope = chosen && Object.fromEntries([chosen.split(':')]);
      const wish = { name, kind, expiresIn: Number(lifetime) || undefined, ...scope };
      const { secret } = await view.api.change('POST', TOKENS, wish);
      show(`The token ${name}`, [
        h('p', {}, 'Copy it now. It is not shown again.'),
        snippet(secret),
        h('div', {}, copyButton(secret)),
      ]);
    },
  });
}

/** @param {View} view @param {Token} token */
function askRevoke(view, { id, name }) {
  const own = id === view.status.token.id && ' You signed in with it, and will be signed out.';
  ask({
    title: `Revoke ${name || id}?`,
    verb: 'Revoke',
    destroys: true,
    content: h('p', {}, 'Its next request is refused, and its terminals end.', own),
    submit: () => view.api.change('DELETE', `${TOKENS}/${id}`),
  });
}

/** @param {Token} token */
const reachOf = ({ scope, project }) =>
  ({ server: 'All projects', team: `The team of ${project}`, project })[scope];

/** @param {Token} token */
const expiry = (token) =>
  token.revokedAt ? badge('revoked', 'bad')
  : !isValid(token) ? badge('expired')
  : muted(token.expiresAt ? when(token.expiresAt) : 'Never');

/** @param {View} view @returns {import('./widgets.js').Column<Token>[]} */
const columns = (view) => [
  [
    'Name',
    ({ id, name }) => [
      h('span', { class: 'name' }, name),
      id === view.status.token.id && [' ', badge('yours', 'info')],
      h('small', {}, mono(id)),
    ],
    'wide',
  ],
  ['Kind', ({ kind }) => badge(kind, kind === 'admin' ? 'warn' : '')],
  ['Reaches', reachOf, 'minor'],
  ['Created', ({ createdAt }) => muted(when(createdAt)), 'minor'],
  ['Expires', expiry, 'minor'],
  [
    '',
    (token) =>
      isValid(token) && button('Revoke', () => askRevoke(view, token), { class: 'danger' }),
    'actions',
  ],
];

/** @param {View} view @returns {Page} */
export function tokensPage(view) {
  const title = 'Tokens';
  const summary = 'What programs and people use to reach this server.';
  const { token } = view.status;
  if (token.kind !== 'admin') {
    const text = `You signed in with the ${token.kind} token ${token.name || token.id}.`;
    const refusal = empty('tokens', 'Only an admin manages tokens', text);
    return { title, node: h('div', { class: 'stack' }, heading(title, summary), refusal) };
  }
  let showsAll = false;
  const pager = new SlicePager(() => list.reload());
  const list = live(view.signal, 10_000, async () => {
    /** @type {{tokens: Token[]}} */
    const { tokens } = await view.api.get(TOKENS);
    const { items, bar } = pager.cut(tokens.filter((it) => showsAll || isValid(it)).reverse());
    return [table(columns(view), items, ({ id }) => id), bar];
  });
  const all = checkbox('Show revoked and expired', {
    onchange(event) {
      showsAll = event.target.checked;
      list.reload();
    },
  });
  const create = createButton('New token', () => askCreate(view));
  return {
    title,
    node: h('div', { class: 'stack' }, heading(title, summary, all, create), list.node),
  };
}
