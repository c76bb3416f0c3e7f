// Each time that a sandbox has run.
import { SANDBOXES } from './api.js';
import { h } from './dom.js';
import { ending } from './ending.js';
import { bytes, dateTime, duration, shortId } from './format.js';
import { isolationBadge } from './isolation.js';
import { CursorPager } from './pager.js';
import { live } from './poll.js';
import { sandboxHref } from './route.js';
import { mono, muted, statusDot, table } from './widgets.js';

/** @param {Session} session */
const traffic = ({ networkTransfer: it }) => it && `${bytes(it.ingress)} / ${bytes(it.egress)}`;

/** @param {Session} session */
const place = ({ region, node }) => [region, node && h('small', {}, mono(shortId(node)))];

/** @param {TabView} view */
export function sessionsTab(view) {
  const { name } = view.route;
  /** @param {Session} session */
  function link({ id, startedAt }) {
    const href = sandboxHref(view.project, name, 'commands', { session: id });
    return h('a', { class: 'name', href, title: `The commands of ${id}` }, dateTime(startedAt));
  }
  /** @type {import('./widgets.js').Column<Session>[]} */
  const columns = [
    ['Started', link],
    ['Status', ({ status }) => statusDot(status)],
    ['Isolation', ({ isolation, engine }) => isolationBadge(isolation, engine), 'minor'],
    ['From', ({ sourceSnapshotId: id }) => muted(id ? mono(shortId(id)) : 'Its image'), 'minor'],
    ['Ended', ending, 'wide minor'],
    ['Ran for', (it) => duration(it.duration ?? Math.max(0, Date.now() - it.startedAt)), 'number'],
    ['CPU', ({ activeCpuDurationMs: ms }) => ms !== undefined && duration(ms), 'number minor'],
    ['In / out', traffic, 'number minor'],
  ];
  if (view.status.node) columns.splice(2, 0, ['Where', place, 'minor']);
  const pager = new CursorPager(() => list.reload());
  const list = live(view.signal, 3000, async () => {
    const reply = await view.api.get(`${SANDBOXES}/sessions`, { name, ...pager.query });
    return [table(columns, reply.sessions, ({ id }) => id), pager.bar(reply.pagination)];
  });
  return list.node;
}
