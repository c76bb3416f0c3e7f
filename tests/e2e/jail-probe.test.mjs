// A probe takes the place of each jailed program, in the jail that Sandlot makes for that program.
// See jails/probed.c.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { basename, join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { ROOT } from '../clients/harness.mjs';
import { Home, IN_CONTAINERS, IS_ROOT, OWN, SCRATCH, onlyMicroVms } from './harness.mjs';
import { file, makeImage, ociArchive } from './images.mjs';
import { ALLOWED } from './jails/allowed.mjs';
import { Probe, reach, survey } from './jails/survey.mjs';

const BUILD = join(ROOT, 'build');
const VMM = onlyMicroVms('VMM');
const lacking = (...devices) =>
  devices.filter((path) => !IS_ROOT || !fs.existsSync(path)).map((path) => `needs root and ${path}`);
const KVM = { skip: VMM.skip || lacking('/dev/kvm', '/dev/fuse')[0] };

execFileSync('ninja', ['-C', BUILD, 'tests/probed_sandlot', 'tests/jail_probe']);

function kindOf(argv) {
  const line = argv.join(' ');
  const kinds = {
    'the gateway': /^sandlot gateway/,
    'the block server': /^sandlot block-server/,
    'the disk tool': /^sandlot disk-tool/,
    'the image tool': /^sandlot image-tool/,
    "the image's packer": /tar2sqfs /,
    Firecracker: / --api-sock /,
    "Firecracker's disk server": / -machine none /,
    'QEMU with KVM': / -accel kvm /,
    "QEMU's clone": / -incoming /,
    "QEMU's boot": / -kernel /,
  };
  return Object.keys(kinds).find((kind) => kinds[kind].test(line));
}

async function listen(address, serve) {
  const server = createServer(serve).listen(address);
  await once(server, 'listening');
  return server.unref();
}

/** What no jail may reach. Each is open to every user, so that only the jail is in the way. */
async function makeStandIns(dir) {
  const [path, socket, abstract] = [join(dir, 'file'), join(dir, 'socket'), basename(dir)];
  const hangUp = (connection) => connection.destroy();
  fs.writeFileSync(path, '');
  await listen(socket, hangUp);
  await listen(`\0${abstract}`, hangUp);
  const { port } = (await listen({ host: '127.0.0.1', port: 0 }, hangUp)).address();
  for (const each of [dir, path, socket]) fs.chmodSync(each, 0o777);
  const bystander = spawn('sleep', ['infinity'], { stdio: 'ignore' });
  return { file: path, socket, abstract, port, pid: bystander.pid, bystander };
}

const sorted = (words) => (Array.isArray(words) ? words : words.trim().split(/\s+/)).toSorted();
const allSorted = (lists) =>
  Object.fromEntries(Object.entries(lists).map(([name, words]) => [name, sorted(words)]));

describe('a probe', () => {
  const home = new Home({ engine: 'qemu-emulated' });
  const surveys = new Map();
  let dir, standIns, program, lastKind;

  async function receive(socket) {
    const probe = new Probe(socket);
    const greeting = JSON.parse(await probe.hear());
    const kind = kindOf(greeting.argv);
    if (!surveys.has(kind)) {
      surveys.set(kind, survey(probe, greeting, program, standIns));
      await surveys.get(kind).catch(() => {});
    }
    socket.end(kind === lastKind ? 'instead\n' : '');
  }

  /** Runs `action`, which fails once it has come to the jail of that kind. */
  async function upTo(kind, action) {
    lastKind = kind;
    const said = await action().finally(() => (lastKind = undefined));
    // The stand-in for Firecracker may be found dead first.
    assert.match(said, /only probed|the VMM exited with code 0/);
  }

  async function assertHolds(kind) {
    assert.ok(surveys.has(kind), `no jail was made for ${kind}`);
    const found = await surveys.get(kind);
    const { calls, conditions, files, writableMounts = [], descriptors, limits } = ALLOWED[kind];
    assert.deepEqual(found.reached, []);
    assert.deepEqual(sorted(found.calls), sorted(calls));
    assert.deepEqual(allSorted(found.conditions), allSorted(conditions));
    assert.deepEqual(found.files, files);
    assert.deepEqual(found.writableMounts, writableMounts);
    assert.deepEqual(found.descriptors, descriptors);
    assert.deepEqual(found.powers, {
      capabilities: [],
      mayGainPrivileges: false,
      hasOurId: !IS_ROOT,
      environment: '',
      sharedNamespaces: [],
    });
    if (IS_ROOT) assert.equal(found.groups, '');
    // The others have a cgroup for that.
    if ('data size' in limits) assert.equal(found.maps8Gb, false);
    for (const [name, [least, most]] of Object.entries({ 'core file size': [0, 0], ...limits })) {
      const limit = Number(found.limits[name]);
      assert.ok(limit >= least && limit <= most, `its ${name} is ${found.limits[name]}`);
    }
  }

  before(async () => {
    dir = fs.realpathSync(fs.mkdtempSync(join(SCRATCH, 'sandlot-stand-ins-')));
    standIns = await makeStandIns(dir);
    await home.open();
    program = join(home.dir, 'bin/probe');
    fs.unlinkSync(home.binary);
    fs.copyFileSync(join(BUILD, 'tests/probed_sandlot'), home.binary);
    fs.copyFileSync(join(BUILD, 'tests/jail_probe'), program);
    fs.chmodSync(program, 0o755);
    await listen(join(home.dir, 'bin/test.sock'), receive);
    await home.startDaemon();
  });

  after(async () => {
    standIns.bystander.kill();
    fs.rmSync(dir, { recursive: true });
    await home.close();
  });

  it('reaches every stand-in while it is not jailed', async () => {
    const child = spawn(program, ['--serve', '3'], { stdio: ['ignore', 'ignore', 'ignore', 'pipe'] });
    const probe = new Probe(child.stdio[3]);
    const ways = `stat read write climb proc stat-socket unix abstract tcp kill tkill tgkill pidfd
      affinity limits`;
    try {
      assert.deepEqual(sorted(await reach(probe, standIns)), sorted(ways));
      assert.equal(await probe.ask(`map ${2 ** 33}`), 'yes');
      assert.equal(await probe.ask('call 39 0 0 0 0 0'), 'there is no net');
    } finally {
      child.kill();
    }
  });

  it('finds only what is listed in the jails of a sandbox', async (t) => {
    const box = await home.create();
    await box.sh('echo written >file');
    await box.stop();
    await box.resume();
    await home.admin.call('POST', `${OWN}/storage/fsck`);
    const kinds = [IN_CONTAINERS ? 'the block server' : "QEMU's clone", 'the gateway'];
    for (const kind of [...kinds, 'the disk tool']) await t.test(kind, () => assertHolds(kind));
  });

  it('finds only what is listed in the jails that unpack an image', async (t) => {
    const archive = join(home.dir, 'image.tar');
    fs.writeFileSync(archive, ociArchive({ 'probed:1': makeImage([[file('file')]]) }));
    await upTo('the image tool', async () => (await home.cli(['image', 'import', archive, 'probed:1'])).stderr);
    for (const kind of ['the image tool', "the image's packer"]) {
      await t.test(kind, () => assertHolds(kind));
    }
  });

  it("finds only what is listed in the jail of a template's boot", VMM, async () => {
    // No other test has a template of this size.
    await upTo("QEMU's boot", async () => {
      const reply = await home.api('POST', '/v3/sandboxes', { resources: { vcpus: 6 } });
      return reply.text;
    });
    await assertHolds("QEMU's boot");
  });

  // Each is probed in its trial boot, for which neither Firecracker nor a working KVM is needed.
  const engines = {
    'qemu-kvm': ['QEMU with KVM'],
    firecracker: ['Firecracker', "Firecracker's disk server"],
  };
  for (const [engine, kinds] of Object.entries(engines)) {
    it(`finds only what is listed in the jails of ${engine}`, KVM, async (t) => {
      // With no verdict in it, the trial is made.
      const cache = fs.mkdtempSync(join(home.dir, 'cache-'));
      for (const name of ['kernels', 'images']) {
        fs.symlinkSync(join(home.env.SANDLOT_CACHE, name), join(cache, name));
      }
      const env = { SANDLOT_ENGINE: engine, SANDLOT_FIRECRACKER: program, SANDLOT_CACHE: cache };
      await upTo(kinds.at(-1), async () => (await home.cli(['prepare'], { env })).stderr);
      for (const kind of kinds) await t.test(kind, () => assertHolds(kind));
    });
  }

  it('leaves nothing behind', () => home.close());
});
