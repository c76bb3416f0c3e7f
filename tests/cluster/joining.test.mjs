// An operator's mistakes with a node's settings.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { EAST, SNAPSHOTS, describeCluster, until } from './harness.mjs';

const FOREIGN = /object-store is not the cluster's/;

describeCluster('a node', { regions: [EAST], start: false }, (cluster) => {
  const elsewhere = () => cluster.s3.url('elsewhere', cluster.s3Link.endpoint);

  it('says that it has founded a cluster', async () => {
    assert.match((await cluster.a.cli(['ls'])).stderr, /has founded cluster_/);
    await cluster.a.startDaemon();
  });

  it('cannot join with another bucket, and is warned of a name that is taken', async () => {
    const node = await cluster.addNode({ 'object-store': elsewhere(), 'node-name': 'a' });
    await assert.rejects(node.startDaemon(), FOREIGN);
    assert.match((await node.cli(['doctor'])).stdout, FOREIGN);
    assert.equal((await cluster.a.roster()).a.id, cluster.a.id);

    node.configure({ 'object-store': cluster.settings['object-store'] });
    assert.match((await node.cli(['ls'])).stderr, /another node is called a too/);
    await node.shutdown();
  });

  it('makes nothing safe in another bucket, once it has joined', async () => {
    const { a } = cluster;
    await a.killDaemon();
    a.configure({ 'object-store': elsewhere() });
    await a.startDaemon();
    const { snapshot } = await (await a.create()).stop();
    await until('it complains', () => FOREIGN.test(a.log(Infinity)));
    assert.equal((await a.call('GET', `${SNAPSHOTS}/${snapshot.id}`)).snapshot.safe, false);

    await a.killDaemon();
    a.configure({ 'object-store': cluster.settings['object-store'] });
    await a.startDaemon();
    await a.untilSafe(snapshot.id);
  });
});
