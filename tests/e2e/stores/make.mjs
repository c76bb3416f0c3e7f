// Has this build write a small home, and packs it as format-N.tar.zst, N being the store's version.
// stores.test.mjs opens every such file. Run this once for each new version, and never replace the
// file of a released one. It needs root, for a container.
//
//   node tests/e2e/stores/make.mjs
//
// The archive has home/, the file `export`, and facts.json, which says what a reader must find.
// Its key and token are made for it, and open nothing else.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ROOT } from '../../clients/harness.mjs';
import { DRIVES, Home, OWN, SANDBOXES, SNAPSHOTS, accepted, launch } from '../harness.mjs';
import { readStream, succeeded, walk } from '../harness.mjs';
import { file, folder, makeImage, ociArchive, tar } from '../images.mjs';

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const IMAGE = 'tiny:1';
const KEPT = ['sandlot.db', 'secret.key', 'images', 'layers', 'sessions'];
const QUERY =
  'import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchone())';

const run = async (...argv) => succeeded(await launch(argv).done);

async function importImage(home) {
  const program = join(home.dir, 'tiny');
  const flags = ['-Os', '-static', '-nostdlib', '-ffreestanding', '-fno-stack-protector', '-s'];
  await run('gcc', ...flags, '-fno-ident', '-o', program, here('tiny.c'));
  const entries = [
    file('tiny', fs.readFileSync(program), { mode: 0o755 }),
    folder('work', { mode: 0o777 }),
    file('work/given', 'from the image'),
    file('work/doomed', 'from the image'),
  ];
  const image = makeImage([entries], { WorkingDir: '/work', Env: ['FROM_IMAGE=yes'] });
  const archive = ociArchive({ [IMAGE]: image });
  const reply = await home.api('POST', `${OWN}/images/import?name=${IMAGE}`, archive);
  assert.match(reply.text, /^\{"image":/m);
}

/** Changes files, where null removes one. Returns what the sandbox then has. */
async function change(box, before, changes) {
  for (const [path, text] of Object.entries(changes)) {
    if (text === null) succeeded(await box.run(['/tiny', 'rm', path], { sudo: true }));
    else accepted(await box.write(tar([file(path.slice(1), text)]), { 'x-cwd': '/' }));
  }
  return { ...before, ...changes };
}

/** Returns the id of a snapshot that only a container has written, and its files. */
async function writeInContainer(home) {
  const { project } = await home.call('GET', `${OWN}/status`);
  const use = (isolation) => home.admin.call('PATCH', `${OWN}/projects/${project}`, { isolation });
  await use('container');
  const box = await home.create({ name: 'contained', image: IMAGE, snapshotExpiration: 0 });
  const files = await change(box, {}, { '/work/note': 'in a container', '/work/doomed': null });
  const { snapshot } = await home.call('POST', `${box.path}/snapshot`, {});
  await use(null);
  return [snapshot.id, files];
}

async function fill(home) {
  await importImage(home);
  assert.equal(fs.readdirSync(join(home.state, 'images')).length, 1);
  await home.api('POST', `${DRIVES}/data`, { maxSizeBytes: 2 ** 26 });
  const env = { GREETING: 'hello' };
  const mounts = { '/data': { drive: 'data', mode: 'read-write' } };
  const box = await home.create({ name: 'main', image: IMAGE, env, mounts, snapshotExpiration: 0 });
  const snapshots = {};
  const take = async (files, live) => {
    const { snapshot } = await home.call('POST', `${box.path}/snapshot`, { live });
    snapshots[snapshot.id] = files;
    if (!live) await box.resume();
    return snapshot.id;
  };

  const { command, status, stdout } = await box.run(['/tiny', 'env']);
  const record = { path: `${box.path}/cmd/${command.id}`, status, stdout };
  assert.equal(readStream(await home.api('GET', `${record.path}/logs`)).stdout, stdout);

  let files = { '/work/given': 'from the image', '/work/doomed': 'from the image' };
  let drive = await change(box, {}, { '/data/note': 'first' });
  await take((files = await change(box, files, { '/work/note': 'first', '/work/brief': 'x' })));
  // This one is deleted, so that the next has a merged layer.
  const middle = await take((files = await change(box, files, { '/work/doomed': null })));
  files = await change(box, files, { '/work/note': 'second', '/work/brief': null });
  const live = await take(files, true);
  const fork = await home.call('POST', `${SANDBOXES}/main/fork`, { name: 'fork', live: true });
  assert.equal(fork.sandbox.snapshotExpiration, 0);
  const forked = await home.get('fork');
  const forkFiles = await change(forked, files, { '/work/note': 'forked' });
  await forked.stop();

  drive = await change(box, drive, { '/data/more': 'second' });
  files = await change(box, files, { '/work/long': 'several clusters '.repeat(12_000) });
  await box.stop();
  await home.call('POST', `${DRIVES}/data/fork`, { name: 'copy' });
  await home.call('DELETE', `${SNAPSHOTS}/${middle}`);
  delete snapshots[middle];
  await home.admin.call('POST', `${OWN}/storage/gc`, {});

  const [byContainer, containerFiles] = await writeInContainer(home);
  snapshots[byContainer] = containerFiles;

  const exported = await home.api('GET', `${OWN}/snapshots/${live}/export`);
  accepted(exported);
  fs.writeFileSync(join(home.dir, 'export'), exported.bytes);
  return {
    token: home.token,
    image: { name: IMAGE, files: { '/work/doomed': 'from the image' } },
    variables: { ...env, FROM_IMAGE: 'yes' },
    sandboxes: { main: { ...files, ...drive }, fork: forkFiles },
    snapshots,
    byContainer: [byContainer],
    deletedSnapshots: [middle],
    drives: { data: drive, copy: drive },
    commands: [record],
    exported: snapshots[live],
  };
}

async function pack(home, facts) {
  fs.writeFileSync(join(home.dir, 'facts.json'), JSON.stringify(facts));
  const database = join(home.state, 'sandlot.db');
  // Closing it also empties the write-ahead log into it.
  const newest = 'SELECT MAX(version) FROM migrations';
  const version = await run('python3', '-c', QUERY, database, newest);
  const members = ['facts.json', 'export', ...KEPT.map((name) => `home/${name}`)];
  for (const { path, entry } of walk(home.state)) {
    if (!entry.isFile() || !members.some((name) => path.startsWith(join(home.dir, name)))) continue;
    const bytes = fs.readFileSync(path);
    for (const local of [basename(home.dir), ROOT]) assert.ok(!bytes.includes(local), path);
  }
  const archive = here(`format-${version}.tar.zst`);
  assert.ok(!fs.existsSync(archive), `${archive} exists`);
  const anonymous = ['--sort=name', '--owner=0', '--group=0', '--numeric-owner', '--mtime=@0'];
  const tarFlags = ['-I', 'zstd -12 --long', ...anonymous];
  await run('tar', ...tarFlags, '-cf', archive, '-C', home.dir, ...members);
  console.log(archive);
}

// With another default, the home does not get Sandlot's own image.
const home = new Home({ 'log-retention': '0s', 'default-image': IMAGE, isolation: 'microvm' });
try {
  await home.open();
  await home.startDaemon();
  const facts = await fill(home);
  await home.shutdown();
  await pack(home, facts);
} finally {
  await home.close();
}
