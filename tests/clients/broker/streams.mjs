// Bodies in motion, and what breaks them, in any pairing of versions.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { closed, openSite, rig, startOrigin, until } from './rig.mjs';

function echo(request, response) {
  response.writeHead(200).flushHeaders();
  request.on('error', () => {}).pipe(response);
}

const failed = (stream) => stream.errored || stream.rstCode;

export function describeStreams(guest, upstream) {
  /** A request and its response, both begun and neither ended. */
  async function converse(t) {
    const origin = await startOrigin(t, upstream, echo);
    const site = await openSite(t, origin);
    const request = site.begin(guest);
    request.write('ping');
    const { stream } = await request.response;
    stream.on('error', () => {});
    assert.equal(String(await once(stream, 'data')), 'ping');
    return { origin, site, request, stream };
  }

  it('streams both ways at once, also after a silence', async (t) => {
    const { request, stream } = await converse(t);
    await sleep(2200);
    request.write('pong');
    assert.equal(String(await once(stream, 'data')), 'pong');
    request.end();
    await once(stream, 'end');
  });

  it('holds a large body back for a slow reader, in flat memory', async (t) => {
    const { request, stream } = await converse(t);
    const [piece, pieces] = [randomBytes(65_521), 1024];
    const [sent, received] = [createHash('md5'), createHash('md5')];
    const before = rig.memoryMiB();
    let written = 0;
    stream.pause();
    (async () => {
      for (; written < pieces; written++) {
        sent.update(piece);
        if (!request.write(piece)) await once(request, 'drain');
      }
      request.end();
    })();
    for (let last = -1; last !== written; await sleep(300)) last = written;
    assert.ok(written < pieces, 'the sender was never held back');
    for await (const data of stream) received.update(data);
    assert.equal(received.digest('hex'), sent.digest('hex'));
    assert.ok(rig.memoryMiB() - before < 32);
  });

  it('passes 1xx heads on', async (t) => {
    const origin = await startOrigin(t, upstream);
    const request = (await openSite(t, origin)).begin(guest, {
      headers: { expect: '100-continue' },
    });
    await once(request, 'continue');
    const { stream } = await request.end('late').response;
    assert.equal(String(await buffer(stream)), 'late');
  });

  it('knows which responses have no body', async (t) => {
    const origin = await startOrigin(t, upstream, (request, response) =>
      response.writeHead(+request.url.slice(1), { 'content-length': 5 }).end(),
    );
    const site = await openSite(t, origin);
    const head = await site.ask(guest, { method: 'HEAD', path: '/200' });
    assert.deepEqual([head.headers['content-length'], head.body], ['5', '']);
    assert.equal((await site.ask(guest, { path: '/304' })).status, 304);
    assert.equal(origin.sockets.length, 1);
  });

  it('delivers a refusal that comes in the middle of an upload', async (t) => {
    const origin = await startOrigin(t, upstream, (_, response) =>
      response.writeHead(413).end('no'),
    );
    const request = (await openSite(t, origin)).begin(guest);
    request.write(Buffer.alloc(1 << 20));
    const { status, stream } = await request.response;
    assert.deepEqual([status, String(await once(stream, 'data'))], [413, 'no']);
  });

  for (const how of ['destroy', 'resetAndDestroy']) {
    it(`shows the guest an origin's ${how} as a cut`, async (t) => {
      const { origin, site, stream } = await converse(t);
      origin.sockets[0][how]();
      await closed(stream);
      assert.ok(failed(stream));
      assert.equal((await site.problem()).refused, false);
    });
  }

  it("shows the origin a guest's leaving as a cut", async (t) => {
    const { origin, request } = await converse(t);
    request.destroy(new Error('gone'));
    const [seen] = origin.requests;
    await closed(seen.stream ?? seen);
    assert.ok(failed(seen.stream ?? seen));
  });

  it('ends an event stream whose guest has left', async (t) => {
    let ended = false;
    const origin = await startOrigin(t, upstream, (_, response) => {
      response.on('close', () => (ended = true)).write('data: 1\n\n');
    });
    const site = await openSite(t, origin);
    const { stream } = await site.begin(guest, { method: 'GET' }).end().response;
    await once(stream, 'data');
    stream.destroy();
    await until(() => ended);
    assert.ok(site.events().every((event) => !event.problem));
  });

  it('resets both sides when the flow is cancelled', async (t) => {
    const { origin, site, stream } = await converse(t);
    site.cancel();
    const { inOrder, sent, received } = await site.ending();
    assert.ok(!inOrder && sent > 0 && received > 0);
    await Promise.all([closed(origin.sockets[0]), closed(stream)]);
    assert.ok(failed(stream));
  });

  it('answers 502 with the cause, and dials again for the next request', async (t) => {
    const origin = await startOrigin(t, upstream, (request, response) =>
      request.url === '/ok' ? response.end() : origin.sockets.at(-1).destroy(),
    );
    const site = await openSite(t, origin);
    const cut = await site.ask(guest);
    assert.equal(cut.status, 502);
    assert.match(cut.body, /upstream.* before its response/);
    assert.equal((await site.ask(guest, { path: '/ok' })).status, 200);
    origin.server.close();
    origin.sockets.at(-1).destroy();
    assert.match((await site.ask(guest)).body, /cannot reach api.test:443: .*refused/);
  });

  it('repeats only a harmless request when a kept connection dies under it', async (t) => {
    const origin = await startOrigin(t, upstream, (_, response) =>
      origin.requests.length % 2 ? response.end() : origin.sockets.at(-1).destroy(),
    );
    const site = await openSite(t, origin);
    const statuses = [];
    for (const method of ['GET', 'GET', 'POST'])
      statuses.push((await site.ask(guest, { method })).status);
    assert.deepEqual([statuses, origin.requests.length], [[200, 200, 502], 4]);
  });
}
