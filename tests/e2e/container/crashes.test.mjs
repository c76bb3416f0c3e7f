// kill -9 of each process of a container. Its disks are the host's own mounts and loop devices.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename } from 'node:path';
import { afterEach, it } from 'node:test';
import { SNAPSHOTS, childrenOf, isAlive, killAndWait, openFiles, until } from '../harness.mjs';
import { Subject, assertAllGoes, assertHas, assertSound, onDrive } from '../stores/subject.mjs';
import { withTripwire } from '../stores/tripwire.mjs';
import { describeContainers } from './containers.mjs';

const VICTIMS = { keeper: 'keeper', agent: 'vmm', 'block server': 'diskServer' };
const STEPS_MAX = 20;

// It changes when a device gives up its file, even if another program then takes the device.
const sequenceOf = (device) => fs.readFileSync(`/sys/block/${device}/diskseq`, 'utf8');

const descendantsOf = (pid) =>
  childrenOf(pid).flatMap((child) => [child.pid, ...descendantsOf(child.pid)]);

describeContainers('a crash of a container', {}, (home) => {
  /** A subject that never stops writing to either disk, and what it has of the host. */
  async function start() {
    const subject = await Subject.start(home, { hasDrive: true });
    const { box } = subject;
    for (const path of ['/tmp/busy', '/data/busy']) {
      await box.start(['sh', '-c', `while :; do date >>${path}; sleep 0.01; done`]);
      await box.untilFile(path);
    }
    const parts = box.processes();
    const paths = openFiles(parts.keeper).map(({ path }) => path);
    const loops = paths.filter((path) => /^\/dev\/loop\d+$/.test(path)).map((it) => basename(it));
    assert.equal(loops.length, 2);
    const cgroups = () => home.cgroups().filter((path) => path.includes(box.session.id));
    assert.ok(cgroups().length > 0);
    const pids = [parts.keeper, ...descendantsOf(parts.keeper)];
    const sequences = loops.map(sequenceOf);
    const untilReleased = async () => {
      await until('its processes are gone', () => !pids.some(isAlive));
      await until('its loop devices are free', () =>
        loops.every((device, i) => sequenceOf(device) !== sequences[i]),
      );
    };
    return { subject, parts, cgroups, untilReleased };
  }

  async function assertRecovers({ subject, cgroups, untilReleased }, promised) {
    assert.equal((await subject.box.untilEnded()).status, 'failed');
    await untilReleased();
    await until('its cgroups are gone', () => cgroups().length === 0);
    await subject.assertKept(subject.durable, promised);
    await assertSound(home);
    await assertAllGoes(home);
  }

  afterEach(async () => {
    if (!fs.existsSync(home.dir)) return;
    await home.startDaemon();
    await home.removeAll();
  });

  /** Takes live snapshots, each held one step later, until `interfere` has run during a freeze. */
  async function whileFrozen({ subject, parts: { keeper } }, interfere) {
    const freezer = () => childrenOf(keeper).find(({ argv }) => argv[1] === 'keeper');
    const take = () => home.api('POST', `${subject.box.path}/snapshot`, { live: true });
    for (let allowed = 0, hasRun = false; allowed < STEPS_MAX; allowed++) {
      const reply = await withTripwire(home, { pids: [keeper], allowed }, take, (step) => {
        // That is how the keeper passes the new layer on.
        hasRun = step === 'sendmsg' && freezer() !== undefined;
        if (hasRun) interfere(freezer().pid);
      });
      if (hasRun) return reply;
      assert.equal(reply.status, 200, reply.text);
      await home.call('DELETE', `${SNAPSHOTS}/${reply.body.snapshot.id}`);
    }
    assert.fail('the disk was never seen frozen');
  }

  it('thaws its disk, though the child that froze it is killed', async () => {
    const running = await start();
    const { box } = running.subject;
    const reply = await whileFrozen(running, (freezer) => process.kill(freezer, 'SIGKILL'));
    assert.equal(reply.status, 200, reply.text);
    assert.equal(await box.sh('echo thawed >file; sync file; cat file'), 'thawed');
  });

  for (const [name, part] of Object.entries(VICTIMS)) {
    it(`loses nothing that was synced: the ${name}`, async () => {
      const running = await start();
      await killAndWait(running.parts[part]);
      await assertRecovers(running);
    });

    it(`loses nothing that was synced: the ${name}, with the daemon down`, async () => {
      const running = await start();
      await home.killDaemon();
      await killAndWait(running.parts[part]);
      await running.untilReleased();
      await home.startDaemon();
      await assertRecovers(running);
    });

    it(`loses nothing that was synced: the ${name}, with the disk frozen`, async () => {
      const running = await start();
      const reply = await whileFrozen(running, () => process.kill(running.parts[part], 'SIGKILL'));
      await assertRecovers(running, reply.body.snapshot?.id);
    });
  }

  it('leaves a drive that readers can mount, though its journal is unplayed', async () => {
    const { subject, parts } = await start();
    await killAndWait(parts.diskServer);
    await subject.box.untilEnded();
    const reader = await home.create({ mounts: { '/data': { drive: 'data', mode: 'snapshot' } } });
    await assertHas(reader, onDrive(subject.durable));
    assert.match((await reader.run(['touch', '/data/new'], { sudo: true })).stderr, /Read-only/);
  });

  it('of the daemon alone disturbs nothing', async () => {
    const { subject, untilReleased } = await start();
    await home.killDaemon();
    await home.startDaemon();
    await subject.assertUndisturbed();
    await subject.assertKept(subject.all);
    await untilReleased();
  });
});
