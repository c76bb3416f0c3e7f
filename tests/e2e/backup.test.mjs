// Backups of a server that is in use, and the homes that they make.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { before, it } from 'node:test';
import { DRIVES, IN_CONTAINERS, MIB, OWN, SANDBOXES, SNAPSHOTS, accepted } from './harness.mjs';
import { assertError, assertRefused, describeHome, ownHome, readStream } from './harness.mjs';
import { succeeded, until } from './harness.mjs';
import { file, ociArchive, tar } from './images.mjs';
import { flipBit, fsck, gc, layerFiles } from './layers.mjs';
import { SAMPLE } from './sample-image.mjs';
import { from, snapshot, snapshotsOf, tryResume } from './snapshot-calls.mjs';
import { assertSound, makeDrive } from './stores/subject.mjs';

const BACKUP = `${OWN}/backup`;
const writing = (drive) => ({ '/data': { drive, mode: 'read-write' } });

/** With no sync. */
async function put(box, files) {
  const entries = Object.entries(files).map(([path, text]) => file(path.slice(1), text));
  accepted(await box.write(tar(entries), { 'x-cwd': '/' }));
}

async function assertFiles(box, files) {
  for (const [path, text] of Object.entries(files)) {
    const reply = await box.read(path);
    if (text === null) assert.equal(reply.status, 404, path);
    else assert.ok(reply.bytes.equals(Buffer.from(text)), `${path} is ${reply.text.slice(0, 200)}`);
  }
}

async function resumed(home, name) {
  const box = await home.get(name);
  await box.resume();
  return box;
}

/** A new home of that backup, whose daemon runs. */
async function restored(t, path, status = 0) {
  const copy = await ownHome(t);
  // A microVM would need the package mirror, for its kernel.
  if (IN_CONTAINERS) copy.env.SANDLOT_CACHE = join(copy.dir, 'empty-cache');
  fs.rmSync(copy.state, { recursive: true });
  const result = await copy.cli(['restore', '--json', path]);
  assert.equal(result.status, status, result.stderr);
  await copy.startDaemon();
  return Object.assign(copy, { summary: JSON.parse(result.stdout) });
}

function untilSealing({ home, session }) {
  const script = `import sqlite3, sys
query = 'SELECT pending_layer_id FROM sessions WHERE id = ?'
print(*sqlite3.connect(sys.argv[1]).execute(query, sys.argv[2:]).fetchone())`;
  const argv = ['python3', '-c', script, join(home.state, 'sandlot.db'), session.id];
  return until('its seal has begun', async () => succeeded(await home.launch(argv).done));
}

const networkLog = async (home) =>
  (await home.api('GET', `${OWN}/sandboxes/work/network-log`)).text;
const drafts = (home) => fs.readdirSync(home.state).filter((name) => name.startsWith('backup_'));

describeHome('a backup of a server in use', { 'max-timeout': '7h' }, (home) => {
  let work, brief, own, first, other, ended, unfinished, path, summary;

  before(async () => {
    path = join(home.dir, 'backup.tar.zst');
    other = await home.addProject('other');
    await makeDrive(home, 'data');
    await makeDrive(home, 'scratch');
    await home.call('PUT', `${OWN}/secrets/key`, { value: 'hush', domains: ['api.test'] });
    const archive = ociArchive({ 'app:1': SAMPLE });
    const imported = await other.api('POST', `${OWN}/images/import?name=app:1`, archive);
    assert.match(imported.text, /^\{"image":/m);
    own = await other.create({ name: 'own', image: 'app:1' });
    await put(own, { '/srv/app/note': 'stopped' });
    await own.stop();

    work = await home.create({
      name: 'work',
      env: { GREETING: 'hello' },
      secrets: ['key'],
      mounts: writing('data'),
      keepLastSnapshots: { count: 2 },
      networkPolicy: { mode: 'deny-all' },
    });
    const { command } = await work.run(['sh', '-c', 'echo said; exit 4']);
    ended = `${work.path}/cmd/${command.id}`;
    await put(work, { '/tmp/note': 'first', '/data/note': 'first' });
    first = await snapshot(work, {});
    await work.resume();
    await snapshot(work, { live: true });
    await work.run(['getent', 'hosts', 'denied.test']);
    await until('that is logged', async () => /denied\.test/.test(await networkLog(home)));
    unfinished = await work.start(['sh', '-c', 'echo so far; exec cat'], { attachStdin: true });
    await unfinished.untilSaid(/so far/);
    brief = await home.create({ name: 'brief', persistent: false, mounts: writing('scratch') });
    await put(work, { '/tmp/note': 'present', '/data/note': 'present' });
    await put(brief, { '/tmp/note': 'fleeting', '/data/note': 'kept' });
  });

  it('is one private file, written in flat memory, and is audited', async () => {
    // This one never reaches the server.
    assertRefused(await home.cli(['backup', 'nowhere/backup']), 1, /No such file/);
    await work.inFlatMemory(async () => (summary = await home.json('backup', path)));
    const { sandlotBackup, sandboxes, snapshots, drives, images, warnings, bytes } = summary;
    assert.deepEqual(
      { sandlotBackup, sandboxes, snapshots, drives, images, warnings },
      { sandlotBackup: 1, sandboxes: 3, snapshots: 4, drives: 2, images: 2, warnings: [] },
    );
    assert.deepEqual([fs.statSync(path).size, fs.statSync(path).mode & 0o777], [bytes, 0o600]);
    assert.ok(bytes < summary.homeBytes, 'it is not compressed');
    const { events } = await home.admin.call('GET', `${OWN}/audit?limit=1000`);
    assert.equal(events.filter(({ action }) => action === 'storage.backup').length, 1);
    assert.equal((await snapshotsOf(work)).length, 2);
    assert.deepEqual(drafts(home), []);
  });

  it('makes a home that has it all, beside the original', async (t) => {
    await put(work, { '/tmp/note': 'too late', '/data/note': 'too late' });
    const machines = home.machines();
    const copy = await restored(t, path);
    assert.deepEqual(copy.summary, summary);
    assert.deepEqual(copy.machines(), []);
    // With another time, a layer would be read whole at its first start.
    const timeOf = (layer) => fs.statSync(layer, { bigint: true }).mtimeNs;
    assert.equal(timeOf(own.layer.replace(home.state, copy.state)), timeOf(own.layer));
    await assertSound(copy);

    await t.test('its tokens, settings and audit log', async () => {
      assert.deepEqual([copy.token, copy.admin.token], [home.token, home.admin.token]);
      assert.match(fs.readFileSync(join(copy.state, 'sandlot.conf'), 'utf8'), /max-timeout = 7h/);
      const audit = (of) => fs.readFileSync(join(of.state, 'audit.log'), 'utf8');
      const [upToBackup] = audit(copy).match(/^[^]*storage\.backup/);
      assert.ok(audit(home).startsWith(upToBackup));
    });

    await t.test('its sessions, stopped, with their logs and usage', async () => {
      const { sandbox, session } = await copy.get('work');
      assert.deepEqual([sandbox.status, session.id], ['stopped', work.session.id]);
      assert.match(session.stopDetail, /backup/);
      assert.equal(readStream(await copy.api('GET', `${ended}/logs`)).stdout, 'said\n');
      assert.equal((await copy.call('GET', ended)).command.exitCode, 4);
      assert.equal(readStream(await copy.api('GET', `${unfinished.path}/logs`)).stdout, 'so far\n');
      assert.match(await networkLog(copy), /denied\.test/);
      assert.match((await copy.api('GET', `${OWN}/usage`)).text, /"sessions":3\b/);
    });

    await t.test('its snapshots, and one more of what was running', async () => {
      const [earlier, all] = await Promise.all([work, await copy.get('work')].map(snapshotsOf));
      const essence = ({ id, parentId, status }) => ({ id, parentId, status });
      assert.deepEqual(all.slice(0, 2).map(essence), earlier.map(essence));
      assert.deepEqual([all.length, all[2].parentId], [3, earlier[1].id]);
      const box = await copy.create({ ...from(first), persistent: false });
      await assertFiles(box, { '/tmp/note': 'first' });
      await box.remove();
    });

    await t.test('the files, drive, variables and secret of what was running', async () => {
      const box = await resumed(copy, 'work');
      await assertFiles(box, { '/tmp/note': 'present', '/data/note': 'present' });
      assert.equal(await box.sh('echo $GREETING'), 'hello');
      assert.deepEqual(box.sandbox.secrets, ['key']);
    });

    await t.test("a sandbox that is not persistent, with only its drive's files", async () => {
      assertError(await tryResume(await copy.get('brief')), 410, 'snapshot_not_found');
      const box = await copy.create({ persistent: false, mounts: writing('scratch') });
      await assertFiles(box, { '/data/note': 'kept' });
    });

    await t.test("another project's sandbox on its own image", async () => {
      const box = await resumed(copy.as(other.token), 'own');
      await assertFiles(box, { '/srv/app/note': 'stopped', '/data/twin': 'twins' });
    });

    await t.test('and whose end leaves the original running', async () => {
      await copy.close();
      assert.deepEqual(home.machines(), machines);
      await home.call('POST', `${unfinished.path}/stdin`, { data: btoa('on'), close: true });
      assert.equal(await unfinished.wait(), 0);
      assert.equal((await unfinished.logs()).stdout, 'so far\non');
      await assertFiles(work, { '/tmp/note': 'too late' });
      await assertFiles(brief, { '/tmp/note': 'fleeting' });
    });
  });

  it("needs an admin's token", async () => {
    assertError(await home.api('GET', BACKUP), 403, 'forbidden');
    const refused = join(home.dir, 'refused');
    assertRefused(await home.cli(['backup', '--token', home.token, refused]), 1, /admin token/);
    assert.ok(!fs.existsSync(refused));
  });

  it('warns of a seal that fails and of a damaged layer, and has the rest', async (t) => {
    flipBit(own.layer, 1000, { hide: true });
    // Where the keeper would make the next layer.
    fs.mkdirSync(`${work.layer}.draft`);
    await put(work, { '/data/note': 'third' });
    const result = await home.cli(['backup', path]);
    fs.rmdirSync(`${work.layer}.draft`);
    flipBit(own.layer, 1000, { hide: true });
    assert.equal(result.status, 3, result.stderr);
    assert.match(result.stderr, /warning: the sandbox work in the project default: it lacks/);
    assert.match(result.stderr, /warning: the layer layers\/ses_\w+\.qcow2: its checksum is wrong/);

    const copy = await restored(t, path, 3);
    assert.equal(copy.summary.warnings.length, 2);
    // Its workspace is as the last backup sealed it.
    const files = { '/tmp/note': 'present', '/data/note': 'third' };
    await assertFiles(await resumed(copy, 'work'), files);
    assertError(await tryResume(await copy.as(other.token).get('own')), 409, 'layer_damaged');
    const { faults } = await fsck(copy);
    assert.deepEqual(faults.map(({ affects }) => affects.sandboxes), [['own']]);
  });

  it('leaves no file if the server dies, and the next daemon clears up', async () => {
    const target = join(home.dir, 'cut');
    fs.mkdirSync(target);
    fs.writeFileSync(join(target, 'backup'), 'the last one');
    const verb = home.spawn(['backup', join(target, 'backup')]);
    // Polled without rest, and then held, so that it cannot finish first.
    const sizeOf = (name) => fs.statSync(join(target, name), { throwIfNoEntry: false })?.size;
    const hasBegun = (name) => name !== 'backup' && sizeOf(name) > 0;
    while (!fs.readdirSync(target).some(hasBegun) && verb.child.exitCode === null) {
      await new Promise(setImmediate);
    }
    verb.child.kill('SIGSTOP');
    await home.killDaemon();
    verb.child.kill('SIGCONT');
    assertRefused(await verb.done, 1, /broke off/);
    assert.deepEqual(fs.readdirSync(target), ['backup']);
    assert.equal(fs.readFileSync(join(target, 'backup'), 'utf8'), 'the last one');
    assert.equal(drafts(home).length, 1);
    await home.startDaemon();
    assert.deepEqual(drafts(home), []);
  });

  it('lets go of all that it holds when its client leaves', async () => {
    const response = await home.admin.send('GET', BACKUP);
    assert.equal(drafts(home).length, 1);
    response.destroy();
    await until('the copy of the store is gone', () => drafts(home).length === 0);
  });

  it('has its moment, whatever is stopped, merged, deleted and collected during it', async (t) => {
    const large = randomBytes(2 * MIB);
    await put(work, { '/tmp/large': large, '/data/large': large });
    const { keeper } = work.processes();
    process.kill(keeper, 'SIGSTOP');
    const responding = home.admin.send('GET', BACKUP);
    await untilSealing(work);
    await home.create({ name: 'latecomer' });
    process.kill(keeper, 'SIGCONT');
    // Unread, it stalls in the default image, long before the layers.
    const response = await responding;
    assert.equal(response.headers['content-type'], 'application/zstd');
    await put(work, { '/tmp/after': 'x' });
    await work.stop();
    await home.call('DELETE', `${SNAPSHOTS}/${(await snapshotsOf(work))[1].id}`);
    await gc(home);
    await home.removeAll();
    await gc(home);
    assert.deepEqual((await home.call('GET', DRIVES)).drives, []);
    assert.notDeepEqual(layerFiles(home), []);
    await pipeline(response, fs.createWriteStream(path));
    await until('the layers have gone', () => layerFiles(home).length === 0);

    const copy = await restored(t, path);
    await assertSound(copy);
    assert.deepEqual(await copy.names(), ['brief', 'work']);
    const files = { '/tmp/large': large, '/data/large': large, '/tmp/after': null };
    await assertFiles(await resumed(copy, 'work'), files);
  });

  it('is sound when taken amid stops, resumes and writes, and goes through a pipe', async (t) => {
    const box = await home.create({ name: 'busy', keepLastSnapshots: { count: 1 } });
    let written = 0;
    let isOver = false;
    const write = () => put(box, { '/tmp/count': `${written + 1}` }).then(() => written++);
    await write();
    const churn = (async () => {
      while (!isOver) {
        await box.stop();
        await box.resume();
        await write();
        await home.call('POST', `${SANDBOXES}/busy/fork`, { name: 'fork', live: true });
        await home.remove('fork');
      }
    })();
    const copy = await ownHome(t);
    const atLeast = written;
    const script = `set -o pipefail; sandlot backup | SANDLOT_HOME=${copy.state} sandlot restore -`;
    const result = await home.shell(script).finally(() => (isOver = true));
    await churn;
    succeeded(result);
    assert.match(result.stderr, /keeps its own settings.*sandlot\.conf\.restored/);

    await copy.startDaemon();
    await assertSound(copy);
    const count = Number((await (await resumed(copy, 'busy')).read('/tmp/count')).text);
    assert.ok(count >= atLeast && count <= written, `${count} of ${written}`);
  });
});
