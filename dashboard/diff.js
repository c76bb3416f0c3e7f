// The files in which a sandbox differs from a snapshot, or from its image.
import { Api, OWN } from './api.js';
import { searchBox } from './controls.js';
import { show } from './dialog.js';
import { h, mount, patch } from './dom.js';
import { bytes, number, shortId } from './format.js';
import { SlicePager } from './pager.js';
import { untrusted } from './untrusted.js';
import { badge, empty, failure, mono, muted, notice, table } from './widgets.js';

const TONES = { added: 'good', changed: 'info', removed: 'bad', unreadable: 'warn' };

/** @type {import('./widgets.js').Column<Change>[]} */
const COLUMNS = [
  ['Change', ({ change }) => badge(change, TONES[change])],
  [
    'Path',
    (it) => mono(untrusted(it.path), it.target && muted(' → ', untrusted(it.target))),
    'wide',
  ],
  ['What', ({ differences, type }) => muted(differences?.join(', ') ?? type), 'minor'],
  [
    'Size',
    ({ type, size }) => type === 'file' && size !== undefined && bytes(size),
    'number minor',
  ],
];

/** @param {{changes: Change[], complete: boolean}} diff */
function listing({ changes, complete }) {
  if (changes.length === 0 && complete)
    return empty('file', 'No changes', 'The files are the same.');
  const list = h('div', { class: 'stack' });
  const pager = new SlicePager(draw);
  let wanted = '';
  function draw() {
    const { items, bar } = pager.cut(changes.filter(({ path }) => path.includes(wanted)));
    patch(list, items.length > 0 ? table(COLUMNS, items) : muted('No path matches.'), bar);
  }
  draw();
  const totals = Object.entries(TONES).map(([kind, tone]) => {
    const { length } = changes.filter(({ change }) => change === kind);
    return length > 0 && badge(`${number(length)} ${kind}`, tone);
  });
  const search = searchBox('Filter by path', '', (text) => {
    wanted = text;
    pager.reset();
    draw();
  });
  const cut = !complete && notice('warn', 'There are more changes than these.');
  return [cut, h('div', { class: 'toolbar' }, search, totals), list];
}

/** @param {View} view @param {string} name @param {string} [snapshotId] */
export function showDiff(view, name, snapshotId) {
  const waiting = h('p', { class: 'loading' }, 'Comparing, in a throwaway sandbox…');
  const content = h('div', { class: 'stack' }, waiting);
  const title = `Changes in ${name} since ${snapshotId ? shortId(snapshotId) : 'its image'}`;
  const closed = new AbortController();
  show(title, content, 'large').addEventListener('close', () => closed.abort());
  new Api(view.project, closed.signal)
    .get(`${OWN}/sandboxes/${name}/diff`, { snapshotId })
    .then(listing, failure)
    .then((shown) => mount(content, shown));
}
