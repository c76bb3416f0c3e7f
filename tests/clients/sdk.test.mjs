// The published SDKs, unchanged, under the preload.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { cp, mkdir, readFile, symlink } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { NODE20, NODE22, ROOT, TOKEN, makeTempDir, needs, setUp } from './harness.mjs';

const LIFECYCLE = 'Sandbox.create().then((box) => box.stop().then(() => console.log(box.name)))';
const CALLS = ['POST /v3/sandboxes', 'POST /v2/sandboxes/sessions/s1/stop'];
const SDKS = [
  { label: 'SDK 3', sdk: 'sandbox3', node: NODE20 },
  { label: 'SDK 3 on Node 22', sdk: 'sandbox3', node: NODE22 },
  { label: 'SDK 5', sdk: 'sandbox5', node: NODE22 },
];

const esm = (sdk) => `import { Sandbox } from '${sdk}'; ${LIFECYCLE}`;
const cjs = (sdk) => `const { Sandbox } = require('${sdk}'); ${LIFECYCLE}`;

for (const { label, sdk, node } of SDKS) {
  for (const [type, program] of Object.entries({ module: esm, commonjs: cjs })) {
    test(`${label} as ${type} calls SANDLOT_URL`, needs(node), async (t) => {
      const { run, lines, requests } = await setUp(t);
      assert.equal(await run(node, program(sdk), { type }), 'box');
      assert.deepEqual(lines(), CALLS);
      assert.equal(requests[0].search, '?teamId=team_1');
      assert.equal(requests[0].headers.authorization, `Bearer ${TOKEN}`);
      assert.equal(JSON.parse(requests[0].body).projectId, 'prj_1');
    });
  }
}

for (const { label, sdk, node } of SDKS) {
  const loads = {
    module: `import { Sandbox } from '${sdk}'`,
    commonjs: `const { Sandbox } = require('${sdk}')`,
  };
  for (const [type, load] of Object.entries(loads)) {
    test(`${label} as ${type} gives a port's real URL`, needs(node), async (t) => {
      const { run } = await setUp(t);
      // Through a fetch of the program's own, which first waits.
      const program = `${load};
        const own = async (...args) => (await new Promise(setImmediate), fetch(...args));
        Sandbox.get({ name: 'box', fetch: own }).then((box) => {
          console.log(box.domain(3000), box.currentSession().domain(3000));
          try { box.domain(1); } catch (error) { console.log(error.message); }
        })`;
      const url = 'http://abc.localhost:7263';
      assert.equal(await run(node, program, { type }), `${url} ${url}\nNo route for port 1`);
    });
  }
}

for (const { label, sdk, node } of [SDKS[0], SDKS[2]]) {
  test(`${label} fails clearly without SANDLOT_URL`, needs(node), async (t) => {
    const { spawn, lines } = await setUp(t);
    const result = await spawn(node, ['-e', cjs(sdk)], { env: { SANDLOT_URL: undefined } });
    assert.equal(result.status, 1);
    assert.match(result.stderr, /sandlot: SANDLOT_URL is not set/);
    assert.deepEqual(lines(), []);
  });

  test(`${label} without the preload trips the tests' own guard`, needs(node), async (t) => {
    const { spawn } = await setUp(t);
    const result = await spawn(node, ['-e', cjs(sdk)], { preload: false });
    assert.equal(result.status, 97);
    assert.match(result.stderr, /escaped to (api\.)?vercel\.com/);
  });
}

test('@vercel/drives calls SANDLOT_URL', needs(NODE22), async (t) => {
  const { run, lines } = await setUp(t);
  const program = `import { Drive } from '@vercel/drives';
    console.log((await Drive.getOrCreate({ name: 'data' })).name)`;
  assert.equal(await run(NODE22, program), 'data');
  assert.deepEqual(lines(), ['POST /v1/drives/data']);
});

test('SDK 5 works in a worker thread and in a child process', needs(NODE22), async (t) => {
  const { run, lines } = await setUp(t);
  const program = `const source = ${JSON.stringify(cjs('sandbox5'))};
    require('child_process').execFileSync(process.execPath, ['-e', source], { stdio: 'inherit' });
    new (require('worker_threads').Worker)(source, { eval: true });`;
  assert.equal(await run(NODE22, program, { type: 'commonjs' }), 'box\nbox');
  assert.deepEqual(lines(), [...CALLS, ...CALLS]);
});

test('SDK 5 works beside module hooks', needs(NODE22), async (t) => {
  const { run, lines } = await setUp(t);
  const program = `import { registerHooks } from 'node:module';
    registerHooks({ load: (url, context, next) => next(url, context) });
    const { Sandbox } = await import('sandbox5'); ${LIFECYCLE}`;
  assert.equal(await run(NODE22, program), 'box');
  assert.deepEqual(lines(), CALLS);
});

test("SDK 5 works in pnpm's layout, with undici under an alias", needs(NODE22), async (t) => {
  const project = await makeTempDir(t);
  const installed = join(ROOT, 'node_modules/sandbox5');
  const searched = createRequire(join(installed, 'package.json')).resolve.paths('any');
  const locate = (name) => searched.map((dir) => join(dir, name)).find(existsSync);
  const link = async (target, path) => {
    await mkdir(dirname(path), { recursive: true });
    await symlink(target, path);
  };

  const store = join(project, 'node_modules/.pnpm/@vercel+sandbox@5.0.0/node_modules');
  const undici = join(project, 'node_modules/.pnpm/fork@1.0.0/node_modules/fork');
  const filter = (path) => !/\.test\./.test(path) && path !== join(installed, 'node_modules');
  await cp(installed, join(store, '@vercel/sandbox'), { recursive: true, filter });
  await cp(locate('undici'), undici, { recursive: true });
  const { dependencies } = JSON.parse(await readFile(join(installed, 'package.json')));
  for (const name of Object.keys(dependencies)) {
    await link(name === 'undici' ? undici : locate(name), join(store, name));
  }
  await link(join(store, '@vercel/sandbox'), join(project, 'node_modules/@vercel/sandbox'));

  const { run, lines } = await setUp(t);
  assert.equal(await run(NODE22, esm('@vercel/sandbox'), { cwd: project }), 'box');
  assert.deepEqual(lines(), CALLS);
});

test('SDK 5 with a copy of undici that escaped is stopped', needs(NODE22), async (t) => {
  const { run, lines } = await setUp(t);
  // As in a bundle, this fetch is never seen as the package's export.
  const program = `const beside = require('module').createRequire(require.resolve('sandbox5'));
    const { fetch } = beside('undici/lib/web/fetch');
    require('sandbox5').Sandbox.create({ fetch }).catch((error) => console.log(error.cause.message))`;
  const output = await run(NODE22, program, { type: 'commonjs' });
  assert.match(output, /^sandlot: refused a connection to api\.vercel\.com/);
  assert.deepEqual(lines(), []);
});
