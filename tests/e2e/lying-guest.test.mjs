// Guest root replaces the agent with a double that breaks the protocol, floods, or falls silent.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { afterEach, before, it } from 'node:test';
import {
  IN_CONTAINERS,
  MIB,
  SLOW,
  accepted,
  assertError,
  describeHome,
  openFiles,
  readFields,
  readReply,
  readStream,
  until,
} from './harness.mjs';
import * as scene from './liar/scene.mjs';
import {
  ENDLESS,
  answers,
  awaits,
  floodsConsole,
  forever,
  frame,
  header,
  number,
  passesSocket,
  repeated,
  replies,
  sends,
} from './liar/script.mjs';
import { urlsOf, visit } from './visitor.mjs';
import { openTerminal, tar } from './wire.mjs';

const FULL = Buffer.alloc(65536, 'x');
const NOISE = createHash('shake256', { outputLength: 4096 }).update('noise').digest();
const EXIT = frame('EXITED', number(0));
/** More than the window of a pipe or a port, and the buffers of every socket behind it. */
const FLOOD = replies(frame('STDOUT', FULL), ENDLESS);
/** Every case is quick in a container. */
const FURTHER = IN_CONTAINERS ? {} : SLOW;
const CONTAINERS = { skip: !IN_CONTAINERS && 'only a container has descriptors of the host' };

const post = (box, route, body) => box.home.api('POST', `${box.path}/${route}`, body);
const run = (box) => post(box, 'cmd', { command: 'true', wait: true, logs: true });
const mkdir = (box) => post(box, 'fs/mkdir', { path: 'a' });
const seal = (box) => post(box, 'snapshot', { live: true });
const stop = (box) => post(box, 'stop');
const connect = async (box) => visit((await urlsOf(box))[scene.PORT]);
const unread = (response) => response.on('error', () => {});

/** Starts a download, and leaves it unread until the session has ended. */
async function readLate(box) {
  const response = unread(await box.home.send('POST', `${box.path}/fs/read`, { path: 'file' }));
  await box.untilEnded();
  await assert.rejects(async () => accepted(await readReply(response)));
}

/** What is said, the call that it is said to, the script, and the fault that is to be recorded. */
const BREACHES = [
  ['noise', run, [awaits('RUN'), sends(NOISE)], /too large/],
  ['a huge length', run, [awaits('RUN'), sends(header('STDOUT', 0xffffff, 4))], /too large/],
  ['a second exit', run, [answers('RUN', EXIT, EXIT)], /type 28 on channel 4/],
  [
    'output on a thousand streams that nobody opened',
    run,
    [
      awaits('RUN'),
      sends(Buffer.concat(Array.from({ length: 1000 }, (_, i) => frame('STDOUT', 'x', 5 + i)))),
    ],
    /type 24 on channel 5/,
  ],
  ['a download past its credit', readLate, [answers('RUN'), FLOOD], /type 24 on channel 4/],
  ['two answers to a flush', seal, [answers('FLUSH', frame('DONE'))], /type 22 on channel 0/],
  [
    'a descriptor that takes an hour to close',
    run,
    [answers('RUN'), passesSocket(repeated(7000, frame('STDOUT', 'x', 4)), frame('STDOUT', 'x', 4))],
    /a descriptor/,
    CONTAINERS,
  ],
  [
    'such a descriptor with urgent data, and another that is left unread',
    run,
    [
      answers('RUN'),
      passesSocket(repeated(7000, frame('STDOUT', 'x', 4)), Buffer.of(0)),
      passesSocket(Buffer.alloc(0), frame('STDOUT', 'x', 4)),
    ],
    /a descriptor/,
    CONTAINERS,
  ],
  ...[
    ['zeroes', run, [awaits('RUN'), sends(Buffer.alloc(4096), ENDLESS)], /type 0 on channel 0/],
    ['one byte too many', run, [answers('RUN', frame('STDOUT', `${FULL}x`))], /too large/],
    ['a second hello', run, [awaits('RUN'), sends(frame('READY'))], /type 21 on channel 0/],
    ['the end of a stop unasked', run, [awaits('RUN'), sends(frame('DONE'))], /type 22 on/],
    ['a second start', run, [answers('RUN', frame('DONE'))], /type 22 on channel 4/],
    ['an exit before the start', run, [awaits('RUN'), replies(EXIT)], /type 28 on/],
    ['output after the exit', mkdir, [answers('RUN', EXIT, frame('STDOUT', 'x'))], /type 24 on/],
    ['an exit code of 256', mkdir, [answers('RUN', frame('EXITED', number(256)))], /type 28 on/],
    ['credit for unsent input', run, [answers('RUN', frame('STDIN_TAKEN', number(1)))], /type 26/],
    ["a port's reply to a command", run, [answers('RUN', frame('STDOUT_CLOSED'))], /type 30 on/],
    ['a request of its own', run, [answers('RUN', frame('CONNECT', number(80)))], /type 29 on/],
    ['a reply for another port', connect, [awaits('CONNECT'), sends(frame('DONE', '', 5))], /l 5/],
    [
      "a port's output after its end",
      connect,
      [answers('CONNECT', frame('STDOUT_CLOSED'), frame('STDOUT', 'x'))],
      /type 24 on channel 4/,
    ],
    [
      "a port's output past its credit",
      (box) => connect(box).catch((error) => assert.equal(error.code, 'ECONNRESET')),
      [answers('CONNECT', frame('STDOUT', 'HTTP/1.1 200 OK\r\n\r\n')), FLOOD],
      /type 24 on channel 4/,
    ],
    ['an exit for a freeze', seal, [answers('FLUSH'), awaits('FREEZE'), sends(EXIT)], /type 28 on/],
    ['noise for a stop', stop, [awaits('SHUTDOWN'), sends(NOISE)], /too large/],
  ].map((breach) => [...breach, FURTHER]),
];

describeHome('a guest that lies', scene.SETTINGS, (home) => {
  let bystanders;
  const liars = [];
  async function createLiar(steps, config) {
    liars.push(await scene.createLiar(home, steps, config));
    return liars.at(-1);
  }

  before(async () => {
    bystanders = await scene.watchBystanders(home);
  });
  afterEach(async () => {
    if (liars.length === 0) return;
    for (const box of liars.splice(0)) await box.remove();
    await bystanders.assertUntouched();
  });

  for (const [what, call, steps, detail, options = {}] of BREACHES) {
    it(`is ended for ${what}`, options, async () => {
      const box = await createLiar(steps);
      await call(box);
      await scene.assertFailed(box, RegExp(`agent broke the protocol: .*${detail.source}`));
      assertError(await run(box), 410, 'sandbox_stopped');
    });
  }

  it('gives its command an error and no exit code, and resumes with its files', async () => {
    const steps = [answers('RUN', frame('STDOUT', 'so far')), awaits('RUN'), sends(NOISE)];
    const box = await createLiar(steps);
    const body = { command: 'true', wait: true, logs: true };
    const response = await home.send('POST', `${box.path}/cmd`, body);
    // Only now, or the noise could come before the first has been told that it runs.
    await post(box, 'cmd', body);
    const { status, stdout, error } = readStream(await readReply(response));
    assert.deepEqual([status, stdout, error.code], [undefined, 'so far', 'sandbox_stream_closed']);
    await box.resume();
    assert.equal(await box.sh('cat file'), 'synced');
  });

  it("cannot pass its own words off as the host's", FURTHER, async () => {
    const words = Buffer.concat([number(0), Buffer.from('the host is \x1b[2Jon fire\0')]);
    const box = await createLiar([awaits('SHUTDOWN'), replies(frame('FAILED', words))]);
    await stop(box);
    await scene.assertFailed(box, /^the guest reports: the host is \?\[2Jon fire$/);
  });

  const floods = {
    'the largest frames': [frame('STDOUT', FULL), {}],
    'single bytes': [repeated(3500, frame('STDOUT', 'x'), frame('STDERR', 'y')), {}],
    'frames that say nothing': [repeated(3000, frame('STDIN_TAKEN', number(0)), frame('STDOUT'))],
  };
  for (const [what, [frames, options = FURTHER]] of Object.entries(floods)) {
    it(`takes no more than output-limit with a flood of ${what}`, options, async () => {
      const box = await createLiar([answers('RUN'), replies(frames, ENDLESS)]);
      await box.inFlatMemory(async () => {
        const command = await box.start(['true']);
        const isCut = async () => (await home.call('GET', command.path)).command.outputTruncated;
        await until('its output is cut', isCut);
        for (let round = 0; round < 5; round++) {
          accepted(await post(box, 'extend-timeout', { duration: 1000 }));
          await bystanders.assertServed();
        }
      });
      assert.ok(scene.sessionBytes(box) < scene.OUTPUT_LIMIT + MIB / 8);
    });
  }

  it('has its console read at no more than 1 MB a second', CONTAINERS, async () => {
    const { keeper } = (await createLiar([floodsConsole(FULL)])).processes();
    const read = () => Number(readFields(`/proc/${keeper}/io`).rchar);
    const [began, earlier] = [performance.now(), read()];
    await until('the flood is read', () => read() > earlier + MIB / 4);
    const [bytes, ms] = [read() - earlier, performance.now() - began];
    assert.ok(bytes < 1024 * ms + MIB / 16, `${bytes} bytes were read in ${ms} ms`);
  });

  it("costs its keeper no more than a pipe's window, in whatever pieces", SLOW, async () => {
    const bytes = repeated(3500, frame('STDOUT', 'x'), frame('STDERR', 'y'));
    const box = await createLiar([answers('RUN'), replies(bytes, 140), answers('RUN', EXIT)]);
    const { keeper } = box.processes();
    const earlier = scene.peakMemory(keeper);
    // The daemon reads no output while it waits for more of an upload.
    const upload = home.begin('POST', `${box.path}/fs/write`, { headers: { expect: '100-continue' } });
    upload.response.catch(() => {});
    await once(upload.request, 'continue');
    assert.equal((await box.run(['true'])).status, 0);
    const growth = scene.peakMemory(keeper) - earlier;
    upload.request.destroy();
    assert.ok(growth < 4 * MIB, `the keeper grew by ${growth} bytes`);
  });

  it('fails a file call that complains without end', async () => {
    const box = await createLiar([answers('RUN'), forever(replies(frame('STDERR', FULL), 8), awaits('CREDIT'))]);
    assertError(await mkdir(box), 400, 'bad_request', /agent misbehaves/);
  });

  it('cannot keep more than 1,024 processes on the books', FURTHER, async () => {
    // Each call fails at its output, and the double never reports the exit.
    const box = await createLiar([forever(answers('RUN', frame('STDOUT', 'x')))]);
    const { keeper } = box.processes();
    const idle = openFiles(keeper).length;
    for (let count = 0; count < 1024; count += 8) {
      const calls = await Promise.all(Array.from({ length: 8 }, () => mkdir(box)));
      for (const reply of calls) assertError(reply, 400, 'bad_request', /agent misbehaves/);
    }
    for (const call of [mkdir, run]) {
      assertError(await call(box), 400, 'bad_request', /already runs 1024 commands/);
    }
    assert.ok(openFiles(keeper).length < idle + 1024 + 16);
  });

  it('holds up no call past its deletion, when it falls silent within a frame', async () => {
    const half = Buffer.concat([header('STDOUT', 100, 4), Buffer.alloc(50)]);
    const box = await createLiar([answers('RUN'), sends(half)]);
    const { keeper } = box.processes();
    const command = await box.start(['cat'], { attachStdin: true });
    const sockets = () => openFiles(keeper).filter(({ path }) => /^socket/.test(path)).length;
    accepted(await home.api('POST', `${command.path}/kill`, { signal: 9 }));
    accepted(await post(box, 'network-policy', { mode: 'deny-all' }));
    const idle = sockets();
    const terminal = await openTerminal(box, ['sh']);
    const waiting = [
      ...[run, mkdir, connect].map((call) => call(box)),
      box.read('file'),
      box.write(tar({ name: 'a', data: 'b' })),
      home.api('POST', `${command.path}/stdin`, { data: btoa('x') }),
    ];
    const logs = command.logs();
    await until('all wait for the guest', () => sockets() >= idle + waiting.length + 2);
    await bystanders.assertServed();

    await liars.pop().remove();
    for (const reply of await Promise.all(waiting)) assert.ok(reply.status >= 400, reply.text);
    assert.equal((await logs).error.code, 'sandbox_stream_closed');
    assert.equal((await terminal.done).status, undefined);
    await bystanders.assertUntouched();
  });
});
