// The limits of docs/api.md on sizes, connections and time, each from both sides. oversize.test.mjs
// has what refusals may cost.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { finished } from 'node:stream/promises';
import { before, describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  IN_CONTAINERS,
  MIB,
  PATIENCE_MS,
  SANDBOXES,
  SLOW,
  accepted,
  assertError,
  describeHome,
  until,
} from './harness.mjs';
import { tar } from './wire.mjs';

const KIB = 1024;
const x = (length) => 'x'.repeat(length);

describeHome('a request', {}, (home) => {
  let box;
  const patch = (body, options) => home.api('PATCH', `${SANDBOXES}/${box.name}`, body, options);
  const start = (body) => home.api('POST', `${box.path}/cmd`, { command: 'true', ...body });
  const assertBad = async (reply, message) => assertError(await reply, 400, 'bad_request', message);
  const dial = () => {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    return connect({ port: new URL(home.url).port, host: '127.0.0.1', signal });
  };
  before(async () => {
    box = await home.create({ name: x(128) });
  });

  it('may have 32 KiB of head', async () => {
    accepted(await patch({}, { headers: { filler: x(31 * KIB) } }));
    assertError(await patch({}, { headers: { filler: x(32 * KIB) } }), 431, 'headers_too_large');
    assertError(await home.api('GET', `/health?__a=${x(32 * KIB)}`), 431, 'headers_too_large');
  });

  it('may have 4 MiB of JSON, 32 levels deep', async () => {
    accepted(await patch('{}'.padEnd(4 * MIB)));
    assertError(await patch('{}'.padEnd(4 * MIB + 1)), 413, 'payload_too_large');
    const nested = (levels) => `${'{"__a":'.repeat(levels)}1${'}'.repeat(levels)}`;
    accepted(await patch(nested(32)));
    await assertBad(patch(nested(33)), /32 levels/);
  });

  it('may have 128 KiB in an argument or a variable, and 2 MiB in all', async () => {
    // As for the kernel, each string's NUL counts.
    const [argument, value] = [x(128 * KIB - 1), x(128 * KIB - 3)];
    const { stdout } = await box.run(['sh', '-c', 'echo ${#0} ${#A}', argument], {
      env: { A: value },
    });
    assert.equal(stdout, `${argument.length} ${value.length}\n`);
    await assertBad(start({ args: [`${argument}x`] }), /args\[0\]/);
    await assertBad(start({ env: { A: `${value}x` } }), /env\.A/);
    assert.equal((await box.run(['true', ...Array(15).fill(argument)])).status, 0);
    await assertBad(start({ args: Array(17).fill(argument) }));
  });

  it('may have a name of 128 characters, 32 tags and 32 vCPUs', async () => {
    await assertBad(home.api('POST', SANDBOXES, { name: x(129) }), /name/);
    const tags = (count) =>
      Object.fromEntries(
        Array.from({ length: count }, (_, i) => [`${i}`.padEnd(128, 'k'), x(256)]),
      );
    const { sandbox } = accepted(await patch({ tags: tags(32), resources: { vcpus: 32 } }));
    assert.deepEqual([sandbox.tags, sandbox.memory], [tags(32), 65536]);
    for (const bad of [
      tags(33),
      { [x(129)]: '' },
      { a: x(257) },
      { 'a:b': '' },
      { '': '' },
      { a: 1 },
    ]) {
      await assertBad(patch({ tags: bad }), /tags/);
    }
    for (const vcpus of [0, 33]) await assertBad(patch({ resources: { vcpus } }), /vcpus/);
  });

  it('gets 429 on connection 2,049, until others close', async () => {
    const sockets = [];
    try {
      while (sockets.length < 2048) {
        const socket = dial();
        sockets.push(socket);
        socket.write('GET /health HTTP/1.1\r\nHost: a\r\n\r\n');
        assert.match(`${await once(socket, 'data')}`, /^HTTP\/1\.1 200 /);
      }
      const reply = await home.api('GET', '/health');
      assertError(reply, 429, 'too_many_connections');
      assert.match(reply.headers['retry-after'], /^\d+$/);
    } finally {
      for (const socket of sockets) socket.destroy();
    }
    await until('there is room', async () => (await home.api('GET', '/health')).status === 200);
  });

  const crowd = IN_CONTAINERS ? {} : SLOW;
  it('is refused beyond 1,024 commands and file calls in a sandbox', crowd, async (t) => {
    const crowded = await home.create();
    t.after(() => home.call('DELETE', `${SANDBOXES}/${crowded.name}`));
    const commands = [];
    while (commands.length < 1024) commands.push(await crowded.start(['sleep', '3600']));
    const extra = await home.api('POST', `${crowded.path}/cmd`, { command: 'true' });
    for (const reply of [extra, await crowded.write(tar({ name: 'a' })), await crowded.read('a')]) {
      await assertBad(reply, /1024 commands/);
    }
    await commands[0].kill(9);
    await commands[0].wait();
    assert.equal(await crowded.sh('echo room'), 'room');
  });

  describe('from a slow client', { concurrency: true }, () => {
    /** Sends `start`, then `drip` once a second, and returns all that comes until the close. */
    async function dawdle(start, drip) {
      const socket = dial();
      const timer = setInterval(() => drip && socket.writable && socket.write(drip), 1000);
      socket.write(start);
      return text(socket).finally(() => clearInterval(timer));
    }
    const TIMED_OUT = /^HTTP\/1\.1 408 [^]*request_timeout/;

    it('ends if nothing comes', async () => {
      assert.equal(await dawdle(''), '');
    });

    it('ends if the head drips in, while others are served', async () => {
      const slow = dawdle('GET /health HTTP/1.1\r\nFiller: ', 'x');
      const names = (await home.names()).filter((name) => name !== 'reader');
      assert.deepEqual(names, [box.name]);
      assert.match(await slow, TIMED_OUT);
    });

    it('ends if the body drips in', SLOW, async () => {
      const head = `POST ${SANDBOXES} HTTP/1.1\r\nAuthorization: Bearer ${home.token}\r\n`;
      assert.match(await dawdle(`${head}Content-Length: 1000\r\n\r\n`, ' '), TIMED_OUT);
    });

    it('ends if it stops reading a file', SLOW, async () => {
      const reader = await home.create({ name: 'reader', timeout: 3.6e6 });
      await reader.sh('truncate -s 1G large');
      const tools = async () => Number(await reader.sh('sudo ls -l /proc/*/fd | grep -c /large || :'));
      const path = `${reader.path}/fs/read`;
      const response = await home.send('POST', path, { path: 'large' }, { patience: 600_000 });
      assert.equal(await tools(), 1);
      await sleep(300_000);
      await until('the file is closed', async () => (await tools()) === 0);
      await assert.rejects(finished(response.resume()), { code: 'ECONNRESET' });
    });

    it('ends if the connection idles', SLOW, async () => {
      assert.match(await dawdle('GET /health HTTP/1.1\r\n\r\n'), /^HTTP\/1\.1 200 [^]*\{\}$/);
    });
  });
});
