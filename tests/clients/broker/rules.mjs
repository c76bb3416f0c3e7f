// What rules do to a request, in any pairing of versions.
import assert from 'node:assert/strict';
import { it } from 'node:test';

import { INJECT, NAME, SECRET, mirror, openSite, rig, startOrigin, until } from './rig.mjs';

const hostOf = (request) => request.headers[':authority'] ?? request.headers.host;

export function describeRules(guest, upstream) {
  it('replaces every copy of a header, and leaves other requests alone', async (t) => {
    const origin = await startOrigin(t, upstream);
    const site = await openSite(t, origin, [{ match: { path: { exact: '/in' } }, ...INJECT }]);
    const headers = { authorization: 'mine', 'x-api-key': ['a', 'b'], x_api_key: 'c', other: 'd' };
    assert.equal((await site.ask(guest, { path: '/in?q', headers, body: 'hi' })).body, 'hi');
    await site.ask(guest, { path: '/out', headers });

    const [met, unmet] = origin.requests;
    assert.deepEqual([met.url, hostOf(met), met.httpVersionMajor], ['/in?q', NAME, +upstream[1]]);
    const seen = (request) => Object.keys(headers).map((name) => request.headers[name]);
    assert.deepEqual(seen(met), [SECRET, 'k3y', undefined, 'd']);
    assert.deepEqual(seen(unmet), ['mine', 'a, b', 'c', 'd']);
    assert.equal(origin.sockets.length, 1);
    await until(() => site.events().length);
    assert.deepEqual(site.events(), [
      { port: site.port, method: 'POST', rule: 0, refused: false, problem: null },
    ]);
  });

  it('sets Host', async (t) => {
    const origin = await startOrigin(t, upstream);
    const site = await openSite(t, origin, [{ transform: [{ headers: { Host: 'inner.test' } }] }]);
    await site.ask(guest);
    assert.equal(hostOf(origin.requests[0]), 'inner.test');
    assert.equal(origin.requests[0].rawHeaders.includes(NAME), false);
  });

  it('answers 421 unless the authority is the SNI', async (t) => {
    const origin = await startOrigin(t, upstream);
    const site = await openSite(t, origin);
    for (const host of ['other.test', `${NAME}:444`, `${NAME}.other.test`, `${NAME}@other.test`]) {
      assert.equal((await site.ask(guest, { host })).status, 421, host);
    }
    assert.equal(origin.sockets.length, 0);
    assert.equal((await site.problem()).refused, true);
    await site.ask(guest, { host: 'API.test.:443' });
    assert.equal(hostOf(origin.requests[0]), `${NAME}:443`);
  });

  it('responds without the origin', async (t) => {
    const origin = await startOrigin(t, upstream);
    const body = 'x'.repeat(30_000);
    const site = await openSite(t, origin, [
      { match: { method: ['DELETE'] }, response: { statusCode: 204 } },
      { response: { statusCode: 418, headers: { 'X-Pot': 'tea' }, body, contentType: 'text/tea' } },
    ]);
    const full = await site.ask(guest, { body: Buffer.alloc(1 << 20) });
    assert.deepEqual(
      [full.status, full.headers['x-pot'], full.headers['content-type'], full.body],
      [418, 'tea', 'text/tea', body],
    );
    const head = await site.ask(guest, { method: 'HEAD' });
    assert.deepEqual([head.headers['content-length'], head.body], ['30000', '']);
    assert.equal((await site.ask(guest, { method: 'DELETE' })).status, 204);
    assert.equal(origin.sockets.length, 0);
  });

  it('forwards to the forwardURL, beside requests for the origin', async (t) => {
    const origin = await startOrigin(t, upstream);
    const proxy = await startOrigin(t, 'h1', mirror, rig.trusted.issue(['proxy.test']));
    const forwardURL = `https://proxy.test:${proxy.port}/base/`;
    const site = await openSite(t, origin, [{ match: { method: ['POST'] }, forwardURL }]);
    const headers = { 'vercel-forwarded-host': 'forged', 'vercel-sandbox-oidc-token': 'forged' };
    await site.ask(guest);
    assert.equal((await site.ask(guest, { path: '/a/b?c=..', headers, body: 'hi' })).body, 'hi');
    await site.ask(guest);
    for (const path of ['/../up', '/a/%2e%2E/%2e%2e/up', '/..;/up', '/..%2fup']) {
      assert.equal((await site.ask(guest, { path, body: 'hi' })).status, 400, path);
    }

    assert.deepEqual([origin.requests.length, proxy.requests.length], [2, 1]);
    const [{ url, headers: seen }] = proxy.requests;
    assert.deepEqual([url, seen.host], ['/base/a/b?c=..', `proxy.test:${proxy.port}`]);
    assert.deepEqual(
      ['host', 'scheme', 'port', 'path'].map((name) => seen[`vercel-forwarded-${name}`]),
      [NAME, 'https', '443', '/a/b?c=..'],
    );
    assert.equal(seen['vercel-sandbox-oidc-token'], `token for ${forwardURL}`);
  });

  it('refuses TRACE, which would echo the secret', async (t) => {
    const origin = await startOrigin(t, upstream);
    const site = await openSite(t, origin);
    assert.equal((await site.ask(guest, { method: 'TRACE' })).status, 405);
    assert.equal(origin.sockets.length, 0);
  });

  it('hands a redirect back', async (t) => {
    const location = `https://${NAME}/next`;
    const origin = await startOrigin(t, upstream, (_, out) =>
      out.writeHead(302, { location }).end(),
    );
    const { status, headers } = await (await openSite(t, origin)).ask(guest);
    assert.deepEqual([status, headers.location, origin.requests.length], [302, location, 1]);
  });

  it('passes trailers, but none that the rule sets', async (t) => {
    const origin = await startOrigin(t, upstream, (request, response) => {
      request.resume().on('end', () => {
        response.write('body');
        response.addTrailers({ seen: JSON.stringify(request.trailers) });
        response.end();
      });
    });
    const request = (await openSite(t, origin)).begin(guest, { waitForTrailers: true });
    const trailers = { authorization: 'mine', sum: '1' };
    let returned;
    request.on('wantTrailers', () => request.sendTrailers(trailers));
    request.on('trailers', (it) => (returned = it));
    request.write('body');
    request.addTrailers?.(trailers);
    const { stream } = await request.end().response;
    stream.resume();
    assert.equal(await until(() => (returned ?? stream.trailers)?.seen), '{"sum":"1"}');
  });
}
