// What a fork takes from its source, and what it does not.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import {
  ANY_REGION,
  DRIVES,
  IDLE,
  OWN,
  SANDBOXES,
  SNAPSHOTS,
  assertError,
  describeHome,
  until,
} from './harness.mjs';
import { DAY, from, layerFiles, reread, snapshot, snapshotsOf } from './snapshot-calls.mjs';

const CA = '/usr/local/share/ca-certificates/vercel-proxy-ca.pem';
const pick = (object, keys) => Object.fromEntries(keys.map((key) => [key, object[key]]));

describeHome('a fork', {}, (home) => {
  const tryFork = ({ name }, config) => home.api('POST', `${SANDBOXES}/${name}/fork`, config);
  async function fork({ name }, config) {
    const { sandbox } = await home.call('POST', `${SANDBOXES}/${name}/fork`, config);
    return home.get(sandbox.name);
  }
  const routesOf = async (box) => (await home.call('GET', box.path)).routes;

  it('starts from the current snapshot, or from the image, and then goes its own way', async () => {
    const source = await home.create();
    await source.sh('echo saved >file');
    const blank = await fork(source);
    assert.equal(blank.session.sourceSnapshotId, undefined);
    assert.equal((await blank.run(['test', '-e', 'file'])).status, 1);

    const saved = await snapshot(source);
    await source.resume();
    await source.sh('echo unsaved >file');
    const copy = await fork(source, { name: 'copy', image: source.sandbox.image });
    assert.deepEqual([copy.name, copy.session.sourceSnapshotId], ['copy', saved.id]);
    assert.equal(await copy.sh('cat file; echo own >file; hostname'), 'saved\ncopy');
    assert.equal(await source.sh('cat file'), 'unsaved');

    await source.remove();
    assert.equal((await reread(home, saved)).status, 'created');
    assert.equal((await copy.stop()).snapshot.parentId, saved.id);
    await copy.resume();
    assert.equal(await copy.sh('cat file'), 'own');
    await copy.remove();
    assert.equal((await reread(home, saved)).status, 'deleted');
    await until('only one layer is left', () => layerFiles(home).length === 1);
    await blank.remove();
  });

  it("leaves a deleted source's snapshot alone once that is used again", async () => {
    const source = await home.create();
    const saved = await snapshot(source);
    const copy = await fork(source);
    await source.remove();
    await copy.stop();
    await (await home.create(from(saved))).remove();
    assert.equal((await reread(home, saved)).status, 'created');
    await home.removeAll();
  });

  it('waits for a source that is stopping', async () => {
    const source = await home.create();
    const script = `trap 'echo stopping; sleep 2; echo late >file; exit' TERM; echo ready; ${IDLE}`;
    const linger = await source.start(['sh', '-c', script]);
    await linger.untilSaid(/ready/);
    const stopping = source.stop();
    await linger.untilSaid(/stopping/);
    assert.equal(await (await fork(source)).sh('cat file'), 'late');
    await stopping;
    await home.removeAll();
  });

  it('can be live, which changes nothing for its source', async () => {
    const source = await home.create({ persistent: false, keepLastSnapshots: { count: 1 } });
    const kept = await snapshot(source, { live: true });
    await source.sh('echo now >file');
    const copy = await fork(source, { live: true });
    assert.equal(await copy.sh('cat file'), 'now');
    const { sandbox, session } = await home.get(source.name);
    assert.deepEqual(
      [sandbox.currentSnapshotId, session.id, session.status],
      [kept.id, source.session.id, 'running'],
    );

    const taken = await tryFork(source, { live: true, name: copy.name });
    assertError(taken, 400, 'bad_request', /already exists/);
    const left = (await snapshotsOf(source)).filter(({ status }) => status === 'created');
    assert.deepEqual(
      left.map(({ id }) => id),
      [kept.id, copy.session.sourceSnapshotId],
    );
    await copy.remove();
    assert.equal((await reread(home, left[1])).status, 'deleted');
    await source.stop();
    assert.equal((await fork(source, { live: true })).session.sourceSnapshotId, kept.id);
    await home.removeAll();
  });

  it('copies the config, but for mounts, URLs and the authority', ANY_REGION, async () => {
    await home.call('PUT', `${OWN}/secrets/key`, { value: 'hidden', domains: ['a.test'] });
    await home.admin.call('POST', `${OWN}/networks`, { name: 'inner', projects: ['default'] });
    await home.api('POST', `${DRIVES}/data`, { region: 'fra1', maxSizeBytes: 2 ** 26 });
    const config = {
      timeout: 900_000,
      persistent: false,
      tags: { a: 'b' },
      region: 'fra1',
      failoverRegions: ['sfo1'],
      snapshotExpiration: 2 * DAY,
      keepLastSnapshots: { count: 3, deleteEvicted: false },
      expiryNotificationLeadTime: 120_000,
      secrets: ['key'],
      networkId: 'inner',
      networkPolicy: { allow: { 'a.test': [{ transform: [{ headers: { 'X-Own': 'value' } }] }] } },
    };
    const extras = { env: { A: '1' }, ports: [3000], mounts: { '/data': { drive: 'data' } } };
    const source = await home.create({ ...config, ...extras });
    const authority = await source.sh(`cat ${CA}`);
    await snapshot(source);
    const copy = await fork(source);
    const keys = [...Object.keys(config), 'vcpus', 'image', 'cwd'];
    assert.deepEqual(pick(copy.sandbox, keys), pick(source.sandbox, keys));
    assert.equal(copy.sandbox.mounts, undefined);
    assert.notEqual(await copy.sh(`cat ${CA}`), authority);
    const [[theirs], [ours]] = [await routesOf(source), await routesOf(copy)];
    assert.equal(ours.port, 3000);
    assert.notEqual(ours.url, theirs.url);
    assert.equal(await copy.sh('echo $A'), '1');

    const own = { tags: { c: 'd' }, region: 'sfo1', secrets: [], keepLastSnapshots: null };
    const changed = await fork(source, { ...own, env: { B: '2' }, ports: [], networkId: null });
    assert.deepEqual(pick(changed.sandbox, [...Object.keys(own), 'failoverRegions', 'networkId']), {
      ...own,
      secrets: undefined,
      keepLastSnapshots: undefined,
      failoverRegions: undefined,
      networkId: undefined,
    });
    assert.deepEqual([await changed.sh('echo ${A-no} $B'), await routesOf(changed)], ['no 2', []]);
    assertError(await tryFork(source, { region: 'iad1' }), 400, 'snapshot_region_mismatch');

    await home.admin.call('PATCH', `${OWN}/networks/inner`, { projects: [] });
    assertError(await tryFork(source), 400, 'bad_request', /networkId/);
    await home.call('DELETE', `${OWN}/secrets/key`);
    assertError(await tryFork(source, { networkId: null }), 400, 'bad_request', /secret "key"/);
    await home.removeAll();
  });

  it('is refused without a source, or once its snapshot is gone', async () => {
    assertError(await tryFork({ name: 'nobody' }), 404, 'not_found');
    const source = await home.create();
    const stranger = await home.addProject('other');
    assertError(await stranger.api('POST', `${SANDBOXES}/${source.name}/fork`), 404, 'not_found');
    const tarball = { source: { type: 'tarball', url: 'https://a.test/a.tgz' } };
    assertError(await tryFork(source, tarball), 400, 'bad_request', /source/);
    await home.call('DELETE', `${SNAPSHOTS}/${(await snapshot(source)).id}`);
    assertError(await tryFork(source), 410, 'snapshot_not_found');
    assert.deepEqual(await home.names(), [source.name]);
  });
});
