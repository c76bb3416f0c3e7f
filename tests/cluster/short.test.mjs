// One pass through a cluster, short enough for `make test`.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { EAST, describeCluster, sh } from './harness.mjs';

describeCluster('a cluster of two', { regions: [EAST, EAST] }, (cluster) => {
  it('serves a sandbox through either node, and resumes it when its own is lost', async () => {
    const owner = await cluster.ownerOf(await cluster.a.sdk.Sandbox.create({ name: 'box' }));
    const other = cluster.besides(owner);
    const sandbox = await other.sdk.Sandbox.get({ name: 'box' });
    await sandbox.writeFiles([{ path: 'note', content: 'kept' }]);
    await other.untilSafe((await sandbox.snapshot()).snapshotId);

    await sh(sandbox, 'echo lost >note');
    assert.equal((await cluster.ownerOf(sandbox)).name, owner.name);
    await owner.kill();
    await other.untilSees(owner, 'lost');

    assert.equal(await sh(sandbox, 'cat note'), 'kept');
    assert.equal((await cluster.ownerOf(sandbox)).name, other.name);
    assert.deepEqual(cluster.losses(), [owner.name]);
  });
});
