// A sandbox's snapshots, with those that they came from and the forks that left them.
import { SANDBOXES, SNAPSHOTS, hasCode, sessionPath } from './api.js';
import { action, button } from './controls.js';
import { showDiff } from './diff.js';
import { h, patch } from './dom.js';
import { shortId } from './format.js';
import { family, layOut } from './lineage.js';
import { SlicePager } from './pager.js';
import { live } from './poll.js';
import { isRunning } from './sandbox-actions.js';
import { snapshotTree } from './snapshot-tree.js';
import { toast } from './toast.js';
import { empty, muted } from './widgets.js';

/**
 * The project's newest may not reach back to these.
 * @param {TabView} view @param {string} [snapshotId]
 */
async function ancestry(view, snapshotId) {
  if (!snapshotId) return [];
  try {
    const query = { snapshotId, sortOrder: 'desc', limit: 100 };
    const { anchor, snapshots } = await view.api.get(`${SNAPSHOTS}/tree`, query);
    return [anchor, ...snapshots].flatMap(({ snapshot, siblings }) => [snapshot, ...siblings]);
  } catch (error) {
    if (hasCode(error, 'not_found')) return [];
    throw error;
  }
}

/** @param {TabView} view */
export function snapshotsTab(view) {
  const { name } = view.route;
  const pager = new SlicePager(() => tree.reload());
  const tree = live(view.signal, 10_000, async () => {
    /** @type {SandboxReply} */
    const { sandbox } = await view.api.get(`${SANDBOXES}/${name}`);
    const [own, recent, ancestors, { sandboxes }] = await Promise.all([
      view.api.get(SNAPSHOTS, { name, limit: 1000 }),
      view.api.get(SNAPSHOTS, { limit: 500 }),
      ancestry(view, sandbox.currentSnapshotId),
      view.api.get(SANDBOXES, { limit: 200, sortBy: 'statusUpdatedAt' }),
    ]);
    /** @type {Snapshot[]} */
    const found = [...own.snapshots, ...recent.snapshots, ...ancestors];
    const all = [...new Map(found.map((snapshot) => [snapshot.id, snapshot])).values()];
    const ownIds = all.filter((it) => it.sourceSandboxName === name).map(({ id }) => id);
    const { items, bar } = pager.cut(
      layOut(family(all, new Set([...ownIds, sandbox.currentSnapshotId]))),
    );
    const others = sandboxes.filter((/** @type {Sandbox} */ other) => other.name !== name);
    if (items.length > 0) return [snapshotTree(view, items, [sandbox, ...others], [sandbox]), bar];
    const text = 'A snapshot holds its files at one moment, to roll back to or fork from.';
    return empty('snapshots', 'No snapshots yet', text);
  });

  async function take() {
    const path = `${sessionPath(view.now().session.id)}/snapshot`;
    const { snapshot } = await view.api.change('POST', path, { live: true });
    toast(`${shortId(snapshot.id)} was taken. The sandbox runs on.`);
  }

  const tools = h('div', { class: 'toolbar spread' });
  view.watch(({ sandbox }) => {
    const buttons = view.mayWrite && [
      button('Diff with its image', () => showDiff(view, name)),
      isRunning(sandbox) && action('Take a snapshot', take, { class: 'primary' }),
    ];
    const text = 'Newest first, with the forks that share its history.';
    patch(tools, muted(text), h('div', { class: 'row' }, buttons));
  });
  return h('div', { class: 'stack' }, tools, tree.node);
}
