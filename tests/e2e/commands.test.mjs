// Commands: their processes, their output and their stdin.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { before, describe, it } from 'node:test';
import {
  IDLE,
  MIB,
  SLOW,
  accepted,
  assertError,
  describeHome,
  killAndWait,
  readReply,
  readStream,
  until,
} from './harness.mjs';
import { CBOR_TYPE, decodeCbor } from './wire.mjs';

const AS_CBOR = { headers: { accept: CBOR_TYPE } };
const OUTPUT_LIMIT = 24 * MIB;

const bash = (script) => ['bash', '-c', script];
const waited = (script) => ({ command: 'bash', args: ['-c', script], wait: true, logs: true });
const gate = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;

function readCbor(reply) {
  accepted(reply);
  assert.equal(reply.headers['content-type'], CBOR_TYPE);
  const records = decodeCbor(reply.bytes);
  const of = (wanted) => records.filter(([type]) => type === wanted).map(([, payload]) => payload);
  const [stdout, stderr] = [1, 2].map((type) => Buffer.concat(of(type)));
  return { stdout, stderr, errors: of(3), commands: of(128) };
}

describeHome('commands', { 'output-limit': `${OUTPUT_LIMIT / MIB}M` }, (home) => {
  let box;
  before(async () => {
    box = await home.create({ env: { KEPT: 'sandbox', COVERED: 'sandbox' } });
  });

  it('take env, cwd and sudo', async () => {
    const options = { env: { COVERED: 'command' }, cwd: '/etc' };
    assert.equal(await box.sh('echo $KEPT $COVERED $PWD', options), 'sandbox command /etc');
    await box.sh('mkdir inner');
    assert.equal(await box.sh('pwd', { cwd: 'inner' }), `${box.session.cwd}/inner`);
    assert.equal(await box.sudo('id -u'), '0');
    assert.notEqual(await box.sh('id -u'), '0');
  });

  it('return while a background child lives on and writes', async () => {
    const child = `${gate('go')}; seq 100000; seq 100000 >&2; touch survived`;
    const { status, stdout, command } = await box.run(bash(`(set -e; ${child}) & echo x`));
    assert.deepEqual([status, stdout], [0, 'x\n']);
    await box.sh('touch go');
    await box.untilFile('survived');
    const replay = await home.api('GET', `${box.path}/cmd/${command.id}/logs`);
    assert.equal(readStream(replay).stdout, 'x\n');
  });

  it('outlive the connection that started them', async () => {
    const script = `${gate('dropped')}; echo on; touch outlived`;
    (await home.send('POST', `${box.path}/cmd`, waited(script))).destroy();
    await box.sh('touch dropped');
    await box.untilFile('outlived');
    const { commands } = await home.call('GET', `${box.path}/cmd`);
    const { id } = commands.find(({ args }) => args[1] === script);
    assert.equal((await home.call('GET', `${box.path}/cmd/${id}?wait=true`)).command.exitCode, 0);
  });

  describe('that are ended', () => {
    // A grandchild in a session of its own holds the port.
    const listen = `socket(S, 2, 1, 0); bind(S, pack("Snx12", 2, 8123)) && listen(S, 1) or die $!`;
    const holder = `setsid perl -e '${listen}; $| = 1; print "up"; sleep 600'`;
    const tree = bash(`(${holder} &); sleep 600`);
    const assertPortIsFree = () =>
      until('the port is free', async () => (await box.run(['perl', '-e', listen])).status === 0);

    for (const signal of [15, 9]) {
      it(`by signal ${signal} take their tree along, and free its port`, async () => {
        const command = await box.start(tree);
        await command.untilSaid(/up/);
        assert.match((await box.run(['perl', '-e', listen])).stderr, /already in use/);
        await command.kill(signal);
        assert.equal(await command.wait(), 128 + signal);
        await assertPortIsFree();
      });
    }

    it('by signal 15 take along a child that ignores it', async () => {
      const command = await box.start(bash(`(trap '' TERM; ${holder}) & sleep 600`));
      await command.untilSaid(/up/);
      await command.kill(15);
      assert.equal(await command.wait(), 143);
      await assertPortIsFree();
    });

    it('by their timeout do the same', async () => {
      const { status, stdout, command } = await box.run(tree, { timeout: 3000 });
      assert.deepEqual([status, stdout], [137, 'up']);
      assert.ok(command.durationMs >= 2900, `it had ${command.durationMs} ms`);
      await assertPortIsFree();
    });

    it('may catch the signal, and a late kill changes nothing', async () => {
      const command = await box.start(bash(`trap 'exit 7' USR1; echo ready; ${IDLE}`));
      await command.untilSaid(/ready/);
      assertError(
        await home.api('POST', `${command.path}/kill`, { signal: 65 }),
        400,
        'bad_request',
      );
      await command.kill(10);
      assert.equal(await command.wait(), 7);
      assert.equal((await command.kill(9)).command.exitCode, 7);
    });
  });

  describe('with awkward text', () => {
    const writes = [
      'a\xe2',
      '\x82',
      '\xac\xf0\x9f',
      '\x98\x80\0"\\\n',
      '\xff\xc3(\xed\xa0\x80',
      '\xe2\x82',
    ];
    const raw = Buffer.from(writes.join(''), 'latin1');
    const escaped = (text) => Buffer.from(text, 'latin1').toString('hex').replace(/../g, '\\x$&');
    const script = writes
      .map((text) => `printf '${escaped(text)}'; printf '${escaped(text)}' >&2; sleep 0.05`)
      .join(';');

    it('give the same characters live and replayed in NDJSON', async () => {
      const reply = await home.api('POST', `${box.path}/cmd`, waited(script));
      assert.match(reply.text, /^[ -~\n]+$/);
      const live = readStream(reply);
      const replay = readStream(await home.api('GET', `${box.path}/cmd/${live.command.id}/logs`));
      const text = new TextDecoder().decode(raw);
      assert.deepEqual(
        [live.stdout, live.stderr, replay.stdout, replay.stderr],
        Array(4).fill(text),
      );
      assert.equal(replay.command, undefined);
    });

    it('give the same bytes live and replayed in CBOR', async () => {
      const live = readCbor(await home.api('POST', `${box.path}/cmd`, waited(script), AS_CBOR));
      const [first, last] = live.commands;
      assert.deepEqual([first.exitCode, last.exitCode, last.args], [null, 0, ['-c', script]]);
      const logs = `${box.path}/cmd/${first.id}/logs`;
      const replay = readCbor(await home.api('GET', logs, undefined, AS_CBOR));
      assert.deepEqual(
        [live.stdout, live.stderr, replay.stdout, replay.stderr],
        Array(4).fill(raw),
      );
    });
  });

  it('are held up by no stalled reader, which misses nothing', async () => {
    const size = 20 * MIB;
    const command = await box.start(bash(`${gate('flood')}; head -c ${size} /dev/zero`));
    const follow = () => home.send('GET', `${command.path}/logs`, undefined, AS_CBOR);
    const assertWhole = async (response) =>
      assert.ok(readCbor(await readReply(response)).stdout.equals(Buffer.alloc(size)));
    const [stalled, ...eager] = await Promise.all([follow(), follow(), follow()]);
    await box.inFlatMemory(async () => {
      await box.sh('touch flood');
      await Promise.all(eager.map(assertWhole));
      assert.equal(await command.wait(), 0);
      await assertWhole(stalled);
    });
  });

  it('spool `yes` in flat memory up to the cap, and report it', async () => {
    const command = await box.start(['yes']);
    await box.inFlatMemory(async () => {
      const capped = async () => (await home.call('GET', command.path)).command.outputTruncated;
      await until('the cap is reached', capped);
      await command.kill(9);
      assert.equal(await command.wait(), 137);
      const { stdout, stderr } = await command.logs();
      assert.ok(stdout.length > 0.9 * OUTPUT_LIMIT && stdout.length <= OUTPUT_LIMIT);
      assert.match(stderr, /dropped.*output-limit/);
    });
  });

  it('give what there is with follow=false, and no output without logs', async () => {
    const command = await box.start(bash('echo early; exec sleep 600'));
    assert.equal((await command.untilSaid(/^.+\n$/))[0], 'early\n');
    assert.equal((await home.call('GET', command.path)).command.exitCode, null);
    await command.kill(9);
    const { status, stdout } = await box.run(bash('echo unasked; exit 3'), { logs: false });
    assert.deepEqual([status, stdout], [3, '']);
  });

  it('complete after seven silent minutes', SLOW, async () => {
    const options = { patience: 600_000 };
    const reply = await home.api(
      'POST',
      `${box.path}/cmd`,
      waited('sleep 420; echo woke'),
      options,
    );
    assert.deepEqual([readStream(reply).status, readStream(reply).stdout], [0, 'woke\n']);
    assert.match(reply.text, /\n\n/);
  });

  describe('with stdin', () => {
    const attached = { attachStdin: true };
    const feed = (command, { data, ...rest }) =>
      home.api('POST', `${command.path}/stdin`, {
        data: data && Buffer.from(data).toString('base64'),
        ...rest,
      });
    const total = async (command, write) => accepted(await feed(command, write)).bytesWritten;
    const assertUnavailable = (reply) => assertError(reply, 400, 'command_stdin_unavailable');

    it('write each byte once, whatever is repeated', async () => {
      const command = await box.start(bash(`cat; ${gate('fed')}`), attached);
      assert.equal(await total(command, {}), 0);
      assert.equal(await total(command, { data: 'abc', offset: 0 }), 3);
      assert.equal(await total(command, { data: 'bcde', offset: 1 }), 5);
      assert.equal(await total(command, { data: 'ab', offset: 0 }), 5);
      for (const write of [
        { data: 'x', offset: 6 },
        { offset: 4, close: true },
      ]) {
        assertError(await feed(command, write), 409, 'command_stdin_offset_mismatch');
      }
      assert.equal(await total(command, { data: 'f' }), 6);
      assert.equal(await total(command, { offset: 6, close: true }), 6);

      assert.equal(await total(command, { offset: 6, close: true }), 6);
      assert.equal(await total(command, { data: 'ef', offset: 4 }), 6);
      assertUnavailable(await feed(command, { data: 'g', offset: 6 }));
      await box.sh('touch fed');
      assert.equal((await command.logs()).stdout, 'abcdef');
      assertError(await feed(command, { data: 'g' }), 404, 'command_not_found_or_exited');
    });

    it('take binary data in the largest pieces that clients send', async () => {
      const data = randomBytes(2 * MIB);
      const command = await box.start(['sha256sum'], attached);
      for (let offset = 0; offset < data.length; offset += MIB / 2) {
        const piece = data.subarray(offset, offset + MIB / 2);
        assert.equal(await total(command, { data: piece, offset }), offset + piece.length);
      }
      await total(command, { offset: data.length, close: true });
      const hash = createHash('sha256').update(data).digest('hex');
      assert.equal((await command.logs()).stdout, `${hash}  -\n`);
    });

    it('refuse it if it is not attached, has no reader, or is not base64', async () => {
      const plain = await box.start(bash('cat; echo empty; exec sleep 600'));
      const deaf = await box.start(bash('exec <&-; echo closed; exec sleep 600'), attached);
      await Promise.all([plain.untilSaid(/^empty/), deaf.untilSaid(/closed/)]);
      assertUnavailable(await feed(plain, {}));
      assertUnavailable(await feed(plain, { data: 'x' }));
      assertUnavailable(await feed(deaf, { data: 'x' }));
      const garbled = await home.api('POST', `${deaf.path}/stdin`, { data: '*' });
      assertError(garbled, 400, 'bad_request', /base64/);
      await Promise.all([plain.kill(9), deaf.kill(9)]);
    });

    it('say how far it got if the pipe stays full', SLOW, async () => {
      const command = await box.start(bash(`${gate('drain')}; wc -c`), attached);
      const write = { data: randomBytes(2 * MIB), offset: 0, close: true };
      const reply = await feed(command, write);
      assertError(reply, 504, 'command_stdin_timeout');
      assert.ok(reply.body.error.bytesWritten < 2 * MIB);
      await box.sh('touch drain');
      assert.equal(await total(command, write), 2 * MIB);
      assert.equal((await command.logs()).stdout, `${2 * MIB}\n`);
    });
  });

  it('get an error and no exit code from a lost guest', async () => {
    const doomed = await home.create();
    const command = await doomed.start(bash('echo said; exec sleep 600'));
    await command.untilSaid(/said/);
    const live = await home.send('POST', `${doomed.path}/cmd`, waited('sleep 600'), AS_CBOR);
    await killAndWait(doomed.processes().vmm);

    const { errors, commands } = readCbor(await readReply(live));
    assert.deepEqual(
      errors.map(({ code }) => code),
      ['sandbox_stream_closed'],
    );
    assert.deepEqual(
      commands.map(({ exitCode }) => exitCode),
      [null],
    );
    const { stdout, error } = await command.logs();
    assert.deepEqual([stdout, error.code], ['said\n', 'sandbox_stream_closed']);
    const listed = (await home.call('GET', `${doomed.path}/cmd`)).commands;
    assert.deepEqual(
      listed.map(({ exitCode }) => exitCode),
      [null, null],
    );
  });

  it('are listed oldest first, and stay readable after a stop and a restart', async () => {
    const own = await home.create();
    const started = [];
    for (const code of [3, 0, 2, 1]) {
      started.push(await own.start(bash(`echo out${code}; echo err >&2; exit ${code}`)));
      await started.at(-1).wait();
    }
    await home.api('POST', `${own.path}/cmd`, { command: 'no-such' });
    const list = async () => (await home.call('GET', `${own.path}/cmd`)).commands;
    const listed = await list();
    assert.deepEqual(
      listed.map(({ id }) => id),
      started.map(({ id }) => id),
    );
    assert.deepEqual(
      listed.map(({ exitCode }) => exitCode),
      [3, 0, 2, 1],
    );

    await own.stop();
    await home.killDaemon();
    await home.startDaemon();
    assert.deepEqual(await list(), listed);
    const { stdout, stderr } = await started[0].logs();
    assert.deepEqual([await started[0].wait(), stdout, stderr], [3, 'out3\n', 'err\n']);
  });
});
