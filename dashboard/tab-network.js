// The firewall's decisions, with the policy beside them.
import { OWN } from './api.js';
import { button, checkbox, searchBox } from './controls.js';
import { h, patch } from './dom.js';
import { bytes, clock } from './format.js';
import { SlicePager } from './pager.js';
import { policyEditor } from './policy-editor.js';
import { draftOf } from './policy.js';
import { poll } from './poll.js';
import { untrusted } from './untrusted.js';
import { badge, empty, failure, loading, mono, muted, notice, table } from './widgets.js';

const KEPT_MAX = 2000;
const PAGE_SIZE = 1000;
const TONES = { allowed: 'good', denied: 'bad', failed: 'warn', reset: 'warn' };

/** @param {Decision} entry */
const destination = ({ name, address, port }) =>
  `${name ?? address ?? ''}${port ? `:${port}` : ''}`;

/** @param {Decision} entry */
function reason({ rule, detail, sent, received = 0 }) {
  const moved = sent !== undefined && `${bytes(sent)} out, ${bytes(received)} in`;
  return [rule, detail, moved].filter(Boolean).join(' · ');
}

/**
 * What the policy would need for it. A guest chose the name, so it may not be a pattern or a list.
 * @param {Decision} entry @returns {['domains' | 'allowed', string] | undefined}
 */
function remedy({ verdict, protocol, name, address }) {
  if (verdict !== 'denied' || protocol === 'icmp') return undefined;
  if (name && ['dns', 'tls', 'postgres'].includes(protocol)) {
    return /^[\w-]+(\.[\w-]+)*$/.test(name) ? ['domains', name] : undefined;
  }
  return address && /^[\d.]+$/.test(address) ? ['allowed', `${address}/32`] : undefined;
}

/** @param {TabView} view */
export function networkTab(view) {
  const editor = policyEditor(view);
  const log = h('div', { class: 'stack' }, loading());
  const pager = new SlicePager(draw);
  /** @type {Decision[]} oldest first */
  let entries = [];
  /** @type {string | undefined} */
  let cursor;
  const filter = { text: '', onlyDenied: false };

  /** @param {Decision} entry */
  function allowButton(entry) {
    const { mode, ...lists } = draftOf(view.now().sandbox.networkPolicy);
    const needed = view.mayWrite && mode !== 'allow-all' && remedy(entry);
    if (!needed || lists[needed[0]].includes(needed[1])) return undefined;
    return button('Allow', () => editor.allow(...needed), { 'aria-label': `Allow ${needed[1]}` });
  }

  /** @type {import('./widgets.js').Column<Decision>[]} */
  const columns = [
    ['Time', ({ time }) => muted(clock(time)), 'minor'],
    ['Verdict', ({ verdict }) => badge(verdict, Object(TONES)[verdict])],
    ['Kind', ({ protocol }) => muted(protocol), 'minor'],
    [
      'Destination',
      (entry) => [mono(untrusted(destination(entry))), h('small', {}, untrusted(reason(entry)))],
      'wide',
    ],
    ['', allowButton, 'actions'],
  ];

  function draw() {
    const matches = entries.filter(
      (entry) =>
        (!filter.onlyDenied || entry.verdict === 'denied') &&
        `${destination(entry)} ${entry.address}`.toLowerCase().includes(filter.text),
    );
    const { items, bar } = pager.cut(matches.reverse());
    const nothing =
      entries.length > 0 ?
        empty('search', 'No decision matches', `The last ${KEPT_MAX} are searched.`)
      : empty('network', 'No traffic yet', "This session's lookups and connections appear here.");
    const keyOf = (/** @type {Decision} */ { time, seq }) => `${time} ${seq}`;
    patch(log, items.length > 0 ? table(columns, items, keyOf) : nothing, bar);
  }

  /** @param {Partial<typeof filter>} change */
  function narrow(change) {
    Object.assign(filter, change);
    pager.reset();
    draw();
  }

  async function step() {
    const path = `${OWN}/sandboxes/${view.route.name}/network-log`;
    for (let isBehind = true; isBehind;) {
      const page = await view.api.get(path, { cursor, limit: PAGE_SIZE });
      cursor = page.cursor;
      entries = [...entries, ...page.entries].slice(-KEPT_MAX);
      isBehind = page.entries.length === PAGE_SIZE;
      draw();
    }
  }
  poll(view.signal, 2000, step, { onError: (error) => cursor || patch(log, failure(error)) });

  const tools = h(
    'div',
    { class: 'toolbar' },
    searchBox('Filter by name or address', '', (text) => narrow({ text: text.toLowerCase() })),
    checkbox('Only denied', { onchange: (event) => narrow({ onlyDenied: event.target.checked }) }),
  );
  const none = 'This host cannot give sandboxes a network; sandlot doctor says why.';
  const decisions = [!view.status.network && notice('warn', none), tools, log];
  return h('div', { class: 'firewall' }, h('div', { class: 'stack' }, decisions), editor.node);
}
