// PostgreSQL, S3 or a daemon goes away, and comes back.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  EAST,
  IDLE,
  LEASE_MS,
  MIB,
  SANDBOXES,
  SNAPSHOTS,
  WEST,
  accepted,
  assertError,
  describeCluster,
  sh,
  until,
} from './harness.mjs';

async function untilServing({ nodes }) {
  for (const node of nodes) {
    await until(`${node.name} is healthy`, async () => {
      return (await node.api('GET', '/healthz')).status === 200;
    });
  }
}

async function assertUnavailable({ nodes }) {
  for (const node of nodes) {
    assertError(await node.api('GET', SANDBOXES), 503, 'database_unavailable');
    assertError(await node.api('POST', SANDBOXES, {}), 503, 'database_unavailable');
    // A verdict is kept for a second.
    await until('it is unhealthy', async () => (await node.api('GET', '/healthz')).status === 503);
  }
}

// However slowly something restarts, that is within the lease.
const PATIENT = { regions: [EAST, WEST], settings: { 'node-lease': '10m' } };

describeCluster('a short outage', PATIENT, (cluster) => {
  /** Asserts that a command on a, which is followed through b, outlives `outage`. */
  async function assertRunsThrough(outage) {
    const box = await cluster.b.create({ region: EAST });
    const command = await box.start(['bash', '-c', 'until [ -e go ]; do sleep 0.1; done; echo on']);
    await outage(box);
    await untilServing(cluster);
    await box.sh('touch go');
    assert.equal((await command.logs()).stdout, 'on\n');
    await box.remove();
  }

  it('of a daemon is 503, and leaves commands running', () =>
    assertRunsThrough(async (box) => {
      await cluster.a.killDaemon();
      assertError(await box.read('note'), 503, 'node_unreachable');
      await cluster.a.startDaemon();
    }));

  it('of the database is 503, and leaves commands running', () =>
    assertRunsThrough(async () => {
      await cluster.database.stop();
      await assertUnavailable(cluster);
      await cluster.database.start();
    }));

  it('of the database, among requests, loses nothing that was acknowledged', async () => {
    const stopped = new Map();
    let isOver = false;

    /** Sends a request until it is not 503. */
    const insist = (send) =>
      until('the database is back', async () => {
        const reply = await send();
        if (reply.status !== 503) return reply;
        assertError(reply, 503, 'database_unavailable');
      });

    async function work(node, region) {
      for (let i = 0; !isOver; i++) {
        const name = `${node.name}${i}`;
        await until(`${name} is created`, async () => {
          const created = await insist(() => node.api('POST', SANDBOXES, { name, region }));
          if (created.status !== 400) return accepted(created);
          // The database committed an earlier try, and died before it said so. That is undone.
          assertError(created, 400, 'bad_request', /already exists/);
        });
        const resumed = await insist(() => node.api('GET', `${SANDBOXES}/${name}?resume=true`));
        const path = `${SANDBOXES}/sessions/${accepted(resumed).session.id}`;
        const write = { command: 'sh', args: ['-c', `echo ${name} >note`], wait: true };
        accepted(await insist(() => node.api('POST', `${path}/cmd`, write)));
        const { sandbox } = accepted(await insist(() => node.api('POST', `${path}/stop`)));
        stopped.set(name, sandbox.currentSnapshotId);
      }
    }

    async function crash() {
      for (let round = 0; round < 3 && !isOver; round++) {
        const wanted = stopped.size + 2;
        await until('more are stopped', () => isOver || stopped.size >= wanted);
        await cluster.database.restart({ crash: true });
      }
    }

    const tasks = [work(cluster.a, WEST), work(cluster.b, EAST), crash()];
    const ends = tasks.map((task) => task.finally(() => (isOver = true)));
    await Promise.allSettled(ends);
    await Promise.all(ends);

    await untilServing(cluster);
    assert.deepEqual(await cluster.a.names(), [...stopped.keys()].sort());
    await until('no machine is left', () => cluster.nodes.every((it) => !it.machines().length));
    for (const [name, snapshotId] of stopped) {
      await cluster.a.untilSafe(snapshotId);
      const sandbox = await cluster.b.sdk.Sandbox.get({ name });
      assert.equal(await sh(sandbox, 'cat note'), name);
      await sandbox.delete();
    }
  });
});

describeCluster('a long outage', { resets: true }, (cluster) => {
  it('of the database stops the machines, keeps their disks, and finds nobody lost', async () => {
    const boxes = [];
    for (const wish of [{ region: EAST }, { region: WEST, persistent: false }]) {
      const box = await cluster.a.create(wish);
      await box.sh('echo kept >note');
      await box.start(['bash', '-c', IDLE]);
      boxes.push(box);
    }
    await cluster.database.stop({ crash: true });
    // Long enough for nodes to find each other lost, if they counted this time.
    await sleep(2.5 * LEASE_MS);
    await until('no machine is left', () => cluster.nodes.every((it) => !it.machines().length));
    await assertUnavailable(cluster);

    await cluster.database.start();
    await untilServing(cluster);
    for (const box of boxes) {
      assert.equal((await box.untilEnded()).status, 'failed');
      const sandbox = await cluster.b.sdk.Sandbox.get({ name: box.name });
      assert.equal(await sh(sandbox, 'cat note'), 'kept');
    }
    await cluster.untilAllReady();
    assert.deepEqual(cluster.losses(), []);
  });

  it('of S3, from the middle of an upload, keeps a snapshot unsafe until it is over', async () => {
    const { a, c, s3Link } = cluster;
    const sandbox = await a.sdk.Sandbox.create({ region: WEST, failoverRegions: [EAST] });
    // So that the image is uploaded, and what is cut is the layer.
    await a.untilSafe((await sandbox.snapshot()).snapshotId);
    const sum = await sh(sandbox, 'head -c 48M /dev/urandom >noise; sha256sum noise');
    const cut = s3Link.failAfter(24 * MIB);
    const { snapshotId } = await sandbox.snapshot();
    await cut;

    const read = async () => (await a.call('GET', `${SNAPSHOTS}/${snapshotId}`)).snapshot;
    const { refusals } = s3Link;
    await until('the upload is tried again', () => s3Link.refusals > refusals + 2);
    assert.deepEqual([(await read()).safe, (await read()).safeAt], [false, undefined]);
    await until('the node reports it', async () => (await a.roster()).c.unsafeBytes >= 48 * MIB);

    // What needs no S3 goes on, and what needs it says so.
    const source = { type: 'snapshot', snapshotId };
    const local = await a.sdk.Sandbox.create({ source, region: WEST });
    assert.equal(await sh(local, 'sha256sum noise'), sum);
    const remote = await a.api('POST', SANDBOXES, { source, region: EAST });
    assertError(remote, 503, 'object_store_unavailable');

    const restoredAt = Date.now();
    s3Link.restore();
    assert.ok((await a.untilSafe(snapshotId)).safeAt >= restoredAt);
    await c.kill();
    const restored = await a.sdk.Sandbox.create({ source, region: EAST });
    assert.equal(await sh(restored, 'sha256sum noise'), sum);
  });

  it('of S3 is 503 for a resume that must download, which works afterwards', async () => {
    const { a, c, s3Link } = cluster;
    const sandbox = await a.sdk.Sandbox.create({ region: WEST, failoverRegions: [EAST] });
    await sh(sandbox, 'echo kept >note');
    await sandbox.stop();
    await c.shutdown();
    s3Link.fail();
    const reply = await a.api('GET', `${SANDBOXES}/${sandbox.name}?resume=true`);
    assertError(reply, 503, 'object_store_unavailable');
    s3Link.restore();
    assert.equal(await sh(sandbox, 'cat note'), 'kept');
  });
});
