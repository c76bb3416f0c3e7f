// HTTP/1, byte by byte.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import {
  INJECT,
  NAME,
  SECRET,
  closed,
  openSite,
  startOrigin,
  startRawOrigin,
  until,
} from './rig.mjs';

const head = (line, ...fields) => [line, `Host: ${NAME}`, ...fields, '', ''].join('\r\n');
const get = (path, ...fields) => head(`GET ${path} HTTP/1.1`, ...fields);
const post = (...fields) => head('POST / HTTP/1.1', ...fields);
const statuses = (text) => [...text.matchAll(/HTTP\/1\.1 (\d+)/g)].map((found) => +found[1]);

const [CLOSE, CHUNKED] = ['Connection: close', 'Transfer-Encoding: chunked'];
const OK = 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok';
const UPGRADE = ['Connection: Upgrade', 'Upgrade: websocket'];
const SWITCH = ['HTTP/1.1 101 Switching', ...UPGRADE, '', ''].join('\r\n');

export function describeHttp1() {
  it('answers pipelined requests in order, from whoever answers them', async (t) => {
    const origin = await startOrigin(t, 'h1', (request, response) => response.end(request.url));
    const local = { match: { path: { exact: '/local' } }, response: { statusCode: 403 } };
    const site = await openSite(t, origin, [local, INJECT]);
    const round = `${get('/a')}${get('/local', 'Content-Length: 3')}abc\r\n`;
    const heard = await site.say(round.repeat(400) + get('/z', CLOSE));
    assert.deepEqual(statuses(heard), [...Array(400).fill([200, 403]).flat(), 200]);
    assert.ok(heard.endsWith('/z') && (await site.ending()).inOrder);
  });

  it('takes a request that comes a byte at a time', async (t) => {
    const socket = (await openSite(t, await startOrigin(t, 'h1'))).connect();
    for (const byte of `${post(CHUNKED, 'Empty:', CLOSE)}2;a=b\r\nhi\r\n0\r\nSum: 1\r\n\r\n`) {
      socket.write(byte);
      await sleep(1);
    }
    await closed(socket);
    assert.match(socket.heard, /^HTTP\/1.1 200 [^]*\r\n\r\nhi$/);
  });

  it('refuses what two parsers could read differently, and all that follows it', async (t) => {
    const origin = await startOrigin(t, 'h1');
    const site = await openSite(t, origin);
    for (const request of [
      `${post('Content-Length: 5', CHUNKED)}0\r\n\r\n`,
      post('Content-Length: 0', 'Content-Length: 40'),
      `${post('Transfer-Encoding: gzip, chunked')}0\r\n\r\n`,
      `${post(CHUNKED)}2\nhi\r\n0\r\n\r\n`,
      get('/', 'A: b\nContent-Length: 40'),
      get('/', 'A: b', ' folded'),
      get('/', `Host: ${NAME}`),
    ]) {
      assert.deepEqual(statuses(await site.say(request + get('/next'))), [400], request);
    }
    assert.deepEqual(statuses(await site.say(get('/', `A: ${'a'.repeat(200_000)}`))), [431]);
    assert.deepEqual(statuses(await site.say(head(`CONNECT ${NAME}:443 HTTP/1.1`))), [405]);
    assert.equal(origin.sockets.length, 0);
  });

  it('never lets an origin see the end of a body that turns malformed', async (t) => {
    const origin = await startOrigin(t, 'h1');
    const socket = (await openSite(t, origin)).connect();
    socket.write(`${post(CHUNKED)}2\r\nhi\r\n`);
    const request = await until(() => origin.requests[0]);
    socket.write('0\n\n');
    await Promise.all([closed(socket), closed(request)]);
    assert.deepEqual([statuses(socket.heard), request.complete], [[400], false]);
  });

  it("lets Connection drop neither the rule's header, nor one that was matched", async (t) => {
    const origin = await startOrigin(t, 'h1');
    const match = { headers: [{ key: { exact: 'x-mode' } }] };
    const site = await openSite(t, origin, [{ match, ...INJECT }]);
    const named = 'Connection: authorization, host, content-length';
    await site.say(
      `${post('X-Mode: safe', named, 'Content-Length: 2')}hi` +
        get('/', 'X-Mode: safe', 'Connection: x-mode, close'),
    );
    const [first, second] = origin.requests.map((request) => request.headers);
    assert.deepEqual(
      [first.authorization, first.host, first['content-length']],
      [SECRET, NAME, '2'],
    );
    assert.deepEqual(second, { host: NAME });
  });

  it('drops the trailers that Connection names, both ways', async (t) => {
    const [fields, body] = [[CHUNKED, 'Connection: close, hop'], '0\r\nHop: 1\r\nEnd: 2\r\n\r\n'];
    const origin = await startRawOrigin(t, (socket) => {
      if (origin.heard.includes('End: 2')) socket.end(head('HTTP/1.1 200 OK', ...fields) + body);
    });
    const heard = await (await openSite(t, origin)).say(post(...fields) + body);
    for (const text of [origin.heard, heard]) assert.match(text, /\r\n0\r\nEnd: 2\r\n\r\n$/);
  });

  it('keeps no connection on which an origin may have left a body unread', async (t) => {
    const origin = await startOrigin(t, 'h1');
    await (await openSite(t, origin)).say(`${get('/', 'Content-Length: 2')}hi${get('/', CLOSE)}`);
    assert.equal(origin.sockets.length, 2);
  });

  it('leaves an idle upstream to an overlapping connection, under its policy only', async (t) => {
    const origin = await startOrigin(t, 'h1');
    origin.server.keepAliveTimeout = 0;
    const [site, other] = [await openSite(t, origin), await openSite(t, origin)];
    const overlapping = site.connect();
    // A connection that falls silent stops counting.
    const chatter = setInterval(() => overlapping.write('\r\n'), 50);
    t.after(() => clearInterval(chatter));
    await once(overlapping, 'secureConnect');
    const dialsAfter = async (where) => {
      const known = where.endings().length;
      assert.deepEqual(statuses(await where.say(post(CLOSE))), [200]);
      await until(() => where.endings().length > known);
      return origin.sockets.length;
    };
    assert.deepEqual([await dialsAfter(site), await dialsAfter(site)], [1, 1]);
    assert.equal(await dialsAfter(other), 2);
    await closed(origin.sockets[0].destroy());
    assert.equal(await dialsAfter(site), 3);
    overlapping.destroy();
    await closed(origin.sockets[2]);
  });

  it('gives each of many short connections its own response', async (t) => {
    const site = await openSite(t, await startOrigin(t, 'h1'));
    const visit = async (_, guest) => {
      for (let round = 0; round < 10; round++) {
        const body = `${guest}.${round}`;
        const heard = await site.say(post(`Content-Length: ${body.length}`, CLOSE) + body);
        assert.equal(heard.split('\r\n\r\n')[1], body);
      }
    };
    await Promise.all(Array.from({ length: 16 }, visit));
  });

  it('takes no second response for the next request', async (t) => {
    const origin = await startRawOrigin(t, (socket) => socket.write(`${OK}HTTP/1.1 204 \r\n\r\n`));
    const heard = await (await openSite(t, origin)).say(get('/') + get('/', CLOSE));
    assert.deepEqual(statuses(heard), [200, 200]);
  });

  it('answers 502 to a malformed response, and to a switch that was not asked for', async (t) => {
    for (const response of [
      'SSH-2.0\r\n\r\n',
      `HTTP/1.1 200 OK\r\nContent-Length: 5\r\n${CHUNKED}\r\n\r\n0\r\n\r\n`,
      'HTTP/1.1 200 OK\r\nA: b\nC: d\r\n\r\n',
      SWITCH,
    ]) {
      const site = await openSite(t, await startRawOrigin(t, (socket) => socket.write(response)));
      assert.equal((await site.ask('h1')).status, 502, response);
    }
  });

  for (const guest of ['h1', 'h2']) {
    it(`tells ${guest} whether a close-delimited body was closed or reset`, async (t) => {
      const origin = await startRawOrigin(t, (socket) =>
        socket.write('HTTP/1.0 200 OK\r\n\r\nall'),
      );
      const site = await openSite(t, origin);
      for (const how of ['destroy', 'resetAndDestroy']) {
        const { stream } = await site.begin(guest, { method: 'GET' }).end().response;
        assert.equal(String(await once(stream, 'data')), 'all');
        origin.sockets.at(-1)[how]();
        await closed(stream.on('error', () => {}));
        assert.equal(Boolean(stream.errored), how !== 'destroy');
      }
    });
  }

  it('takes a close in the middle of a TLS record for a cut', async (t) => {
    const origin = await startRawOrigin(t, (socket) => socket.write('HTTP/1.0 200 OK\r\n\r\nall'));
    const site = await openSite(t, origin);
    const { stream } = await site.begin('h1', { method: 'GET' }).end().response;
    await once(stream, 'data');
    // Under TLS: the header of a record of 64 bytes, and two of them.
    origin.sockets[0].end(Buffer.from([23, 3, 3, 0, 64, 1, 2]));
    await closed(stream.on('error', () => {}));
    assert.ok(stream.errored);
  });

  it('serves HTTP/1.0, without chunks', async (t) => {
    const origin = await startOrigin(t, 'h1', (_, response) =>
      response.write('a', () => response.end('b')),
    );
    assert.match(
      await (await openSite(t, origin)).say('GET / HTTP/1.0\r\n\r\n'),
      /close\r\n\r\nab$/,
    );
    assert.equal(origin.requests[0].headers.host, NAME);
  });

  it('answers a guest that has closed its sending side', async (t) => {
    const origin = await startRawOrigin(t, (socket) => socket.on('end', () => socket.end(OK)));
    const socket = (await openSite(t, origin)).connect({ allowHalfOpen: true });
    await once(socket, 'secureConnect');
    await closed(socket.end(get('/')));
    assert.equal(socket.heard, OK);
  });

  it('closes after refusing a body that still waits for leave', async (t) => {
    const site = await openSite(t, { port: 0 }, [{ response: { statusCode: 403 } }]);
    const heard = await site.say(post('Expect: 100-continue', 'Content-Length: 9'));
    assert.match(heard, /^HTTP\/1.1 403 [^]*Connection: close/);
  });

  it('tunnels a WebSocket, but only after the 101', async (t) => {
    let far;
    const origin = await startRawOrigin(t, (socket) => (far = socket));
    const site = await openSite(t, origin);
    const socket = site.connect({ allowHalfOpen: true });
    socket.write(`${get('/ws', ...UPGRADE)}early`);
    await until(() => far);
    assert.match(origin.heard, /Upgrade: websocket\r\n[^]*s3cret[^]*Connection: Upgrade\r\n\r\n$/);
    far.write(`${SWITCH}hello`);
    await until(() => origin.heard.endsWith('early') && socket.heard.endsWith('\r\n\r\nhello'));
    socket.end();
    await once(far, 'end');
    far.end('bye');
    await closed(socket);
    assert.ok(socket.heard.endsWith('hellobye') && (await site.ending()).inOrder);
  });

  it("passes a tunnel's reset on, both ways", async (t) => {
    let far;
    const origin = await startRawOrigin(t, (socket) => (far = socket).write(SWITCH));
    const site = await openSite(t, origin);
    for (const fromGuest of [false, true]) {
      const socket = site.connect();
      socket.write(get('/ws', ...UPGRADE));
      await until(() => socket.heard);
      (fromGuest ? socket.tcp : origin.sockets.at(-1)).resetAndDestroy();
      const other = fromGuest ? far : socket;
      await closed(other);
      assert.equal(other.errored?.code, 'ECONNRESET');
    }
  });

  it('goes on applying rules after a refused upgrade, and passes no other on', async (t) => {
    const origin = await startRawOrigin(t, (socket) => socket.write(OK));
    const h2c = ['Connection: Upgrade, HTTP2-Settings', 'Upgrade: h2c', 'HTTP2-Settings: AA'];
    const site = await openSite(t, origin);
    const heard = await site.say(
      get('/', ...UPGRADE) + get('/', ...h2c) + get('/', 'Host: b.test', CLOSE),
    );
    assert.deepEqual(statuses(heard), [200, 200, 400]);
    assert.doesNotMatch(origin.heard, /h2c|HTTP2|b\.test/);
  });
}
