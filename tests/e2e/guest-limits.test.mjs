// Limits that hold against root in the guest.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { it } from 'node:test';
import {
  IDLE,
  IN_CONTAINERS,
  SLOW,
  assertError,
  describeHome,
  isAlive,
  readFields,
  until,
  walk,
} from './harness.mjs';

const MIB = 2 ** 20;
const allocated = (path) => statSync(path).blocks * 512;

function chargedMemory({ home, session }) {
  const dirs = home.cgroups().filter((dir) => basename(dir) === session.id);
  const files = dirs.flatMap((dir) => [`${dir}/memory.current`, `${dir}/memory.usage_in_bytes`]);
  return Number(readFileSync(files.find(existsSync), 'utf8'));
}

async function assertSize(box, vcpus) {
  assert.equal(await box.sudo('nproc'), `${vcpus}`);
  const [, kib] = (await box.sudo('cat /proc/meminfo')).match(/MemTotal: +(\d+)/);
  // The kernel keeps some for itself.
  const share = kib / 1024 / (2048 * vcpus);
  assert.ok(share > 0.9 && share <= 1, `MemTotal is ${kib} kB`);
}

describeHome('CPUs, memory and disk', {}, (home) => {
  it('are 2, 4096 MB and 64 GB by default', async () => {
    const box = await home.create();
    await assertSize(box, 2);
    const [blocks, size] = (await box.sudo("stat -f -c '%b %S' /")).split(' ');
    const share = (blocks * size) / (64 * 1024 * MIB);
    assert.ok(share > 0.95 && share <= 1, `the disk has ${blocks} blocks of ${size}`);
  });

  it('are taken from the host only as they are touched', async () => {
    const box = await home.create();
    const { vmm } = box.processes();
    const resident = () => parseInt(readFields(`/proc/${vmm}/status`).RssAnon) * 1024;
    const memory = IN_CONTAINERS ? () => chargedMemory(box) : resident;
    const idle = memory();
    assert.ok(idle < 256 * MIB, `${idle} bytes of memory`);
    assert.ok(allocated(box.layer) < 16 * MIB);

    await box.sudo('head -c 128M /dev/zero >/dev/shm/file; head -c 32M <(yes) >file; sync');
    const grown = memory() - idle;
    assert.ok(grown > 100 * MIB && grown < 512 * MIB, `${grown} more bytes of memory`);
    assert.ok(allocated(box.layer) >= 32 * MIB && allocated(box.layer) < 64 * MIB);
  });

  it('give the room of deleted files back, by the end of the session', async (t) => {
    const box = await home.create();
    if (box.onFirecracker) return t.skip('Firecracker has no discard');
    await box.sh(`echo kept >file; head -c 32M <(yes) >large
      mkdir small; head -c 8M <(yes) | split -b 20K -a 3 - small/; sync`);
    assert.ok(allocated(box.layer) >= 40 * MIB);
    await box.sh('rm -r large small');
    await box.stop();
    assert.ok(allocated(box.layer) < 8 * MIB, `the layer has ${allocated(box.layer)} bytes`);
    await box.resume();
    assert.equal(await box.sh('cat file'), 'kept');
    await box.remove();
  });

  it('follow the vCPU count, and running out of memory kills only the command', async () => {
    const box = await home.create({ resources: { vcpus: 1 } });
    await assertSize(box, 1);
    // The kernel promises each of the two buffers, but cannot supply both.
    const hog = ['dd', 'if=/dev/zero', 'of=/dev/null', 'ibs=1500M', 'obs=1500M'];
    assert.equal((await box.run(hog, { sudo: true })).status, 137);
    if (IN_CONTAINERS) assert.equal(await box.sh('echo alive'), 'alive');
    else assert.match(await box.sudo('dmesg'), /out of memory: Killed process \d+ \(dd\)/i);
    await box.remove();
  });
});

describeHome('the timeout', {}, (home) => {
  it('is enforced with the daemon dead, and the files are kept', async () => {
    const box = await home.create({ timeout: 4000 });
    const { keeper, vmm } = box.processes();
    await box.sudo('echo saved >file');
    // A container has no clock of its own to set.
    if (!IN_CONTAINERS) await box.sudo('date -s 2001-01-01');
    const command = await box.start(['sleep', '600']);
    await home.killDaemon();
    await until('the machine is gone', () => !isAlive(keeper) && !isAlive(vmm));
    assert.ok(Date.now() >= box.session.startedAt + 4000);

    await home.startDaemon();
    const { status, stopReason } = await box.untilEnded();
    assert.deepEqual({ status, stopReason }, { status: 'stopped', stopReason: 'timeout' });
    assert.equal(await command.wait(), 143);
    await box.resume();
    assert.equal(await box.sh('cat file'), 'saved');
  });

  it('can be extended, up to max-timeout', async () => {
    const box = await home.create({ timeout: 2000 });
    const extend = (duration) => home.api('POST', `${box.path}/extend-timeout`, { duration });
    assert.equal((await extend(1000)).body.session.timeout, 3000);
    assertError(await extend(24 * 3.6e6), 400, 'sandbox_timeout_invalid');
    const { startedAt, requestedStopAt } = await box.untilEnded();
    assert.ok(requestedStopAt >= startedAt + 3000);
  });

  it('ends a command that ignores SIGTERM, and keeps its files', SLOW, async () => {
    const box = await home.create({ timeout: 4000 });
    const script = 'trap "" TERM; echo saved >file; sleep 600';
    assert.equal((await box.run(['sh', '-c', script], { sudo: true })).status, 137);
    assert.equal((await box.untilEnded()).stopReason, 'timeout');
    await box.resume();
    assert.equal(await box.sh('cat file'), 'saved');
  });

  it('ends a guest whose agent is frozen', SLOW, async () => {
    const box = await home.create({ timeout: 4000 });
    // It freezes on the timeout's SIGTERM, and so never gets to kill or to flush.
    const freeze = `cd /sys/fs/cgroup; mkdir ice; echo 1 >ice/cgroup.procs
      trap 'echo 1 >ice/cgroup.freeze' TERM; ${IDLE}`;
    if (IN_CONTAINERS) process.kill(box.processes().vmm, 'SIGSTOP');
    else await box.start(['sh', '-c', freeze], { sudo: true });
    const { status, stopDetail } = await box.untilEnded();
    assert.equal(status, 'failed');
    assert.match(stopDetail, /did not shut down in time/);
    assert.equal(box.processes(), undefined);
  });
});

describeHome('a small host', { 'disk-size': '64M', 'output-limit': '1M' }, (home) => {
  async function assertNoRoom(message) {
    const known = [await home.names(), home.traces()];
    const reply = await home.api('POST', '/v3/sandboxes', {});
    assertError(reply, 429, 'no_capacity', message);
    assert.match(reply.headers['retry-after'], /^\d+$/);
    // The SDKs give up rather than wait longer.
    assert.ok(reply.headers['retry-after'] <= 20);
    assert.deepEqual([await home.names(), home.traces()], known);
  }

  it('bounds the disk, which can be freed after a resume', async () => {
    const box = await home.create();
    const { status, stderr } = await box.run(['sh', '-c', 'yes >/tmp/fill'], { sudo: true });
    assert.equal(status, 1);
    assert.match(stderr, /No space left on device/);
    await box.stop();
    const used = allocated(box.layer);
    assert.ok(used > 32 * MIB && used < 68 * MIB, `the layer has ${used} bytes`);

    await box.resume();
    assert.equal(await box.sudo('rm /tmp/fill; echo room >file; cat file'), 'room');
    await box.remove();
  });

  it('keeps output up to output-limit, and says that more was dropped', async () => {
    const box = await home.create();
    const flood = ['sh', '-c', 'yes | head -c 8M; exit 5'];
    const { status, stdout, stderr, command } = await box.run(flood, { sudo: true });
    assert.deepEqual([status, command.outputTruncated], [5, true]);
    assert.ok(stdout.length > MIB / 2 && stdout.length <= MIB, `${stdout.length} bytes`);
    assert.match(stderr, /dropped.*output-limit/);

    const result = await home.cli(['exec', box.name, '--', ...flood]);
    assert.equal(result.status, 125);
    assert.match(result.stderr, /output is incomplete; it exited with 5/);

    for (let i = 0; i < 4; i++) await box.run(flood);
    assert.equal(await box.sh('echo still heard'), 'still heard');
    const records = walk(join(home.state, 'sessions', box.session.id));
    // Four floods fill the session, and each of the other two keeps an eighth of the limit.
    const most = (4.1 + 2 / 8) * MIB;
    assert.ok(records.reduce((sum, { path }) => sum + statSync(path).size, 0) < most);
    await box.remove();
  });

  it('answers 429 past overcommit, until a sandbox stops', async () => {
    await home.restart({ overcommit: 1, 'memory-limit': '6G' });
    const first = await home.create();
    await assertNoRoom(/more memory than overcommit/);
    await first.stop();
    await home.create();
    const resume = await home.api('GET', `/v2/sandboxes/${first.name}?resume=true`);
    assertError(resume, 429, 'no_capacity');
  });

  it('answers 429 at memory-limit', async () => {
    await home.restart({ overcommit: 1000, 'memory-limit': '64M' });
    await assertNoRoom(/memory-limit/);
  });

  it('answers 429 below disk-reserve', async () => {
    await home.restart({ 'memory-limit': undefined, 'disk-reserve': '1000T' });
    await assertNoRoom(/disk-reserve/);
  });
});
