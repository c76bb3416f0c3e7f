// Which node a sandbox starts on.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import {
  DRIVES,
  EAST,
  SANDBOXES,
  WEST,
  assertError,
  describeCluster,
  rejectsWith,
  sh,
  until,
} from './harness.mjs';

const NOWHERE = 'fra1';
// A node may promise 6 GB, and a sandbox has 4.
const ROOM_FOR_ONE = { overcommit: 8, 'memory-limit': '768M' };

describeCluster('placement', { settings: ROOM_FOR_ONE, resets: true }, (cluster) => {
  const create = (params, node = cluster.a) => node.sdk.Sandbox.create(params);

  /** Asserts that the session says so, and that its machine is really there. */
  async function assertIn(region, sandbox) {
    const [owner, { sessionId }] = [await cluster.ownerOf(sandbox), sandbox.currentSession()];
    assert.deepEqual([owner.region, sandbox.currentSession().region], [region, region]);
    assert.ok(owner.machines().some(({ id }) => id === sessionId));
    return owner;
  }

  function assertNoRoom(reply) {
    assertError(reply, 429, 'no_capacity');
    assert.match(reply.headers['retry-after'], /^[1-9]\d*$/);
  }

  it('is in the asked region, whichever node is asked', async () => {
    for (const node of cluster.nodes) {
      for (const region of [EAST, WEST]) {
        const sandbox = await create({ region }, node);
        await assertIn(region, sandbox);
        await sandbox.delete();
      }
    }
  });

  it("is otherwise in the project's region, or else in the asked node's", async () => {
    await assertIn(EAST, await create({}, cluster.b));
    const western = await create({}, cluster.c);
    await assertIn(WEST, western);
    await western.delete();
    const project = await cluster.a.addProject('western', { defaultRegion: WEST });
    assert.equal((await project.create()).session.node, cluster.c.id);
  });

  it('fills the region, then the failover regions, then answers 429', async () => {
    const wish = { region: EAST, failoverRegions: [NOWHERE, WEST] };
    const owners = [];
    for (const region of [EAST, EAST]) owners.push(await assertIn(region, await create(wish)));
    assert.deepEqual(owners.map(({ name }) => name).sort(), ['a', 'b']);
    assertNoRoom(await cluster.c.api('POST', SANDBOXES, { region: EAST }));

    const last = await create(wish);
    await assertIn(WEST, last);
    for (const node of cluster.nodes) assertNoRoom(await node.api('POST', SANDBOXES, wish));
    assert.equal((await cluster.a.names()).length, 3);

    await last.delete();
    await assertIn(WEST, await create(wish));
  });

  it('takes failover regions in their order', async () => {
    for (const failoverRegions of [
      [WEST, EAST],
      [EAST, WEST],
    ]) {
      for (const node of [cluster.a, cluster.c]) {
        const sandbox = await create({ region: NOWHERE, failoverRegions }, node);
        await assertIn(failoverRegions[0], sandbox);
        await sandbox.delete();
      }
    }
    assertNoRoom(await cluster.a.api('POST', SANDBOXES, { region: NOWHERE }));
    await rejectsWith(create({ region: EAST, failoverRegions: [EAST] }), 400, 'bad_request');
  });

  it('gives racing creates no more than there is room for', async () => {
    const racers = [...cluster.nodes, ...cluster.nodes];
    const wish = { region: EAST, failoverRegions: [WEST] };
    const replies = await Promise.all(racers.map((node) => node.api('POST', SANDBOXES, wish)));
    replies.filter(({ status }) => status !== 200).forEach(assertNoRoom);
    assert.deepEqual(
      cluster.nodes.map((node) => node.machines().length),
      [1, 1, 1],
    );
  });

  it('prefers the node that holds the layers, unless that is full', async () => {
    const pair = [await create({ name: 'one' }), await create({ name: 'two' })];
    const owners = [await cluster.ownerOf(pair[0]), await cluster.ownerOf(pair[1])];
    for (const sandbox of pair) {
      await sh(sandbox, `echo ${sandbox.name} >note`);
      await cluster.a.untilSafe((await sandbox.snapshot()).snapshotId);
    }
    // Both nodes are empty, and each sandbox is asked of the one that it did not run on.
    for (const [i, { name }] of pair.entries()) {
      await untilIdle();
      const resumed = await owners[1 - i].sdk.Sandbox.get({ name, resume: true });
      assert.equal((await cluster.ownerOf(resumed)).name, owners[i].name);
      await resumed.stop();
      await cluster.a.untilSafe(resumed.currentSnapshotId);
    }

    await untilIdle();
    const rival = await cluster.c.sdk.Sandbox.fork({ sourceSandbox: 'one' });
    assert.equal((await cluster.ownerOf(rival)).name, owners[0].name);
    const moved = await owners[0].sdk.Sandbox.get({ name: 'one', resume: true });
    assert.equal((await cluster.ownerOf(moved)).name, owners[1].name);
    assert.equal(await sh(moved, 'cat note'), 'one');
  });

  /** A node tells its load, and then learns the others', each time that it renews its lease. */
  async function untilIdle() {
    const untilAll = (what, holds) =>
      until(what, async () => Object.values(await cluster.a.roster()).every(holds));
    await untilAll('no node has a sandbox', ({ sandboxes }) => sandboxes === 0);
    for (let renewals = 0; renewals < 2; renewals++) {
      const now = Date.now();
      await untilAll('all have renewed', ({ seenAt }) => seenAt > now);
    }
  }

  it('restores a snapshot only in its own regions', async () => {
    async function snapshotOf(wish) {
      const sandbox = await create(wish);
      await sh(sandbox, 'echo kept >note');
      return (await sandbox.snapshot()).snapshotId;
    }
    const from = (snapshotId, region) =>
      create({ source: { type: 'snapshot', snapshotId }, region });

    const eastern = await snapshotOf({ region: EAST });
    await rejectsWith(from(eastern, WEST), 400, 'snapshot_region_mismatch');

    const both = await snapshotOf({ region: EAST, failoverRegions: [WEST] });
    const { regions } = await cluster.c.sdk.Snapshot.get({ snapshotId: both });
    assert.deepEqual(regions, [EAST, WEST]);
    const restored = await from(both, WEST);
    await assertIn(WEST, restored);
    assert.equal(await sh(restored, 'cat note'), 'kept');
    await restored.delete();

    await Promise.all([create({ region: EAST }), create({ region: EAST })]);
    const source = { type: 'snapshot', snapshotId: eastern };
    const wish = { source, region: EAST, failoverRegions: [WEST] };
    assertNoRoom(await cluster.a.api('POST', SANDBOXES, wish));
  });

  it('resumes in a failover region when its own is full', async () => {
    const sandbox = await create({ region: WEST, failoverRegions: [EAST] });
    await sh(sandbox, 'echo kept >note');
    await sandbox.stop();
    await create({ region: WEST });
    assert.equal(await sh(sandbox, 'cat note'), 'kept');
    await assertIn(EAST, sandbox);
  });

  it("mounts a drive only in the drive's region", async () => {
    const drive = await cluster.a.sdk.Drive.getOrCreate({ name: 'western', region: WEST });
    const mounts = { '/data': drive };
    await rejectsWith(create({ region: EAST, mounts }), 400, 'bad_request');
    const writer = await create({ region: WEST, mounts });
    await assertIn(WEST, writer);
    await sh(writer, 'echo kept >/data/note');
    await writer.delete();
    await drive.fork({ name: 'copy' });
    assert.equal((await cluster.b.call('GET', `${DRIVES}/copy`)).drive.region, WEST);

    await create({ region: WEST });
    const wish = { region: WEST, failoverRegions: [EAST], mounts: { '/data': { drive: 'copy' } } };
    assertNoRoom(await cluster.a.api('POST', SANDBOXES, wish));
  });
});
