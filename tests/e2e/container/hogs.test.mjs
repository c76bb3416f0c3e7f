// A container gets what it was promised, and no more. Each hog stops by itself a little past that.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { DRIVES, MIB, accepted, launch, succeeded } from '../harness.mjs';
import { file, tar } from '../images.mjs';
import { describeContainers, python } from './containers.mjs';

const ONE_CPU = { resources: { vcpus: 1 } };
const MEMORY_MB = 2048;
const [WRITE, EXIT, MEMFD_CREATE] = [1, 60, 319];

describeContainers('a greedy container', { 'disk-size': '1G' }, (home) => {
  let neighbour;
  before(async () => {
    neighbour = await home.create();
  });

  /** Asserts that the neighbour can still write, and that `box` answers and stops in order. */
  async function assertAllIsWell(box) {
    await neighbour.sh('head -c 4M /dev/urandom | tee file >/dev/shm/file; sync file');
    assert.equal(await box.sh('echo alive'), 'alive');
    const { session } = await box.stop();
    assert.deepEqual([session.status, session.stopReason], ['stopped', 'requested']);
  }

  for (const vcpus of [1, 2, 4]) {
    it(`counts ${vcpus} CPUs and their memory, whatever the host has`, async () => {
      const box = await home.create({ resources: { vcpus } });
      const counts = `nproc; getconf _NPROCESSORS_ONLN
        grep -c ^processor /proc/cpuinfo; node -p 'os.availableParallelism()'`;
      for (const sudo of [false, true]) {
        assert.deepEqual((await box.sh(counts, { sudo })).split('\n'), Array(4).fill(`${vcpus}`));
      }
      assert.match(await box.sh('free -m'), new RegExp(`Mem: +${vcpus * MEMORY_MB} `));
      await box.remove();
    });
  }

  it('runs on no CPU beyond those that it is told are possible', async () => {
    const box = await home.create(ONE_CPU);
    const highest = `import ctypes, os
os.sched_setaffinity(0, range(1024))
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
print(ctypes.CDLL(None).sched_getcpu())`;
    assert.ok(Number(await python(box, highest)) < Number(await box.sh('nproc --all')));
    await box.remove();
  });

  it('loses only the command that takes too much memory', async () => {
    const box = await home.create(ONE_CPU);
    const bystander = await box.start(['sleep', '600']);
    const take = (megabytes) =>
      box.run(['python3', '-c', `b'x' * (${megabytes} << 20)`], { sudo: true });
    assert.equal((await take(MEMORY_MB / 4)).status, 0);
    assert.equal((await take(MEMORY_MB + 256)).status, 137);
    await bystander.kill(15);
    assert.equal(await bystander.wait(), 143);
    await assertAllIsWell(box);
  });

  it('keeps its agent when the memory is taken by what no process seems to own', async () => {
    const box = await home.create(ONE_CPU);
    // The kernel ends the largest process, and this one is smaller than any other.
    const source = `#define CALL(number, a, b, c) ({ long result = number; \\
        __asm__ volatile("syscall" : "+a"(result) : "D"(a), "S"(b), "d"(c) \\
                         : "rcx", "r11", "memory"); result; })
      static char zeros[1 << 20];
      void _start(void) {
        long fd = CALL(${MEMFD_CREATE}, "hog", 0, 0);
        for (int i = 0; i < ${MEMORY_MB + 256}; i++) CALL(${WRITE}, fd, zeros, sizeof zeros);
        CALL(${EXIT}, 0, 0, 0);
      }`;
    const program = join(home.dir, 'hog');
    const build = ['gcc', '-O2', '-static', '-nostdlib', '-xc', '-', '-o', program];
    succeeded(await launch(build, { input: source }).done);
    accepted(await box.write(tar([file('hog', fs.readFileSync(program), { mode: 0o755 })])));
    const { status, error } = await box.run(['./hog'], { sudo: true });
    assert.equal(status, 137, JSON.stringify(error));
    await assertAllIsWell(box);
  });

  it('still runs commands while a fork bomb has all that it can get', async () => {
    const box = await home.create(ONE_CPU);
    const most = Number(await box.sh('cat $(find /sys/fs/cgroup -maxdepth 2 -name pids.max)'));
    assert.ok(most <= 2048, `${most} tasks`);
    const bomb = `import os, time
count = 0
try:
    while count < ${most + 64}:
        os.posix_spawn('/bin/sleep', ['sleep', '600'], {})
        count += 1
except BlockingIOError:
    pass
print('made', count, flush=True)
time.sleep(600)`;
    const command = await box.start(['python3', '-c', bomb], { sudo: true });
    const made = Number((await command.untilSaid(/made (\d+)\n/))[1]);
    assert.ok(made > most / 4 && made < most, `${made} of ${most}`);
    assert.equal(await box.sudo('echo $(echo room)'), 'room');
    await assertAllIsWell(box);
  });

  it('fills only its own disk, and resumes with it', async () => {
    const box = await home.create(ONE_CPU);
    await box.sh('echo kept >file');
    const { status, stderr } = await box.run(['sh', '-c', 'yes | head -c 1100M >/large'], {
      sudo: true,
    });
    assert.notEqual(status, 0);
    assert.match(stderr, /No space left on device/);
    const { layer } = box;
    await assertAllIsWell(box);
    const used = fs.statSync(layer).blocks * 512;
    assert.ok(used > 800 * MIB && used < 1050 * MIB, `the layer has ${used} bytes`);
    await box.resume();
    assert.equal(await box.sudo('rm /large; echo more >>file; cat file'), 'kept\nmore');
    await box.remove();
  });

  it('may write more to a larger drive than its own disk holds', async () => {
    await home.api('POST', `${DRIVES}/large`, { maxSizeBytes: 2048 * MIB });
    const box = await home.create({ mounts: { '/data': { drive: 'large', mode: 'read-write' } } });
    // Zeros make the layer longer, but take no room.
    await box.sh('head -c 1100M /dev/zero >/data/zeros; sync /data/zeros');
    await assertAllIsWell(box);
  });

  it('fills only its own /dev/shm, which is half of its memory', async () => {
    const box = await home.create(ONE_CPU);
    const fill = `head -c ${MEMORY_MB / 2 + 64}M /dev/zero >/dev/shm/large`;
    const { stderr } = await box.run(['sh', '-c', fill], { sudo: true });
    assert.match(stderr, /No space left on device/);
    assert.equal(await box.sh('stat -c %s /dev/shm/large'), `${(MEMORY_MB / 2) * MIB}`);
    await assertAllIsWell(box);
  });
});
