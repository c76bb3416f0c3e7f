// Which engine is chosen, on any host. tests/kvm has the engines at work.
import assert from 'node:assert/strict';
import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { onlyMicroVms, ownHome } from './harness.mjs';

const HOW_TO_INSTALL = /1\.16\.1 .*firecracker\/releases.*\/usr\/local\/bin\/firecracker/;

/** A program that can do no more than claim to be this version. */
function pretender(home, version) {
  const path = join(home.dir, `firecracker-${version}`);
  writeFileSync(path, `#!/bin/sh\necho Firecracker v${version}\n`);
  chmodSync(path, 0o755);
  return path;
}

async function doctor(home, settings) {
  home.configure(settings);
  const { status, stdout } = await home.cli(['doctor', '--json']);
  const { engine, checks } = JSON.parse(stdout);
  return { status, engine, check: (wanted) => checks.find(({ name }) => name === wanted) };
}

describe('a Firecracker that cannot run', onlyMicroVms('VMM'), () => {
  const cases = (home) => [
    [join(home.dir, 'missing'), /missing is not installed/, HOW_TO_INSTALL],
    ...['1.15.1', '1.16.0', '1.17.0-dev', '1.160.1', '2.0.0'].map((version) => [
      pretender(home, version),
      new RegExp(`is Firecracker "${version}"; Sandlot needs 1.16.1 or a later 1.16`),
      HOW_TO_INSTALL,
    ]),
    // It gets as far as this host allows.
    [
      pretender(home, '1.16.2'),
      /cannot open \/dev\/(kvm|fuse)|jail: .*firecracker-1.16.2/,
      /--probe|\/dev\/(kvm|fuse)|virtualisation/,
    ],
  ];

  it('is passed over by auto, and doctor says why and what to do', async (t) => {
    const home = await ownHome(t);
    for (const [firecracker, why, remedy] of cases(home)) {
      const { status, engine, check } = await doctor(home, { engine: 'auto', firecracker });
      assert.deepEqual([status, check('firecracker').status], [0, 'warning']);
      assert.match(engine, /^qemu-/);
      assert.match(check('firecracker').finding, why);
      assert.match(check('firecracker').remedy, remedy);
    }
    assert.equal((await doctor(home, { engine: 'qemu' })).check('firecracker'), undefined);
  });

  it('is an error if it is asked for by name, and nothing runs in its place', async (t) => {
    const home = await ownHome(t);
    for (const [firecracker, why, remedy] of cases(home)) {
      const { status, engine, check } = await doctor(home, { engine: 'firecracker', firecracker });
      assert.deepEqual([status, engine, check('engine').status], [1, null, 'problem']);
      assert.match(check('engine').remedy, remedy);
      const refused = await home.cli(['run', '--', 'true']);
      assert.equal(refused.status, 125);
      assert.match(refused.stderr, /^sandlot: the engine firecracker cannot run/m);
      assert.match(refused.stderr, why);
      assert.deepEqual(home.processes(), []);
    }
  });
});
