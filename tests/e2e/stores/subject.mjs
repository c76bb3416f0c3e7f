// A sandbox that something is about to happen to, and what must be true of it afterwards.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { DRIVES, OWN, SANDBOXES, SNAPSHOTS, accepted, succeeded, until } from '../harness.mjs';
import { file, tar } from '../images.mjs';

const AT_REST = ['running', 'stopped', 'failed'];
const TIDYING_MS = 30_000;

const linesOf = (text) => text.split('\n').filter(Boolean);

/** Writes random files, each of several clusters, with no sync. Returns md5sum's lines. */
async function scribble(box, paths) {
  const entries = paths.map((path) => file(path.slice(1), randomBytes(200_000)));
  accepted(await box.write(tar(entries), { 'x-cwd': '/' }));
  const sum = ({ content }) => createHash('md5').update(content).digest('hex');
  return entries.map((entry) => `${sum(entry)}  /${entry.name}`);
}

export async function assertHas(box, sums) {
  const paths = sums.map((line) => line.split(/ +/)[1]);
  const { stdout, stderr } = await box.run(['md5sum', ...paths]);
  assert.deepEqual(linesOf(stdout), sums, `${box.name} has lost files: ${stderr}${stdout}`);
}

export const fromSnapshot = (snapshotId) => ({ source: { type: 'snapshot', snapshotId } });

export async function assertSnapshotHas(home, id, sums) {
  const box = await home.create({ ...fromSnapshot(id), persistent: false });
  await assertHas(box, sums);
  await home.call('DELETE', `${SANDBOXES}/${box.name}`);
}

export const offDrive = (sums) => sums.filter((line) => !line.includes(' /data/'));
export const onDrive = (sums) => sums.filter((line) => line.includes(' /data/'));

export async function makeDrive(home, name) {
  const reply = await home.api('POST', `${DRIVES}/${name}`, { maxSizeBytes: 2 ** 30 });
  assert.equal(reply.status, 201, reply.text);
}

export async function assertSound(home) {
  const { ok, faults } = await home.admin.call('POST', `${OWN}/storage/fsck`, {});
  assert.deepEqual({ ok, faults }, { ok: true, faults: [] });
}

/** Deletes everything, and asserts that it leaves the host without a restart or a `gc`. */
export async function assertAllGoes(home) {
  await home.removeAll();
  const left = () => {
    const { processes, files } = home.traces();
    return [...processes.filter((line) => !line.startsWith(`${home.daemon()} `)), ...files];
  };
  await until('all is gone', () => isDeepStrictEqual(left(), []), TIDYING_MS).catch(() => {});
  assert.deepEqual(left(), []);
}

export class Subject {
  /** The sums of its files: in its first snapshot, synced since, and only in the page cache. */
  sums = { saved: [], synced: [], cached: [] };

  /** With `hasDrive`, half of the files are on a drive at /data. */
  static async start(home, { hasDrive = false, isNew = false } = {}) {
    const subject = Object.assign(new Subject(), { home, hasDrive });
    const mounts = hasDrive ? { '/data': { drive: 'data', mode: 'read-write' } } : {};
    if (hasDrive) await makeDrive(home, 'data');
    const box = (subject.box = await home.create({ name: 'subject', mounts }));
    if (!isNew) {
      subject.sums.saved = await subject.write('saved');
      subject.first = (await box.stop()).snapshot.id;
      await box.resume();
    }
    subject.sums.synced = await subject.write('synced');
    succeeded(await box.run(['sync']));
    subject.sums.cached = await subject.write('cached');
    subject.command = await box.start(['cat'], { attachStdin: true });
    return subject;
  }

  /** Writes a file of that name on each of its disks. See `scribble`. */
  write(name) {
    return scribble(this.box, [`/tmp/${name}`, ...(this.hasDrive ? [`/data/${name}`] : [])]);
  }

  /** What no crash may take. */
  get durable() {
    return [...this.sums.saved, ...this.sums.synced];
  }

  get all() {
    return [...this.durable, ...this.sums.cached];
  }

  /** Asserts that the session, and the command that was begun in it, have gone on. */
  async assertUndisturbed() {
    const { home, box, command } = this;
    const { session } = await home.get(box.name);
    assert.deepEqual([session.id, session.status], [box.session.id, 'running']);
    await home.call('POST', `${command.path}/stdin`, { data: btoa('still here'), close: true });
    assert.deepEqual([await command.wait(), (await command.logs()).stdout], [0, 'still here']);
    // A disk that was left frozen would hold this up.
    this.later = await this.write('later');
  }

  untilAtRest(name = this.box.name) {
    return until(`${name} is at rest`, async () => {
      const box = await this.home.get(name);
      return AT_REST.includes(box.sandbox.status) && box;
    });
  }

  /**
   * Stops it if need be, and asserts that it resumes with `sums`. Every other snapshot that it is
   * said to have must hold what was durable, and `promised`, if there is one, all there was.
   */
  async assertKept(sums, promised) {
    const { home, box } = this;
    const { session } = await box.stop();
    assert.ok(session.stoppedAt, `the session is ${session.status}`);
    const resumedFrom = (await box.resume()).session.sourceSnapshotId;
    const expected = promised === resumedFrom ? this.all : sums;
    await assertHas(box, [...expected, ...(this.later ?? [])]);

    const { snapshots } = await home.call('GET', `${SNAPSHOTS}?name=${box.name}`);
    const kept = snapshots.filter(({ status }) => status === 'created').map(({ id }) => id);
    for (const id of [this.first, promised].filter(Boolean)) assert.ok(kept.includes(id), id);
    // The first lies under the one that has just been read.
    for (const id of kept.filter((each) => each !== resumedFrom && each !== this.first)) {
      await assertSnapshotHas(home, id, offDrive(id === promised ? this.all : this.durable));
    }
  }
}
