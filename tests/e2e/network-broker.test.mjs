// Rules for requests, and what passes through the broker.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import * as http from 'node:http';
import { before, describe, it } from 'node:test';
import { WebSocket } from 'ws';
import { MIB } from './harness.mjs';
import { inject } from './world/checks.mjs';
import { connectH2, requestH2 } from './world/http2.mjs';
import { site, startOrigin } from './world/origins.mjs';
import { grpcFrame } from './world/packets.mjs';
import { startSdk } from './world/sdk.mjs';
import { describeWorld } from './world/world.mjs';

const SECRET = 'Bearer only-for-the-origin';
const AUTHORISE = inject({ Authorization: SECRET });

describeWorld('the broker', {}, (world, home) => {
  let guest, probe, api, old;
  before(async () => {
    api = await startOrigin(world, ['api.test', 'plain.test', 'inner.test']);
    old = await startOrigin(world, 'old.test', site, { h2: false });
    guest = await startSdk(world, home)();
    probe = await guest.probe();
  });

  const rule = (...rules) => guest.allow({ allow: { 'api.test': rules } });

  /** The one request that reached an origin. */
  async function arrived(action) {
    const requests = await world.during(action, 'request');
    assert.equal(requests.length, 1);
    return requests[0];
  }
  const fetched = (path, options) => arrived(() => probe.fetch(`https://api.test${path}`, options));

  it('terminates TLS only for domains that have rules', async () => {
    await guest.allow({ allow: { 'api.test': [AUTHORISE], '*': [] } });
    const { name } = world.authorities.company;
    assert.notEqual((await probe.fetch('https://api.test')).issuer, name);
    assert.equal(api.requests.at(-1).headers.authorization, SECRET);
    assert.equal((await probe.fetch('https://plain.test')).issuer, name);
    assert.equal(api.requests.at(-1).headers.authorization, undefined);
  });

  it("sets headers over the guest's, Host included", async () => {
    await rule(inject({ Authorization: SECRET, Host: 'inner.test' }));
    const headers = { authorization: ['one', 'two'], 'x-kept': 'yes', connection: 'authorization' };
    const request = await fetched('/path?a=%20', { headers });
    const values = request.rawHeaders.filter((_, i, all) => /^authorization$/i.test(all[i - 1]));
    assert.deepEqual(values, [SECRET]);
    assert.equal(request.headers.host ?? request.headers[':authority'], 'inner.test');
    assert.deepEqual([request.name, request.url], ['api.test', '/path?a=%20']);
    assert.equal(request.headers['x-kept'], 'yes');
  });

  it('takes the first rule that matches, with every kind of matcher', async (t) => {
    const pair = (key, value) => ({ key: { exact: key }, value });
    const matchers = {
      exact: { path: { exact: '/exact' } },
      prefix: { path: { startsWith: '/v1/' }, method: ['POST', 'PUT'] },
      regex: { path: { regex: 'id/[0-9]+$' } },
      query: { queryString: [pair('a', { exact: 'x y' }), { key: { startsWith: 'b' } }] },
      header: { headers: [pair('X-Team', { regex: '^red' })] },
    };
    await rule(...Object.entries(matchers).map(([name, match]) => inject({ met: name }, match)));
    const cases = [
      ['exact', 'GET /exact?any', { 'x-team': 'red' }],
      [undefined, 'GET /Exact'],
      [undefined, 'GET /exact/more'],
      ['prefix', 'PUT /v1/id/7'],
      ['regex', 'GET /v1/id/7'],
      [undefined, 'GET /v1/id/7x'],
      ['query', 'GET /?a=1&a=x%20y&bee'],
      [undefined, 'GET /?a=x%20y'],
      [undefined, 'GET /?A=x%20y&b'],
      ['header', 'GET /', { 'x-team': ['blue', 'redder'] }],
      [undefined, 'GET /', { 'x-team': 'Red' }],
    ];
    const session = await connectH2(t, probe, 'api.test');
    for (const [met, line, headers] of cases) {
      const [method, path] = line.split(' ');
      const overH2 = () => requestH2(session, { ':method': method, ':path': path, ...headers });
      for (const request of [await fetched(path, { method, headers }), await arrived(overH2)]) {
        assert.deepEqual([request.headers.met, request.url], [met, path], line);
      }
    }
  });

  it('answers for a response rule, without contacting the origin', async (t) => {
    const response = {
      statusCode: 403,
      headers: { 'X-Why': 'rule' },
      body: 'né',
      contentType: 'text/plain',
    };
    await rule(inject({ met: 'yes' }, { path: { exact: '/open' } }), { response });
    const seen = await world.during(async () => {
      const session = await connectH2(t, probe, 'api.test');
      const replies = [
        await probe.fetch('https://api.test/shut', { method: 'POST', body: 'unread' }),
        await requestH2(session, { ':path': '/shut' }),
      ];
      for (const { status, headers, text } of replies) {
        const found = [status, headers['x-why'], headers['content-type'], text];
        assert.deepEqual(found, [403, 'rule', 'text/plain', 'né']);
      }
    }, 'connection');
    assert.deepEqual(seen, []);
    assert.equal((await fetched('/open')).headers.met, 'yes');
  });

  describe('passes through', () => {
    before(() => guest.allow({ allow: { 'api.test': [AUTHORISE], 'old.test': [AUTHORISE] } }));
    const assertAuthorised = (origin) =>
      assert.equal(origin.requests.pop().headers.authorization, SECRET);

    /** Begins a request in either version. Returns what to write to, and a promise of what to read. */
    async function begin(t, version, name, method, path) {
      if (version === 'HTTP/2') {
        const session = await connectH2(t, probe, name);
        const stream = session.request({ ':method': method, ':path': path }).on('error', () => {});
        return [stream, once(stream, 'response').then(() => stream)];
      }
      const secure = await probe.tls(name);
      t.after(() => secure.destroy());
      const options = { method, path, headers: { host: name }, createConnection: () => secure };
      const request = http.request(options).on('error', () => {});
      return [request, once(request, 'response').then(([body]) => body.on('error', () => {}))];
    }

    for (const version of ['HTTP/1.1', 'HTTP/2']) {
      for (const name of ['api.test', 'old.test']) {
        const origin = () => (name === 'old.test' ? old : api);
        const route = `${version} to an origin ${name === 'old.test' ? 'without' : 'with'} HTTP/2`;

        it(`bodies that stream both ways, from ${route}`, async (t) => {
          const [upload, reply] = await begin(t, version, name, 'POST', '/echo');
          for (const piece of ['one', 'two']) {
            upload.write(piece);
            assert.equal(`${await once(await reply, 'data')}`, piece);
          }
          upload.end();
          await once(await reply, 'end');
          assertAuthorised(origin());
        });

        it(`server-sent events, from ${route}`, async (t) => {
          const [request, reply] = await begin(t, version, name, 'GET', '/events');
          request.end();
          assert.equal(`${await once(await reply, 'data')}`, 'data: first\n\n');
          assertAuthorised(origin());
        });
      }
    }

    it('large bodies, with curl', async () => {
      const size = 2 * MIB;
      const digest = createHash('sha256').update(Buffer.alloc(size)).digest('hex');
      await guest.sh(`head -c ${size} /dev/zero >/tmp/body`);
      for (const version of ['--http1.1', '--http2']) {
        const curl = `curl -fsS ${version} --data-binary @/tmp/body https://api.test`;
        assert.equal(await guest.sh(`${curl}/digest; ${curl}/echo | cmp - /tmp/body`), digest);
      }
    });

    it('a WebSocket', async (t) => {
      const secure = await probe.tls('api.test');
      const socket = new WebSocket('wss://api.test/socket', { createConnection: () => secure });
      t.after(() => socket.terminate());
      await once(socket, 'open');
      for (const message of [Buffer.from('short'), randomBytes(100_000)]) {
        socket.send(message);
        assert.deepEqual((await once(socket, 'message'))[0], message);
      }
      socket.close(4000);
      assert.equal((await once(socket, 'close'))[0], 4000);
      assertAuthorised(api);
    });

    it('gRPC, with its trailers', async (t) => {
      const session = await connectH2(t, probe, 'api.test');
      const headers = { 'content-type': 'application/grpc', te: 'trailers' };
      const call = session.request({ ':method': 'POST', ':path': '/grpc', ...headers });
      for (const frame of ['one', 'two'].map(grpcFrame)) {
        call.write(frame);
        assert.deepEqual((await once(call, 'data'))[0], frame);
      }
      const [trailers] = await once(call.end(), 'trailers');
      assert.deepEqual([trailers['grpc-status'], trailers['grpc-message']], ['0', 'done']);
      const { version, headers: sent } = api.requests.at(-1);
      assert.deepEqual([version, sent.te], ['2.0', 'trailers']);
      assertAuthorised(api);
    });

    it('requests side by side, while another is held open', async (t) => {
      const session = await connectH2(t, probe, 'api.test');
      await once(
        session.request({ ':path': '/events' }).on('error', () => {}),
        'data',
      );
      const bodies = Array.from({ length: 30 }, (_, i) => `body ${i}`);
      const echo = (body) => requestH2(session, { ':method': 'POST', ':path': '/echo' }, body);
      const replies = await Promise.all(bodies.map(echo));
      assert.deepEqual(
        replies.map(({ text }) => text),
        bodies,
      );
    });
  });
});
