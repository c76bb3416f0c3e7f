// Snapshots, forks and drives in versions 5 and 3 of @vercel/sandbox. Takes the major version.
import assert from 'node:assert/strict';
import { Drive, Sandbox, Snapshot } from '@vercel/sandbox';
import { check, refused, runChecks, sh } from './checks.mjs';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const GIB = 2 ** 30;
const prefix = `sdk${process.argv[2]}-`;

const create = (name, config) => Sandbox.create({ name: prefix + name, timeout: HOUR, ...config });
const from = ({ snapshotId }) => ({ source: { type: 'snapshot', snapshotId } });
const statusOf = async (snapshotId) => (await Snapshot.get({ snapshotId })).status;
const write = (sandbox, text, path = 'note') => sandbox.writeFiles([{ path, content: text }]);
const read = async (sandbox, path = 'note') => `${await sandbox.readFileToBuffer({ path })}`;

let resumes = 0;
const box = await create('main', { env: { KEPT: 'yes' }, onResume: async () => void resumes++ });
let first, second, drive;

check('snapshot stops the session, and the next call resumes', async () => {
  await write(box, 'first');
  const { sessionId } = box.currentSession();
  first = await box.snapshot({ expiration: 2 * DAY });
  assert.deepEqual([first.status, first.sourceSessionId], ['created', sessionId]);
  assert.ok(first.sizeBytes > 0);
  assert.equal(Math.round((first.expiresAt - first.createdAt) / DAY), 2);
  assert.equal((await Sandbox.get({ name: box.name })).currentSnapshotId, first.snapshotId);

  assert.equal(await sh(box, 'cat note; echo " $KEPT"'), 'first yes');
  assert.deepEqual([resumes, box.sourceSnapshotId], [1, first.snapshotId]);
});

check('a file call resumes too, and expiration 0 is never', async () => {
  await write(box, 'second');
  second = await box.snapshot({ expiration: 0 });
  assert.equal(second.expiresAt, undefined);
  assert.deepEqual([await read(box), resumes], ['second', 2]);
});

check('snapshots are listed in pages, and form a tree', async () => {
  const ids = [second.snapshotId, first.snapshotId];
  const page = await box.listSnapshots({ limit: 1 });
  assert.equal(page.snapshots.length, 1);
  const listed = await page.toArray();
  assert.deepEqual(listed.map(({ id }) => id), ids);
  assert.equal(listed[0].parentId, first.snapshotId);
  assert.deepEqual((await Snapshot.list({ name: box.name })).snapshots, listed);

  const walk = async ({ snapshotId }, sortOrder) => {
    const { anchor, snapshots } = await Snapshot.tree({ snapshotId, sortOrder });
    return [anchor, ...snapshots].map(({ snapshot }) => snapshot.id);
  };
  assert.deepEqual(await walk(second, 'desc'), ids);
  assert.deepEqual(await walk(first, 'asc'), ids.toReversed());
});

check('a fork has the last snapshot and the config, and goes its own way', async () => {
  await write(box, 'not in a snapshot');
  const fork = await Sandbox.fork({ sourceSandbox: box.name, name: `${prefix}fork` });
  assert.equal(fork.sourceSnapshotId, second.snapshotId);
  assert.equal(await sh(fork, 'cat note; echo " $KEPT"; echo fork >note'), 'second yes');
  assert.equal(await read(box), 'not in a snapshot');
  await fork.delete({ deleteOrphanSnapshots: true });
  assert.equal(await statusOf(second.snapshotId), 'created');
});

check('update rolls back', async () => {
  await box.stop();
  await box.update({ currentSnapshotId: first.snapshotId });
  assert.equal(await read(box), 'first');
});

check('a sandbox made from a snapshot outlives it', async () => {
  const child = await create('child', from(second));
  await second.delete();
  assert.deepEqual([second.status, await statusOf(second.snapshotId)], ['deleted', 'deleted']);
  await child.stop();
  assert.equal(await read(child), 'second');
  await child.delete({ deleteOrphanSnapshots: true });
  await refused(create('late', from(second)), 410, 'snapshot_not_found');
  await refused(Snapshot.get({ snapshotId: 'snap_missing' }), 404, 'not_found');
});

check('keepLastSnapshots deletes the older ones', async () => {
  await box.update({ keepLastSnapshots: { count: 1 } });
  await box.stop();
  const { snapshots } = await box.listSnapshots();
  const kept = snapshots.filter(({ status }) => status === 'created');
  assert.deepEqual(kept.map(({ id }) => id), [box.currentSnapshotId]);
});

check('getOrCreate begins anew once the snapshot is deleted', async () => {
  let creates = 0;
  const wish = { name: box.name, resume: true, onCreate: async () => void creates++ };
  const same = await Sandbox.getOrCreate(wish);
  assert.deepEqual([await read(same), creates], ['first', 0]);
  await (await same.snapshot()).delete();
  await refused(same.runCommand('true'), 410, 'snapshot_not_found');

  const fresh = await Sandbox.getOrCreate(wish);
  assert.deepEqual([await fresh.readFileToBuffer({ path: 'note' }), creates], [null, 1]);
  await fresh.delete({ deleteOrphanSnapshots: true });
});

check('a drive is made once, found and listed', async () => {
  drive = await Drive.getOrCreate({ name: `${prefix}data`, maxSize: GIB });
  assert.deepEqual([drive.maxSize, drive.currentSandboxName], [GIB, undefined]);
  for (const find of [Drive.getOrCreate, Drive.get]) {
    assert.equal((await find({ name: drive.name })).driveId, drive.driveId);
  }
  const { drives } = await Drive.list({ sortBy: 'name', namePrefix: prefix });
  assert.deepEqual(drives.map(({ name }) => name), [drive.name]);
  await refused(drive.fork({ name: `${prefix}early` }), 409, 'drive_not_initialized');
});

check('a drive has one writer, frozen readers and forks', async () => {
  const writer = await create('writer', { mounts: { '/data': drive } });
  await write(writer, 'one', '/data/note');
  assert.equal((await Drive.get({ name: drive.name })).currentSandboxName, writer.name);
  await assert.rejects(create('rival', { mounts: { '/data': drive } }), /409/);
  await assert.rejects(drive.delete(), /409/);
  await writer.stop();

  const copy = await drive.fork({ name: `${prefix}copy` });
  assert.deepEqual([copy.parentDriveId, copy.rootDriveId], [drive.driveId, drive.driveId]);
  const reader = await create('reader', { mounts: { '/frozen': drive.snapshot(), '/copy': copy } });
  assert.equal(await sh(writer, 'cat /data/note; echo two >/data/note; sync'), 'one');
  assert.equal(await sh(reader, 'cat /frozen/note /copy/note; ! touch /frozen/new'), 'oneone');

  for (const sandbox of [writer, reader]) await sandbox.delete({ deleteOrphanSnapshots: true });
  for (const each of [drive, copy]) await each.delete();
  await refused(Drive.get({ name: drive.name }), 404, 'not_found');
});

await runChecks();
