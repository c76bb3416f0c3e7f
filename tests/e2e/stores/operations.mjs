// What can be under way when something goes wrong. Each operation has:
//
//   prepare(subject)              optional
//   run(subject)                  gives the API's reply
//   check(subject, answer, sums)  `answer` is the body of a success, if there was one; `sums` is
//                                 what the sandbox must still have
//   stops                         true if it ends the session
import assert from 'node:assert/strict';
import { DRIVES, OWN, SANDBOXES, SNAPSHOTS, accepted } from '../harness.mjs';
import { assertHas, offDrive, onDrive } from './subject.mjs';

const post = (path, body) => ({ home, box }) => home.api('POST', `${box.path}/${path}`, body);

const ending = (path) => ({
  stops: true,
  run: post(path),
  // A session that is reported as failed promises no more than a crash does.
  check(subject, answer, sums) {
    const isWhole = answer?.session.status === 'stopped';
    return subject.assertKept(isWhole ? subject.all : sums, isWhole ? answer.snapshot.id : null);
  },
});

const forking = (live) => ({
  run: ({ home, box }) => home.api('POST', `${SANDBOXES}/${box.name}/fork`, { name: 'fork', live }),
  async check(subject, answer, sums) {
    const exists = (await subject.home.names()).includes('fork');
    assert.ok(exists || !answer, 'the fork is gone');
    await subject.assertKept(sums);
    if (!exists) return;
    const fork = await subject.untilAtRest('fork');
    await fork.resume();
    // A source that dies before it is sealed is forked from what its crash left.
    await assertHas(fork, offDrive(live ? sums : subject.sums.saved));
  },
});

/** Answers once the merges that are due, or under way, are over. */
const collect = (home) => home.admin.api('POST', `${OWN}/storage/gc`, {});
const countLayers = (home) => home.traces().files.filter((path) => path.endsWith('.qcow2')).length;

export const OPERATIONS = {
  stop: ending('stop'),
  snapshot: ending('snapshot'),

  'live snapshot': {
    run: post('snapshot', { live: true }),
    check: (subject, answer, sums) => subject.assertKept(sums, answer?.snapshot.id),
  },

  fork: forking(false),
  'live fork': forking(true),

  'fork of a drive in use': {
    run: ({ home }) => home.api('POST', `${DRIVES}/data/fork`, { name: 'copy' }),
    async check(subject, answer, sums) {
      const { home } = subject;
      const exists = (await home.api('GET', `${DRIVES}/copy`)).status === 200;
      assert.ok(exists || !answer, 'the fork is gone');
      await subject.assertKept(sums);
      if (!exists) return;
      const mounts = { '/data': { drive: 'copy', mode: 'snapshot' } };
      const reader = await home.create({ mounts });
      await assertHas(reader, onDrive(subject.durable));
    },
  },

  // A snapshot is deleted from the middle of a chain in use, so its layer joins the one above.
  merge: {
    async prepare(subject) {
      const { run } = OPERATIONS['live snapshot'];
      const take = async () => accepted(await run(subject)).snapshot.id;
      subject.middle = await take();
      subject.sums.synced = await subject.write('synced');
      subject.upper = await take();
      accepted(await collect(subject.home));
      subject.layers = countLayers(subject.home);
    },
    async run({ home, middle }) {
      const reply = await home.api('DELETE', `${SNAPSHOTS}/${middle}`);
      return reply.status === 200 ? collect(home) : reply;
    },
    async check(subject) {
      accepted(await OPERATIONS.merge.run(subject));
      assert.equal(countLayers(subject.home), subject.layers - 1, 'the merge was never done');
      await subject.assertKept(subject.all, subject.upper);
    },
  },
};
