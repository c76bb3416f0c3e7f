// Snapshots as a picture: a row for each, newest first, with lines to their parents.
import { button } from './controls.js';
import { h, svg } from './dom.js';
import { bytes, relative, shortId } from './format.js';
import { sandboxHref } from './route.js';
import { askCreate } from './sandbox-actions.js';
import { askDeleteSnapshot, askDiff, askRollBack } from './snapshot-actions.js';
import { badge, mono, muted, unsafeBadge, when } from './widgets.js';

const LANE_WIDTH = 20;
// A row is 100 high, and stretched. Its dot is a line of no length, so that it stays round.
const MIDDLE = 50;
const COLOURS = 4;
const USERS_MAX = 3;

/** @type {Record<string, string>} */
const METHODS = {
  automatic: 'at a stop',
  manual: 'on request',
  live: 'while running',
  import: 'imported',
};

/** @param {import('./lineage.js').Row} row @param {number} laneCount @param {boolean} isCurrent */
function picture({ snapshot, lane, hasChild, parentLane, passing }, laneCount, isCurrent) {
  /** @param {number} index */
  const x = (index) => (index + 0.5) * LANE_WIDTH;
  /** @param {number} index @param {string} d */
  const stroke = (index, d, kind = '') =>
    svg('path', { class: `series-${index % COLOURS} ${kind}`, d });
  const dot = `M${x(lane)} ${MIDDLE}h0`;
  const width = laneCount * LANE_WIDTH;
  return svg(
    'svg',
    { width, viewBox: `0 0 ${width} 100`, preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    passing.map((index) => stroke(index, `M${x(index)} -1V101`)),
    hasChild && stroke(lane, `M${x(lane)} -1V${MIDDLE}`),
    parentLane !== undefined &&
      stroke(lane, `M${x(lane)} ${MIDDLE}C${x(lane)} 85 ${x(parentLane)} 70 ${x(parentLane)} 100`),
    isCurrent && stroke(lane, dot, 'halo'),
    stroke(lane, dot, 'dot'),
    snapshot.status !== 'created' && stroke(lane, dot, 'hole'),
  );
}

/**
 * @param {View} view @param {Snapshot} snapshot @param {Sandbox[]} targets
 * @param {Sandbox} [source] the sandbox that it was taken of
 */
const buttons = (view, snapshot, targets, source) => [
  targets.length > 0 && button('Diff', () => askDiff(view, snapshot, targets)),
  button('Fork', () => askCreate(view, { snapshotId: snapshot.id, source })),
  targets.length > 0 && button('Roll back', () => askRollBack(view, snapshot, targets)),
  button('Delete', () => askDeleteSnapshot(view, snapshot), { class: 'danger' }),
];

/**
 * @param {View} view @param {import('./lineage.js').Row[]} rows
 * @param {Sandbox[]} sandboxes whose current snapshots are marked
 * @param {Sandbox[]} targets those that can be rolled back or compared from here
 */
export function snapshotTree(view, rows, sandboxes, targets) {
  const laneCount = 1 + Math.max(...rows.flatMap(({ lane, passing }) => [lane, ...passing]));
  const items = rows.map((row) => {
    const { snapshot } = row;
    const { id, status, sourceSandboxName: source, parentId, expiresAt } = snapshot;
    const exists = status === 'created';
    const users = sandboxes.filter(({ currentSnapshotId }) => currentSnapshotId === id);
    const origin = sandboxes.find(({ name }) => name === source);
    const marks = users.slice(0, USERS_MAX).map(({ name }) => {
      const props = { class: 'badge info', href: sandboxHref(view.project, name, 'snapshots') };
      return h('a', { ...props, title: `${name} resumes from it` }, `current of ${name}`);
    });
    const details = [
      [source && `Of ${source}`, METHODS[snapshot.creationMethod ?? '']].filter(Boolean).join(', '),
      exists && bytes(snapshot.sizeBytes),
      exists && snapshot.safe && 'safe',
      exists && expiresAt && `expires ${relative(expiresAt)}`,
    ];
    return h(
      'li',
      { 'data-key': id, 'data-row': true, class: !exists && 'gone' },
      h('div', { class: 'lanes' }, picture(row, laneCount, users.length > 0)),
      h(
        'div',
        { class: 'about' },
        h(
          'div',
          { class: 'row' },
          h('strong', { title: id }, mono(shortId(id))),
          parentId && h('span', { class: 'unseen' }, `child of ${shortId(parentId)}`),
          exists ? marks : badge(status),
          exists && unsafeBadge(snapshot),
          users.length > USERS_MAX && badge(`+${users.length - USERS_MAX}`, 'info'),
        ),
        muted(when(snapshot.createdAt), ' · ', details.filter(Boolean).join(' · ')),
      ),
      h(
        'div',
        { class: 'actions' },
        exists && view.mayWrite && buttons(view, snapshot, targets, origin),
      ),
    );
  });
  return h('ol', { class: 'panel tree', 'aria-label': 'Snapshots, newest first' }, items);
}
