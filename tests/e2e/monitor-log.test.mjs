// Request ids, the daemon's log, its health, and a low disk.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import * as fs from 'node:fs';
import * as http from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { it } from 'node:test';
import WebSocket from 'ws';
import { ISOLATION, OWN, SANDBOXES, describeHome, readReply } from './harness.mjs';
import { accepted, assertError, launch, succeeded, until } from './harness.mjs';
import { logOf, scrape } from './monitoring.mjs';
import { ticketFor } from './wire.mjs';

const MADE_UP = /^req_[0-9a-f]{32}$/;
const HOLD_STORE = `import sqlite3, sys
store = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=60)
store.execute("BEGIN IMMEDIATE")
print("held", flush=True)
sys.stdin.read()`;

const named = (id) => ({ headers: { 'x-request-id': id } });

describeHome('the log in JSON', { 'log-format': 'json', 'log-requests': 'all' }, (home) => {
  const lines = () => logOf(home).split('\n').slice(0, -1).map(JSON.parse);
  const linesOf = (id) => lines().filter(({ requestId }) => requestId === id);
  const idOf = async (...request) => (await home.api(...request)).headers['x-request-id'];
  let box;

  it("gives every response an id, and keeps the caller's if it is well formed", async () => {
    const ids = await Promise.all([SANDBOXES, '/healthz', '/'].map((path) => idOf('GET', path)));
    for (const bad of ['', 'two words', 'a"b', 'é', 'a'.repeat(129)]) {
      ids.push(await idOf('GET', SANDBOXES, undefined, named(bad)));
    }
    for (const id of ids) assert.match(id, MADE_UP);
    assert.equal(new Set(ids).size, ids.length);
    for (const good of ['Root=1-a/b+c:d.e_f', 'a'.repeat(128)]) {
      assert.equal(await idOf('GET', SANDBOXES, undefined, named(good)), good);
    }

    const socket = connect(new URL(home.url).port, '127.0.0.1');
    socket.write('GET /healthz HTTP/1.1\r\nHost: a\r\nX-Request-Id: first\r\n\r\nnonsense\r\n\r\n');
    const [first, second] = [...(await text(socket)).matchAll(/X-Request-Id: (.*)\r/g)];
    assert.equal(first[1], 'first');
    assert.match(second[1], MADE_UP);
  });

  it('ties a request to its session and its audit event', async () => {
    const config = { name: 'box', timeout: 3.6e6 };
    accepted(await home.api('POST', '/v3/sandboxes', config, named('make')));
    box = await home.get('box');
    const { token } = await home.call('GET', `${OWN}/status`);
    const [{ time, durationMs, ...started }, { durationUs, ...request }] = linesOf('make');
    assert.equal(new Date(time).toISOString(), time);
    assert.ok(durationUs >= durationMs * 1000 && durationUs > 0);
    assert.deepEqual(started, {
      message: 'session started',
      sandbox: 'box',
      session: box.session.id,
      project: 'default',
      path: 'create',
      isolation: ISOLATION,
      pool: 'miss',
      requestId: 'make',
    });
    assert.deepEqual(request, {
      time: request.time,
      message: 'request',
      method: 'POST',
      path: '/v3/sandboxes',
      status: 200,
      tokenId: token.id,
      project: 'default',
      peer: '127.0.0.1',
      requestId: 'make',
    });
    const command = { command: 'true', wait: true, logs: true };
    const id = await idOf('POST', `${box.path}/cmd`, command);
    const { events } = await home.call('GET', `${OWN}/audit`);
    assert.deepEqual(
      events.map(({ action, requestId }) => `${action} ${requestId}`),
      ['sandbox.create make', `command.run ${id}`],
    );
  });

  it('logs a terminal and a refusal, but no ticket or token', async () => {
    const ticket = await ticketFor(box);
    const socket = new WebSocket(`${ticket.url}?token=${ticket.token}`);
    const [[{ headers }]] = await Promise.all([once(socket, 'upgrade'), once(socket, 'open')]);
    socket.close();
    await once(socket, 'close');
    const upgrade = await until('it is logged', () => lines().find(({ status }) => status === 101));
    assert.equal(upgrade.requestId, headers['x-request-id']);
    assert.equal(upgrade.path, `${OWN}/terminals/${box.session.id}`);

    await home.admin.api('DELETE', `${OWN}/tokens/${home.token}`, undefined, named('mistake'));
    await home.api('GET', `/${home.token}?token=${home.token}`);
    await home.as(`${home.token}x`).api('GET', SANDBOXES);
    const [{ path, status, code }] = linesOf('mistake');
    assert.deepEqual([path, status, code], [`${OWN}/tokens/*`, 404, 'not_found']);
    for (const secret of [ticket.token, ...home.token.split('.').slice(1)]) {
      assert.ok(!logOf(home).includes(secret));
    }
  });

  it('logs the end of a session, with the request that stopped it', async () => {
    accepted(await home.api('POST', `${box.path}/stop`, undefined, named('halt')));
    const [{ message, sandbox, session, reason }] = linesOf('halt');
    assert.deepEqual(
      [message, sandbox, session, reason],
      ['session ended', 'box', box.session.id, 'requested'],
    );
  });

  it('logs an end that no daemon saw, and not to the verb that starts the next', async () => {
    await box.resume();
    const { keeper } = box.processes();
    await home.killDaemon();
    process.kill(keeper, 'SIGKILL');
    await until('it is gone', () => !box.processes());
    const result = await home.cli(['ls']);
    assert.deepEqual([result.status, result.stderr], [0, '']);
    await home.startDaemon();
    const { reason, detail, requestId } = await until('it is logged', () =>
      lines().find((line) => line.session === box.session.id && line.message === 'session ended'),
    );
    assert.deepEqual([reason, detail, requestId], ['error', 'its keeper was lost', undefined]);
  });
});

describeHome('the health of a daemon', { 'log-requests': 'failed' }, (home) => {
  const health = () => home.as(null).api('GET', '/healthz');
  const untilHealth = (status) =>
    until(`the health is ${status}`, async () => {
      const reply = await health();
      return reply.status === status && reply;
    });
  const store = () => join(home.state, 'sandlot.db');

  it('logs only failed requests, as text', async () => {
    await home.api('GET', SANDBOXES, undefined, named('fine'));
    await home.api('GET', `${SANDBOXES}/absent`, undefined, named('a=b'));
    const requests = logOf(home).match(/.* request .*/g);
    assert.equal(requests.length, 1);
    assert.match(requests[0], /^[\d-]+T[\d:]+Z request method=GET path=\S+\/absent status=404 /);
    assert.match(requests[0], / requestId="a=b"$/);
  });

  it("fails while the store's file is gone, and tells only the log why", async () => {
    assert.deepEqual((await untilHealth(200)).body, { status: 'ok' });
    fs.renameSync(store(), `${store()}.away`);
    const reply = await untilHealth(503).finally(() => fs.renameSync(`${store()}.away`, store()));
    assertError(reply, 503, 'unavailable', /^the store [^/]*$/);
    await untilHealth(200);
    assert.match(logOf(home), /the health check fails: .*sandlot\.db: No such file/);
  });

  it('fails while the store cannot be written', async () => {
    const holder = launch(['python3', '-c', HOLD_STORE, store()], { stdin: 'pipe' });
    await holder.says(/held/);
    const reply = await untilHealth(503).finally(() => holder.child.stdin.end());
    assertError(reply, 503, 'unavailable', /^the store/);
    succeeded(await holder.done);
    await untilHealth(200);
  });

  it('fails while it shuts down', async () => {
    // A keeper that is held keeps the daemon from ending.
    const { keeper } = (await home.create()).processes();
    const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
    const ask = async () =>
      readReply((await once(http.get(`${home.url}/healthz`, { agent }), 'response'))[0]);
    await ask();
    process.kill(keeper, 'SIGSTOP');
    const shutdown = home.shutdown();
    try {
      await until('it says so', async () => /shutting down/.test((await ask()).text));
      assertError(await ask(), 503, 'unavailable');
    } finally {
      process.kill(keeper, 'SIGCONT');
      agent.destroy();
      await shutdown;
    }
  });

  it('says that the disk is low, well before its reserve', async () => {
    async function survey(settings) {
      await home.restart(settings);
      const { disk } = await home.call('GET', `${OWN}/status`);
      const { sum } = await scrape(home.admin);
      const { checks } = JSON.parse((await home.cli(['doctor', '--json'])).stdout);
      const { status } = checks.find(({ name }) => name === 'home');
      assert.equal(sum('disk_reserve_bytes'), disk.reserveBytes);
      assert.equal(sum('disk_low'), Number(disk.low));
      assert.equal(succeeded(await home.cli(['top'])).includes('LOW'), disk.low);
      return { ...disk, doctor: status, warningBytes: sum('disk_warning_bytes') };
    }
    const { blocks, bsize } = fs.statfsSync(home.state);
    const usual = await survey({});
    assert.equal(usual.totalBytes, blocks * bsize);
    const margin = Math.min(Math.floor(usual.totalBytes / 10), 20 * 2 ** 30);
    assert.equal(usual.warningBytes, usual.reserveBytes + margin);

    const ample = await survey({ 'disk-reserve': 0, 'disk-warning': '1M' });
    assert.deepEqual([ample.low, ample.doctor], [false, 'ok']);
    const low = await survey({ 'disk-warning': '1000T' });
    assert.deepEqual([low.low, low.doctor], [true, 'warning']);
    await until('it is logged', () => /disk is low freeBytes=\d+ reserveBytes=0/.test(logOf(home)));
    await untilHealth(200);

    const full = await survey({ 'disk-reserve': '1000T', 'disk-warning': '1M' });
    assert.deepEqual([full.low, full.doctor], [true, 'problem']);
    assertError(await home.api('POST', '/v3/sandboxes', {}), 429, 'no_capacity');
    assert.equal((await scrape(home.admin)).sum('denials_total', { reason: 'no_capacity' }), 1);
  });
});
