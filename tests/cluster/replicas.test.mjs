// Layers, images and logs on their way through the object store, and each node's cache of them.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { it } from 'node:test';
import { busyboxEntries, file, makeImage, ociArchive } from '../e2e/images.mjs';
import { createFrom, dropSnapshot, flipBit, fsck, gc, positionOf, seal } from '../e2e/layers.mjs';
import { removeImage, tryImport } from '../e2e/registries.mjs';
import { from, reread } from '../e2e/snapshot-calls.mjs';
import {
  EAST,
  HUB,
  MIB,
  NODES,
  OWN,
  SANDBOXES,
  accepted,
  assertError,
  describeCluster,
  succeeded,
  until,
} from './harness.mjs';

const LIMIT = 48 * MIB;
const PLAN = {
  regions: [EAST, EAST],
  // A host whose own disk is nearly full would evict everything.
  settings: { 'disk-reserve': '64M', 'disk-warning': '64M' },
  nodes: { b: { 'layer-cache': `${LIMIT / MIB}M` } },
};

const pathOf = (node, layer) => join(node.state, 'layers', `${layer.file}.qcow2`);
const has = (node, layer) => fs.existsSync(pathOf(node, layer));
const filesOf = (node, folder) => fs.readdirSync(join(node.state, folder));
const tryCreateFrom = (node, id) => node.api('POST', '/v3/sandboxes', from({ id }));

/** A way to the object store that stops passing requests on after some bytes, until `release`. */
async function openGate(port, bytes) {
  const held = [];
  let isReleased = false;
  const server = createServer((client) => {
    const store = connect(port, '127.0.0.1');
    client.on('error', () => store.destroy()).pipe(store);
    store.on('error', () => client.destroy()).pipe(client);
    client.on('data', ({ length }) => {
      if (isReleased || (bytes -= length) > 0) return;
      client.unpipe(store).pause();
      held.push(() => client.pipe(store));
    });
    client.unref();
    store.unref();
  });
  await once(server.listen(0, HUB).unref(), 'listening');
  return {
    endpoint: `http://${HUB}:${server.address().port}`,
    isHolding: () => held.length > 0,
    /** New requests pass, but those that are held stay so. */
    admit: () => (isReleased = true),
    release: () => held.splice(0).forEach((resume) => resume()),
  };
}

describeCluster('replicas', PLAN, (cluster) => {
  const rows = async (query) =>
    JSON.parse(await cluster.database.sql(`SELECT COALESCE(json_agg(q), '[]') FROM (${query}) q`));
  const layerOf = async (snapshotId) => {
    const id = `SELECT layer_id FROM snapshots WHERE id = '${snapshotId}'`;
    return (await rows(`SELECT * FROM layers WHERE id = (${id})`))[0];
  };
  const keyOf = async ({ object }) => (await cluster.s3.keys()).find((key) => key.endsWith(object));

  /** Sandboxes start only on that node from now on. */
  async function only(node) {
    const other = cluster.besides(node);
    await node.admin.call('POST', `${NODES}/${node.name}/undrain`);
    await node.admin.call('POST', `${NODES}/${other.name}/drain`);
    for (const asked of cluster.nodes) {
      await asked.untilSees(node, 'ready');
      await asked.untilSees(other, 'drained');
    }
    return node;
  }

  /** A safe snapshot of one layer, with a file of that size, and `sum` of that. */
  async function store(node, size, script = ':') {
    const box = await node.create();
    const sum = await box.sh(`head -c ${size} /dev/urandom >data; ${script}; sha256sum data`);
    const id = await seal(box);
    await node.untilSafe(id);
    return { box, id, sum, layer: await layerOf(id) };
  }

  async function assertRestores(node, { id, sum }) {
    const box = await createFrom(node, id, { persistent: false });
    assert.equal(await cluster.ownerOf(box), node);
    assert.equal(await box.sh('sha256sum data'), sum);
    await box.remove();
  }

  it('resumes on a cold node, with one download for racing starts', async () => {
    const { a, b, s3Link } = cluster;
    const first = await store(await only(a), '12M');
    await first.box.resume();
    const said = await first.box.start(['sh', '-c', 'echo above >note; echo said on a']);
    await said.wait();
    const id = await seal(first.box);
    await only(b);
    assert.equal(has(b, first.layer), false);

    const before = s3Link.received;
    const [fork] = await Promise.all([createFrom(b, id), createFrom(a, id), first.box.resume()]);
    const received = s3Link.received - before;
    assert.ok(received > 12 * MIB && received < 20 * MIB, `${received} bytes were downloaded`);
    assert.equal(await cluster.ownerOf(first.box), b);
    assert.equal(await first.box.sh('sha256sum data; cat note'), `${first.sum}\nabove`);
    assert.equal(await fork.sh('sha256sum data'), first.sum);

    const mtime = () => `${fs.statSync(pathOf(b, first.layer), { bigint: true }).mtimeNs}`;
    const recorded = `SELECT mtime_ns FROM layers WHERE id = '${first.layer.id}'`;
    const expected = await cluster.database.sql(recorded);
    await until('the copy needs no more hashing', () => mtime() === expected);
    const holders = `SELECT node_id FROM copies WHERE file = '${first.layer.file}'`;
    await until('both copies are known', async () => (await rows(holders)).length === 2);

    await a.removeAll();
    await until('the copies are gone', () => !has(a, first.layer) && !has(b, first.layer));
  });

  it("keeps an ended session's output while its node is away", async (t) => {
    const { a, b } = cluster;
    await only(a);
    const box = await b.create();
    const command = await box.start(['echo', 'said on a']);
    await command.wait();
    const logs = await command.logs();
    assert.match(JSON.stringify(logs), /said on a/);
    t.after(async () => {
      await a.startDaemon();
      await b.removeAll();
    });
    await a.shutdown();
    await b.untilSees(a, 'left');
    assert.deepEqual(await command.logs(), logs);
  });

  it('evicts the least recently used, but nothing in use or not yet uploaded', async () => {
    const { b, s3Link } = cluster;
    await only(b);
    const running = await store(b, '50M');
    await running.box.resume();
    const [older, newer] = [await store(b, '17M'), await store(b, '17M')];
    await assertRestores(b, older);
    const last = await store(b, '17M');
    await until('one is evicted', () => !has(b, newer.layer));
    assert.ok([running, older, last].every(({ layer }) => has(b, layer)));

    // This stop makes its 50 MB spare, and so shows when the cache has been tidied.
    s3Link.fail();
    await running.box.sh('head -c 50M /dev/urandom >more');
    const unsafe = await seal(running.box);
    await until('the spare layer is evicted', () => !has(b, running.layer));
    const top = await layerOf(unsafe);
    assert.ok(has(b, top));
    assert.equal((await reread(b, { id: unsafe })).safe, false);
    assertError(await tryCreateFrom(b, newer.id), 503, 'object_store_unavailable');

    s3Link.restore();
    await b.untilSafe(unsafe);
    await until('it is evicted once it is safe', () => !has(b, top));
    await assertRestores(b, { id: unsafe, sum: running.sum });
    await b.removeAll();
  });

  it('fetches a damaged copy again, and mends a damaged object from a copy', async () => {
    const { a, b, s3 } = cluster;
    const MARK = 'written to be damaged';
    const made = await store(await only(a), '1M', `echo ${MARK} >>data`);
    const path = pathOf(a, made.layer);
    const place = positionOf(path, MARK);
    flipBit(path, place);
    await assertRestores(a, made);
    flipBit(path, place, { hide: true });
    assert.deepEqual((await fsck(a)).faults, []);
    assert.equal(positionOf(path, MARK), place);

    await only(b);
    succeeded(await s3.request('PUT', `/${await keyOf(made.layer)}`, 'x'.repeat(4096)));
    assertError(await tryCreateFrom(b, made.id), 409, 'layer_damaged', /object store/);
    const [fault, ...others] = (await fsck(b)).faults;
    assert.deepEqual([fault.kind, fault.affects.snapshots, others], ['layer', [made.id], []]);
    assert.deepEqual(await layerOf(made.id), made.layer);

    assert.deepEqual((await fsck(a)).faults, []);
    await assertRestores(b, made);
    await b.removeAll();
  });

  it('merges and folds layers of several nodes, and every snapshot stays safe', async () => {
    const { a, b } = cluster;
    const made = await store(await only(a), '1M');
    const ids = [made.id];
    for (let turn = 1; turn <= 6; turn++) {
      if (turn === 3) await only(b);
      await made.box.resume();
      await made.box.sh(`echo ${turn} >>turns`);
      ids.push(await seal(made.box));
    }
    const depth = async () => {
      const chain = `WITH RECURSIVE below (id) AS (SELECT layer_id FROM snapshots
        WHERE id = '${ids.at(-1)}' UNION SELECT parent_id FROM layers JOIN below USING (id))
        SELECT id FROM below WHERE id <> ''`;
      const unsafe = `SELECT s.id FROM snapshots s JOIN layers l ON l.id = s.layer_id
        WHERE s.status = 'created' AND s.safe_at > 0 AND l.object = ''`;
      assert.deepEqual(await rows(unsafe), []);
      return (await rows(chain)).length;
    };
    await b.untilSafe(ids.at(-1));
    await until('the chain is shallow', async () => (await depth()) <= 4);
    for (const id of ids.slice(0, -1)) await dropSnapshot(b, id);
    await until('it is folded into one layer', async () => (await depth()) === 1);

    await gc(a);
    await only(a);
    await made.box.resume();
    assert.equal(await made.box.sh('sha256sum data; xargs <turns'), `${made.sum}\n1 2 3 4 5 6`);
    await a.removeAll();
  });

  it('collects beside a large upload, which holds up no small one', async (t) => {
    const { a, b, s3 } = cluster;
    const gate = await openGate(s3.port, 24 * MIB);
    await a.killDaemon();
    a.configure({ 'object-store': s3.url('', gate.endpoint) });
    await a.startDaemon();
    t.after(() => gate.release());
    await only(a);
    const box = await a.create();
    const sum = await box.sh('head -c 64M /dev/urandom >data; sha256sum data');
    const id = await seal(box);
    await until('the upload is held', gate.isHolding);
    gate.admit();
    const [{ id: folder }] = await rows('SELECT id FROM cluster');
    const stray = `${folder}/obj_${'0'.repeat(32)}`;
    succeeded(await s3.request('PUT', `/${stray}`, 'no row names this'));

    await store(a, '1M');
    const [upload] = await rows("SELECT id FROM objects WHERE state = 'uploading'");
    assert.equal((await gc(b)).warning, undefined);
    assert.ok(!(await s3.keys()).includes(stray));
    assert.deepEqual(await s3.uploads(), [`${folder}/${upload.id}`]);
    assert.equal((await reread(b, { id })).safe, false);

    gate.release();
    await b.untilSafe(id);
    await assertRestores(await only(b), { id, sum });
    await b.removeAll();
  });

  it('takes up an upload after a crash, and gives up the old one', async () => {
    const { a, b, s3, s3Link } = cluster;
    await only(b);
    const box = await b.create();
    const sum = await box.sh('head -c 64M /dev/urandom >data; sha256sum data');
    const cut = s3Link.failAfter(24 * MIB);
    const id = await seal(box);
    await cut;
    await b.killDaemon();
    s3Link.restore();
    await b.startDaemon();
    await a.untilSafe(id);
    await gc(b);
    assert.deepEqual(await s3.uploads(), []);
    await assertRestores(await only(a), { id, sum });
    await a.removeAll();
  });

  it("runs one node's image on another, and carries a drive across", async () => {
    const { a, b } = cluster;
    const entries = [...busyboxEntries(), file('origin', 'imported on a')];
    await only(b);
    const { image } = await tryImport(a, 'mine:1', ociArchive([makeImage([entries])]));
    await a.sdk.Drive.getOrCreate({ name: 'kept' });
    const config = { image: 'mine:1', mounts: { '/kept': { drive: 'kept' } } };
    const sh = async (box, script) => succeeded(await box.run(['sh', '-ec', script]));
    const box = await a.create({ ...config, resources: { vcpus: 1 } });
    assert.equal(await cluster.ownerOf(box), b);
    await sh(box, 'cp /origin /kept/copy');
    await only(a);
    await box.resume();
    assert.equal(await sh(box, 'cat /kept/copy'), 'imported on a');

    await box.remove();
    await b.removeAll();
    assertError(await removeImage(b, 'mine:1'), 404, 'not_found');
    const holds = (node) => filesOf(node, 'images').includes(`${image.id}.sqfs`);
    await until('both files are gone', () => !holds(a) && !holds(b));
  });

  it("exports, imports, compares and measures another node's disks", async () => {
    const { a, b } = cluster;
    const made = await store(await only(a), '2M');
    await made.box.resume();
    await made.box.sh('head -c 8M /dev/urandom >more; sync');
    const sizeOn = async (node) => {
      const { projects } = await node.call('GET', `${OWN}/storage`);
      return projects[0].sandboxes.find(({ name }) => name === made.box.name).totalBytes;
    };
    assert.ok((await sizeOn(b)) > 10 * MIB);

    const id = succeeded(await b.shell(`sandlot export ${made.id} | sandlot import`));
    await b.untilSafe(id);
    assert.equal((await layerOf(id)).by_container, 0);
    assert.equal(has(a, await layerOf(id)), false);
    await a.moveToMicroVms(() => createFrom(a, id));
    await assertRestores(a, { id, sum: made.sum });

    // This reads both disks in a throwaway microVM.
    await seal(made.box);
    assert.match(succeeded(await b.cli(['diff', made.box.name, made.id])), /more/);
    await a.removeAll();
  });

  it('leaves only the default image once all is deleted', async () => {
    const { a, b, s3 } = cluster;
    await a.removeAll();
    assert.deepEqual(accepted(await a.api('GET', SANDBOXES)).sandboxes, []);
    await until('the bucket has one object', async () => {
      await gc(b);
      return (await s3.keys()).length === 1;
    });
    const [image] = await rows('SELECT object FROM images');
    assert.deepEqual(await s3.keys(), [await keyOf(image)]);
    assert.deepEqual(await s3.uploads(), []);
    assert.deepEqual(await rows('SELECT id FROM objects'), [{ id: image.object }]);
    await until('no layer is left', () => cluster.nodes.every((n) => !filesOf(n, 'layers').length));
  });
});
