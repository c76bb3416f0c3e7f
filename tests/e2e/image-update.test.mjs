// A new default image under a running daemon. Each case builds templates, so all are slow.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import {
  CACHE,
  IN_CONTAINERS,
  SLOW,
  assertError,
  assertRefused,
  ownHome,
  succeeded,
  until,
} from './harness.mjs';
import { mountsOf, openFiles } from './harness.mjs';
import { ociArchive } from './images.mjs';
import { IMAGES, useImageCache } from './registries.mjs';
import { SAMPLE } from './sample-image.mjs';

/** Takes the place of the build scripts, which need a mirror: it copies what they once built. */
function installBuilder(home, ending) {
  const built = (kind) => {
    const entries = fs.readdirSync(join(CACHE, kind)).filter((name) => !name.startsWith('.'));
    const paths = entries.map((name) => join(CACHE, kind, name));
    return paths.sort((a, b) => fs.statSync(b).mtimeMs - fs.statSync(a).mtimeMs)[0];
  };
  const script = `#!/bin/sh -e
    case $1 in
    */kernels/*) cp -a '${built('kernels')}'/files/. "$2" ;;
    */images/*) cp -a '${built('images')}'/files/. "$2"; cd "$2"; chmod u+w root.sqfs; ${ending} ;;
    *) exec /bin/bash "$@" ;;
    esac`;
  fs.writeFileSync(join(dirname(home.binary), 'bash'), script, { mode: 0o755 });
}

async function createFromPool(home) {
  const { hits } = await home.untilPoolIsFull();
  const box = await home.create();
  assert.equal((await home.pool()).hits, hits + 1);
  return box;
}

test('an update and an emptied cache strand no snapshot', SLOW, async (t) => {
  const home = await ownHome(t);
  await home.startDaemon();
  const old = await home.create();
  await old.sh('echo kept >note');
  const template = IN_CONTAINERS ? undefined : old.template();
  await home.shutdown();
  await home.useOwnCache(template);
  await home.restart({ 'pool-size': 1 });
  const update = () => home.cli(['image', 'update', '--silent'], { timeout: 900_000 });
  const kernels = () => fs.readdirSync(join(home.env.SANDLOT_CACHE, 'kernels'));
  assertError(await home.api('POST', `${IMAGES}/update`, {}), 403, 'forbidden');

  const before = kernels();
  installBuilder(home, 'exit 1');
  assertRefused(await update(), 1, /nothing has changed/);
  assert.deepEqual(kernels(), before);

  installBuilder(home, `truncate -s +4096 root.sqfs; sed -i 's/C.UTF-8/C.utf8/' config.json`);
  succeeded(await update());
  const fresh = await createFromPool(home);
  assert.notEqual(fresh.sandbox.image, old.sandbox.image);
  assert.equal(await fresh.sh('echo $LANG'), 'C.utf8');
  const edition = fs.readFileSync(join(home.env.SANDLOT_CACHE, 'edition'), 'utf8');
  const kernel = join('kernels', kernels().find((name) => name.endsWith(edition)));
  const { vmm } = fresh.processes();
  const paths = [...openFiles(vmm), ...mountsOf(vmm)].map(({ path, root }) => path ?? root);
  assert.equal(paths.some((path) => path.includes(kernel)), !IN_CONTAINERS);

  await home.untilPoolIsFull();
  fs.rmSync(home.env.SANDLOT_CACHE, { recursive: true });
  await old.resume();
  assert.equal(await old.sh('echo $(cat note) $LANG'), 'kept C.UTF-8');
  assert.equal(await fresh.sh('echo still here'), 'still here');

  const file = join(home.state, 'images', `${old.sandbox.image.split(':')[1]}.sqfs`);
  await old.remove();
  await until('the old image is gone', () => !fs.existsSync(file));
});

test('the pool follows default-image', SLOW, async (t) => {
  const home = await ownHome(t, { 'pool-size': 1, 'default-image': 'base' });
  useImageCache(home);
  await home.startDaemon();
  fs.writeFileSync(join(home.dir, 'base.tar'), ociArchive({ base: SAMPLE }));
  succeeded(await home.cli(['image', 'import', 'base.tar', 'base'], { timeout: 900_000 }));
  const box = await createFromPool(home);
  assert.equal(succeeded(await box.run(['sh', '-c', 'echo $GREETING'])), 'a b=c');
});
