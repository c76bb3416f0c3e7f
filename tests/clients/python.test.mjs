// What the Python glue reroutes, refuses and leaves alone.
import assert from 'node:assert/strict';
import { cp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { GUARDS, PYTHON, ROOT, TOKEN, makeTempDir, setUp } from './harness.mjs';

const GLUE = join(ROOT, 'clients/python');
const CREATE = 'https://api.vercel.com/v3/sandboxes';
const SYNC = `from vercel.sandbox import sync
print(sync.get_sandbox(name="box").name)`;
const ASYNC = `import asyncio
from vercel import sandbox
print(asyncio.run(sandbox.get_sandbox(name="box")).name)`;
const PRINT_REFUSAL = `import httpx2, sandlot
sandlot.install()
def attempt(call, *args):
    try:
        call(*args)
    except sandlot.RefusedError as error:
        print(error)`;

/** Like `setUp`, with `spawn` and `run` for Python source, and `path` for PYTHONPATH. */
async function setUpPython(t) {
  const mock = await setUp(t);
  function spawn(source, { path = [GLUE], env } = {}) {
    const program = `import loopback_only; loopback_only.install()\n${source}`;
    const PYTHONPATH = [...path, GUARDS].join(':');
    return mock.spawn(PYTHON, ['-B', '-c', program], { env: { PYTHONPATH, ...env } });
  }
  async function run(...args) {
    const result = await spawn(...args);
    assert.deepEqual([result.status, result.stderr], [0, '']);
    return result.stdout.trim();
  }
  return { ...mock, spawn, run, spawnProgram: mock.spawn };
}

for (const [mode, program] of Object.entries({ sync: SYNC, async: ASYNC })) {
  test(`PYTHONPATH alone reroutes the ${mode} SDK, below the path of SANDLOT_URL`, async (t) => {
    const { run, url, lines, requests } = await setUpPython(t);
    assert.equal(await run(program, { env: { SANDLOT_URL: `${url}/base/` } }), 'box');
    assert.deepEqual(lines(), ['GET /base/v2/sandboxes/box']);
    assert.match(requests[0].search, /teamId=team_1/);
    assert.equal(requests[0].headers.authorization, `Bearer ${TOKEN}`);
    assert.equal(requests[0].headers.host, new URL(url).host);
  });
}

test("the Python SDK without the glue trips the tests' own guard", async (t) => {
  const { spawn } = await setUpPython(t);
  const result = await spawn(SYNC, { path: [] });
  assert.deepEqual([result.status, result.stderr], [97, 'escaped to vercel.com\n']);
});

test('the Python SDK fails clearly without SANDLOT_URL', async (t) => {
  const { spawn } = await setUpPython(t);
  const result = await spawn(SYNC, { env: { SANDLOT_URL: undefined } });
  assert.equal(result.status, 1);
  assert.match(result.stderr, /sandlot: SANDLOT_URL is not set/);
});

test('the Python package installs, and install() works after the SDK is imported', async (t) => {
  const { spawnProgram, run, lines } = await setUpPython(t);
  const target = await makeTempDir(t);
  const offline = ['--no-index', '--no-build-isolation', '--disable-pip-version-check'];
  const pip = await spawnProgram(PYTHON, ['-m', 'pip', 'install', ...offline, '-t', target, GLUE]);
  assert.equal(pip.status, 0, pip.stderr);
  const program = `import vercel.sandbox, sandlot; sandlot.install(); sandlot.install()\n${SYNC}`;
  assert.equal(await run(program, { path: [target] }), 'box');
  assert.equal(lines().length, 1);
});

test('Python refuses a malformed SANDLOT_URL', async (t) => {
  const { run, url, lines } = await setUpPython(t);
  const values = [
    'localhost:7000',
    'http://[',
    'http://localhost:port',
    url.replace('http', 'ftp'),
    url.replace('//', '//user:secret@'),
    `${url}/?a=b`,
    `${url}/#a`,
    'https://api.vercel.com',
  ];
  const output = await run(`${PRINT_REFUSAL}
import os
for os.environ["SANDLOT_URL"] in ${JSON.stringify(values)}: attempt(httpx2.get, "${CREATE}")`);
  assert.equal(output.match(/^sandlot: SANDLOT_URL /gm).length, values.length);
  assert.doesNotMatch(output, /secret/);
  assert.deepEqual(lines(), []);
});

test("Python refuses everything else on Vercel's hosts, even through a proxy", async (t) => {
  const { run, url, lines } = await setUpPython(t);
  const urls = [
    'http://api.vercel.com/v1/projects/p/token?key=secret',
    'https://api.vercel.com/v2/sandboxes/../user',
    'https://API.vercel.com./v2/sandboxes-other',
    'https://oidc.vercel.com/v2/sandboxes',
    'https://sb-1.vercel.run/',
  ];
  const program = `${PRINT_REFUSAL}\nfor url in ${JSON.stringify(urls)}: attempt(httpx2.get, url)`;
  const output = await run(program, { env: { ALL_PROXY: url } });
  assert.equal(output.match(/^sandlot: refused a request/gm).length, urls.length);
  assert.doesNotMatch(output, /secret/);
  assert.deepEqual(lines(), []);
});

test('Python stops clients other than httpx at the socket', async (t) => {
  const { run } = await setUpPython(t);
  const output = await run(`${PRINT_REFUSAL}
import anyio, asyncio, http.client, socket
attempt(http.client.HTTPSConnection("api.vercel.com").connect)
attempt(asyncio.run, asyncio.open_connection("vercel.com", 443))
attempt(anyio.run, anyio.connect_tcp, "oidc.vercel.com", 443)
attempt(socket.gethostbyname, "API.vercel.com.")
attempt(socket.socket().connect, ("api.vercel.com", 443))
attempt(socket.socket().connect_ex, (b"api.vercel.com", 443))`);
  assert.equal(output.match(/^sandlot: refused a connection/gm).length, 6);
});

test('Python leaves other requests alone, and hosts that resemble Vercel', async (t) => {
  const { spawn, url, lines } = await setUpPython(t);
  const result = await spawn(`${PRINT_REFUSAL}
httpx2.get("${url}/v2/sandboxes?next=https://api.vercel.com")
httpx2.get("https://api.vercel.com.invalid/v2/sandboxes")`);
  assert.deepEqual(lines(), ['GET /v2/sandboxes']);
  assert.equal(result.stderr, 'escaped to api.vercel.com.invalid\n');
});

test('sitecustomize loads nothing else, and leaves the path as it was', async (t) => {
  const { spawnProgram } = await setUpPython(t);
  const program = 'import sys; print(sys.path[1], *sorted(sys.modules.keys() - {"sitecustomize"}))';
  const start = (PYTHONPATH) => spawnProgram(PYTHON, ['-Bc', program], { env: { PYTHONPATH } });
  const bare = await start(GUARDS);
  assert.equal(bare.status, 0);
  assert.deepEqual(await start(GLUE), { ...bare, stdout: bare.stdout.replace(GUARDS, GLUE) });
});

test('sitecustomize runs the one that it hides, once, past copies of itself', async (t) => {
  const { run, spawn } = await setUpPython(t);
  const [copy, other] = [await makeTempDir(t), await makeTempDir(t)];
  await cp(GLUE, copy, { recursive: true });
  const path = [GLUE, copy, `${GLUE}/`, other];
  await writeFile(join(other, 'sitecustomize.py'), 'print("other")');
  assert.equal(await run(SYNC, { path }), 'other\nbox');

  await writeFile(join(other, 'sitecustomize.py'), 'import no_such_module');
  const broken = await spawn(SYNC, { path });
  assert.equal(broken.stdout, 'box\n');
  assert.match(broken.stderr, /no_such_module/);
});
