// Programs written for Vercel, unchanged, on the published SDKs.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { SDKS, describeHome, needs, succeeded } from './harness.mjs';

describeHome("Vercel's SDKs", { 'pool-size': 1 }, (home) => {
  for (const sdk of SDKS) {
    for (const program of ['hello.mjs', 'hello.cjs']) {
      it(`${sdk.label} runs ${program}`, needs(sdk.node), async () => {
        const known = await home.names();
        assert.equal(succeeded(await home.runSdk(sdk, program)), 'Hello');

        const made = (await home.names()).filter((name) => !known.includes(name));
        assert.equal(made.length, 1);
        const { status, persistent } = (await home.get(made[0])).sandbox;
        assert.deepEqual({ status, persistent }, { status: 'stopped', persistent: true });
      });
    }

    it(`${sdk.label} has env, cwd, sudo, logs, kill and errors`, needs(sdk.node), async () => {
      assert.deepEqual(JSON.parse(succeeded(await home.runSdk(sdk, 'commands.mjs'))), {
        failed: [3, 'out\n', 'err\n'],
        env: 'sandbox command',
        cwd: ['/vercel', '/etc', '/vercel/.local'],
        sudo: '0 root ubuntu kept',
        unicode: true,
        missing: 'executable_not_found',
        detached: { exitCode: null, logs: 'ready\n', killed: 143, replayed: [143, 'ready\n'] },
      });
    });

    for (const ending of ['stop', 'timeout']) {
      it(`${sdk.label} resumes its files after a ${ending}`, needs(sdk.node), async () => {
        const name = `${sdk.package}-${ending}`;
        const result = await home.runSdk(sdk, 'persistence.mjs', name, ending);
        assert.equal(succeeded(result), 'home\ntmp');
      });
    }
  }
});
