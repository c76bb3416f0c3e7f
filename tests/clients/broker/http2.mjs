// What only HTTP/2 has.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { constants, sensitiveHeaders } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { it } from 'node:test';

import { SECRET, closed, mirror, openSite, startOrigin, startRawOrigin, until } from './rig.mjs';

/** An origin whose handler gets each stream itself. */
async function startStreams(t, handler, options) {
  const origin = await startOrigin(t, 'h2', undefined, options);
  origin.server.removeAllListeners('stream');
  origin.server.on('stream', (stream, headers) =>
    handler(
      stream.on('error', () => {}),
      headers,
    ),
  );
  return origin;
}

/** One of under 256 bytes. */
const frame = (type, flags, stream, payload = '') =>
  Buffer.from([0, 0, payload.length, type, flags, 0, 0, 0, stream, ...Buffer.from(payload)]);

export function describeHttp2() {
  const grpc = { headers: { 'content-type': 'application/grpc', te: 'trailers' } };

  it('carries a bidirectional gRPC call', async (t) => {
    const origin = await startStreams(t, (stream, { te, authorization }) => {
      stream.respond({ te_seen: te, authorization }, { waitForTrailers: true });
      stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' })).pipe(stream);
    });
    const call = (await openSite(t, origin)).begin('h2', grpc);
    const { headers } = await call.response;
    assert.deepEqual([headers.te_seen, headers.authorization], ['trailers', SECRET]);
    for (const message of ['one', 'two']) {
      call.write(message);
      assert.equal(String(await once(call, 'data')), message);
    }
    assert.equal((await once(call.end(), 'trailers'))[0]['grpc-status'], '0');
  });

  it('keeps a trailers-only response in one frame', async (t) => {
    const origin = await startStreams(t, (it) =>
      it.respond({ 'grpc-status': '5' }, { endStream: true }),
    );
    const [headers, flags] = await once((await openSite(t, origin)).begin('h2', grpc), 'response');
    assert.ok(headers['grpc-status'] === '5' && flags & constants.NGHTTP2_FLAG_END_STREAM);
  });

  it("passes a stream's reset on with its code, and keeps the connection", async (t) => {
    const origin = await startStreams(t, (stream, headers) =>
      headers[':path'] === '/ok'
        ? stream.end('ok')
        : stream.close(constants.NGHTTP2_ENHANCE_YOUR_CALM),
    );
    const site = await openSite(t, origin);
    const call = site.begin('h2');
    await closed(call);
    assert.equal(call.rstCode, constants.NGHTTP2_ENHANCE_YOUR_CALM);
    assert.deepEqual(
      [(await site.ask('h2', { path: '/ok' })).body, origin.sockets.length],
      ['ok', 1],
    );
  });

  it('sends a refused stream again', async (t) => {
    let count = 0;
    const origin = await startStreams(t, (stream) =>
      ++count === 1 ? stream.close(constants.NGHTTP2_REFUSED_STREAM) : stream.end('second'),
    );
    assert.equal((await (await openSite(t, origin)).ask('h2')).body, 'second');
  });

  it('finishes a stream after a GOAWAY, and starts the next elsewhere', async (t) => {
    const origin = await startStreams(t, (stream) => {
      stream.session.close();
      stream.respond();
      stream.pipe(stream);
    });
    const site = await openSite(t, origin);
    const first = site.begin('h2');
    await first.response;
    assert.equal((await site.ask('h2', { body: 'two' })).body, 'two');
    assert.deepEqual([String(await buffer(first.end('one'))), origin.sockets.length], ['one', 2]);
  });

  for (const upstream of ['h1', 'h2']) {
    it(`runs 100 streams at once to ${upstream}, and queues more`, async (t) => {
      const held = [];
      const origin = await startOrigin(t, upstream, (...both) => {
        if (held.push(both) >= 100) held.splice(0).forEach((it) => mirror(...it));
      });
      const site = await openSite(t, origin);
      await once(site.session(), 'remoteSettings');
      const bodies = Array.from({ length: 300 }, (_, index) => `body ${index}`);
      const responses = await Promise.all(bodies.map((body) => site.ask('h2', { body })));
      assert.deepEqual(
        responses.map((it) => it.body),
        bodies,
      );
      assert.equal(origin.sockets.length, upstream === 'h2' ? 1 : 100);
    });

    it(`lets no stalled stream from ${upstream} starve another`, async (t) => {
      const large = Buffer.alloc(4 << 20);
      const origin = await startOrigin(t, upstream, (_, out) => out.end(large), {
        maxSessionMemory: 200,
      });
      const site = await openSite(t, origin);
      await Promise.all(
        Array.from({ length: 20 }, () => site.begin('h2', { method: 'GET' }).response),
      );
      assert.equal((await site.ask('h2')).body.length, large.length);
    });

    it(`outlives streams to ${upstream} that are reset at once`, async (t) => {
      const site = await openSite(t, await startOrigin(t, upstream));
      for (let round = 0; round < 10; round++) {
        for (let i = 0; i < 50; i++) site.begin('h2').close(constants.NGHTTP2_CANCEL);
        assert.equal((await site.ask('h2', { body: 'alive' })).body, 'alive');
      }
    });
  }

  it("sends a rule's values without the blanks around them", async (t) => {
    const origin = await startOrigin(t, 'h2');
    const headers = { 'X-Key': ' a b\t', 'X-Blank': ' ' };
    const local = { match: { path: { exact: '/local' } }, response: { statusCode: 200, headers } };
    const site = await openSite(t, origin, [local, { transform: [{ headers }] }]);
    assert.equal((await site.ask('h2')).status, 200);
    for (const it of [origin.requests[0], await site.ask('h2', { path: '/local' })]) {
      assert.deepEqual([it.headers['x-key'], it.headers['x-blank']], ['a b', '']);
    }
  });

  it('keeps a field out of the compression table if its sender did', async (t) => {
    const marked = (name) => ({ [name]: '1', plain: '2', [sensitiveHeaders]: [name] });
    let seen;
    const origin = await startStreams(t, (stream, headers) => {
      seen = headers[sensitiveHeaders];
      stream.respond(marked('down'), { endStream: true });
    });
    const { headers } = await (await openSite(t, origin)).ask('h2', { headers: marked('up') });
    assert.deepEqual([seen, headers[sensitiveHeaders]], [['up', 'authorization', 'x-api-key'], ['down']]);
  });

  it('answers 502 to a status below 100', { timeout: 30_000 }, async (t) => {
    const [HEADERS, SETTINGS, WHOLE] = [1, 4, 5];
    const answer = Buffer.concat([frame(SETTINGS, 0, 0), frame(HEADERS, WHOLE, 1, '\x08\x03099')]);
    const respond = (socket, count) => count === 1 && socket.write(answer);
    const site = await openSite(t, await startRawOrigin(t, respond, { ALPNProtocols: ['h2'] }));
    const { status, body } = await site.ask('h2');
    assert.deepEqual([status, /malformed/.test(body)], [502, true]);
  });

  it('says GOAWAY before it closes an idle upstream', async (t) => {
    const origin = await startOrigin(t, 'h2');
    const codes = [];
    origin.server.on('session', (session) => session.on('goaway', (code) => codes.push(code)));
    const site = await openSite(t, origin);
    await site.ask('h2');
    site.session().close();
    await closed(origin.sockets[0]);
    assert.deepEqual(codes, [constants.NGHTTP2_NO_ERROR]);
  });

  it('joins cookies for HTTP/1', async (t) => {
    const origin = await startOrigin(t, 'h1');
    await (await openSite(t, origin)).ask('h2', { headers: { cookie: ['a=1', 'b=2'] } });
    assert.ok(origin.requests[0].rawHeaders.includes('a=1; b=2'));
  });

  it('lets nothing malformed become HTTP/1', async (t) => {
    const origin = await startOrigin(t, 'h1');
    const site = await openSite(t, origin);
    assert.equal((await site.ask('h2', { headers: { host: 'other.test' } })).status, 421);
    const many = Object.fromEntries(Array.from({ length: 600 }, (_, index) => [`h${index}`, '']));
    for (const odd of [
      { method: 'GET / X' },
      { headers: many },
      { headers: { 'content-length': 1 } },
    ]) {
      const request = site.begin('h2', odd).end('GET / HTTP/1.1\r\n\r\n');
      await until(() => request.rstCode);
    }
    assert.equal(origin.requests.filter((request) => request.complete).length, 0);
  });
}
