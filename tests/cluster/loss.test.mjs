// A node dies, or is cut off.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import {
  DRIVES,
  EAST,
  IDLE,
  NODES,
  SANDBOXES,
  WEST,
  accepted,
  assertError,
  describeCluster,
  isAlive,
  sh,
  until,
} from './harness.mjs';

describeCluster('the loss of a node', { resets: true }, (cluster) => {
  /**
   * A running sandbox with a drive. `note` on both says "safe" in the object store, and "unsafe" on
   * its node. `box` and `sandbox` call `other`, which is the region's second node.
   */
  async function startWriter() {
    await cluster.a.sdk.Drive.getOrCreate({ name: 'data', region: EAST });
    const mounts = { '/data': { drive: 'data' } };
    const first = await cluster.a.create({ name: 'box', region: EAST, mounts });
    await first.sh('echo safe | tee note >/data/note');
    await cluster.a.untilSafe((await first.stop()).sandbox.currentSnapshotId);
    await cluster.a.untilDriveIsSafe('data');
    await first.resume();
    await first.sh('echo unsafe | tee note >/data/note; sync');
    const owner = await cluster.ownerOf(first);
    const other = cluster.besides(owner);
    const sandbox = await other.sdk.Sandbox.get({ name: 'box' });
    return { owner, other, sandbox, box: await other.get('box') };
  }

  const notesOf = (sandbox) => sh(sandbox, 'echo $(cat note /data/note)');

  async function assertFailed(box) {
    const { session } = await box.home.call('GET', box.path);
    assert.deepEqual([session.status, session.stopReason], ['failed', 'error']);
  }

  /** The node comes back, and neither has the old machine nor brings back the old disks. */
  async function assertRejoins(owner, box) {
    await cluster.repair();
    await cluster.untilAllReady();
    await until(`${owner.name} has no machine`, () => owner.machines().length === 0);
    await assertFailed(box);
    const sandbox = await owner.sdk.Sandbox.get({ name: 'box' });
    await sandbox.stop();
    assert.equal(await notesOf(sandbox), 'safe safe');
  }

  it('fails its sessions, which resume elsewhere from their last safe snapshot', async () => {
    const { owner, other, box, sandbox } = await startWriter();
    const bystander = await other.sdk.Sandbox.create({ region: WEST });
    const { sessionId } = bystander.currentSession();
    await owner.kill();
    const early = await other.api('POST', `${box.path}/cmd`, { command: 'true' });
    assertError(early, 503, 'node_unreachable');

    await other.untilSees(owner, 'lost');
    await assertFailed(box);
    assert.equal((await other.call('GET', `${DRIVES}/data`)).drive.currentSessionId, undefined);
    assert.equal(await notesOf(sandbox), 'safe safe');
    assert.equal((await cluster.ownerOf(sandbox)).name, other.name);
    await sh(bystander, 'true');
    assert.equal(bystander.currentSession().sessionId, sessionId);
    await assertRejoins(owner, box);
  });

  it('loses nothing that was synced, if it is back before a resume', async () => {
    const { owner, other, sandbox } = await startWriter();
    await owner.kill();
    await other.untilSees(owner, 'lost');
    await owner.startDaemon();
    await cluster.untilAllReady();
    assert.equal(await notesOf(sandbox), 'unsafe unsafe');
  });

  it('says where the disk is of a sandbox that has no snapshot yet', async () => {
    const { a, c } = cluster;
    await a.create({ name: 'new', region: WEST });
    await c.kill();
    await a.untilSees(c, 'lost');
    const reply = await a.api('GET', `${SANDBOXES}/new?resume=true`);
    assertError(reply, 410, 'snapshot_not_found', /its disk is on the lost node c/);
  });

  it('passes over a snapshot that only it had, and is then forgotten only by force', async () => {
    const { owner, other, box, sandbox } = await startWriter();
    cluster.s3Link.fail();
    await box.stop();
    await owner.kill();
    cluster.s3Link.restore();
    const lost = await other.untilSees(owner, 'lost');
    assert.ok(lost.unsafeFiles > 0 && lost.unsafeBytes > 0, JSON.stringify(lost));
    assertError(await other.admin.api('DELETE', `${NODES}/${owner.name}`), 409, 'conflict');

    assert.equal(await notesOf(sandbox), 'safe safe');
    await other.admin.call('DELETE', `${NODES}/${owner.name}?force=true`);
    assert.equal((await other.roster())[owner.name], undefined);
    await sandbox.stop();
    assert.equal(await notesOf(sandbox), 'safe safe');
  });

  const FAULTS = {
    'is cut off': (node) => node.cutOff(),
    'is cut off, with its daemon frozen': (node) => {
      process.kill(node.daemon(), 'SIGSTOP');
      node.cutOff();
    },
    'is cut off, with its daemon dead': (node) => {
      node.cutOff();
      return node.killDaemon();
    },
    'only has its daemon frozen': (node) => process.kill(node.daemon(), 'SIGSTOP'),
  };

  for (const [fault, inflict] of Object.entries(FAULTS)) {
    it(`has ended its machine before another begins, when it ${fault}`, async () => {
      const { owner, other, box, sandbox } = await startWriter();
      // A guest that does not stop when it is asked to.
      const stubborn = await box.start(['bash', '-c', `trap '' TERM; echo deaf; ${IDLE}`]);
      await stubborn.untilSaid(/deaf/);
      const { vmm } = owner.machines().find(({ id }) => id === box.session.id);
      assert.ok(isAlive(vmm));

      await inflict(owner);
      // All the while, the sandbox is asked for through both of the other nodes.
      const successor = (node) =>
        until(`${node.name} resumes it`, async () => {
          const reply = await node.api('GET', `${SANDBOXES}/box?resume=true`);
          if (reply.status === 503) return assertError(reply, 503, 'node_unreachable');
          return accepted(reply).session.id !== box.session.id && reply.body.session;
        });
      const [endedBy, ...sessions] = await Promise.all([
        until('the old machine has ended', () => !isAlive(vmm) && Date.now()),
        ...[other, cluster.c].map(successor),
      ]);

      assert.equal(sessions[0].id, sessions[1].id);
      assert.equal(sessions[0].node, other.id);
      assert.ok(endedBy < sessions[0].requestedAt, `${endedBy}, ${sessions[0].requestedAt}`);
      assert.equal(await notesOf(sandbox), 'safe safe');
      await assertRejoins(owner, box);
    });
  }

  it('starts nothing while it is cut off, and takes sandboxes again afterwards', async () => {
    const { a, c } = cluster;
    c.cutOff();
    assertError(await c.api('POST', SANDBOXES, { region: WEST }), 503, 'database_unavailable');
    const wish = { region: WEST, failoverRegions: [EAST] };
    assert.equal((await a.sdk.Sandbox.create(wish)).currentSession().region, EAST);
    await a.untilSees(c, 'lost');
    assertError(await a.api('POST', SANDBOXES, { region: WEST }), 429, 'no_capacity');
    assert.deepEqual(c.machines(), []);

    c.heal();
    await cluster.untilAllReady();
    assert.equal((await cluster.ownerOf(await a.sdk.Sandbox.create(wish))).name, 'c');
  });
});
