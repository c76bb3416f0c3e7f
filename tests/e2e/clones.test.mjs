// Machines that start from one memory template, with and without the pool.
import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { it } from 'node:test';
import {
  IN_CONTAINERS,
  describeHome,
  isWritable,
  killAndWait,
  launch,
  onlyMicroVms,
  openFiles,
  succeeded,
  until,
} from './harness.mjs';

const CLOCK_SLACK_MS = 1500;
const TEMPLATES = onlyMicroVms('memory template');

/** Reads what clones must not share, in the first command, and checks the clock in it. */
async function identify(box) {
  const asked = Date.now();
  const output = await box.sh(`date +%s%3N; cat /proc/sys/kernel/random/boot_id /etc/machine-id
    od -An -N16 -tx8 /dev/urandom; od -An -N16 -tx8 /dev/random`);
  const [clock, bootId, machineId, ...random] = output.split('\n');
  assert.ok(clock > asked - CLOCK_SLACK_MS, `the clock is ${asked - clock} ms slow`);
  assert.ok(clock < Date.now() + CLOCK_SLACK_MS, `the clock is ${clock - Date.now()} ms fast`);
  assert.match(machineId, /^[0-9a-f]{32}$/);
  return { bootId, machineId, random };
}

async function assertStrangers(boxes) {
  if (!IN_CONTAINERS) assert.equal(new Set(boxes.map((box) => box.template())).size, 1);
  const values = (await Promise.all(boxes.map(identify))).flatMap(Object.values).flat();
  assert.equal(new Set(values).size, 4 * boxes.length, values.join('\n'));
}

function assertCannotWriteTemplate(box) {
  const { vmm } = box.processes();
  const [template, memory] = [box.template(), box.memoryFile()];
  const [folder, seen] = box.onFirecracker ? ['/memory', '/memory'] : [template, memory];
  const access = openFiles(vmm).filter(({ path }) => path.startsWith(folder));
  assert.deepEqual([...new Set(access.map(({ fd }) => isWritable(vmm, fd)))], [false]);
  const maps = readFileSync(`/proc/${vmm}/maps`, 'utf8').split('\n');
  const modes = maps.filter((line) => line.endsWith(seen)).map((line) => line.split(' ')[1]);
  assert.deepEqual([...new Set(modes.map((mode) => mode.at(-1)))], ['p']);
  assert.equal(statSync(memory).mode & 0o222, 0);
}

describeHome('clones of a template', {}, (home) => {
  it('share no boot id, machine id or entropy, and know the time', async () => {
    await assertStrangers([await home.create(), await home.create(), await home.create()]);
    const { hits, misses } = await home.pool();
    assert.deepEqual({ hits, misses }, { hits: 0, misses: 3 });
  });

  it('keep the machine id on each resume, and nothing else', async () => {
    const box = await home.create();
    const lives = [await identify(box)];
    while (lives.length < 3) {
      await box.stop();
      await box.resume();
      lives.push(await identify(box));
    }
    assert.equal(new Set(lives.map(({ machineId }) => machineId)).size, 1);
    assert.equal(new Set(lives.flatMap(({ bootId, random }) => [bootId, ...random])).size, 9);
  });

  it('have it open read-only, and mapped privately, when new or resumed', TEMPLATES, async () => {
    const box = await home.create();
    assertCannotWriteTemplate(box);
    await box.stop();
    await box.resume();
    assertCannotWriteTemplate(box);
  });

  it('leave its bytes as they were', TEMPLATES, async () => {
    const box = await home.create();
    // tar skips the holes, which are most of the memory files.
    const script = 'cd "$0" && tar --format=gnu --sparse -c * | cksum';
    const argv = ['bash', '-o', 'pipefail', '-c', script, box.template()];
    const original = succeeded(await launch(argv).done);
    const scribble = 'echo 3 >/proc/sys/vm/drop_caches; head -c 32M <(yes) >/dirt; sync';
    await box.sudo(scribble);
    await box.stop();
    await box.resume();
    await box.sudo(scribble);
    await box.stop();
    assert.equal(succeeded(await launch(argv).done), original);
  });
});

describeHome('the pool', { 'pool-size': undefined }, (home) => {
  const fullPool = async () => ({ ...(await home.untilPoolIsFull()), machines: home.machines() });

  it('hands out machines that share nothing and know the time, and refills', async () => {
    const { hits, machines } = await fullPool();
    // A clock that stood still in the pool must be wrong by more than the slack.
    const aged = Date.now() + 2 * CLOCK_SLACK_MS;
    await until('the machines have aged', () => Date.now() > aged);

    const boxes = await Promise.all([home.create(), home.create()]);
    await assertStrangers(boxes);
    for (const { session } of boxes) assert.ok(machines.some(({ id }) => id === session.id));
    assert.equal((await home.untilPoolIsFull()).hits, hits + 2);
    assert.equal(home.machines().length, machines.length + 2);
  });

  it('serves a resume', async () => {
    const box = await home.create();
    await box.sh('echo saved >file');
    const first = await identify(box);
    await box.stop();
    const { machines } = await fullPool();
    await box.resume();
    assert.ok(machines.some(({ id }) => id === box.session.id));
    assert.notEqual((await identify(box)).bootId, first.bootId);
    assert.equal(await box.sh('cat file'), 'saved');
  });

  it('is missed by a burst, which is served all the same', async () => {
    const { hits, misses } = await fullPool();
    await assertStrangers(await Promise.all([1, 2, 3, 4].map(() => home.create())));
    const pool = await home.pool();
    assert.equal(pool.hits + pool.misses, hits + misses + 4);
    assert.ok(pool.hits > hits && pool.misses > misses, JSON.stringify(pool));
  });

  for (const part of ['vmm', 'keeper']) {
    it(`never hands out a machine whose ${part} has died`, async () => {
      for (const name of await home.names()) await home.remove(name);
      await home.restart();
      const { machines } = await fullPool();
      for (const machine of machines) await killAndWait(machine[part]);
      const box = await home.create();
      assert.ok(machines.every(({ id }) => id !== box.session.id));
      assert.equal(await box.sh('echo alive'), 'alive');
    });
  }
});
