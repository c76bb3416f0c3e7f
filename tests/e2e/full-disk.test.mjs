// The host's disk fills up. The home is on a small tmpfs, which only this file's processes see.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { Home, MIB, OWN, SCRATCH, SLOW, SNAPSHOTS } from './harness.mjs';
import { accepted, launch, succeeded, until } from './harness.mjs';
import { OPERATIONS } from './stores/operations.mjs';
import { Subject, assertAllGoes, assertSnapshotHas, assertSound } from './stores/subject.mjs';

const NO_SPACE = /no space|disk is (full|down to its reserve)|disk-reserve/i;
const run = async (...argv) => succeeded(await launch(argv).done);

describe('a full disk', () => {
  // With no reserve, nothing stops short of the last byte.
  const home = new Home({ 'disk-reserve': 0, overcommit: 1000 });
  let disk;

  before(async () => {
    disk = fs.mkdtempSync(join(SCRATCH, 'sandlot-disk-'));
    await run('mount', '-t', 'tmpfs', '-o', 'size=512m,mode=755', 'none', disk);
    await home.open(disk);
    await home.startDaemon();
  });

  after(async () => {
    await home.close().finally(async () => {
      await run('umount', disk);
      fs.rmdirSync(disk);
    });
  });

  /** Runs `action` with only so many bytes free, and returns its result. */
  async function withRoom(bytes, action) {
    const filler = join(disk, 'filler');
    try {
      // Work in the background may take some room meanwhile.
      await until('the disk is full', async () => {
        const { bavail, bsize } = fs.statfsSync(disk);
        const excess = bavail * bsize - bytes;
        if (excess <= 0) return true;
        const end = fs.statSync(filler, { throwIfNoEntry: false })?.size ?? 0;
        await launch(['fallocate', '--offset', `${end}`, '--length', `${excess}`, filler]).done;
      });
      return await action();
    } finally {
      fs.rmSync(filler, { force: true });
    }
  }

  /** A test, after which all must be sound and nothing left. */
  function trial(name, options, body) {
    it(name, options, async (t) => {
      t.after(() => home.removeAll());
      await body(t);
      await assertSound(home);
      await assertAllGoes(home);
    });
  }

  /** Asserts that a failure names its cause. Returns the body of a success. */
  function answerOf(reply) {
    if (reply.status === 200) return reply.body;
    assert.match(reply.body.error.message, NO_SPACE, reply.text);
  }

  const flood = (box, path) =>
    box.home.api('POST', `${box.path}/cmd`, {
      command: 'sh',
      // Zeros need take no room.
      args: ['-c', `yes | dd of=${path} bs=1M count=64 iflag=fullblock conv=fsync`],
      wait: true,
    });

  for (const path of ['flood', '/data/flood']) {
    trial(`fails a write to ${path}, and keeps what was synced`, {}, async () => {
      const subject = await Subject.start(home, { hasDrive: true });
      const { text } = await withRoom(4 * MIB, () => flood(subject.box, path));
      assert.doesNotMatch(text, /"exitCode":0/);
      assert.equal((await subject.box.stop()).session.status, 'failed');
      await subject.assertKept(subject.durable);
      await subject.write('again');
    });
  }

  const ROOMS = [0, 0.25 * MIB, 0.5 * MIB, MIB];
  for (const [name, operation] of Object.entries(OPERATIONS)) {
    for (const room of ROOMS) {
      trial(`with ${room} bytes free, a ${name} loses nothing`, room ? SLOW : {}, async (t) => {
        const subject = await Subject.start(home, { hasDrive: true });
        await operation.prepare?.(subject);
        const reply = await withRoom(room, () => operation.run(subject));
        const answer = answerOf(reply);
        t.diagnostic(reply.body.error?.message ?? answer.session?.stopDetail ?? 'it succeeded');
        await operation.check(subject, answer, subject.durable);
        if (answer?.session?.status === 'failed') assert.match(answer.session.stopDetail, NO_SPACE);
      });
    }
  }

  trial('refuses an import, which works once there is room', {}, async (t) => {
    const subject = await Subject.start(home, { isNew: true });
    const { snapshot } = await subject.box.stop();
    const exported = await home.api('GET', `${OWN}/snapshots/${snapshot.id}/export`);
    assert.equal(exported.status, 200);
    const load = () => home.api('POST', `${OWN}/snapshots/import`, exported.bytes);
    const { files } = home.traces();

    assert.equal(answerOf(await withRoom(0.25 * MIB, load)), undefined);
    assert.deepEqual(home.traces().files, files);
    assert.equal((await home.call('GET', `${SNAPSHOTS}?limit=1`)).snapshots[0].id, snapshot.id);
    const { id } = accepted(await load()).snapshot;
    t.after(() => home.admin.call('PATCH', `${OWN}/projects/default`, { isolation: null }));
    await home.moveToMicroVms(() => assertSnapshotHas(home, id, subject.all));
    await assertSnapshotHas(home, id, subject.all);
  });

  trial('is kept off by the reserve, which stops a sandbox with all its files', {}, async () => {
    await home.restart({ 'disk-reserve': '128M' });
    const subject = await Subject.start(home, { hasDrive: true });
    const session = await withRoom(130 * MIB, async () => {
      await flood(subject.box, '/data/flood');
      return subject.box.untilEnded();
    });
    assert.match(session.stopDetail, NO_SPACE);
    await subject.assertKept(subject.all);
  });

  it('leaves nothing behind', () => home.close());
});
