// The audit log, newest first.
import { OWN } from './api.js';
import { action, checkbox, searchBox, select } from './controls.js';
import { h, patch } from './dom.js';
import { DAY, HOUR, dateTime, number } from './format.js';
import { SlicePager } from './pager.js';
import { commandLine, untrusted } from './untrusted.js';
import { badge, empty, failure, heading, loading, mono, muted, notice, table } from './widgets.js';

const KEPT_MAX = 5000;
/** @type {[number, string][]} */
const PERIODS = [
  [HOUR, 'Last hour'],
  [DAY, 'Last 24 hours'],
  [7 * DAY, 'Last 7 days'],
  [90 * DAY, 'Last 90 days'],
];
const IN_COLUMNS = ['time', 'action', 'token', 'via', 'project', 'sandbox', 'command', 'args'];
// These can be searched for, and show under the pointer.
const IDS = ['requestId', 'tokenId', 'projectId', 'session', 'commandId', 'approvalId', 'node'];

/** @param {AuditEvent} event @param {(key: string) => boolean} wants */
const pairs = (event, wants) =>
  Object.entries(event)
    .filter(([key, value]) => wants(key) && value !== false && `${value}`)
    .map(([key, value]) => `${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`);

/** @param {AuditEvent} event */
const commandOf = ({ command, args }) => (command ? commandLine(command, args) : '');

/** @param {AuditEvent} event */
function details(event) {
  const rest = pairs(event, (key) => !IN_COLUMNS.includes(key) && !IDS.includes(key));
  return h(
    'div',
    { title: pairs(event, (key) => IDS.includes(key)).join('\n') },
    mono(untrusted(commandOf(event), 10_000)),
    h('small', {}, mono(untrusted(rest.join('  '), 10_000))),
  );
}

/** @param {AuditEvent} event */
const searchText = (event) => [commandOf(event), ...Object.values(event)].join(' ').toLowerCase();

/** @param {string} [text] */
const short = (text) => text && h('span', { class: 'short', title: text }, text);

/** @param {boolean} withProject @returns {import('./widgets.js').Column<AuditEvent>[]} */
const columns = (withProject) => [
  ['Time', ({ time }) => muted(dateTime(time))],
  ['Action', ({ action }) => badge(action, action === 'refused' ? 'bad' : '')],
  [
    'Token',
    ({ token, tokenId, via }) => [short(token || tokenId), via && h('small', {}, `via ${via}`)],
  ],
  withProject ?
    ['Where', ({ project, sandbox }) => [project, sandbox].map(short)]
  : ['Sandbox', ({ sandbox }) => short(sandbox)],
  ['Details', details, 'wide roomy'],
];

/** @param {View} view @returns {Page} */
export function auditPage(view) {
  const list = h('div', { class: 'stack' }, loading());
  const pager = new SlicePager(draw);
  const filter = { text: '', periodMs: DAY, everywhere: false };
  /** @type {AuditEvent[]} oldest first */
  let events = [];
  let loads = 0;

  function draw() {
    const matches = events.filter((event) => searchText(event).includes(filter.text));
    const { items, bar } = pager.cut(matches.reverse());
    const cut = `These are the period's last ${number(KEPT_MAX)} events; sandlot audit has all.`;
    const nothing =
      events.length > 0 ?
        empty('search', 'No event matches', 'Try a longer period, or fewer words.')
      : empty('audit', 'Nothing happened in this period', 'Try a longer one.');
    const shown = items.length > 0 ? table(columns(filter.everywhere), items) : nothing;
    patch(list, events.length === KEPT_MAX && notice('warn', cut), shown, bar);
  }

  /** The log can only be read forwards, which is too much work to repeat unasked. */
  async function load() {
    const turn = ++loads;
    const project = filter.everywhere ? undefined : view.project;
    const query = { project, since: Date.now() - filter.periodMs, limit: 1000 };
    /** @type {AuditEvent[]} */
    let found = [];
    try {
      for (let cursor; cursor !== null;) {
        const page = await view.api.get(`${OWN}/audit`, { ...query, cursor });
        if (turn !== loads) return;
        found = [...found, ...page.events].slice(-KEPT_MAX);
        cursor = /** @type {string | null} */ (page.pagination.next);
      }
      events = found;
      draw();
    } catch (error) {
      if (turn === loads) patch(list, failure(error));
    }
  }

  /** @param {Partial<typeof filter>} change @param {() => unknown} then */
  function narrow(change, then) {
    Object.assign(filter, change);
    pager.reset();
    then();
  }

  load();
  const tools = h(
    'div',
    { class: 'toolbar' },
    searchBox('Filter by action, command or id', '', (text) =>
      narrow({ text: text.toLowerCase() }, draw),
    ),
    view.status.token.scope !== 'project' &&
      checkbox('All projects', {
        onchange: (event) => narrow({ everywhere: event.target.checked }, load),
      }),
    select(PERIODS, filter.periodMs, {
      'aria-label': 'Period',
      onchange: (event) => narrow({ periodMs: Number(event.target.value) }, load),
    }),
    action('Refresh', load),
  );
  const title = 'Audit log';
  const top = heading(title, 'Every change, command and file call, and the token that asked.');
  return { title, node: h('div', { class: 'stack' }, top, tools, list) };
}
