// The verifiers of forwarded requests, against an issuer on loopback.
import assert from 'node:assert/strict';
import { createHmac, generateKeyPairSync, sign } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { defineSandboxProxy } from '../../clients/node/proxy.cjs';
import { PYTHON, ROOT, TOKEN, setUp } from './harness.mjs';

const FORWARD_URL = 'https://proxy.test/in';
const TOKEN_HEADER = 'vercel-sandbox-oidc-token';
const [OURS, OTHER] = [0, 1].map(() => generateKeyPairSync('rsa', { modulusLength: 2048 }));
const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
const rsa = (pair) => (text) => sign('sha256', Buffer.from(text), pair.privateKey);

/** Starts an issuer. Its `headers` are those of a good request, but for the changes given. */
async function startIssuer(t, pair = OURS) {
  const issuer = { fetches: 0, keys: { one: pair } };
  const server = createServer((request, response) => {
    issuer.fetches++;
    const keys = Object.entries(issuer.keys).map(([kid, { publicKey }]) => ({
      ...publicKey.export({ format: 'jwk' }),
      kid,
    }));
    response.writeHead(request.url === '/.well-known/jwks' ? 200 : 404, { connection: 'close' });
    response.end(JSON.stringify({ keys }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  issuer.url = `http://127.0.0.1:${server.address().port}`;

  issuer.headers = ({ head, claims, signer = rsa(pair), headers } = {}) => {
    const sender = { team_id: 't', project_id: 'prj_1', sandbox_id: 's', sandbox_name: 'box' };
    const all = { iss: issuer.url, aud: FORWARD_URL, exp: secondsFromNow(300), ...sender };
    const header = { alg: 'RS256', kid: 'one', ...head };
    const text = `${encode(header)}.${encode({ ...all, ...claims })}`;
    return {
      'vercel-forwarded-scheme': 'https',
      'vercel-forwarded-host': 'api.test',
      'vercel-forwarded-port': '8443',
      'vercel-forwarded-path': '/a?b=c',
      [TOKEN_HEADER]: `${text}.${signer(text).toString('base64url')}`,
      ...headers,
    };
  };
  return issuer;
}

const secondsFromNow = (seconds) => Math.floor(Date.now() / 1000) + seconds;

/** Changes to a good request, each with the reason for which it must be refused. */
function faults(stranger) {
  const publicPem = OURS.publicKey.export({ format: 'pem', type: 'spki' });
  const hmac = (text) => createHmac('sha256', publicPem).update(text).digest();
  return [
    [{ signer: rsa(OTHER) }, /not signed by/],
    [
      { signer: rsa(OTHER), claims: { iss: stranger.url }, head: { jku: stranger.url } },
      /not signed by/,
    ],
    [{ signer: (text) => rsa(OURS)(text).subarray(1) }, /not signed by/],
    [{ head: { kid: 'unknown' } }, /not signed by/],
    [{ head: { alg: 'HS256' }, signer: hmac }, /RS256/],
    [{ head: { alg: 'none' }, signer: () => Buffer.alloc(0) }, /malformed/],
    [{ claims: { iss: stranger.url } }, /iss/],
    [{ claims: { aud: 'https://proxy.test/i' } }, /aud|is for/],
    [{ claims: { aud: 'https://other.test/in' } }, /aud|is for/],
    [{ claims: { exp: secondsFromNow(-61) } }, /expired/],
    [{ claims: { exp: undefined } }, /expired/],
    [{ claims: { project_id: 'prj_2' } }, /project_id|not allowed/],
    [{ claims: { sandbox_id: 7 } }, /sandbox_id/],
    [{ headers: { [TOKEN_HEADER]: 'a.b.c' } }, /RS256/],
    [{ headers: { 'vercel-forwarded-path': '@other.test/' } }, /path is missing or malformed/],
    [{ headers: { 'vercel-forwarded-host': '' } }, /host is missing or malformed/],
  ];
}

/** Returns "ok", or why the request was refused. */
async function outcome(headers, options, url = `${FORWARD_URL}/a?b=c`) {
  const onInvalidRequest = (_, error) => new Response(error.message);
  const proxy = defineSandboxProxy(() => new Response('ok'), { onInvalidRequest, ...options });
  return (await proxy(new Request(url, { headers }))).text();
}

// As `sandlot env` leaves them.
process.env.VERCEL_OIDC_TOKEN = TOKEN;
delete process.env.VERCEL_PROJECT_ID;

test('the Node verifier hands on the request as the sandbox sent it', async (t) => {
  const issuer = await startIssuer(t);
  process.env.SANDLOT_URL = `${issuer.url}/`;
  const proxy = defineSandboxProxy(async (request, meta) => {
    const { method, url, headers } = request;
    return Response.json([method, url, Object.fromEntries(headers), await request.text(), meta]);
  });
  const headers = issuer.headers({ headers: { 'content-type': 'a/b' } });
  const request = new Request(`${FORWARD_URL}/a?b=c`, { method: 'PUT', headers, body: 'hi' });
  assert.deepEqual(await (await proxy(request)).json(), [
    'PUT',
    'https://api.test:8443/a?b=c',
    { 'content-type': 'a/b', host: 'api.test' },
    'hi',
    { host: 'proxy.test', teamId: 't', projectId: 'prj_1', sandboxId: 's', sandboxName: 'box' },
  ]);

  t.mock.method(console, 'error', () => {});
  assert.equal((await proxy(new Request(FORWARD_URL))).status, 403);
  const asInSdk3 = defineSandboxProxy(assert.fail, () => new Response('', { status: 401 }));
  assert.equal((await asInSdk3(new Request(FORWARD_URL))).status, 401);
});

test('the Node verifier refuses each fault, and asks only its own issuer', async (t) => {
  const [issuer, stranger] = [await startIssuer(t), await startIssuer(t, OTHER)];
  const options = { issuer: issuer.url };
  for (const [change, reason] of faults(stranger)) {
    assert.match(await outcome(issuer.headers(change), options), reason);
  }
  const late = issuer.headers({ claims: { exp: secondsFromNow(-5) } });
  assert.equal(await outcome(late, options), 'ok');
  assert.deepEqual([issuer.fetches, stranger.fetches], [1, 0]);

  const foreign = issuer.headers({ claims: { project_id: 'prj_2' } });
  assert.equal(await outcome(foreign, { ...options, allow: async () => true }), 'ok');
  const pinned = { ...options, forwardURL: `${FORWARD_URL}/` };
  assert.equal(await outcome(issuer.headers(), pinned, 'http://inner.test/a'), 'ok');
  const replayed = issuer.headers({ claims: { aud: 'https://other.test' } });
  assert.match(await outcome(replayed, pinned, 'https://other.test/a'), /is for/);
});

test('the Node verifier learns new keys, and forgets withdrawn ones', async (t) => {
  const issuer = await startIssuer(t);
  let now = Date.now();
  t.mock.method(Date, 'now', () => now);
  const check = (change) => outcome(issuer.headers(change), { issuer: issuer.url });
  const second = { head: { kid: 'two' }, signer: rsa(OTHER) };
  assert.equal(await check(), 'ok');
  issuer.keys.two = OTHER;
  assert.match(await check(second), /not signed by/);
  now += 31_000;
  assert.equal(await check(second), 'ok');
  delete issuer.keys.one;
  now += 601_000;
  assert.match(await check(), /not signed by/);
});

test('the Python verifier accepts a good request, and refuses each fault', async (t) => {
  const [issuer, stranger] = [await startIssuer(t), await startIssuer(t, OTHER)];
  const program = `import json, sys
from sandlot.proxy import InvalidRequestError, Verifier
verifier = Verifier(forward_url="${FORWARD_URL}/", project_id="prj_1")
for headers in json.loads(sys.argv[1]):
    try:
        print(*vars(verifier.verify({k.title(): v for k, v in headers.items()})).values())
    except InvalidRequestError as error:
        print(error)`;
  const cases = [[{}, /^https:\/\/api\.test:8443\/a\?b=c t prj_1 s box$/], ...faults(stranger)];
  const requests = JSON.stringify(cases.map(([change]) => issuer.headers(change)));
  const env = { PYTHONPATH: join(ROOT, 'clients/python'), SANDLOT_URL: issuer.url };
  const { spawn } = await setUp(t);
  const { stdout, stderr } = await spawn(PYTHON, ['-B', '-c', program, requests], { env });
  assert.equal(stderr, '');
  const lines = stdout.split('\n');
  cases.forEach(([, reason], i) => assert.match(lines[i], reason));
  assert.deepEqual([issuer.fetches, stranger.fetches], [1, 0]);
});
