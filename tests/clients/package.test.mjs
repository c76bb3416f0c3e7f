// The Node glue as a package, in a project that has installed it.
import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { build } from 'esbuild';
import { NODE22, ROOT, makeTempDir, needs, setUp } from './harness.mjs';

const GLUE = join(ROOT, 'clients/node');
const FETCH = `fetch('https://api.vercel.com/v2/sandboxes')`;

test('the Node package installs, with its import, its preload and its types', async (t) => {
  const { spawn, run, lines } = await setUp(t);
  const options = { cwd: await makeTempDir(t), preload: false };
  await writeFile(join(options.cwd, 'package.json'), '{}');
  // As a copy, which has only the files that the package lists.
  const flags = ['--offline', '--install-links', '--no-audit', '--no-update-notifier'];
  const npm = await spawn('npm', ['install', ...flags, GLUE], options);
  assert.equal(npm.status, 0, npm.stderr);

  const imported = `import { install } from 'sandlot'; await ${FETCH};
    try { install({}); } catch (error) { console.log(error.message); }`;
  assert.match(await run(process.execPath, imported, options), /install\(\) takes the SDK/);
  const verifier = `import { defineSandboxProxy as f } from 'sandlot/proxy'; console.log(typeof f)`;
  assert.equal(await run(process.execPath, verifier, options), 'function');
  await spawn(process.execPath, ['--require', 'sandlot/preload', '-e', FETCH], options);
  assert.deepEqual(lines(), ['GET /v2/sandboxes', 'GET /v2/sandboxes']);

  const typed = `import { install } from 'sandlot';
    import { defineSandboxProxy } from 'sandlot/proxy';
    defineSandboxProxy((_, meta) => new Response(meta.sandboxId), { issuer: 'https://a.test' });
    install({ Sandbox: class {} });
    // @ts-expect-error
    install();`;
  await writeFile(join(options.cwd, 'typed.mts'), typed);
  // The second does not read `exports`.
  for (const module of ['node16', 'commonjs']) {
    const check = ['--strict', '--noEmit', '--module', module, '--lib', 'es6,dom', 'typed.mts'];
    const tsc = await spawn(join(ROOT, 'node_modules/.bin/tsc'), check, options);
    assert.equal(tsc.status, 0, tsc.stdout);
  }
});

test('a bundled SDK 5 is refused until it is passed to install()', needs(NODE22), async (t) => {
  const { spawn, lines } = await setUp(t);
  const outfile = join(await makeTempDir(t), 'bundle.cjs');
  const contents = `import * as sdk from 'sandbox5';
    import { install } from './clients/node/index.cjs';
    sdk.Sandbox.create().catch(async (error) => {
      console.log(error.cause.message);
      install(sdk);
      const box = await sdk.Sandbox.create();
      console.log(box.domain(3000), box.currentSession().domain(3000));
      await sdk.Drive.getOrCreate({ name: 'data' });
      const own = (url, init) => fetch(url.replace('/box', '/own'), init);
      await sdk.Sandbox.get({ name: 'box', fetch: own });
    });`;
  await build({ stdin: { contents, resolveDir: ROOT }, bundle: true, platform: 'node', outfile });
  const result = await spawn(NODE22, [outfile]);
  assert.equal(result.status, 0, result.stderr);
  assert.match(result.stdout, /^sandlot: refused a connection to api\.vercel\.com.*install\(\)/);
  assert.match(result.stdout, /^(http:\/\/abc\.localhost:7263\s){2}/m);
  assert.deepEqual(lines(), [
    'POST /v3/sandboxes',
    'POST /v1/drives/data',
    'GET /v2/sandboxes/own',
  ]);
});
