// Published ports, on the API's listener under *.localhost.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { before, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { build } from 'esbuild';
import { PYTHON, ROOT } from '../clients/harness.mjs';
import { here, launchClient, makeProject } from './clients/run.mjs';
import {
  MIB,
  SANDBOXES,
  SDKS,
  SLOW,
  assertError,
  describeHome,
  needs,
  onlyMicroVms,
} from './harness.mjs';
import { openFiles, readReply, succeeded, until } from './harness.mjs';
import {
  begin,
  openSocket,
  send,
  speak,
  startPortServer,
  urlsOf,
  visit,
  watch,
} from './visitor.mjs';

const OK = 'HTTP/1.1 200 OK\r\n';
const CHUNKED = 'Transfer-Encoding: chunked\r\n';
const md5 = () => createHash('md5');

describeHome('a published port', {}, (home) => {
  let box, url, host, literalUrl;
  const publish = (ports) => home.call('PATCH', `${SANDBOXES}/${box.name}`, { ports });
  const head = (line, more = '') => `${line} HTTP/1.1\r\nHost: ${host}\r\n${more}\r\n`;
  const literal = (text, ending = '') =>
    `${literalUrl}/${Buffer.from(text).toString('hex')}/${ending}`;
  const seen = async (path, options) => JSON.parse((await visit(url + path, options)).text);

  /** Sends text, and returns all that comes until the close. */
  async function talk(text, address) {
    const call = speak(url, text, address);
    await call.done;
    call.socket.destroy();
    return call.text;
  }

  async function openTunnel(name) {
    const tunnel = speak(url, head(`GET /${name}`, 'Connection: Upgrade\r\nUpgrade: count\r\n'));
    await tunnel.says(/^HTTP\/1\.1 101 .*\r\n\r\nready$/s);
    return tunnel;
  }

  before(async () => {
    box = await home.create({ ports: [3000, 3001], networkPolicy: { mode: 'deny-all' } });
    ({ 3000: url, 3001: literalUrl } = await urlsOf(box));
    ({ host } = new URL(url));
    await startPortServer(box);
  });

  for (const sdk of SDKS) {
    it(`is at domain(port) in ${sdk.label}, preloaded or bundled`, needs(sdk.node), async () => {
      const cwd = makeProject(home, sdk, 'ports.mjs');
      const common = { platform: 'node', format: 'cjs', logLevel: 'error', absWorkingDir: ROOT };
      await build({ ...common, entryPoints: [here('ports.mjs')], outfile: join(cwd, 'ports.cjs') });
      const contents = `import * as sdk from '@vercel/sandbox'; import { install } from 'sandlot';
        install(sdk); import('./ports.mjs');`;
      await build({
        ...common,
        stdin: { contents, resolveDir: here('') },
        alias: { '@vercel/sandbox': sdk.package, sandlot: join(ROOT, 'clients/node/index.cjs') },
        bundle: true,
        outfile: join(cwd, 'bundle.cjs'),
      });
      for (const program of ['ports.mjs', 'ports.cjs', 'bundle.cjs']) {
        const options = { cwd, glue: program !== 'bundle.cjs' };
        const result = await launchClient(home, [sdk.node, program, box.name], options).done;
        assert.equal(succeeded(result), `${url} hello 502`, program);
      }
    });
  }

  it("is at its route's URL in Python", async () => {
    const program = `import loopback_only; loopback_only.install()
import httpx2, sys
from vercel.sandbox import sync
routes = sync.get_sandbox(name=sys.argv[1]).routes
url = next(route.url for route in routes if route.port == 3000)
print(httpx2.post(url + "/echo", content="hello").text)`;
    const result = await launchClient(home, [PYTHON, '-c', program, box.name]).done;
    assert.equal(succeeded(result), 'hello');
  });

  it('tells the server who asked, and passes on nothing that is for one hop', async () => {
    const headers = {
      authorization: 'Bearer mine',
      connection: 'x-hop',
      'x-hop': '1',
      'x-forwarded-for': '198.51.100.9',
      'x-forwarded-host': 'other.test',
      forwarded: 'for=198.51.100.9',
    };
    assert.deepEqual(await seen('/a%2Fb?c=d', { method: 'DELETE', headers }), {
      method: 'DELETE',
      url: '/a%2Fb?c=d',
      headers: {
        host,
        authorization: 'Bearer mine',
        'x-forwarded-for': '127.0.0.1',
        'x-forwarded-host': host,
        'x-forwarded-port': new URL(url).port,
        'x-forwarded-proto': 'http',
        connection: 'close',
      },
    });
    assert.match(await talk(head('GET /', 'Connection: close\r\n'), '::1'), /-for":"::1"/);
  });

  it('never shares an origin with the API, even on one connection', async () => {
    const hosts = [
      host,
      'localhost',
      'unknown.localhost',
      host.toUpperCase().replace(':', '.:'),
      `a.${host}`,
    ];
    const requests = hosts.map((name) => `GET /health HTTP/1.1\r\nHost: ${name}\r\n\r\n`);
    const text = await talk(requests.join('') + head('GET /last', 'Connection: close\r\n'));
    const replies = text.split('HTTP/1.1 ').slice(1);
    const summary = replies.map((reply) => `${parseInt(reply)} ${reply.includes('x-forwarded')}`);
    assert.deepEqual(summary, [
      '200 true',
      '200 false',
      '404 false',
      '200 true',
      '404 false',
      '200 true',
    ]);
  });

  it('refuses a request whose host or length is in doubt', async () => {
    const close = 'Connection: close\r\n';
    for (const request of [
      `GET /health HTTP/1.1\r\nHost: localhost\r\nHost: ${host}\r\n${close}\r\n`,
      `GET / HTTP/1.1\r\nHost: ${host}@other.test\r\n${close}\r\n`,
      head('GET http://localhost/health', close),
      head('POST /echo', `Content-Length: 5\r\n${CHUNKED}`),
      head('POST /echo', 'Transfer-Encoding: gzip, chunked\r\n'),
      `${head('POST /digest', CHUNKED)}zz\r\n`,
    ]) {
      assert.match(await talk(request), /^HTTP\/1\.1 400 /, request);
    }
  });

  it('answers 502 for a response that is not valid', async () => {
    for (const target of [
      literal(''),
      literal('SSH-2.0\r\n\r\n'),
      literal(OK, 'flood'),
      literal(`${OK}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab`),
      literal(`${OK}Content-Length: 1\r\n${CHUNKED}\r\n0\r\n\r\n`),
      literal(`${OK}A: b\nC: d\r\n\r\n`),
      literal('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n'),
      literal('HTTP/1.1 100 Continue\r\n\r\n'.repeat(20) + `${OK}\r\n`),
    ]) {
      assertError(await visit(target), 502, 'bad_port_response');
    }
  });

  it('frames each response itself, and drops what follows it', async () => {
    const forged = `${OK}Content-Length: 6\r\n\r\nforged`;
    const ask = (method, text) => {
      const { pathname, host: name } = new URL(literal(text));
      return `${method} ${pathname} HTTP/1.1\r\nHost: ${name}\r\n\r\n`;
    };
    const text = await talk(
      ask('GET', `HTTP/1.1 103 Hints\r\n\r\n${OK}Content-Length: 1\r\n\r\na${forged}`) +
        ask('HEAD', `${OK}Content-Length: 50\r\n\r\n${forged}`) +
        ask('GET', `HTTP/1.1 204 None\r\nContent-Length: 50\r\n\r\n${forged}`) +
        ask('GET', `${OK}${CHUNKED}\r\n1;x=y\r\nb\r\n0\r\n\r\n${forged}`) +
        ask('GET', 'HTTP/1.0 200 OK\r\n\r\nc') +
        `GET ${new URL(literal(`${OK}${CHUNKED}\r\n1\r\nd\r\n0\r\n\r\n`)).pathname} HTTP/1.0\r\n` +
        `Host: ${new URL(literalUrl).host}\r\n\r\n`,
    );
    const chunked = (body) => `${OK}${CHUNKED}\r\n1\r\n${body}\r\n0\r\n\r\n`;
    assert.equal(
      text,
      `${OK}Content-Length: 1\r\n\r\na${OK}Content-Length: 50\r\n\r\nHTTP/1.1 204 None\r\n\r\n` +
        `${chunked('b')}${chunked('c')}${OK}Connection: close\r\n\r\nd`,
    );
  });

  it('never lets a part of a response look whole', async () => {
    for (const target of [
      literal(`${OK}Content-Length: 9\r\n\r\npart`),
      literal(`${OK}${CHUNKED}\r\n4\r\npart\r\n`),
      literal(`${OK}\r\npart`, 'reset'),
    ]) {
      await assert.rejects(visit(target), { code: 'ECONNRESET' });
    }
  });

  it("keeps a server's cookies and orders to its own host name", async () => {
    const lines = [
      'Set-Cookie: a=1; Domain=localhost; Path=/',
      'Set-Cookie: domain=2;  dOmAiN =.localhost',
      'Clear-Site-Data: "cookies"',
      'X-Accel-Redirect: /private',
    ];
    const { headers } = await visit(
      literal(`${OK}${lines.join('\r\n')}\r\nContent-Length: 0\r\n\r\n`),
    );
    assert.deepEqual(headers['set-cookie'], ['a=1; Path=/', 'domain=2']);
    assert.deepEqual(Object.keys(headers).sort(), ['connection', 'content-length', 'set-cookie']);
  });

  it('streams events as they come, and tells the server when the visitor leaves', async () => {
    const response = await send(`${url}/events`);
    const events = watch(response);
    await events.says(/first/);
    assert.equal((await visit(`${url}/announce`)).text, '1');
    await events.says(/second/);
    response.destroy();
    await until('it has left', async () => (await visit(`${url}/announce`)).text === '0');
  });

  it('leaves a silent stream and a silent WebSocket open', SLOW, async () => {
    const [response, socket] = [await send(`${url}/events`), await openSocket(url)];
    const events = watch(response);
    await sleep(130_000);
    await visit(`${url}/announce`);
    await events.says(/second/);
    socket.send('still');
    assert.equal(`${await socket.next()}`, 'still');
    response.destroy();
    socket.terminate();
  });

  it('streams both ways at once, after 100 Continue', async () => {
    const { request, response } = begin(`${url}/echo`, {
      method: 'PUT',
      headers: { expect: '100-continue' },
    });
    await once(request, 'continue');
    request.write('one');
    const echo = watch(await response);
    await echo.says(/one/);
    request.end('two');
    assert.deepEqual([await echo.done, echo.text], ['end', 'onetwo']);
  });

  it('passes on an answer that comes before the body has ended', async () => {
    const { request, response } = begin(`${url}/early`, { method: 'POST' });
    request.write(Buffer.alloc(1000));
    const { status, text } = await readReply(await response);
    assert.deepEqual([status, text], [413, 'too much']);
    request.destroy();
  });

  it('moves 64 MiB each way in flat memory, while commands go on', async () => {
    const blocks = Array.from({ length: 64 }, (_, i) => Buffer.alloc(MIB, i));
    const wanted = blocks.reduce((hash, block) => hash.update(block), md5()).digest('hex');
    await box.inFlatMemory(async () => {
      const download = await send(`${url}/mebibytes/64`);
      const { request, response } = begin(`${url}/digest`, { method: 'POST' });
      Readable.from(blocks).pipe(request);
      assert.equal(await box.sh('echo free'), 'free');
      assert.equal((await readReply(await response)).text, wanted);
      // Until now no one has read it.
      const hash = await download.reduce((sum, chunk) => sum.update(chunk), md5());
      assert.equal(hash.digest('hex'), wanted);
    });
  });

  it('serves 300 requests at once, and then holds nothing', async () => {
    const held = () =>
      [home.daemon(), box.processes().keeper].map(
        (pid) => openFiles(pid).filter(({ path }) => /^(socket|anon_inode):/.test(path)).length,
      );
    const earlier = held();
    const bodies = Array.from({ length: 300 }, () => randomBytes(100_000));
    const replies = await Promise.all(bodies.map((body) => visit(`${url}/crowd/300`, { body })));
    replies.forEach(({ bytes }, i) => assert.ok(bytes.equals(bodies[i]), `reply ${i}`));
    await until('all is closed', () => held().every((count, i) => count <= earlier[i]));
    assert.ok(Number(await box.sudo('ls /proc/1/fd | wc -l')) < 50);
  });

  it('leaves the API its connections, however many visitors stay', async () => {
    const visitors = [];
    try {
      while (visitors.length < 2100) {
        const visitor = speak(url, 'GET / HTTP/1.1\r\nHost: unknown.localhost\r\n\r\n');
        visitors.push(visitor.socket);
        await once(visitor.socket, 'data');
      }
      await home.call('GET', '/health');
    } finally {
      for (const socket of visitors) socket.destroy();
    }
  });

  it('carries a WebSocket', async () => {
    const socket = await openSocket(url, ['chat']);
    const message = randomBytes(3 * MIB);
    socket.send(message);
    assert.ok(message.equals(await socket.next()));
    socket.close(4000);
    assert.deepEqual([socket.protocol, await socket.closed], ['chat', 4000]);
  });

  it("carries a tunnel's half-close and its resets", async () => {
    const half = await openTunnel('half');
    half.socket.end(Buffer.alloc(MIB));
    assert.equal(await half.done, 'end');
    assert.match(half.text, /ready1048576$/);

    const inward = await openTunnel('inward');
    inward.socket.resetAndDestroy();
    assert.equal(
      await until('it ends', async () => (await visit(`${url}/ended/inward`)).text),
      'ECONNRESET',
    );

    const outward = await openTunnel('outward');
    outward.socket.write('reset');
    assert.equal(await outward.done, 'ECONNRESET');
  });

  it('is published live, and finds a server on any address of the guest', async () => {
    await publish([3000, 3001, 4000, 4001, 4002]);
    const urls = await urlsOf(box);
    assertError(await visit(urls[4000]), 502, 'port_not_listening', /port 4000/);
    const [, own] = (await box.sh('ip -4 address show eth0')).match(/inet ([\d.]+)/);
    const program = `['::1', os.hostname(), '${own}'].forEach((address, i) =>
      http.createServer((_, response) => response.end('at ' + i))
        .listen(4000 + i, address, () => console.log('listening')))`;
    await (await box.start(['node', '-e', program])).untilSaid(/(listening\n){3}/);
    for (const i of [0, 1, 2]) assert.equal((await visit(urls[4000 + i])).text, `at ${i}`);
  });

  it("works with the guest's network down", onlyMicroVms('say over its interface'), async () => {
    await box.sudo('ip address flush dev eth0; ip link set eth0 down');
    assert.equal((await seen('/')).url, '/');
  });

  it('goes on under the next daemon', async () => {
    home.env.SANDLOT_LISTEN = new URL(home.url).host;
    await home.killDaemon();
    await home.startDaemon();
    assert.equal((await seen('/')).url, '/');
  });

  it('is metered, says so while stopped, and keeps its URL on a resume', async () => {
    const events = watch(await send(`${url}/events`));
    await box.stop();
    assert.equal(await events.done, 'ECONNRESET');
    const { ingress, egress } = (await box.untilEnded()).networkTransfer;
    for (const bytes of [ingress, egress])
      assert.ok(bytes > 64 * MIB && bytes < 128 * MIB, `${bytes}`);
    assertError(await visit(url), 410, 'sandbox_stopped');
    await box.resume();
    await startPortServer(box);
    assert.equal((await seen('/')).url, '/');
  });

  it('ends its connections when it is unpublished', async () => {
    const [events, socket] = [watch(await send(`${url}/events`)), await openSocket(url)];
    await publish([3000]);
    assertError(await visit(literalUrl), 404, 'not_found');
    await visit(`${url}/announce`);
    await events.says(/second/);
    await publish([]);
    assert.deepEqual([await events.done, await socket.closed], ['ECONNRESET', 1006]);
    assertError(await visit(url), 404, 'not_found');
  });
});
