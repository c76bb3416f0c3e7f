// What can be done with a snapshot.
import { SANDBOXES, SNAPSHOTS } from './api.js';
import { checkbox, field, select } from './controls.js';
import { ask } from './dialog.js';
import { showDiff } from './diff.js';
import { h } from './dom.js';
import { shortId } from './format.js';
import { isRunning, stopUnlessLossy } from './sandbox-actions.js';
import { toast } from './toast.js';

/** @param {Snapshot} snapshot @param {Sandbox[]} targets */
function targetField(snapshot, targets) {
  const names = targets.map(({ name }) => /** @type {[string, string]} */ ([name, name]));
  const props = { name: 'name', required: true };
  const chosen = targets.length === 1 ? targets[0].name : snapshot.sourceSandboxName;
  return field('Sandbox', select([['', 'Choose one'], ...names], chosen, props));
}

/** @param {View} view @param {Snapshot} snapshot @param {Sandbox[]} targets */
export function askRollBack(view, snapshot, targets) {
  ask({
    title: `Roll back to ${shortId(snapshot.id)}`,
    verb: 'Roll back',
    content: [
      h('p', {}, 'The sandbox will next resume from this snapshot. Its later snapshots are kept.'),
      targetField(snapshot, targets),
      targets.some(isRunning) &&
        checkbox('Stop it now, if it runs', { name: 'stops', checked: true }),
    ],
    async submit({ name, stops }) {
      const change = { currentSnapshotId: snapshot.id };
      const { sandbox } = await view.api.change('PATCH', `${SANDBOXES}/${name}`, change);
      if (stops && isRunning(sandbox)) await stopUnlessLossy(view, sandbox);
      toast(`${name} will resume from ${shortId(snapshot.id)}.`);
    },
  });
}

/** @param {View} view @param {Snapshot} snapshot @param {Sandbox[]} targets */
export function askDiff(view, snapshot, targets) {
  if (targets.length === 1) return showDiff(view, targets[0].name, snapshot.id);
  ask({
    title: `Compare with ${shortId(snapshot.id)}`,
    verb: 'Compare',
    content: targetField(snapshot, targets),
    submit: async ({ name }) => showDiff(view, name, snapshot.id),
  });
}

/** @param {View} view @param {Snapshot} snapshot */
export function askDeleteSnapshot(view, { id }) {
  const text = [
    'What was built on it keeps its files. A sandbox whose current snapshot it is cannot resume ',
    'until it is rolled back to another.',
  ];
  ask({
    title: `Delete ${shortId(id)}?`,
    verb: 'Delete',
    destroys: true,
    content: h('p', {}, text),
    submit: () => view.api.change('DELETE', `${SNAPSHOTS}/${id}`),
  });
}
