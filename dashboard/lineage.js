// The shape of a tree of snapshots: which are shown, and the lanes that their lines run in.

/**
 * @typedef {object} Row
 * @property {Snapshot} snapshot
 * @property {number} lane where its dot is
 * @property {boolean} hasChild a line comes to the dot from above
 * @property {number} [parentLane] where its line goes on below
 * @property {number[]} passing lanes that only cross the row
 */

/**
 * Those related to any of `ids`.
 * @param {Snapshot[]} snapshots @param {Set<string | undefined>} ids
 */
export function family(snapshots, ids) {
  /** @type {Map<string, string>} */
  const roots = new Map();
  for (const { id, parentId } of childrenFirst(snapshots).reverse()) {
    roots.set(id, parentId ? (roots.get(parentId) ?? parentId) : id);
  }
  const wanted = new Set([...ids].map((id) => id && roots.get(id)));
  return snapshots.filter(({ id }) => wanted.has(roots.get(id)));
}

/**
 * Newest first, and each before its parent whatever the clock did.
 * @param {Snapshot[]} snapshots
 */
function childrenFirst(snapshots) {
  const unplaced = new Map(snapshots.map((snapshot) => [snapshot.id, snapshot]));
  const order = [];
  for (const { id } of snapshots.toSorted((a, b) => a.createdAt - b.createdAt)) {
    const line = [];
    for (let at = unplaced.get(id); at; at = unplaced.get(at.parentId ?? '')) {
      unplaced.delete(at.id);
      line.unshift(at);
    }
    order.push(...line);
  }
  return order.reverse();
}

/**
 * A deleted snapshot is shown only where it joins others.
 * @param {Snapshot[]} snapshots @returns {Row[]}
 */
export function layOut(snapshots) {
  const known = new Set(snapshots.map(({ id }) => id));
  /** @type {(string | undefined)[]} the snapshot that each lane leads down to */
  const lanes = [];
  return childrenFirst(snapshots).flatMap((snapshot) => {
    const { id, parentId, status } = snapshot;
    const hasChild = lanes.includes(id);
    if (status !== 'created' && !hasChild) return [];
    const lane = hasChild ? lanes.indexOf(id) : [...lanes, undefined].indexOf(undefined);
    lanes[lane] = undefined;
    const passing = lanes.flatMap((target, index) => (target ? [index] : []));
    if (!parentId || !known.has(parentId)) return [{ snapshot, lane, hasChild, passing }];
    // Siblings share one line, so that a hundred forks take two lanes.
    if (!lanes.includes(parentId)) lanes[lane] = parentId;
    return [{ snapshot, lane, hasChild, passing, parentLane: lanes.indexOf(parentId) }];
  });
}
