// Has this build back up the home of format-4.tar.zst while one of its sandboxes runs, as
// backup-N.zst, N being the backup's format. backup-files.test.mjs restores every such file. Run
// this once for each new format, and never replace the files of a released one. It needs root.
//
//   node tests/e2e/stores/make-backup.mjs
//
// backup-N.json says what a reader must find. The key and tokens open nothing else.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ROOT } from '../../clients/harness.mjs';
import { DRIVES, Home, OWN, accepted, launch, succeeded } from '../harness.mjs';
import { file, tar } from '../images.mjs';

const here = (name) => fileURLToPath(new URL(name, import.meta.url));

async function unpack(home) {
  const argv = ['tar', '--zstd', '--no-same-owner', '-xf', here('format-4.tar.zst')];
  succeeded(await launch(argv, { cwd: home.dir }).done);
  const facts = JSON.parse(fs.readFileSync(join(home.dir, 'facts.json')));
  fs.writeFileSync(join(home.state, 'token'), `${facts.token}\n`, { mode: 0o600 });
  return facts;
}

/** Returns the files of a sandbox that is left running, with a drive. */
async function leaveRunning(home, facts) {
  await home.api('POST', `${DRIVES}/live`, { maxSizeBytes: 2 ** 26 });
  await home.call('PUT', `${OWN}/secrets/key`, { value: 'hush', domains: ['api.test'] });
  const box = await home.create({
    name: 'running',
    env: facts.variables,
    secrets: ['key'],
    mounts: { '/data': { drive: 'live', mode: 'read-write' } },
  });
  const files = { '/work/note': 'never synced', '/data/note': 'on a drive' };
  const entries = Object.entries(files).map(([path, text]) => file(path.slice(1), text));
  // This leaves a hole in the layer.
  entries.push(file('work/zeros', Buffer.alloc(2 ** 18)));
  accepted(await box.write(tar(entries), { 'x-cwd': '/' }));
  return files;
}

const settings = { 'log-retention': '0s', 'default-image': 'tiny:1', isolation: 'container' };
const home = new Home(settings);
try {
  await home.open();
  const facts = await unpack(home);
  await home.startDaemon();
  const running = await leaveRunning(home, facts);
  const path = join(home.dir, 'backup');
  const { sandlotBackup: format } = await home.json('backup', path);

  const { bytes } = await launch(['zstd', '-dc', path]).done;
  for (const local of [basename(home.dir), ROOT]) assert.ok(!bytes.includes(local), local);
  assert.ok(bytes.includes('GNU.sparse.major'), 'no layer has a hole');
  const { token, variables, commands } = facts;
  const byMicroVm = { '/work/note': facts.sandboxes.fork['/work/note'] };
  const kept = { token, variables, commands, running, byMicroVm };
  fs.copyFileSync(path, here(`backup-${format}.zst`), fs.constants.COPYFILE_EXCL);
  fs.chmodSync(here(`backup-${format}.zst`), 0o644);
  fs.writeFileSync(here(`backup-${format}.json`), `${JSON.stringify(kept, null, 2)}\n`);
} finally {
  await home.close();
}
