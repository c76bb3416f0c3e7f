// Taking snapshots, starting from them, rolling back, and deleting them.
import assert from 'node:assert/strict';
import { before, it } from 'node:test';
import {
  ANY_REGION,
  IDLE,
  OWN,
  SANDBOXES,
  SNAPSHOTS,
  accepted,
  assertError,
  describeHome,
  until,
} from './harness.mjs';
import {
  DAY,
  from,
  layerFiles,
  reread,
  snapshot,
  snapshotsOf,
  tryResume,
  update,
} from './snapshot-calls.mjs';

const idsOf = (list) => list.map(({ id }) => id);
/** In a cluster, its upload may end between two readings. */
const steady = (taken) => ({ ...taken, safe: undefined, safeAt: undefined });

describeHome('a snapshot', {}, (home) => {
  const create = (config) => home.api('POST', '/v3/sandboxes', config);
  const remove = ({ id }) => home.call('DELETE', `${SNAPSHOTS}/${id}`);
  const untilNoLayers = () => until('no layer is left', () => layerFiles(home).length === 0);

  it('stops its session, also one that is not persistent, and can be asked for twice', async () => {
    const box = await home.create({ persistent: false });
    await box.sh('echo unsynced >file');
    const take = (body) => home.api('POST', `${box.path}/snapshot`, body);
    const [first, racing] = (await Promise.all([take(), take()])).map(accepted);
    const { snapshot: taken, session } = first;
    for (const again of [racing, accepted(await take())]) {
      assert.deepEqual([steady(again.snapshot), again.session], [steady(taken), session]);
    }
    assert.deepEqual([session.status, session.stopReason], ['stopped', 'snapshot']);
    assert.deepEqual(
      [taken.status, taken.sourceSessionId, taken.creationMethod, taken.regions, taken.parentId],
      ['created', session.id, 'manual', ['iad1'], undefined],
    );
    assert.equal(taken.expiresAt - taken.createdAt, 30 * DAY);
    assert.ok(taken.sizeBytes > 0);
    assertError(await take({ expiration: 0 }), 410, 'sandbox_stopped');

    const stale = box.path;
    assert.equal((await box.resume()).session.sourceSnapshotId, taken.id);
    assertError(await home.api('POST', `${stale}/snapshot`), 410, 'sandbox_stopped');
    assert.equal(await box.sh('cat file; echo lost >file'), 'unsynced');
    assert.equal((await box.stop()).snapshot, undefined);
    assertError(await take(), 410, 'sandbox_stopped');
    await box.resume();
    assert.equal(await box.sh('cat file'), 'unsynced');
    await box.remove();
    await untilNoLayers();
  });

  it('is still taken if the daemon dies while the guest shuts down', async () => {
    const box = await home.create({ persistent: false });
    const script = `trap 'sleep 3; echo last words >file; exit' TERM; echo ready; ${IDLE}`;
    await (await box.start(['sh', '-c', script])).untilSaid(/ready/);
    const lost = home.api('POST', `${box.path}/snapshot`, { expiration: DAY }).catch(() => {});
    const status = async () => (await home.get(box.name)).sandbox.status;
    await until('it is snapshotting', async () => (await status()) === 'snapshotting');
    await home.killDaemon();
    await lost;
    await home.startDaemon();
    assert.equal((await box.untilEnded()).stopReason, 'snapshot');
    const taken = await snapshot(box, { expiration: DAY });
    assert.equal(taken.expiresAt - taken.createdAt, DAY);
    await box.resume();
    assert.equal(await box.sh('cat file'), 'last words');
    await box.remove();
  });

  it('can be live, and leaves no layer once it is deleted', async () => {
    const box = await home.create({ persistent: false });
    const sleeper = await box.start(['sleep', '600']);
    await box.sh('echo before >file');
    const reply = await home.call('POST', `${box.path}/snapshot`, { live: true });
    assert.deepEqual([reply.session.status, reply.snapshot.creationMethod], ['running', 'live']);
    assert.ok(reply.pausedUs > 0);
    await box.sh('echo after >file');
    const second = await snapshot(box, { live: true });
    assert.equal(second.parentId, reply.snapshot.id);
    assert.equal((await home.get(box.name)).sandbox.currentSnapshotId, second.id);
    const copy = await home.create({ ...from(reply.snapshot), persistent: false });

    await remove(reply.snapshot);
    await remove(second);
    assert.deepEqual([await copy.sh('cat file'), await box.sh('cat file')], ['before', 'after']);
    await sleeper.kill(9);
    assert.equal(await sleeper.wait(), 137);
    await Promise.all([box.stop(), copy.stop()]);
    await untilNoLayers();
    assertError(await tryResume(box), 410, 'snapshot_not_found');
  });

  it('starts a sandbox at any size, with the disk that it had', async () => {
    const box = await home.create();
    const facts = 'cat file; pwd; stat -f -c %b .';
    const before = await box.sh(`echo mine >file; ${facts}`);
    const taken = await snapshot(box);
    await home.restart({ 'disk-size': '1G', 'pool-size': 0 });
    const copy = await home.create({ ...from(taken), resources: { vcpus: 1 } });
    assert.deepEqual([await copy.sh(facts), await copy.sh('nproc')], [before, '1']);
    assert.deepEqual(
      [copy.session.sourceSnapshotId, copy.sandbox.image],
      [taken.id, box.sandbox.image],
    );
    const used = await reread(home, taken);
    assert.ok(used.lastUsedAt > taken.lastUsedAt);
    assert.equal(used.expiresAt - used.lastUsedAt, 30 * DAY);
    await home.restart({ 'disk-size': undefined });
    await home.removeAll();
  });

  it('restores only in its regions', ANY_REGION, async () => {
    const box = await home.create({ region: 'fra1', failoverRegions: ['sfo1'] });
    assert.deepEqual(box.sandbox.failoverRegions, ['sfo1']);
    const taken = await snapshot(box);
    assert.deepEqual([taken.region, taken.regions], ['fra1', ['fra1', 'sfo1']]);
    assertError(await create({ ...from(taken), region: 'iad1' }), 400, 'snapshot_region_mismatch');
    assert.equal((await home.create({ ...from(taken), region: 'sfo1' })).session.region, 'sfo1');
    assert.equal((await home.create(from(taken))).session.region, 'fra1');
    const clash = await home.api('PATCH', `${SANDBOXES}/${box.name}`, { region: 'sfo1' });
    assertError(clash, 400, 'bad_request', /failoverRegions/);
    assert.equal((await update(box, { failoverRegions: [] })).failoverRegions, undefined);
    await home.removeAll();
  });

  it('is rolled back to, while the sandbox runs too', async () => {
    const box = await home.create();
    await box.sh('echo one >file');
    const one = await snapshot(box);
    await box.resume();
    await box.sh('echo two >file');
    await update(box, { currentSnapshotId: one.id });
    assert.equal(await box.sh('cat file'), 'two');
    const { sandbox, snapshot: two } = await box.stop();
    assert.equal(sandbox.currentSnapshotId, one.id);
    await box.resume();
    assert.equal(await box.sh('cat file'), 'one');
    const three = await box.stop();
    assert.equal(three.sandbox.currentSnapshotId, three.snapshot.id);

    const other = await home.create();
    await other.stop();
    await update(other, { currentSnapshotId: two.id });
    await box.remove();
    const resumes = await Promise.all(Array.from({ length: 20 }, () => other.resume()));
    assert.equal(new Set(resumes.map(({ session }) => session.id)).size, 1);
    assert.equal(resumes.filter(({ resumed }) => resumed).length, 1);
    assert.equal(await other.sh('cat file'), 'two');

    const back = (id) => home.api('PATCH', `${SANDBOXES}/${other.name}`, { currentSnapshotId: id });
    assertError(await back(one.id), 410, 'snapshot_not_found');
    assertError(await back('snap_none'), 404, 'not_found');
    await home.removeAll();
  });

  it('outlives its sandbox, and can be deleted under what stands on it', async () => {
    const box = await home.create({ name: 'elder' });
    await box.sh('echo inherited >file');
    const taken = await snapshot(box);
    await home.call('DELETE', `${SANDBOXES}/elder`);
    assert.deepEqual((await snapshotsOf(box)).map(steady), [steady(taken)]);
    const { usage } = await home.call('GET', `${OWN}/usage`);
    assert.ok(usage[0].storedBytes > 0);

    const heir = await home.create(from(taken));
    const { snapshot: gone } = await remove(taken);
    assert.equal(gone.status, 'deleted');
    assert.deepEqual([(await remove(taken)).snapshot, await snapshotsOf(box)], [gone, [gone]]);
    assertError(await create(from(taken)), 410, 'snapshot_not_found');
    await heir.stop();
    await heir.resume();
    assert.equal(await heir.sh('cat file'), 'inherited');
    await heir.remove();
    await untilNoLayers();
  });

  it('either starts a sandbox whole or is gone, if it is deleted meanwhile', async () => {
    const box = await home.create();
    await box.sh('echo whole >file');
    const taken = await snapshot(box);
    const racing = create({ name: 'racer', ...from(taken) });
    await until('a machine starts', () => home.machines().length > 0);
    await Promise.all([remove(taken), box.remove()]);
    const reply = await racing;
    if (reply.status === 200) {
      const racer = await home.get('racer');
      assert.equal(await racer.sh('cat file'), 'whole');
      await racer.remove();
    } else {
      assertError(reply, 410, 'snapshot_not_found');
    }
    assert.deepEqual(await home.names(), []);
    await untilNoLayers();
  });

  it('that was kept on purpose does not go with a sandbox that started from it', async () => {
    const box = await home.create();
    const taken = await snapshot(box);
    await home.call('DELETE', `${SANDBOXES}/${box.name}`);
    await (await home.create(from(taken))).remove();
    assert.equal((await reread(home, taken)).status, 'created');
  });

  for (const [field, config] of [
    ['snapshotExpiration', { snapshotExpiration: 3600 }],
    ['count', { keepLastSnapshots: { count: 11 } }],
    ['count is required', { keepLastSnapshots: {} }],
    ['expiration', { keepLastSnapshots: { count: 1, expiration: -1 } }],
    ['snapshotId is required', { source: { type: 'snapshot' } }],
    ['image', { ...from({ id: 'snap_1' }), image: 'vercel/sandbox/universal' }],
    ['currentSnapshotId', { currentSnapshotId: 'snap_1' }],
    ['failoverRegions', { failoverRegions: ['iad1'] }],
    ['live', { live: true }],
  ]) {
    it(`refuses a create with ${JSON.stringify(config)}`, async () =>
      assertError(await create(config), 400, 'bad_request', new RegExp(field)));
  }
});

describeHome("a project's snapshots", {}, (home) => {
  let owner, box, line, branch;
  const tree = ({ id }, query = '') =>
    owner.call('GET', `${SNAPSHOTS}/tree?snapshotId=${id}${query}`);
  const nodesOf = (page) => page.snapshots.map((node) => node.snapshot.id);

  // Four in a line, and then a branch from the second.
  before(async () => {
    owner = await home.addProject('owner');
    box = await owner.create();
    line = [];
    while (line.length < 3) line.push(await snapshot(box, { live: true }));
    line.push(await snapshot(box));
    branch = await snapshot(await owner.create(from(line[1])));
  });

  it('are listed in pages, and by sandbox', async () => {
    const first = await owner.call('GET', `${SNAPSHOTS}?limit=3`);
    const rest = await owner.call('GET', `${SNAPSHOTS}?cursor=${first.pagination.next}`);
    assert.deepEqual(
      idsOf([...first.snapshots, ...rest.snapshots]),
      idsOf([...line, branch]).toReversed(),
    );
    assert.equal(rest.pagination.next, null);
    assert.deepEqual(idsOf(await snapshotsOf(box)), idsOf(line));
  });

  it('form a tree that can be walked both ways', async () => {
    const up = await tree(line[3], '&limit=2');
    assert.deepEqual([up.anchor.snapshot.id, up.anchor.count], [line[3].id, '1']);
    assert.deepEqual(nodesOf(up), [line[2].id, line[1].id]);
    assert.deepEqual([idsOf(up.snapshots[0].siblings), up.snapshots[0].count], [[branch.id], '2']);
    const top = await tree({ id: up.pagination.next }, '&limit=1');
    assert.deepEqual([nodesOf(top), top.pagination.next], [[line[0].id], null]);

    assert.deepEqual(nodesOf(await tree(line[0], '&sortOrder=asc')), [line[1].id, branch.id]);
    await owner.call('DELETE', `${SNAPSHOTS}/${branch.id}`);
    assert.deepEqual(nodesOf(await tree(line[0], '&sortOrder=asc')), idsOf(line.slice(1)));
    assertError(await owner.api('GET', `${SNAPSHOTS}/tree`), 400, 'bad_request', /snapshotId/);
  });

  it('do not exist for another project', async () => {
    const [{ id }] = line;
    const stranger = await home.create();
    const replies = [
      await home.api('GET', `${SNAPSHOTS}/${id}`),
      await home.api('DELETE', `${SNAPSHOTS}/${id}`),
      await home.api('GET', `${SNAPSHOTS}/tree?snapshotId=${id}`),
      await home.api('POST', '/v3/sandboxes', from({ id })),
      await home.api('POST', '/v3/sandboxes', from(branch)),
      await home.api('PATCH', `${SANDBOXES}/${stranger.name}`, { currentSnapshotId: id }),
      await home.admin.api('GET', `${SNAPSHOTS}/${id}?project=default`),
    ];
    for (const reply of replies) assertError(reply, 404, 'not_found', /^there is no snapshot/);
    assert.deepEqual((await home.call('GET', SNAPSHOTS)).snapshots, []);
    assert.equal((await reread(home.admin, { id })).status, 'created');
  });

  it('count towards its quota, and keep it from being deleted', async () => {
    for (const name of await owner.names()) await owner.call('DELETE', `${SANDBOXES}/${name}`);
    const project = `${OWN}/projects/owner`;
    await home.admin.call('PATCH', project, { maxStorageBytes: 4096 });
    assertError(await owner.api('POST', '/v3/sandboxes', {}), 400, 'storage_quota_exceeded');
    assertError(await home.admin.api('DELETE', project), 400, 'bad_request', /snapshots/);
    for (const { id } of line) await owner.call('DELETE', `${SNAPSHOTS}/${id}`);
    await home.admin.call('DELETE', project);
  });
});
