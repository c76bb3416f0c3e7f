// All of a project's snapshots.
import { SANDBOXES, SNAPSHOTS } from './api.js';
import { h } from './dom.js';
import { layOut } from './lineage.js';
import { CursorPager } from './pager.js';
import { live } from './poll.js';
import { snapshotTree } from './snapshot-tree.js';
import { empty, heading, snippet } from './widgets.js';

/** @param {View} view @returns {Page} */
export function snapshotsPage(view) {
  const pager = new CursorPager(() => tree.reload(), 100);
  const tree = live(view.signal, 10_000, async () => {
    const [{ snapshots, pagination }, { sandboxes }] = await Promise.all([
      view.api.get(SNAPSHOTS, pager.query),
      view.api.get(SANDBOXES, { limit: 1000, sortBy: 'statusUpdatedAt' }),
    ]);
    const rows = layOut(snapshots);
    const bar = pager.bar(pagination);
    if (rows.length > 0) return [snapshotTree(view, rows, sandboxes, sandboxes), bar];
    if (bar) return [empty('snapshots', 'None on this page', 'These have all been deleted.'), bar];
    const text = 'One is taken each time a sandbox stops, or when you ask for it.';
    return empty('snapshots', 'No snapshots yet', text, snippet('sandlot snapshot work --live'));
  });
  const title = 'Snapshots';
  const summary = 'A line leads from each down to the one that its files came from.';
  return { title, node: h('div', { class: 'stack' }, heading(title, summary), tree.node) };
}
