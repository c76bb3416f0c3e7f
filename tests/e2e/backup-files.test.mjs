// What `sandlot restore` makes of a file: those of every released format, and broken or hostile
// ones. stores/make-backup.mjs says what is in the former.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import { join, relative } from 'node:path';
import { before, it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { IS_ROOT, MIB, SLOW, assertRefused, describeHome } from './harness.mjs';
import { readStream, succeeded, until, walk } from './harness.mjs';
import { compress, device, fifo, file, folder, hardLink, symlink, tar } from './images.mjs';
import { DAY } from './snapshot-calls.mjs';
import { assertSound } from './stores/subject.mjs';
import { withTripwire } from './stores/tripwire.mjs';

const FOLDER = fileURLToPath(new URL('stores', import.meta.url));
const BACKUPS = fs.readdirSync(FOLDER).filter((name) => /^backup-\d+\.zst$/.test(name));
const FIRST = join(FOLDER, 'backup-1.zst');
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

async function assertFiles(box, files) {
  for (const [path, text] of Object.entries(files)) assert.equal((await box.read(path)).text, text);
}

for (const name of BACKUPS) {
  describeHome(`the backup in ${name}`, {}, (home) => {
    const facts = JSON.parse(fs.readFileSync(join(FOLDER, name.replace('.zst', '.json'))));

    before(async () => {
      await home.shutdown();
      fs.rmSync(home.state, { recursive: true });
      succeeded(await home.cli(['restore', join(FOLDER, name)]));
      await home.startDaemon();
    });

    it('passes fsck, and has its token and command records', async () => {
      await assertSound(home);
      assert.equal(home.token, facts.token);
      for (const { path, stdout } of facts.commands) {
        assert.equal(readStream(await home.api('GET', `${path}/logs`)).stdout, stdout);
      }
    });

    it('resumes what was running', async () => {
      const box = await home.get('running');
      await box.resume();
      await assertFiles(box, facts.running);
      assert.match((await box.run(['/tiny', 'env'])).stdout, /^GREETING=hello$/m);
    });

    it('gives no container a disk that a microVM wrote', async () => {
      const box = await home.get('fork');
      await home.moveToMicroVms(() => box.resume());
      await box.resume();
      await assertFiles(box, facts.byMicroVm);
    });
  });
}

/** Makes a backup of entries, from the documented format alone. */
function pack(entries) {
  const end = [file('checksum', `${'0'.repeat(64)}\n`)];
  const bytes = tar([...entries, ...end]);
  const at = bytes.length - 3 * 512;
  bytes.write(sha256(bytes.subarray(0, at)), at);
  return bytes;
}

describeHome('a restore', {}, (home) => {
  let entries, unpacked, target, good;
  const env = () => ({ SANDLOT_HOME: target, TMPDIR: join(home.dir, 'tmp') });
  const restore = (input, ...flags) => home.cli(['restore', ...flags, '-'], { input, env: env() });
  const zstd = (bytes) => compress(bytes, 'zstd', ['-1', '--no-check']);
  const find = (pattern) => entries.find(({ name }) => pattern.test(name));
  const without = (pattern) => entries.filter((entry) => entry !== find(pattern));
  const adding = (...added) => [...entries.slice(0, -1), ...added, entries.at(-1)];
  const changing = (pattern, content) =>
    entries.map((entry) => (entry === find(pattern) ? { ...entry, content } : entry));

  /** The content of each file, but for those that a daemon or SQLite makes or changes. */
  function contentOf(dir) {
    const files = walk(dir).filter(({ entry }) => !entry.isDirectory());
    const sumOf = (path) => (path.endsWith('/sandlot.db') ? '' : sha256(fs.readFileSync(path)));
    const named = files.filter(({ path }) => !path.endsWith('/daemon.lock'));
    return Object.fromEntries(named.map(({ path }) => [relative(dir, path), sumOf(path)]));
  }

  function withStore(script) {
    const path = join(home.dir, 'edited.db');
    fs.writeFileSync(path, find(/sandlot\.db/).content);
    const run = `import sqlite3, sys
db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); db.close()`;
    execFileSync('python3', ['-c', run, path, script]);
    return changing(/sandlot\.db/, fs.readFileSync(path));
  }

  async function assertBytesRefused(bytes, message) {
    fs.rmSync(target, { recursive: true, force: true });
    assertRefused(await restore(bytes), 1, message);
    assertRefused(await restore(bytes, '--check'), 1, message);
    assert.deepEqual(fs.readdirSync(target), ['daemon.lock']);
    assert.deepEqual(fs.readdirSync(env().TMPDIR), []);
  }
  const assertEntriesRefused = (list, message) => assertBytesRefused(zstd(pack(list)), message);

  before(async () => {
    target = join(home.dir, 'a place/for it');
    unpacked = join(home.dir, 'unpacked');
    good = fs.readFileSync(FIRST);
    for (const dir of [unpacked, env().TMPDIR]) fs.mkdirSync(dir);
    const names = succeeded(await home.shell(`tar --zstd -xvf ${FIRST} -C unpacked`)).split('\n');
    entries = names
      .slice(0, -1)
      .map((name) =>
        name.endsWith('/') ? folder(name) : file(name, fs.readFileSync(join(unpacked, name))),
      );
  });

  it('gives the files that tar does, private and with their holes', async () => {
    succeeded(await restore(good));
    assert.deepEqual(contentOf(target), contentOf(join(unpacked, 'home')));
    const all = [target, ...walk(target).map(({ path }) => path)].map((path) => fs.statSync(path));
    assert.ok(all.every(({ mode }) => (mode & 0o077) === 0));
    assert.ok(all.some(({ size, blocks }) => blocks * 512 < size / 2));
  });

  it('refuses a home that holds data, or has a daemon', async () => {
    const earlier = contentOf(target);
    assertRefused(await restore(good), 1, /already holds data, such as sandlot\.db/);
    assert.deepEqual(contentOf(target), earlier);
    for (const name of fs.readdirSync(target).filter((each) => each !== 'layers')) {
      fs.rmSync(join(target, name), { recursive: true });
    }
    assertRefused(await restore(good), 1, /already holds data, such as layers/);
    assertRefused(await home.cli(['restore', FIRST]), 1, /a daemon already serves/);
  });

  it('only verifies with --check, even beside a daemon', async () => {
    const { sandlotBackup, warnings, bytes } = await home.json('restore', '--check', FIRST);
    assert.deepEqual([sandlotBackup, warnings, bytes], [1, [], good.length]);
    fs.rmSync(target, { recursive: true });
    assert.match(succeeded(await restore(zstd(pack(entries)), '--check')), /^sandboxes +4$/m);
    assert.ok(!fs.existsSync(target));
  });

  it('gives snapshots the time that they had left when it was taken', async () => {
    const manifest = JSON.parse(find(/manifest/).content);
    const createdAt = Date.now() - 100 * DAY;
    const list = withStore(`UPDATE snapshots SET expires_at = ${createdAt + DAY}`);
    list[0] = file('manifest.json', JSON.stringify({ ...manifest, createdAt }));
    succeeded(await restore(zstd(pack(list))));
    const query = `import sqlite3, sys
print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchone())`;
    const earliest = "SELECT MIN(expires_at) FROM snapshots WHERE status = 'created'";
    const args = ['-c', query, join(target, 'sandlot.db'), earliest];
    assert.equal(Math.round((Number(execFileSync('python3', args)) - Date.now()) / DAY), 1);
  });

  it('refuses what is no backup, or one of a later release', async () => {
    await assertBytesRefused('', /cut short/);
    await assertBytesRefused('some text\n', /no backup/);
    await assertBytesRefused(fs.readFileSync(join(FOLDER, 'format-4.tar.zst')), /no backup/);
    const later = JSON.stringify({ sandlotBackup: 2, release: '9.0' });
    await assertEntriesRefused(changing(/manifest/, later), /later Sandlot \(9\.0\)/);
    await assertEntriesRefused(withStore('INSERT INTO migrations VALUES (999)'), /later Sandlot/);
    assertRefused(await home.cli(['restore', 'nothing']), 1, /read nothing: No such file/);
  });

  it('refuses a file that is cut short, has a flipped bit, or goes on', async () => {
    for (const length of [3, 100, good.length >> 1, good.length - 5, good.length - 1]) {
      await assertBytesRefused(good.subarray(0, length), /cut short/);
    }
    const flipped = (bytes, at) => Buffer.from(bytes).fill(bytes[at] ^ 4, at, at + 1);
    for (let part = 1; part <= 8; part++) {
      await assertBytesRefused(flipped(good, Math.floor((good.length * part) / 8) - 1), /./);
    }
    // Where zstd has no checksum to notice it.
    const plain = pack(entries);
    await assertBytesRefused(zstd(flipped(plain, plain.indexOf('pool-size'))), /checksum is wrong/);
    await assertBytesRefused(zstd(tar(entries)), /cut short/);
    await assertBytesRefused(Buffer.concat([good, good]), /something follows/);
  });

  it('creates nothing but the files and folders of a home', async () => {
    const outside = join(home.dir, 'outside');
    const session = find(/sessions\/ses_\w+\/$/).name;
    for (const name of [
      outside,
      'home/../../../outside',
      'home/layers/../../../../outside',
      `${session}../../../../../outside`,
      `${session}keeper.sock`,
      'home/sandlot.db-wal',
      'home/login.json',
    ]) {
      await assertEntriesRefused(adding(file(name, 'x')), /which no home has/);
    }
    const name = 'home/audit.log';
    const others = [symlink(name, outside), hardLink(name, outside), fifo(name), folder(name)];
    for (const entry of [...others, device(name, 'c', 1, 3), symlink(session, home.dir)]) {
      const list = entries.map((each) => (each.name === entry.name ? entry : each));
      await assertEntriesRefused(list, /is not a plain/);
    }
    await assertEntriesRefused(adding(file('home/token', 'x')), /token twice/);
    await assertEntriesRefused(adding(file('home/layers/lay_1.qcow2')), /does not know/);
    await assertEntriesRefused(adding(folder('home/sessions/ses_1/')), /does not know/);
    assert.ok(!fs.existsSync(outside));
  });

  it('refuses sizes and maps of holes that cannot be', async () => {
    await assertEntriesRefused(changing(/sandlot\.conf/, Buffer.alloc(2 * MIB)), /too large/);
    const { name } = find(/\.qcow2$/);
    const sparse = (size, map, data = '') => {
      const pax = { 'GNU.sparse.major': '1', 'GNU.sparse.name': name, 'GNU.sparse.realsize': size };
      const entry = file('packed', map.replaceAll(' ', '\n').padEnd(512, '\0') + data, { pax });
      return entries.map((each) => (each.name === name ? entry : each));
    };
    await assertEntriesRefused(sparse(`${2 ** 60}`, '0 '), /too large/);
    for (const map of ['99999999 ', '1 0 131073 ', '1 1 0 x', '1 -1 1 ', '2 65536 0 0 0 ']) {
      await assertEntriesRefused(sparse('131072', map, 'x'), /map of the holes/);
    }
  });

  it('refuses one that lacks a part, or whose parts disagree', async () => {
    for (const pattern of [/secret\.key/, /\.qcow2$/, /\.sqfs$/]) {
      await assertEntriesRefused(without(pattern), /it lacks/);
      await assertEntriesRefused(changing(pattern, 'other bytes'), /is damaged/);
    }
    await assertEntriesRefused(without(/sandlot\.db/), /does not begin with its store/);
    await assertEntriesRefused(changing(/sandlot\.db/, 'x'.repeat(4096)), /store is damaged/);
  });

  it('refuses a store that names paths, acts by itself, or has a running session', async () => {
    for (const [script, message] of [
      ["UPDATE sessions SET id = '../..' WHERE rowid = 1", /malformed sessions\.id/],
      ["UPDATE layers SET file = CAST('../x' AS BLOB)", /malformed layers\.file/],
      ['CREATE TRIGGER t AFTER UPDATE ON snapshots BEGIN DELETE FROM drives; END', /trigger/],
      ['UPDATE sessions SET stopped_at = 0', /has not ended/],
    ]) {
      await assertEntriesRefused(withStore(script), message);
    }
  });

  it('leaves out a damaged image, even if the backup owns up to it', async () => {
    const name = find(/\.sqfs$/).name.slice('home/'.length);
    const report = JSON.stringify({ warnings: [{ kind: 'image', name, problem: 'rot' }] });
    const list = [...changing(/\.sqfs$/, 'other bytes').slice(0, -1), file('report.json', report)];
    const result = await restore(zstd(pack(list)));
    assert.deepEqual([result.status, fs.readdirSync(join(target, 'images'))], [3, []]);
  });

  it('stops before the disk is full', { skip: !IS_ROOT && 'needs root, to mount' }, async (t) => {
    const small = join(home.dir, 'small');
    fs.mkdirSync(small);
    succeeded(await home.shell('mount -t tmpfs -o size=72m small small'));
    t.after(() => home.shell('umount small'));
    const options = (input) => ({ input, env: { SANDLOT_HOME: small } });
    const bomb = zstd(pack(changing(/audit\.log/, Buffer.alloc(40 * MIB, 'x'))));
    assertRefused(await home.cli(['restore', '-'], options(bomb)), 1, /no room/);
    assert.deepEqual(fs.readdirSync(small), ['daemon.lock']);
    succeeded(await home.cli(['restore', '-'], options(good)));
  });

  /** Starts one that waits for its input. */
  async function begin() {
    fs.rmSync(target, { recursive: true, force: true });
    const verb = home.spawn(['restore', '-'], { stdin: 'pipe', env: env() });
    await until('it has begun', () => fs.existsSync(join(target, 'restore.partial')));
    return verb;
  }

  it('clears up when it is interrupted', async () => {
    const verb = await begin();
    verb.child.stdin.write(good.subarray(0, -20));
    await until('it has the key', () => fs.existsSync(join(target, 'restore.partial/secret.key')));
    assertRefused(await restore(good), 1, /already serves/);
    verb.child.kill('SIGINT');
    assert.equal((await verb.done).status, 130);
    assert.deepEqual(fs.readdirSync(target), ['daemon.lock']);
  });

  /** Returns its status. */
  async function killAfter(allowed) {
    const { child, done } = await begin();
    const finish = () => (child.stdin.end(good), done);
    const kill = () => child.kill('SIGKILL');
    return (await withTripwire(home, { pids: [child.pid], allowed }, finish, kill)).status;
  }

  it('gives all or nothing, at whichever step it is killed', async () => {
    const whole = contentOf(join(unpacked, 'home'));
    const stride = SLOW.skip ? 5 : 1;
    const firstSteps = {};
    for (let allowed = 0; (await killAfter(allowed)) !== 0; allowed += stride) {
      const { status, stderr } = await restore(good);
      firstSteps[status === 0 ? 'undone' : stderr.match(/now holds|already holds/)[0]] ??= allowed;
      assert.deepEqual(contentOf(target), whole, `after ${allowed} steps`);
    }
    assert.deepEqual(Object.keys(firstSteps).slice(0, 2), ['undone', 'now holds']);

    // A daemon finishes it too, and does not go on without the settings that this brings.
    await killAfter(firstSteps['now holds']);
    assertRefused(await home.cli(['serve'], { env: env() }), 1, /now complete/);
    assert.deepEqual(contentOf(target), whole);
  });

  it('is never given a part by `backup`, even if a proxy calls that the whole', async (t) => {
    let body;
    const proxy = createServer((request, response) => response.end(body));
    await new Promise((resolve) => proxy.listen(0, '127.0.0.1', resolve));
    t.after(() => proxy.close());
    const client = join(home.dir, 'client');
    fs.mkdirSync(client);
    const login = { url: `http://127.0.0.1:${proxy.address().port}`, token: home.token };
    fs.writeFileSync(join(client, 'login.json'), JSON.stringify(login));
    const backup = () => home.cli(['backup', 'client/saved'], { env: { SANDLOT_HOME: client } });
    body = good.subarray(0, -1);
    assertRefused(await backup(), 1, /cut short/);
    assert.deepEqual(fs.readdirSync(client), ['login.json']);
    body = good;
    succeeded(await backup());
    assert.ok(fs.readFileSync(join(client, 'saved')).equals(good));
  });
});
