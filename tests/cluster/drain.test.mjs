// Draining a node loses nothing.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import {
  EAST,
  NODES,
  SANDBOXES,
  WEST,
  assertError,
  describeCluster,
  sh,
  succeeded,
  until,
} from './harness.mjs';

describeCluster('a drain', { regions: [EAST, WEST], resets: true }, (cluster) => {
  const drain = (node) => cluster.a.admin.call('POST', `${NODES}/${node.name}/drain`);

  it('takes a node out of placement until it is undrained', async () => {
    const { a, b } = cluster;
    assert.equal((await drain(b)).node.status, 'draining');
    const wish = { region: WEST, failoverRegions: [EAST] };
    for (const node of [a, b]) {
      assertError(await node.api('POST', SANDBOXES, { region: WEST }), 429, 'no_capacity');
      assert.equal((await cluster.ownerOf(await node.sdk.Sandbox.create(wish))).name, 'a');
    }
    await a.untilSees(b, 'drained');
    succeeded(await a.cli(['node', 'undrain', 'b']));
    await cluster.untilAllReady();
    assert.equal((await cluster.ownerOf(await a.sdk.Sandbox.create(wish))).name, 'b');
  });

  it('is not over while S3 is down', async () => {
    const { a, b, s3Link } = cluster;
    const box = await a.create({ region: WEST });
    s3Link.fail();
    await drain(b);
    await box.untilEnded();
    const { refusals } = s3Link;
    await until('the upload is tried again', () => s3Link.refusals > refusals + 2);
    const { status, unsafeFiles } = (await a.roster()).b;
    assert.deepEqual([status, unsafeFiles > 0], ['draining', true]);
    s3Link.restore();
    assert.equal((await a.untilSees(b, 'drained')).unsafeFiles, 0);
  });

  const WAYS = {
    'by the API': async (node) => {
      await drain(node);
      await cluster.a.untilSees(node, 'drained');
      assert.deepEqual(node.machines(), []);
      await node.kill();
    },
    'by a shutdown': async (node) => {
      await node.shutdown();
      await cluster.a.untilSees(node, 'left');
    },
  };

  for (const [way, empty] of Object.entries(WAYS)) {
    it(`${way} keeps disks, persistent or not, drives and command logs`, async () => {
      const { a } = cluster;
      const region = way.replaceAll(' ', '-').toLowerCase();
      const leaving = await cluster.addNode({ region });
      await leaving.startDaemon();
      await cluster.untilAllReady();

      const drive = await a.sdk.Drive.getOrCreate({ name: 'data', region });
      const writer = await a.sdk.Sandbox.create({ region, mounts: { '/data': drive } });
      const fleeting = await a.sdk.Sandbox.create({ region, persistent: false });
      // Nothing is synced.
      await sh(writer, 'echo disk >note; echo drive >/data/note');
      await sh(fleeting, 'echo fleeting >note');
      const box = await a.get(writer.name);
      const script = "trap 'echo last; exit 7' TERM; echo first; while :; do sleep 0.1; done";
      const command = await box.start(['bash', '-c', script]);
      await command.untilSaid(/first/);

      await empty(leaving);
      assert.equal((await a.roster())[leaving.name].unsafeFiles, 0);
      assert.equal((await box.untilEnded()).status, 'stopped');
      const heir = await cluster.addNode({ region });
      await heir.startDaemon();
      await a.untilSees(heir, 'ready');
      await a.untilSees(leaving, 'left');
      await a.admin.call('DELETE', `${NODES}/${leaving.name}`);
      await cluster.remove(leaving);

      assert.equal(await sh(writer, 'echo $(cat note /data/note)'), 'disk drive');
      assert.equal(await sh(fleeting, 'cat note'), 'fleeting');
      assert.equal((await cluster.ownerOf(writer)).name, heir.name);
      assert.equal((await command.logs()).stdout, 'first\nlast\n');
      assert.equal(await command.wait(), 7);
    });
  }
});
