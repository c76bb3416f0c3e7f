// The list of sandboxes.
import { SANDBOXES } from './api.js';
import { createButton, searchBox, select } from './controls.js';
import { h } from './dom.js';
import { MIB, bytes } from './format.js';
import { isolationBadge } from './isolation.js';
import { CursorPager } from './pager.js';
import { live } from './poll.js';
import { keepQuery, sandboxHref } from './route.js';
import { askCreate, sandboxButtons, tagLinks } from './sandbox-actions.js';
import { empty, heading, muted, snippet, statusDot, table, when } from './widgets.js';

/** @type {[string, string][]} */
const STATUSES = [
  ['', 'Any status'],
  ['running', 'Running'],
  ['stopped', 'Stopped'],
  ['failed', 'Failed'],
];
/** @type {[string, string][]} */
const ORDERS = [
  ['', 'Newest first'],
  ['statusUpdatedAt', 'Last changed'],
  ['name', 'By name'],
];

/** @param {View} view @returns {import('./widgets.js').Column<Sandbox>[]} */
const columns = (view) => [
  [
    'Name',
    ({ name }) =>
      h('a', { class: 'name', href: sandboxHref(view.project, name), title: name }, name),
    'clipped',
  ],
  ['Status', ({ status }) => statusDot(status)],
  ['Isolation', ({ isolation }) => isolationBadge(isolation), 'minor'],
  ['Size', ({ vcpus, memory }) => muted(`${vcpus} vCPU · ${bytes(memory * MIB)}`), 'extra'],
  ['Tags', (sandbox) => tagLinks(view, sandbox, 3), 'wide minor'],
  ['Changed', ({ statusUpdatedAt }) => muted(when(statusUpdatedAt)), 'extra'],
  ['', (sandbox) => sandboxButtons(view, sandbox, 'quiet'), 'actions'],
];

/** @param {View} view @returns {Page} */
export function sandboxesPage(view) {
  const { query } = view.route;
  const filter = {
    search: query.get('search') ?? '',
    status: query.get('status') ?? '',
    sort: query.get('sort') ?? '',
  };
  const pager = new CursorPager(() => list.reload());

  const nothing = () =>
    filter.search || filter.status ?
      empty('search', 'No sandbox matches', 'Search by the start of a name, or by a whole tag.')
    : empty(
        'sandboxes',
        'No sandboxes yet',
        'They appear here as soon as a program, an agent or the command line creates one.',
        snippet('sandlot create --name work'),
      );

  const list = live(view.signal, 2000, async () => {
    const { sandboxes, pagination } = await view.api.get(SANDBOXES, {
      ...pager.query,
      // No name has a colon.
      [filter.search.includes(':') ? 'tags' : 'namePrefix']: filter.search,
      status: filter.status,
      sortBy: filter.sort,
      sortOrder: filter.sort === 'name' ? 'asc' : 'desc',
    });
    return [
      sandboxes.length > 0 ? table(columns(view), sandboxes, ({ name }) => name) : nothing(),
      pager.bar(pagination),
    ];
  });

  /** @param {Partial<typeof filter>} change */
  function narrow(change) {
    keepQuery(Object.assign(filter, change));
    pager.reset();
    list.reload();
  }

  const tools = h(
    'div',
    { class: 'toolbar' },
    searchBox('Search by name, or by tag as key:value', filter.search, (search) =>
      narrow({ search }),
    ),
    select(STATUSES, filter.status, {
      'aria-label': 'Status',
      onchange: (event) => narrow({ status: event.target.value }),
    }),
    select(ORDERS, filter.sort, {
      'aria-label': 'Order',
      onchange: (event) => narrow({ sort: event.target.value }),
    }),
  );
  const create = view.mayWrite && createButton('New sandbox', () => askCreate(view));
  const title = 'Sandboxes';
  return {
    title,
    node: h('div', { class: 'stack' }, heading(title, '', create), tools, list.node),
  };
}
