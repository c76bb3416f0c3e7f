// Requests that a rule sends to a proxy of the caller's, with a signed token.
import assert from 'node:assert/strict';
import { createPublicKey, verify } from 'node:crypto';
import { before, it } from 'node:test';
import { defineSandboxProxy } from '../../clients/node/proxy.cjs';
import { accepted } from './harness.mjs';
import { connectH2, requestH2 } from './world/http2.mjs';
import { site, startOrigin } from './world/origins.mjs';
import { startSdk } from './world/sdk.mjs';
import { describeWorld } from './world/world.mjs';

const TOKEN = 'vercel-sandbox-oidc-token';
const decode = (part) => JSON.parse(Buffer.from(part, 'base64url'));

describeWorld('forwardURL', {}, (world, home) => {
  let guest, probe, api, target;
  before(async () => {
    api = await startOrigin(world, 'api.test');
    target = await startOrigin(world, 'forward.test', (request, response) => {
      request.pipe(response.writeHead(201, { 'x-from': 'target' }));
    });
    guest = await startSdk(world, home)();
    probe = await guest.probe();
  });

  const forwardTo = (forwardURL) =>
    guest.allow({ allow: { 'api.test': [{ match: { method: ['POST'] }, forwardURL }] } });
  const post = (path, headers) =>
    probe.fetch(`https://api.test${path}`, { method: 'POST', body: 'sent', headers });

  it('gets the request over HTTP/1.1, with where it was meant to go', async (t) => {
    await forwardTo('https://forward.test/base/');
    const forged = { 'vercel-forwarded-host': 'forged.test', [TOKEN]: 'forged' };
    const session = await connectH2(t, probe, 'api.test');
    const replies = [
      await post('/v1/a?b=c', forged),
      await requestH2(session, { ':method': 'POST', ':path': '/v1/a?b=c', ...forged }, 'sent'),
    ];
    for (const { status, headers, text } of replies) {
      assert.deepEqual([status, headers['x-from'], text], [201, 'target', 'sent']);
    }
    assert.deepEqual([target.requests.length, api.requests], [2, []]);
    for (const { version, url, headers } of target.requests) {
      assert.deepEqual([version, url, headers.host], ['1.1', '/base/v1/a?b=c', 'forward.test']);
      const where = ['host', 'scheme', 'port', 'path'].map(
        (part) => headers[`vercel-forwarded-${part}`],
      );
      assert.deepEqual(where, ['api.test', 'https', '443', '/v1/a?b=c']);
      assert.doesNotMatch(headers[TOKEN], /forged/);
    }
  });

  it('leaves other requests to the origin, without a token, and does not open its host', async () => {
    await probe.fetch('https://api.test');
    assert.equal(api.requests.pop().headers[TOKEN], undefined);
    const direct = () =>
      assert.rejects(probe.fetch('https://forward.test', { address: target.address }));
    assert.deepEqual(await world.during(direct), []);
  });

  it('gets a token that the published keys verify', async () => {
    await post('/');
    const [head, body, signature] = target.requests.at(-1).headers[TOKEN].split('.');
    const { iat, exp, sandbox_id, ...claims } = decode(body);
    const { owner_id: team_id, project_id } = decode(home.token.split('.')[1]);
    const expected = { iss: home.url, aud: 'https://forward.test/base', team_id, project_id };
    assert.deepEqual(claims, { ...expected, sandbox_name: guest.name });
    assert.match(sandbox_id, /^sbx_/);
    assert.ok(iat <= Date.now() / 1000 && Date.now() / 1000 < exp, `${iat} to ${exp}`);

    const published = (name) => home.as(null).api('GET', `/.well-known/${name}`).then(accepted);
    assert.equal(
      (await published('openid-configuration')).jwks_uri,
      `${home.url}/.well-known/jwks`,
    );
    const { alg, kid } = decode(head);
    const jwk = (await published('jwks')).keys.find((key) => key.kid === kid);
    assert.deepEqual([alg, jwk.d], ['RS256', undefined]);
    const key = createPublicKey({ key: jwk, format: 'jwk' });
    assert.ok(
      verify('sha256', Buffer.from(`${head}.${body}`), key, Buffer.from(signature, 'base64url')),
    );
  });

  it('gets a request that the shipped verifier accepts, unless it is for another URL', async () => {
    await post('/v1/a?b=c');
    const { url, headers } = target.requests.at(-1);
    const describe = (request, meta) => new Response(`${request.url} from ${meta.sandboxName}`);
    const proxy = defineSandboxProxy(describe, { issuer: home.url, allow: () => true });
    const deliver = (host) => proxy(new Request(`https://${host}${url}`, { headers }));
    const reply = await deliver('forward.test');
    assert.equal(await reply.text(), `https://api.test/v1/a?b=c from ${guest.name}`);
    assert.equal((await deliver('other.test')).status, 403);
  });

  it('is not used if its certificate is bad, or its address is closed', async () => {
    const targets = { untrusted: { authority: 'unknown' }, closed: { range: 'closed' } };
    for (const [label, options] of Object.entries(targets)) {
      const { address, requests } = await startOrigin(world, `${label}.test`, site, options);
      await forwardTo(`https://${label}.test`);
      assert.equal((await post('/')).status, 502);
      assert.deepEqual([requests, api.requests], [[], []]);
      assert.equal(
        world.seen.some(({ at }) => at === address),
        label === 'untrusted',
      );
    }
  });
});
