// The jail around each VMM, as the host's /proc shows it.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, readdirSync, readlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { before, it } from 'node:test';
import {
  IS_ROOT,
  describeHome,
  isWritable,
  mountsOf,
  onlyMicroVms,
  openFiles,
  ownHome,
  readFields,
} from './harness.mjs';

const NEEDS_ROOT = { skip: !IS_ROOT && 'needs root' };
const NAMESPACES = ['mnt', 'pid', 'net', 'ipc', 'uts', 'cgroup'];
const UNUSED_UID = 61234;

const statusOf = (pid) => readFields(`/proc/${pid}/status`);

function assertApart(pids, kinds) {
  for (const kind of kinds) {
    const ids = pids.map((pid) => readlinkSync(`/proc/${pid}/ns/${kind}`));
    assert.equal(new Set(ids).size, pids.length, `the ${kind} namespace is shared`);
  }
}

function assertPowerless(vmm) {
  for (const thread of readdirSync(`/proc/${vmm}/task`)) {
    const status = statusOf(`${vmm}/task/${thread}`);
    for (const set of ['CapInh', 'CapPrm', 'CapEff', 'CapBnd', 'CapAmb']) {
      assert.match(status[set], /^0+$/, set);
    }
    assert.deepEqual([status.NoNewPrivs, status.Seccomp], ['1', '2']);
  }
  assert.equal(readFileSync(`/proc/${vmm}/environ`, 'utf8'), '');
}

/** All that Firecracker has beyond QEMU, and whether it can write there. */
const FIRECRACKER_MOUNTS = {
  '/memory': 'ro',
  '/disks/image': 'ro',
  '/disks/modules': 'ro',
  ...Object.fromEntries([0, 1, 2, 3, 4].map((slot) => [`/disks/slot${slot}`, 'rw'])),
  ...Object.fromEntries([5, 6, 7, 8].map((slot) => [`/disks/slot${slot}`, 'ro'])),
  '/run': 'rw',
};

function assertBareRoot(pid, extras = {}) {
  const program = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')[0];
  const needed = /^\/$|^(\/usr)?\/lib(64|\/x86_64-linux-gnu)|\/ld\.so\.cache$|\.bin$|\/kvm$/;
  for (const { target, options } of mountsOf(pid)) {
    assert.ok(target === program || extras[target] || needed.test(target), `${target} is mounted`);
    const wanted = [extras[target] ?? 'ro', 'nosuid'];
    assert.ok(wanted.every((option) => options.includes(option)), `${target} is ${options}`);
  }
  assert.ok(existsSync(`/proc/${pid}/root${program}`));
  const absent = 'proc sys tmp var run root etc/passwd usr/bin/sh dev/net'.split(' ');
  // The program has its path on the host, wherever it was installed.
  const isExpected = (path) => extras[`/${path}`] || program.startsWith(`/${path}/`);
  for (const path of absent.filter((each) => !isExpected(each))) {
    assert.ok(!existsSync(`/proc/${pid}/root/${path}`), `/${path} is there`);
  }
}

/** The VMM, and its disk server if it has one. */
function prisoners(box) {
  const { vmm, diskServer } = box.processes();
  return box.onFirecracker ? [vmm, diskServer] : [vmm];
}

function assertBareRoots(box) {
  const [vmm, diskServer] = prisoners(box);
  assertBareRoot(vmm, box.onFirecracker ? FIRECRACKER_MOUNTS : {});
  if (diskServer) assertBareRoot(diskServer);
}

function define(home) {
  let box, vmm, neighbour;
  before(async () => {
    box = await home.create();
    vmm = box.processes().vmm;
    neighbour = (await home.create()).processes().vmm;
  });

  it('has a user and group id of its own', NEEDS_ROOT, () => {
    const ids = [vmm, neighbour].map((pid) => {
      const { Uid, Gid, Groups } = statusOf(pid);
      const [id, ...others] = new Set(`${Uid}\t${Gid}`.split('\t'));
      assert.deepEqual([others, Groups], [[], '']);
      assert.ok(id >= 65536, `the id is ${id}`);
      return id;
    });
    assert.notEqual(ids[0], ids[1]);
  });

  it('has namespaces of its own, with no route', () => {
    assertApart([process.pid, ...prisoners(box), neighbour], NAMESPACES);
    assert.match(statusOf(vmm).NSpid, /\t1$/);
    // Routes, not interfaces: some kernels put idle tunnel devices in every namespace.
    assert.doesNotMatch(readFileSync(`/proc/${vmm}/net/route`, 'utf8'), /\n./);
  });

  it('has no capabilities or environment, and seccomp on every thread', () =>
    prisoners(box).forEach(assertPowerless));

  it('has a read-only root with little more than the program in it', () => assertBareRoots(box));

  it("has Firecracker's own filters on every thread, unless doctor warns", async (t) => {
    if (!box.onFirecracker) return t.skip('only for Firecracker');
    const { checks } = await home.json('doctor');
    const { status, finding } = checks.find(({ name }) => name === 'firecracker');
    const filters = (pid) => Number(statusOf(pid).Seccomp_filters);
    const ours = filters(box.layerWriter());
    const threads = readdirSync(`/proc/${vmm}/task`).map((thread) => `${vmm}/task/${thread}`);
    // KVM adds a thread of the kernel's own.
    const own = threads.filter((thread) => !statusOf(thread).Name.startsWith('kvm-'));
    assert.ok(own.length >= 4);
    assert.deepEqual([...new Set(own.map(filters))], [status === 'ok' ? ours + 1 : ours]);
    if (status !== 'ok') t.skip(finding);
  });

  it('has only its own files open, and can write only its newest layer', async () => {
    const resumed = await home.create();
    const sealed = resumed.layer;
    await resumed.stop();
    await resumed.resume();
    const filesOf = (pid) => {
      const isFile = /^\/(?!(dev\/)?(kvm|fuse|net\/tun)$|memfd:)/;
      const files = openFiles(pid).filter(({ path }) => isFile.test(path));
      const label = ({ fd, path }) =>
        `${basename(path).replace(/^[0-9a-f]{64}/, 'image')} ${isWritable(pid, fd) ? 'rw' : 'ro'}`;
      return new Set(files.map(label));
    };
    const layers = [`${basename(sealed)} ro`, `${basename(resumed.layer)} rw`];
    const mounted = Object.entries(FIRECRACKER_MOUNTS).filter(([path]) => path !== '/run');
    const expected = resumed.onFirecracker
      ? [mounted.map(([path, access]) => `${basename(path)} ${access}`), layers]
      : [['bare.memory ro', 'image.sqfs ro', 'modules.sqfs ro', ...layers]];
    assert.deepEqual(prisoners(resumed).map(filesOf), expected.map((each) => new Set(each)));
  });

  const limits = {
    memory: [['memory.max', 'memory.limit_in_bytes'], (4096 + 512) * 2 ** 20],
    cpu: [['cpu.max', 'cpu.cfs_quota_us'], 250_000],
    pids: [['pids.max'], 256],
  };
  for (const [controller, [names, limit]] of Object.entries(limits)) {
    it(`has a ${controller} limit, if doctor says so`, async (t) => {
      const { checks } = await home.json('doctor');
      const check = checks.find(({ name }) => name === `cgroup ${controller}`);
      if (check.status !== 'ok') return t.skip(check.finding);

      const dirs = home.cgroups().filter((dir) => basename(dir) === box.session.id);
      const file = dirs.flatMap((dir) => names.map((name) => join(dir, name))).find(existsSync);
      assert.equal(parseInt(readFileSync(file, 'utf8')), limit);
      assert.equal(readFileSync(join(file, '../cgroup.procs'), 'utf8'), `${vmm}\n`);
    });
  }

  it('holds for an ordinary user, in a user namespace', NEEDS_ROOT, async (t) => {
    const user = await ownHome(t);
    await user.useOwnCache(box.template());
    await user.handTo(UNUSED_UID);
    const { checks } = JSON.parse((await user.cli(['doctor', '--json'])).stdout);
    const jail = checks.find(({ name }) => name === 'jail');
    if (jail.status === 'problem' && (await user.shell('unshare -Urm true')).status !== 0) {
      return t.skip('this host keeps user namespaces from ordinary users');
    }
    assert.match(jail.finding, /every VMM has your user id/);

    await user.startDaemon();
    const theirs = await user.create();
    const { vmm: pid } = theirs.processes();
    assert.equal(parseInt(statusOf(pid).Uid), UNUSED_UID);
    assertApart([process.pid, ...prisoners(theirs)], [...NAMESPACES, 'user']);
    prisoners(theirs).forEach(assertPowerless);
    assertBareRoots(theirs);

    await theirs.sudo('id -u >/etc/file');
    await theirs.stop();
    await theirs.resume();
    assert.equal(await theirs.sh('cat /etc/file'), '0');
  });
}

describeHome("a VMM's jail", {}, define, onlyMicroVms('VMM'));
