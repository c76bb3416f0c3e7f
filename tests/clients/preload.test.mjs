// What the preload reroutes, refuses and leaves alone, whichever SDK is in use.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setUp } from './harness.mjs';

const node = process.execPath;
const CREATE = 'https://api.vercel.com/v3/sandboxes';

test('reroutes strings, URLs and Requests, below the path of SANDLOT_URL', async (t) => {
  const { run, url, lines, requests } = await setUp(t);
  const program = `
    await fetch('https://vercel.com/api/v2/sandboxes/a%2Fb?resume=true');
    await fetch(new URL('https://API.vercel.com.:443/v1/drives'));
    await fetch(new Request('${CREATE}', { method: 'POST', body: 'hi', headers: { 'x-a': 'b' } }));`;
  await run(node, program, { env: { SANDLOT_URL: `${url}/base/` } });
  assert.deepEqual(lines(), [
    'GET /base/v2/sandboxes/a%2Fb',
    'GET /base/v1/drives',
    'POST /base/v3/sandboxes',
  ]);
  assert.equal(requests[0].search, '?resume=true');
  assert.equal(requests[2].body, 'hi');
  assert.equal(requests[2].headers['x-a'], 'b');
});

test('refuses a missing or malformed SANDLOT_URL', async (t) => {
  const { run, url, lines } = await setUp(t);
  const values = [
    '',
    'nonsense',
    'localhost:7000',
    url.replace('http', 'ftp'),
    url.replace('//', '//user:secret@'),
    `${url}/?a=b`,
    `${url}/#a`,
    'https://api.vercel.com',
  ];
  const output = await run(
    node,
    `for (process.env.SANDLOT_URL of ${JSON.stringify(values)})
      await fetch('${CREATE}').catch((error) => console.log(error.message));`,
  );
  assert.equal(output.match(/^sandlot: SANDLOT_URL /gm).length, values.length);
  assert.doesNotMatch(output, /secret/);
  assert.deepEqual(lines(), []);
});

test("refuses everything else on Vercel's hosts", async (t) => {
  const { run, lines } = await setUp(t);
  const urls = [
    'https://api.vercel.com/v1/projects/p/token?key=secret',
    'https://api.vercel.com/v2/sandboxes/../user',
    'https://api.vercel.com/v2/sandboxes-other',
    'http://vercel.com/api/v2/user',
    'https://vercel.com/.well-known/openid-configuration',
    'https://oidc.vercel.com/.well-known/jwks',
    'https://oidc.vercel.com/v2/sandboxes',
    'https://telemetry.vercel.com/api/sandbox-cli/v1/events',
    'https://sb-1.vercel.run/v2/sandboxes',
  ];
  const output = await run(
    node,
    `for (const url of ${JSON.stringify(urls)})
      await fetch(url).catch((error) => console.log(error.code, error.message));`,
  );
  assert.equal(output.match(/^ERR_SANDLOT_REFUSED .* refused a request/gm).length, urls.length);
  assert.doesNotMatch(output, /secret/);
  assert.deepEqual(lines(), []);
});

test("reroutes the terminal's probe, but not a program's own", async (t) => {
  const { run, spawn, url, lines } = await setUp(t);
  const env = { SANDLOT_URL: `${url}/base` };
  const open = `await fetch('https://vercel.com/api/v2/sandboxes/sessions/s1/interactive');`;
  await run(node, `${open} await fetch('https://127.0.0.1/health');`, { env });
  assert.deepEqual(lines(), ['GET /base/v2/sandboxes/sessions/s1/interactive', 'GET /base/health']);

  const own = await spawn(node, ['-e', `fetch('https://server.invalid/health')`], {
    env: { SANDLOT_URL: 'http://server.invalid:7000' },
  });
  assert.match(own.stderr, /escaped to server\.invalid/);
});

test('stops clients other than fetch at the socket', async (t) => {
  const { run } = await setUp(t);
  const program = `
    import http from 'node:http'; import http2 from 'node:http2'; import https from 'node:https';
    import net from 'node:net'; import tls from 'node:tls';
    for (const client of [
      https.get('${CREATE}'),
      http.get('http://vercel.com/api'),
      http2.connect('https://oidc.vercel.com'),
      tls.connect(443, 'API.vercel.com.').end('early'),
      net.connect(443, 'api.vercel.com').end('early'),
      new net.Socket().connect(443, 'api.vercel.com'),
      new net.Socket().connect({ port: 443, host: 'api.vercel.com' }),
    ]) client.on('error', (error) => console.log(error.code));`;
  assert.deepEqual((await run(node, program)).split('\n'), Array(7).fill('ERR_SANDLOT_REFUSED'));
});

test('leaves other requests alone, even without SANDLOT_URL', async (t) => {
  const { run, url, lines } = await setUp(t);
  const program = `
    import http from 'node:http';
    await fetch('${url}/v2/sandboxes?next=https://api.vercel.com');
    await fetch(new Request('${url}/request', { method: 'PUT', body: 'x' }));
    await fetch('no url').catch((error) => console.log(error.name));
    http.get('${url}/http', (response) => response.resume());`;
  assert.equal(await run(node, program, { env: { SANDLOT_URL: undefined } }), 'TypeError');
  assert.deepEqual(lines(), ['GET /v2/sandboxes', 'PUT /request', 'GET /http']);
});

test("passes on hosts that only resemble Vercel's", async (t) => {
  const { spawn } = await setUp(t);
  const host = 'api.vercel.com.invalid';
  const result = await spawn(node, ['-e', `fetch('https://${host}/v2/sandboxes')`]);
  assert.equal(result.status, 97);
  assert.ok(result.stderr.includes(`escaped to ${host}`), result.stderr);
});

test('npm works under it', async (t) => {
  const { spawn, url, lines } = await setUp(t);
  const result = await spawn('npm', ['ping', '--no-update-notifier', `--registry=${url}`]);
  assert.equal(result.status, 0, result.stderr);
  assert.deepEqual(lines(), ['GET /-/ping']);
});

test('loads no HTTP or TLS code at start-up, and prints nothing', async (t) => {
  const { spawn } = await setUp(t);
  const program = 'process.moduleLoadList.filter((name) => / (tls|http)$|undici/.test(name)).join()';
  const bare = await spawn(node, ['-p', program], { preload: false });
  assert.equal(bare.status, 0);
  assert.deepEqual(await spawn(node, ['-p', program]), bare);
});

test("keeps a Sandlot token from the AI SDK's gateway, and lets other keys pass", async (t) => {
  const { run } = await setUp(t);
  const tokenOf = (iss) =>
    `e30.${Buffer.from(`{"iss":"${iss}","exp":4e9}`).toString('base64url')}.x`;
  // The fetch beneath the preload is a mock, so nothing is sent.
  const program = `
    globalThis.fetch = async (url, { headers }) => {
      console.log('sent', new Headers(headers).get('authorization'));
      return new Response('{}', { status: 400 });
    };
    await import('./clients/node/preload.cjs');
    const { generateText } = await import('ai');
    for (const variables of [
      { VERCEL_OIDC_TOKEN: '${tokenOf('sandlot')}' },
      { VERCEL_OIDC_TOKEN: '${tokenOf('another')}' },
      { VERCEL_OIDC_TOKEN: '${tokenOf('sandlot')}', AI_GATEWAY_API_KEY: 'key' },
    ]) {
      Object.assign(process.env, variables);
      await generateText({ model: 'any/model', prompt: 'hi', maxRetries: 0 }).catch((error) => {
        for (const refusal of error.message.match(/sandlot: .*/) ?? []) console.log(refusal);
      });
    }`;
  assert.deepEqual((await run(node, program, { preload: false })).split('\n'), [
    "sandlot: refused to send a Sandlot token to Vercel's AI Gateway; set AI_GATEWAY_API_KEY",
    `sent Bearer ${tokenOf('another')}`,
    'sent Bearer key',
  ]);
});
