// @vercel/sandbox 5 and 3, unmodified: under the preload, and bundled.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { it } from 'node:test';
import { build } from 'esbuild';
import { ROOT } from '../clients/harness.mjs';
import { here, launchClient, makeProject, reportChecks } from './clients/run.mjs';
import { SDKS, SLOW, describeHome, needs, succeeded } from './harness.mjs';

// The SDK's own CommonJS dependencies need this in any ES module bundle.
const REQUIRE = `import { createRequire as makeRequire } from 'node:module';
  const require = makeRequire(import.meta.url);`;

describeHome('@vercel/sandbox', {}, (home) => {
  function run(sdk, [program, ...args], options) {
    const cwd = makeProject(home, sdk, program);
    return launchClient(home, [sdk.node, program, ...args], { cwd, ...options }).done;
  }

  for (const sdk of SDKS) {
    it(sdk.label, needs(sdk.node), async (t) => {
      await reportChecks(t, await run(sdk, ['sdk.mjs', sdk.package.at(-1)]));
    });

    for (const [format, extension] of Object.entries({ esm: 'mjs', cjs: 'cjs' })) {
      it(`${sdk.label} bundled as ${format}, without the preload`, needs(sdk.node), async () => {
        const name = `${sdk.package}-${format}`;
        const outfile = join(home.dir, `${name}.${extension}`);
        await build({
          entryPoints: [here('bundled.mjs')],
          alias: { '@vercel/sandbox': sdk.package, sandlot: join(ROOT, 'clients/node/index.cjs') },
          absWorkingDir: ROOT,
          banner: format === 'esm' ? { js: REQUIRE } : {},
          bundle: true,
          minify: true,
          platform: 'node',
          logLevel: 'error',
          format,
          outfile,
        });
        const result = await launchClient(home, [sdk.node, outfile, name], { glue: false }).done;
        assert.equal(succeeded(result), 'bundled 1');
      });
    }
  }

  const [sdk5] = SDKS;
  const slow = { skip: SLOW.skip || needs(sdk5.node).skip };
  it('SDK 5 waits out a command that is silent for 7 minutes', slow, async () => {
    const result = await run(sdk5, ['silent.mjs'], { timeout: 600_000 });
    assert.deepEqual(JSON.parse(succeeded(result)), [5, 'awake\n', 5, 'awake\n']);
  });
});
