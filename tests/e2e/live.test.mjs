// Sealing a disk that is in use, as live snapshots do it.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { beforeEach, it } from 'node:test';
import {
  SLOW,
  accepted,
  assertError,
  describeHome,
  isWritable,
  killAndWait,
  launch,
  onlyMicroVms,
  openFiles,
  succeeded,
  until,
} from './harness.mjs';

const FREEZES = onlyMicroVms('way to freeze a disk');
const RING = 64;
// Stamps a ring of files in order, and never syncs. Beside it, files come and go.
const WRITE_FOR_EVER = `
import itertools, os, subprocess
os.mkdir('/tmp/ring')
subprocess.Popen('while :; do cp -r /usr/share/perl5 /tmp/x; rm -r /tmp/x; done', shell=True)
for n in itertools.count():
    fd = os.open(f'/tmp/ring/{n % ${RING}}', os.O_WRONLY | os.O_CREAT)
    os.write(fd, b'%016d' % n * 4096)
    os.close(fd)
    if n % (4 * ${RING}) == ${RING}: print('round', n, flush=True)
`;
// A child waits in a splice from a pipe to a file, until the parent feeds it. With an argument it
// is traced, so that the agent cannot interrupt it, and is fed only after a freeze's deadline.
const SPLICE = `
import ctypes, os, sys, time
source, sink = os.pipe()
child = os.fork()
if not child:
    if sys.argv[1:]: ctypes.CDLL(None).ptrace(0, 0, 0, 0)
    os._exit(os.splice(source, os.open('spliced', os.O_WRONLY | os.O_CREAT, 0o644), 9))
while not open(f'/proc/{child}/wchan').read().startswith('pipe_wait'): time.sleep(0.1)
print('waiting', flush=True)
if sys.argv[1:]: time.sleep(60)
else:
    while not os.path.exists('go'): time.sleep(0.1)
os.write(sink, b'fed')
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]) != 3)
`;

const tool = async (...argv) => succeeded(await launch(argv).done);
const snapshot = (box, options) =>
  box.home.api('POST', `${box.path}/snapshot`, { live: true }, options);

describeHome('a live seal', {}, (home) => {
  beforeEach(() => home.removeAll());

  const restore = (reply) =>
    home.create({ source: { type: 'snapshot', snapshotId: accepted(reply).snapshot.id } });
  const layerFile = (id) => join(home.state, 'layers', `${id}.qcow2`);
  const pendingLayer = (box) =>
    home.sql(`SELECT pending_layer_id FROM sessions WHERE id = '${box.session.id}'`);

  /** Begins a seal that cannot get far, since the process is stopped. Returns its layer's id. */
  function beginStuck(box, pid) {
    process.kill(pid, 'SIGSTOP');
    snapshot(box).catch(() => {});
    return until('the intent is stored', () => pendingLayer(box));
  }

  async function assertGoesOn(box, text) {
    await box.sh('echo later >>file');
    const copy = await restore(await snapshot(box));
    assert.equal(await copy.sh('cat file'), `${text}\nlater`);
    await box.stop();
    await box.resume();
    assert.equal(await box.sh('cat file'), `${text}\nlater`);
  }

  it('leaves the VMM no way to write the sealed file, and commands go on', async () => {
    const box = await home.create();
    await box.sh('echo before >file');
    const waiting = 'exec 3>>file; echo ready; until [ -e go ]; do sleep 0.1; done; echo after >&3';
    const command = await box.start(['bash', '-c', waiting]);
    await command.untilSaid(/ready/);
    const writer = box.layerWriter();
    const sealed = fs.statSync(box.layer).ino;
    const access = () =>
      openFiles(writer)
        .filter(({ fd }) => fs.statSync(`/proc/${writer}/fd/${fd}`).ino === sealed)
        .map(({ fd }) => isWritable(writer, fd));
    assert.ok(access().includes(true));

    const reply = await snapshot(box);
    assert.ok(accepted(reply).pausedUs > 0);
    assert.deepEqual([...new Set(access())], [false]);
    assert.notEqual(fs.statSync(box.layer).ino, sealed);

    await box.sh('touch go');
    assert.equal(await command.wait(), 0);
    assert.equal(await box.sh('cat file'), 'before\nafter');
    assert.equal(await (await restore(reply)).sh('cat file; ls'), 'before\nfile');
  });

  it('under heavy writes gives a clean file system, as it was at one moment', async () => {
    const box = await home.create();
    const writer = await box.start(['python3', '-c', WRITE_FOR_EVER]);
    await writer.untilSaid(/round/);
    const dir = fs.mkdtempSync(join(home.dir, 'pictures-'));
    const rounds = async () =>
      (await home.api('GET', `${writer.path}/logs?follow=false`)).text.match(/round/g).length;
    const chains = [];
    for (let i = 0; i < 3; i++) {
      // The top of now is the sealed file of a moment later.
      const filename = join(dir, `${i}.qcow2`);
      fs.linkSync(box.layer, filename);
      accepted(await snapshot(box));
      const file = { driver: 'file', filename, locking: 'off' };
      chains.push({ driver: 'qcow2', file, backing: chains.at(-1) ?? null });
      const earlier = await rounds();
      await until('another round is written', async () => (await rounds()) > earlier);
    }
    await box.remove();

    let newest = -1;
    for (const [i, chain] of chains.entries()) {
      const raw = join(dir, `${i}.raw`);
      await tool('qemu-img', 'check', '-U', chain.file.filename);
      await tool('qemu-img', 'convert', '-O', 'raw', `json:${JSON.stringify(chain)}`, raw);
      assert.doesNotMatch(await tool('dumpe2fs', '-h', raw), /needs_recovery/);
      await tool('e2fsck', '-fp', raw);
      const out = fs.mkdtempSync(join(dir, 'files-'));
      await tool('debugfs', '-R', `rdump upper/tmp/ring ${out}`, raw);
      const stamps = fs.readdirSync(join(out, 'ring')).map((name) => {
        const text = fs.readFileSync(join(out, 'ring', name), 'utf8');
        assert.ok(text === text.slice(0, 16).repeat(4096), `${name} is torn`);
        return Number(text.slice(0, 16));
      });
      assert.equal(stamps.length, RING);
      assert.equal(Math.max(...stamps) - Math.min(...stamps), RING - 1, `${stamps}`);
      assert.ok(Math.max(...stamps) > newest);
      newest = Math.max(...stamps);
    }
    fs.rmSync(dir, { recursive: true });
  });

  it('takes a disk that the guest froze as it is, and leaves it frozen', FREEZES, async () => {
    const box = await home.create();
    await box.sh('echo kept >file');
    await box.sudo('fsfreeze -f /run/sandlot/data');
    const reply = await snapshot(box);
    // This fails on a disk that is not frozen.
    await box.sudo('fsfreeze -u /run/sandlot/data');
    assert.equal(await (await restore(reply)).sh('cat file'), 'kept');
    await assertGoesOn(box, 'kept');
  });

  it('is not held up by a program that waits in the middle of a write', async () => {
    const box = await home.create();
    const splice = await box.start(['python3', '-c', SPLICE]);
    await splice.untilSaid(/waiting/);
    accepted(await snapshot(box));
    await box.sh('touch go');
    assert.equal(await splice.wait(), 0);
    assert.equal(await box.sh('cat spliced'), 'fed');
  });

  it('is undone if the disk does not freeze in time, and loses nothing', SLOW, async () => {
    const box = await home.create();
    await box.sh('echo kept >file');
    const splice = await box.start(['python3', '-c', SPLICE, 'traced']);
    await splice.untilSaid(/waiting/);
    const top = fs.statSync(box.layer).ino;
    assertError(await snapshot(box), 400, 'sandbox_unresponsive');
    assert.equal(fs.statSync(box.layer).ino, top);
    assert.equal(await splice.wait(), 0);
    await assertGoesOn(box, 'kept');
  });

  it('fails at the deadline if the guest does not answer, and loses nothing', SLOW, async () => {
    const box = await home.create();
    await box.sh('echo kept >file');
    const { vmm } = box.processes();
    process.kill(vmm, 'SIGSTOP');
    const reply = await snapshot(box, { patience: 300_000 });
    process.kill(vmm, 'SIGCONT');
    assertError(reply, 400, 'sandbox_unresponsive');
    assert.equal(await pendingLayer(box), '');
    await assertGoesOn(box, 'kept');
  });

  it('that the daemon did not live to hear of is stored by the next one', async () => {
    const box = await home.create();
    await box.sh('echo kept >file');
    const { keeper, vmm } = box.processes();
    const waitingThreads = () =>
      fs
        .readdirSync(`/proc/${keeper}/task`)
        .filter((id) => /futex/.test(fs.readFileSync(`/proc/${keeper}/task/${id}/wchan`))).length;
    const idle = waitingThreads();
    const id = await beginStuck(box, vmm);
    await until('the keeper waits for the guest', () => waitingThreads() > idle);
    await home.killDaemon();
    process.kill(vmm, 'SIGCONT');
    await until('the keeper has sealed', () => fs.existsSync(layerFile(id)));
    await home.startDaemon();
    await assertGoesOn(box, 'kept');
  });

  it('that reaches the keeper after its daemon has died does not happen', async () => {
    const box = await home.create();
    await box.sh('echo kept >file');
    const { keeper } = box.processes();
    const id = await beginStuck(box, keeper);
    await home.killDaemon();
    process.kill(keeper, 'SIGCONT');
    await home.startDaemon();
    await assertGoesOn(box, 'kept');
    assert.ok(!fs.existsSync(layerFile(id)));
  });

  for (const hasRenamed of [false, true]) {
    it(`whose keeper dies ${hasRenamed ? 'after' : 'before'} the rename loses nothing`, async () => {
      const box = await home.create();
      await box.sh('echo kept >file; sync');
      const { keeper, vmm } = box.processes();
      const id = await beginStuck(box, vmm);
      for (const pid of [home.daemon(), keeper, vmm]) await killAndWait(pid);
      // These steps of the keeper's are too quick to be caught between.
      const info = JSON.parse(await tool('qemu-img', 'info', '--output=json', box.layer));
      const draft = `${box.layer}.draft`;
      await tool('qemu-img', 'create', '-f', 'qcow2', draft, `${info['virtual-size']}`);
      fs.linkSync(box.layer, layerFile(id));
      if (hasRenamed) fs.renameSync(draft, box.layer);

      await home.startDaemon();
      assert.ok(!fs.existsSync(draft));
      await box.resume();
      assert.equal(await box.sh('cat file'), 'kept');
    });
  }

  for (const [what, end] of Object.entries({
    'a stop': (box) => box.stop(),
    'a killed VMM': (box) => killAndWait(box.processes().vmm),
  })) {
    it(`beside ${what} happens whole or not at all`, async () => {
      const box = await home.create();
      await box.sh('echo kept >file; sync');
      const racing = Array.from({ length: 8 }, () => snapshot(box));
      await Promise.race(racing);
      await end(box);
      const replies = await Promise.all(racing);
      for (const { status, text } of replies) assert.ok(status !== 404 && status !== 409, text);
      const taken = replies.filter(({ status }) => status === 200);
      assert.equal(await (await restore(taken.at(-1))).sh('cat file'), 'kept');
      await box.untilEnded();
      await box.resume();
      assert.equal(await box.sh('cat file'), 'kept');
    });
  }
});
