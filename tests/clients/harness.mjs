// Runs small programs under the glue, against a mock of the Sandbox API on loopback.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PRELOAD = join(ROOT, 'clients/node/preload.cjs');
export const GUARDS = join(ROOT, 'tests/clients/fixtures');
const LOOPBACK_ONLY = join(GUARDS, 'loopback-only.cjs');

export const NODE22 = process.env.SANDLOT_TEST_NODE22;
export const NODE20 = parseInt(process.versions.node) >= 20 ? process.execPath : NODE22;
export const PYTHON = process.env.SANDLOT_TEST_PYTHON || join(ROOT, 'build/test-venv/bin/python');

/** Test options that skip when there is no such Node. In CI the test runs, and fails. */
export function needs(node) {
  return { skip: !node && !process.env.CI && 'no Node that is new enough for this SDK' };
}

const CLAIMS = { owner_id: 'team_1', project_id: 'prj_1', exp: Math.floor(Date.now() / 1e3) + 86400 };
export const TOKEN = [{ alg: 'HS256' }, CLAIMS, 'unsigned']
  .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
  .join('.');

const times = { createdAt: 1, updatedAt: 1 };
// One body that satisfies every route which the tests call.
const REPLY = JSON.stringify({
  sandbox: { name: 'box', persistent: true, status: 'running', currentSessionId: 's1', ...times },
  session: {
    id: 's1',
    status: 'running',
    memory: 4096,
    vcpus: 2,
    region: 'local',
    timeout: 300000,
    cwd: '/vercel',
    requestedAt: 1,
    ...times,
  },
  routes: [{ url: 'http://abc.localhost:7263', subdomain: 'abc', port: 3000 }],
  drive: { id: 'd1', name: 'data', projectId: 'prj_1', region: 'local', maxSizeBytes: 1, ...times },
});

export async function makeTempDir(t) {
  const dir = await mkdtemp(join(tmpdir(), 'sandlot-test-'));
  t.after(() => rm(dir, { recursive: true, force: true }));
  return dir;
}

/** Starts a mock server for one test. Its `run` gives a program's output, and asserts success. */
export async function setUp(t) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { pathname, search } = new URL(request.url, 'http://mock');
    const { method, headers } = request;
    requests.push({ line: `${method} ${pathname}`, search, headers, body: await text(request) });
    response.writeHead(200, { 'content-type': 'application/json', connection: 'close' }).end(REPLY);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  const url = `http://127.0.0.1:${server.address().port}`;
  const home = await makeTempDir(t);

  function spawn(file, args, { env = {}, cwd = ROOT, preload = true } = {}) {
    const modules = preload ? [LOOPBACK_ONLY, PRELOAD] : [LOOPBACK_ONLY];
    const environment = {
      PATH: process.env.PATH,
      HOME: home,
      NODE_OPTIONS: modules.map((path) => `--require ${JSON.stringify(path)}`).join(' '),
      SANDLOT_URL: url,
      VERCEL_OIDC_TOKEN: TOKEN,
      ...env,
    };
    return new Promise((resolve) => {
      execFile(file, args, { cwd, env: environment, timeout: 60000 }, (error, stdout, stderr) =>
        resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
      );
    });
  }

  async function run(node, source, { type = 'module', ...options } = {}) {
    const result = await spawn(node, [`--input-type=${type}`, '--eval', source], options);
    assert.equal(result.status, 0, result.stderr);
    return result.stdout.trim();
  }

  return { url, requests, lines: () => requests.map(({ line }) => line), spawn, run };
}
