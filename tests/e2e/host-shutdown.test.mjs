// What an init does as the host shuts down: SIGTERM and SIGHUP, to every process at once.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { DRIVES, IDLE, SNAPSHOTS, childrenOf, describeHome, isAlive, until } from './harness.mjs';

// A container's processes are the host's, so they get its signals too.
const WORKER = `trap '' HUP; trap 'trap "" TERM; sleep 1; echo saved >farewell; exit' TERM
  echo working; ${IDLE}`;

const family = (pid) => [pid, ...childrenOf(pid).flatMap((child) => family(child.pid))];

/** In systemd's order, which stops them first so that none can react before all have the signal. */
async function signalAll(home) {
  const pids = new Set(home.processes().flatMap(({ pid }) => family(pid)));
  for (const signal of ['SIGSTOP', 'SIGTERM', 'SIGHUP', 'SIGCONT']) {
    for (const pid of pids) {
      try {
        process.kill(pid, signal);
      } catch (error) {
        assert.equal(error.code, 'ESRCH');
      }
    }
  }
  await until('every process has ended', () => ![...pids].some(isAlive));
  assert.deepEqual(home.processes(), []);
}

describeHome('a shutdown of the host', { 'pool-size': 1 }, (home) => {
  let box;

  async function assertSaves(text, beforehand) {
    await box.sudo(`rm -f farewell; echo ${text} | tee note >/data/note`);
    await (await box.start(['bash', '-c', WORKER])).untilSaid(/working/);
    await beforehand();
    await signalAll(home);

    home.configure({ 'pool-size': 0 });
    await home.startDaemon();
    const { status, stopReason, id } = await box.untilEnded();
    assert.deepEqual([status, stopReason], ['stopped', 'requested']);
    const { snapshots } = await home.call('GET', `${SNAPSHOTS}?name=${box.name}`);
    assert.equal(snapshots[0].sourceSessionId, id);
    await box.resume();
    assert.equal(await box.sh('cat note /data/note farewell'), `${text}\n${text}\nsaved`);
  }

  it('stops a sandbox in order, and saves what it had not synced, on a drive too', async () => {
    const drive = await home.api('POST', `${DRIVES}/data`, { maxSizeBytes: 2 ** 26 });
    assert.equal(drive.status, 201, drive.text);
    box = await home.create({ mounts: { '/data': { drive: 'data' } } });
    await home.untilPoolIsFull();
    await assertSaves('first', () => {});
  });

  it('does so with no daemon running', () => assertSaves('second', () => home.killDaemon()));
});
