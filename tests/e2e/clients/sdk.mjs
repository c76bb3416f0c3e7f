// What versions 5 and 3 of @vercel/sandbox offer. Takes the major version.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { Readable, Writable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Sandbox, SandboxUserAlreadyExistsError } from '@vercel/sandbox';
import { bash, check, outcome, refused, runChecks, sh } from './checks.mjs';

const MINUTE = 60_000;
const major = Number(process.argv[2]);
const prefix = `sdk${major}-`;

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const names = (sandboxes) => sandboxes.map(({ name }) => name.replace(prefix, ''));

async function firstOutput(command) {
  for await (const { data } of command.logs()) return data;
}

const box = await Sandbox.create({
  name: `${prefix}a`,
  timeout: 20 * MINUTE,
  env: { KEPT: 'sandbox', HIDDEN: 'sandbox' },
  tags: { suite: prefix, role: 'shared' },
});
const { fs } = box;

check('create describes the sandbox', () => {
  assert.deepEqual(
    [box.status, box.persistent, box.vcpus, box.memory, box.cwd, box.timeout, box.routes],
    ['running', true, 2, 4096, '/vercel', 20 * MINUTE, []],
  );
  assert.deepEqual(box.tags, { suite: prefix, role: 'shared' });
});

check('a waited command has its output and exit code', async () => {
  let piped = '';
  const stdout = new Writable({ write: (chunk, _, next) => next(void (piped += chunk)) });
  const done = await box.runCommand(bash('echo out; echo err >&2; exit 3', { stdout }));
  assert.deepEqual([...(await outcome(done)), piped], [3, 'out\n', 'err\n', 'out\n']);
  await refused(box.runCommand('no-such-program'), 400, 'executable_not_found');
});

check('env, cwd and sudo', async () => {
  const env = { HIDDEN: 'command' };
  const script = 'echo $KEPT $HIDDEN $PWD $(id -un)';
  assert.equal(await sh(box, script, { env, cwd: '/etc' }), 'sandbox command /etc ubuntu');
  assert.equal(await sh(box, script, { env, sudo: true }), 'sandbox command /vercel root');
});

check('a split character, invalid bytes and NUL replay as they ran', async () => {
  const script = String.raw`printf '\xe2\x82'; sleep .1; printf '\xac\xff\0.'`;
  const done = await box.runCommand(bash(script));
  assert.equal(await done.stdout(), '€\ufffd\0.');
  assert.equal(await (await box.getCommand(done.cmdId)).stdout(), '€\ufffd\0.');
});

check('a background child does not hold up its command', async () => {
  const pid = await sh(box, 'sleep 600 & echo $!');
  assert.equal(await sh(box, `kill ${pid} && echo alive`), 'alive');
});

check('a detached command is followed, killed, waited for and replayed', async () => {
  const command = await box.runCommand(bash('echo ready; sleep 600', { detached: true }));
  assert.equal(command.exitCode, null);
  const readers = Promise.all([command.output(), (await box.getCommand(command.cmdId)).output()]);
  assert.equal(await firstOutput(command), 'ready\n');
  await command.kill();
  assert.equal((await command.wait()).exitCode, 143);
  assert.deepEqual(await readers, ['ready\n', 'ready\n']);
  assert.deepEqual(await outcome(await box.getCommand(command.cmdId)), [143, 'ready\n', '']);
});

check('kill sends the signal that it is given', async () => {
  const script = 'trap "exit 7" INT; echo ready; while :; do sleep 0.1; done';
  const command = await box.runCommand(bash(script, { detached: true }));
  await firstOutput(command);
  await command.kill('SIGINT');
  assert.equal((await command.wait()).exitCode, 7);
});

check('a timeout kills, waited or detached', async () => {
  const options = { cmd: 'sleep', args: ['600'], timeoutMs: 300 };
  const detached = await box.runCommand({ ...options, detached: true });
  assert.equal((await box.runCommand(options)).exitCode, 137);
  assert.equal((await detached.wait()).exitCode, 137);
});

check('stdin is empty, written piece by piece, or piped', async () => {
  assert.equal(await sh(box, 'wc -c'), '0');

  const cat = await box.runCommand({ cmd: 'cat', stdin: true, detached: true });
  await cat.writeStdin('one\n');
  assert.equal(await firstOutput(cat), 'one\n');
  await (await box.getCommand(cat.cmdId)).writeStdin('two\n');
  await (await box.getCommand(cat.cmdId)).closeStdin();
  assert.deepEqual(await outcome(await cat.wait()), [0, 'one\ntwo\n', '']);

  const bytes = randomBytes(1_500_000);
  const piped = (script, input) => sh(box, script, { stdin: Readable.from([input]) });
  assert.equal(await piped('sha256sum', bytes), `${sha256(bytes)}  -`);
  assert.equal(await piped('head -c 2', Buffer.alloc(2_000_000, 'x')), 'xx');
});

check('writeFiles, readFile and downloadFile keep bytes, modes and names', async () => {
  const content = randomBytes(3_000_000);
  const path = `/tmp/new/${'é'.repeat(100)}/日本語 ${'n'.repeat(120)}`;
  await box.writeFiles([
    { path, content },
    { path: 'empty', content: Buffer.alloc(0) },
    { path: 'bin/hello', content: '#!/bin/sh\necho hello', mode: 0o750 },
  ]);
  const seen = await sh(box, 'bin/hello; stat -c "%a %U" bin/hello empty');
  assert.equal(seen, 'hello\n750 ubuntu\n644 ubuntu');
  assert.equal(sha256(await buffer(await box.readFile({ path }))), sha256(content));
  const downloaded = await box.downloadFile({ path }, { path: 'copy' });
  assert.equal(sha256(await readFile(downloaded)), sha256(content));
  assert.equal((await box.readFileToBuffer({ path: 'empty' })).length, 0);
  assert.match(`${await box.readFileToBuffer({ path: 'hello', cwd: '/vercel/bin' })}`, /^#!/);
  assert.equal(await box.readFile({ path: 'missing' }), null);
});

check('mkDir makes parents, and may be repeated', async () => {
  await box.mkDir('deep/er');
  await box.mkDir('deep/er');
  assert.equal(await sh(box, 'stat -c "%F %U" /vercel/deep/er'), 'directory ubuntu');
});

check("file calls have the default user's rights", async () => {
  const denied = [400, 'bad_request', /permission denied/i];
  await refused(box.readFile({ path: '/etc/shadow' }), ...denied);
  await refused(box.writeFiles([{ path: '/etc/new', content: 'x' }]), ...denied);
  await refused(box.mkDir('/etc/new'), ...denied);
});

check('fs reads, writes, copies and describes files', async () => {
  await fs.writeFile('note', 'one');
  await fs.appendFile('note', ' two');
  await fs.copyFile('note', 'copy');
  await fs.rename('copy', 'moved');
  await fs.truncate('moved', 5);
  assert.equal(await fs.readFile('note', 'utf8'), 'one two');
  assert.deepEqual(await fs.readFile('moved'), Buffer.from('one t'));
  await fs.chmod('moved', 0o600);
  await fs.chown('moved', 1000, 1000);
  await assert.rejects(fs.chown('moved', 0, 0), { code: 'EACCES' });
  const stats = await fs.stat('moved');
  assert.deepEqual([stats.size, stats.mode, stats.uid], [5, 0o100600, 1000]);
  assert.ok(Math.abs(stats.birthtimeMs - Date.now()) < MINUTE, `born at ${stats.birthtime}`);
  await fs.access('moved');
  await fs.unlink('moved');
  assert.deepEqual([await fs.exists('note'), await fs.exists('moved')], [true, false]);
});

check('fs handles folders and links', async () => {
  const dir = await fs.mkdtemp('/tmp/fs-');
  await fs.mkdir(`${dir}/a/b`, { recursive: true });
  await fs.mkdir(`${dir}/c`);
  await fs.writeFile(`${dir}/file`, 'linked');
  await fs.symlink('file', `${dir}/link`);
  assert.deepEqual(await fs.readdir(dir), ['a', 'c', 'file', 'link']);
  const entries = await fs.readdir(dir, { withFileTypes: true });
  assert.deepEqual(names(entries.filter((entry) => entry.isDirectory())).sort(), ['a', 'c']);
  assert.equal(await fs.readFile(`${dir}/link`, 'utf8'), 'linked');
  assert.equal(await fs.readlink(`${dir}/link`), 'file');
  assert.equal(await fs.realpath(`${dir}/a/../link`), `${dir}/file`);
  assert.ok((await fs.lstat(`${dir}/link`)).isSymbolicLink());
  await assert.rejects(fs.symlink('file', `${dir}/link`), { code: 'EEXIST' });
  await assert.rejects(fs.rmdir(`${dir}/a`), { code: 'ENOTEMPTY' });
  await fs.rmdir(`${dir}/c`);
  await fs.rm(dir, { recursive: true });
  for (const call of ['readFile', 'readdir', 'stat', 'access', 'unlink']) {
    await assert.rejects(fs[call](dir), { code: 'ENOENT' }, call);
  }
});

check("one user can neither list nor read another's home", async () => {
  const alice = await box.createUser('alice');
  const bob = await box.createUser('bob');
  await assert.rejects(box.createUser('bob'), SandboxUserAlreadyExistsError);
  await alice.writeFiles([{ path: 'secret', content: 'mine' }]);
  assert.equal(
    await sh(alice, 'echo $(id -un) $HOME $PWD $A $(stat -c %U secret)', { env: { A: 'a' } }),
    'alice /home/alice /home/alice a alice',
  );
  assert.equal(`${await alice.readFileToBuffer({ path: 'secret' })}`, 'mine');
  await assert.rejects(bob.readFileToBuffer({ path: '/home/alice/secret' }), /Permission denied/);
  assert.match(await sh(bob, '! ls /home/alice 2>&1 && ! sudo -n true'), /Permission denied/);
});

check('a group shares a folder among its members', async () => {
  const [alice, bob] = [box.asUser('alice'), box.asUser('bob')];
  const { sharedDir } = await box.createGroup('team');
  await alice.addToGroup('team');
  await box.addUserToGroup('bob', 'team');
  await sh(alice, `echo plan > ${sharedDir}/plan`);
  assert.equal(await sh(bob, `cd ${sharedDir}; cat plan; stat -c %G plan`), 'plan\nteam');
  await bob.removeFromGroup('team');
  assert.match(await sh(bob, `! cat ${sharedDir}/plan 2>&1`), /Permission denied/);
});

check('get finds a sandbox, and its name stays taken', async () => {
  const found = await Sandbox.get({ name: box.name });
  assert.equal(found.currentSession().sessionId, box.currentSession().sessionId);
  await refused(Sandbox.get({ name: 'missing' }), 404, 'not_found');
  await refused(Sandbox.create({ name: box.name }), 400, 'bad_request', /already exists/);
});

check('getOrCreate creates once', async () => {
  let created = 0;
  const options = { name: `${prefix}b`, tags: { suite: prefix }, onCreate: () => created++ };
  const [first, second] = [await Sandbox.getOrCreate(options), await Sandbox.getOrCreate(options)];
  assert.deepEqual([created, second.createdAt], [1, first.createdAt]);
});

check('extendTimeout and update move the deadline once each', async () => {
  const deadline = box.expiresAt;
  await box.extendTimeout(MINUTE);
  assert.equal(box.expiresAt - deadline, MINUTE);
  await box.update({ timeout: 30 * MINUTE });
  assert.equal((await Sandbox.get({ name: box.name })).expiresAt - deadline, 10 * MINUTE);
});

check('update replaces tags and the network policy', async () => {
  await box.update({ tags: { suite: prefix, step: 'two' }, networkPolicy: 'deny-all' });
  const { tags, networkPolicy } = await Sandbox.get({ name: box.name });
  assert.deepEqual([tags, networkPolicy], [{ suite: prefix, step: 'two' }, 'deny-all']);
});

check('a session ends at its timeout', async () => {
  const options = { name: `${prefix}c`, timeout: 1000, persistent: false, tags: { suite: prefix } };
  let brief = await Sandbox.create(options);
  while (brief.status !== 'stopped') brief = await sleep(100).then(() => Sandbox.get(options));
  if (major >= 5) assert.equal(brief.currentSession().stopReason, 'timeout');
  await refused(brief.runCommand('true'), 410, 'snapshot_not_found');
});

check('lists filter, sort and page', async () => {
  const all = async (options) => names(await (await Sandbox.list(options)).toArray());
  const byName = { sortBy: 'name', sortOrder: 'asc', namePrefix: prefix, limit: 2 };
  assert.deepEqual(names((await Sandbox.list(byName)).sandboxes), ['a', 'b']);
  assert.deepEqual(await all(byName), ['a', 'b', 'c']);
  assert.deepEqual(await all({ tags: { suite: prefix }, limit: 1 }), ['c', 'b', 'a']);
  assert.deepEqual(await all({ tags: { step: 'two' } }), ['a']);
});

check('stop ends commands, and the next calls resume once, with the files', async () => {
  const running = await box.runCommand({ cmd: 'sleep', args: ['600'], detached: true });
  const stopped = await box.stop();
  assert.deepEqual([stopped.status, stopped.snapshot.id], ['stopped', box.currentSnapshotId]);
  assert.ok(box.totalActiveCpuDurationMs > 0 && box.totalDurationMs > 0);
  if (major >= 5) assert.equal(stopped.stopReason, 'requested');
  assert.equal((await running.wait()).exitCode, 143);

  let resumed = 0;
  const open = () => Sandbox.get({ name: box.name, onResume: () => resumed++ });
  const [one, two] = [await open(), await open()];
  assert.equal(one.status, 'stopped');
  const read = await Promise.all([one.fs.readFile('note', 'utf8'), sh(two, 'cat note')]);
  assert.deepEqual([read, resumed], [['one two', 'one two'], 1]);
});

check('sessions are listed, newest first', async () => {
  const page = await box.listSessions({ limit: 1 });
  assert.equal(page.sessions.length, 1);
  assert.deepEqual((await page.toArray()).map(({ status }) => status), ['running', 'stopped']);
});

check('fields that cannot take effect are refused by name', async () => {
  const fields = {
    source: { type: 'tarball', url: 'ftp://files.test/a.tar.gz' },
    failoverRegions: ['iad1'],
  };
  for (const [name, value] of Object.entries(fields)) {
    await refused(Sandbox.create({ [name]: value }), 400, 'bad_request', new RegExp(name));
  }
});

check('delete works on running and stopped sandboxes', async () => {
  for (const name of ['a', 'b', 'c'].map((suffix) => prefix + suffix)) {
    await (await Sandbox.get({ name })).delete({ deleteOrphanSnapshots: true });
    await refused(Sandbox.get({ name }), 404, 'not_found');
  }
});

await runChecks();
