// Each process dies in turn.
import assert from 'node:assert/strict';
import { chmodSync, readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  IN_CONTAINERS,
  SANDBOXES,
  accepted,
  assertError,
  assertRefused,
  describeHome,
  fixture,
  isAlive,
  killAndWait,
  launch,
  onlyMicroVms,
  ownHome,
  succeeded,
  until,
} from './harness.mjs';

const WAITING = ['sh', '-c', 'echo ready; sleep 600'];
const VMM = onlyMicroVms('VMM');
const KERNEL = onlyMicroVms('kernel of its own');

describeHome('a fault', {}, (home) => {
  it('of the VMM while it boots is reported with its last words', VMM, async (t) => {
    const broken = await ownHome(t);
    const qemu = join(broken.dir, 'dying-vmm');
    succeeded(await broken.launch(['gcc', '-o', qemu, fixture('dying-vmm.c')]).done);
    // The jail runs it under another user id.
    chmodSync(qemu, 0o755);
    broken.configure({ qemu, engine: 'qemu-emulated' });

    const { status, stderr } = await broken.cli(['run', '--', 'true']);
    assert.equal(status, 125);
    assert.match(stderr, /exited with code 3; its last words: the flux capacitor is missing\n$/);
    assert.deepEqual(broken.processes(), []);
  });

  it('of the VMM while it restores is reported with its last words', VMM, async (t) => {
    const broken = await ownHome(t);
    const template = await broken.useOwnCache((await home.create()).template());
    const state = join(template, 'blank.state');
    const damaged = readFileSync(state).fill(0, 0, 4);
    rmSync(state);
    writeFileSync(state, damaged);
    await broken.startDaemon();

    const idle = broken.traces();
    const words = /last words: .*(Not a migration stream|Failed to load snapshot)/;
    assertError(await broken.api('POST', '/v3/sandboxes', {}), 500, 'internal', words);
    assertRefused(await broken.cli(['run', '--', 'true']), 125, words);
    assert.deepEqual(await broken.names(), []);
    assert.deepEqual(broken.traces(), idle);
  });

  it('of the VMM late in a slow start gets that start a second try', VMM, async (t) => {
    // This one has the template built, so that the next one's first VMM is its own.
    const first = await home.create();
    await first.remove();
    if (first.session.engine !== 'qemu-emulated') return t.skip('this start is too quick to catch');

    const running = new Set(home.machines().map(({ id }) => id));
    const starting = () => home.machines().find(({ id, vmm }) => vmm && !running.has(id));
    const created = home.create();
    const doomed = await until('a VMM starts', starting, undefined, 1);
    process.kill(doomed.keeper, 'SIGSTOP');
    try {
      const early = await Promise.race([created, sleep(6000)]);
      assert.equal(early, undefined, 'the start had ended before it could be held up');
      process.kill(doomed.vmm, 'SIGKILL');
    } finally {
      process.kill(doomed.keeper, 'SIGCONT');
    }

    const box = await created;
    assert.notEqual(box.session.id, doomed.id);
    assert.equal(await box.sh('echo alive'), 'alive');
    await box.remove();
  });

  it('of the guest, which deletes a mount point, does not keep it from resuming', async () => {
    const box = await home.create();
    const script = 'echo kept > /file; umount -l /run; rm -rf /run';
    if (IN_CONTAINERS) await assert.rejects(box.sudo(script), /must be superuser/);
    else await box.sudo(script);
    await box.stop();
    await box.resume();
    assert.equal(await box.sh('cat /file; stat -f -c %T /run'), 'kept\ntmpfs');
  });

  it('of the mirror, with the cache cleared, leaves sandboxes within reach', async (t) => {
    const offline = await ownHome(t);
    await offline.startDaemon();
    const box = await offline.create();
    await offline.killDaemon();
    offline.env.SANDLOT_CACHE = join(offline.dir, 'empty-cache');
    offline.configure({ 'debian-mirror': `file://${offline.dir}/no-mirror` });
    await offline.startDaemon();

    assert.equal(await box.sh('echo here'), 'here');
    const another = await offline.api('POST', '/v3/sandboxes', {});
    // A container needs only the image, which is in the home.
    if (IN_CONTAINERS) accepted(another);
    else assertError(another, 500, 'guest_not_built', /kernel/);
    assert.equal((await box.stop()).session.status, 'stopped');
  });

  it('of the daemon leaves sandboxes and commands running, for the next to adopt', async () => {
    const box = await home.create();
    const processes = box.processes();
    const script = 'echo before; until [ -e go ]; do sleep 0.1; done; echo after; exit 4';
    const command = await box.start(['sh', '-c', script]);
    const attached = home.spawn(['exec', box.name, '--', ...WAITING]);
    await attached.says(/ready/);
    await home.killDaemon();
    assert.equal((await attached.done).status, 125);

    await home.startDaemon();
    assert.deepEqual(box.processes(), processes);
    assert.equal((await box.resume()).resumed, false);
    await box.sh('touch go');
    assert.deepEqual([await command.wait(), (await command.logs()).stdout], [4, 'before\nafter\n']);
    await box.stop();
    await box.resume();
    assert.equal(await box.sh('ls go'), 'go');
  });

  it('of the daemon takes the pool along, and shutdown still finds the sandboxes', async (t) => {
    const pooled = await ownHome(t, { 'pool-size': 1 });
    await pooled.startDaemon();
    const box = await pooled.create();
    await pooled.untilPoolIsFull();
    await pooled.killDaemon();
    await until('only the sandbox is left', () => pooled.processes().length === 2);
    assert.deepEqual(pooled.machines(), [box.processes()]);
    await pooled.shutdown();
    const { processes, cgroups } = pooled.traces();
    assert.deepEqual([...processes, ...cgroups], []);
  });

  const kill = (part) => (box) => killAndWait(box.processes()[part]);
  const asRoot = (box, command, ...args) =>
    home.api('POST', `${box.path}/cmd`, { command, args, sudo: true });
  const sysrq = (key) => (box) => asRoot(box, 'sh', '-c', `echo ${key} >/proc/sysrq-trigger`);
  // reboot(2), with its two magic numbers and LINUX_REBOOT_CMD_HALT.
  const halt = (box) =>
    asRoot(box, 'perl', '-e', 'syscall(169, 0xfee1dead, 0x28121969, 0xcdef0123)');
  const first = IN_CONTAINERS ? 'agent' : 'VMM';
  const deaths = [
    ['of the keeper', kill('keeper'), 'failed', 'error', /keeper was lost/],
    [`of the ${first}`, kill('vmm'), 'failed', 'error', RegExp(`${first} exited with code 137`)],
    ['that powers the guest off', sysrq('o'), 'stopped', 'exited', /Power down/, KERNEL],
    ['that panics the guest', sysrq('c'), 'stopped', 'exited', /last words/, KERNEL],
    ['that halts the guest', halt, 'stopped', 'exited', /System halted/, KERNEL],
  ];
  if (IN_CONTAINERS) {
    deaths.push(['of the block server', kill('diskServer'), 'failed', 'error', /server/]);
  }
  for (const [what, cause, status, stopReason, detail, options = {}] of deaths) {
    it(`${what} is an error, never an exit code, and keeps what was synced`, options, async () => {
      const box = await home.create();
      const { keeper, vmm } = box.processes();
      await box.sh('echo synced >file; sync');
      const waited = box.run(['sh', '-c', 'touch /dev/shm/ready; sleep 600']);
      const detached = await box.start(WAITING);
      const attached = home.spawn(['exec', box.name, '--', ...WAITING]);
      await Promise.all([attached.says(/ready/), box.untilFile('/dev/shm/ready')]);
      await cause(box);

      const stream = await waited;
      assert.deepEqual([stream.status, stream.error.code], [undefined, 'sandbox_stream_closed']);
      const result = await attached.done;
      assert.equal(result.status, 125);
      assert.match(result.stderr, /the sandbox ended before the command did/);
      const session = await box.untilEnded();
      assert.deepEqual([session.status, session.stopReason], [status, stopReason]);
      assert.match(session.stopDetail, detail);
      assertError(
        await home.api('GET', `${detached.path}?wait=true`),
        410,
        'sandbox_stream_closed',
      );
      await until('the machine is gone', () => !isAlive(keeper) && !isAlive(vmm));

      await box.resume();
      assert.equal(await box.sh('cat file'), 'synced');
      await box.remove();
    });
  }

  it('that leaves a malformed layer costs no earlier snapshot', async () => {
    const box = await home.create({ keepLastSnapshots: { count: 1 } });
    await box.sh('echo kept >file');
    const { snapshot } = await box.stop();
    await box.resume();
    const { keeper, vmm, diskServer } = box.processes();
    process.kill(keeper, 'SIGSTOP');
    process.kill(IN_CONTAINERS ? diskServer : vmm, 'SIGSTOP');
    truncateSync(box.layer, 100_000);
    // It would outlive the keeper, to write what the kernel still holds.
    if (IN_CONTAINERS) await killAndWait(diskServer);
    await killAndWait(keeper);
    await box.untilEnded();

    const path = `${SANDBOXES}/${box.name}`;
    assertError(await home.api('GET', `${path}?resume=true`), 409, 'layer_damaged');
    await home.call('PATCH', path, { currentSnapshotId: snapshot.id });
    await box.resume();
    assert.equal(await box.sh('cat file'), 'kept');
    await box.remove();
  });

  it('that loses the database costs no disk', async () => {
    const box = await home.create();
    await box.sh('echo kept >file');
    await home.shutdown();
    const [store, aside] = [join(home.state, 'sandlot.db'), join(home.dir, 'aside.db')];
    renameSync(store, aside);
    const refused = await home.cli(['ls']);
    renameSync(aside, store);
    assertRefused(refused, 1, /sandlot.db is missing or empty, but the home has disks/);

    await home.startDaemon();
    await box.resume();
    assert.equal(await box.sh('cat file'), 'kept');
  });
});

it("removes a machine's cgroups once a process that was slow to die is gone", async (t) => {
  const home = await ownHome(t);
  await home.startDaemon();
  const box = await home.create();
  const own = () => home.cgroups().filter((path) => path.includes(box.session.id));
  const held = own().find((path) => path.endsWith('-gateway'));
  if (!held) return t.skip('this host gives sandboxes no cgroups');
  const straggler = launch(['sleep', 'infinity']);
  writeFileSync(join(held, 'cgroup.procs'), `${straggler.child.pid}`);
  await box.remove();
  assert.ok(own().includes(held));
  straggler.child.kill();
  await until('they are gone', () => own().length === 0);
});
