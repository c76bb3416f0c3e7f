// Runs a copy of examples/ as its README says, and shows a test each sandbox before it is deleted.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import * as fs from 'node:fs';
import * as http from 'node:http';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream';
import { ROOT } from '../../clients/harness.mjs';
import { launchClient } from '../clients/run.mjs';
import { SANDBOXES, SDKS, SLOW, SNAPSHOTS, needs } from '../harness.mjs';

export const EXAMPLES = join(ROOT, 'examples');

// The SDK for Python stops a sandbox before it deletes it.
const ENDING = RegExp(`^(DELETE ${SANDBOXES}/|POST ${SANDBOXES}/sessions/[^/]+/stop)`);

/** Test options. The examples name the newest SDK, and their README offers the other. */
export const optionsFor = (sdk) => (sdk !== SDKS[0] && SLOW.skip ? SLOW : needs(sdk.node));

export const programs = () => fs.readdirSync(EXAMPLES).filter((name) => /\.(mjs|py)$/.test(name));

export const dependencies = () =>
  JSON.parse(fs.readFileSync(join(EXAMPLES, 'package.json'))).dependencies;

/** Where the repository has a package that the examples depend on. */
export const installedAs = (name, sdk) =>
  join(ROOT, 'node_modules', name === '@vercel/sandbox' ? sdk.package : name);

/** Asserts that the project has no sandbox and no snapshot. */
export async function assertTidy(home) {
  const { snapshots } = await home.call('GET', SNAPSHOTS);
  const kept = snapshots.filter(({ status }) => status !== 'deleted');
  assert.deepEqual([await home.names(), kept], [[], []]);
}

/** A new folder with the examples, and with what their package.json names. */
function install(home, sdk) {
  const project = fs.mkdtempSync(join(home.dir, 'examples-'));
  for (const name of programs()) fs.copyFileSync(join(EXAMPLES, name), join(project, name));
  for (const name of Object.keys(dependencies())) {
    const link = join(project, 'node_modules', name);
    fs.mkdirSync(dirname(link), { recursive: true });
    fs.symlinkSync(installedAs(name, sdk), link);
  }
  return project;
}

/** Passes requests on to the daemon, each once `hold` has returned for it. */
async function startRelay(home, hold) {
  const server = http.createServer(async (request, response) => {
    const { method, url } = request;
    await hold(`${method} ${url}`);
    const headers = { ...request.headers, host: new URL(home.url).host };
    const onward = http.request(home.url + url, { method, headers, agent: false }, (reply) => {
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      pipeline(reply, response, () => {});
    });
    request.pipe(onward).on('error', () => response.destroy());
  });
  // A client may reuse a connection just as the server drops it.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

/**
 * Starts an example, as `launch` does. `done` also gives its folder, `cwd`.
 *
 *   env       more variables
 *   inspect   gets the example's one sandbox, still running, when the example is done with it.
 *             `done` has its result as `inspected`, and fails if it failed.
 */
export async function startExample(home, sdk, argv, { env, inspect, ...options } = {}) {
  const cwd = install(home, sdk);
  let inspection;
  const relay = await startRelay(home, async (line) => {
    if (!inspect || !ENDING.test(line)) return;
    inspection ??= home.names().then(async ([name]) => inspect(await home.get(name)));
    await inspection.catch(() => {});
  });
  const variables = { ...env, SANDLOT_URL: `http://127.0.0.1:${relay.address().port}` };
  const assignments = Object.entries(variables).map((pair) => pair.join('='));
  const program = launchClient(home, ['env', ...assignments, ...argv], { cwd, ...options });
  const done = program.done.then(async (result) => {
    relay.close();
    if (inspect && !inspection) throw new Error(`no sandbox was ended: ${result.stderr}`);
    return { ...result, cwd, inspected: await inspection };
  });
  return { ...program, done };
}
