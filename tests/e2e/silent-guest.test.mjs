// A double for the agent falls silent at each stage, and the host gives up on it. These wait out the
// real deadlines, so they run side by side.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { before, describe, it } from 'node:test';
import {
  CACHE,
  IN_CONTAINERS,
  PATIENCE_MS,
  SLOW,
  accepted,
  assertError,
  describeHome,
  ownHome,
} from './harness.mjs';
import * as scene from './liar/scene.mjs';
import {
  ENDLESS,
  answers,
  awaits,
  frame,
  header,
  number,
  repeated,
  replies,
  sends,
  withLyingAgent,
} from './liar/script.mjs';
import { urlsOf, visit } from './visitor.mjs';

const post = (box, route, body) =>
  box.home.api('POST', `${box.path}/${route}`, body, { patience: 2 * PATIENCE_MS });
const seal = (box) => post(box, 'snapshot', { live: true });
const UNRESPONSIVE = [400, 'sandbox_unresponsive'];
const LATE = /the guest did not shut down in time/;

function defineRunning(home) {
  const createLiar = (t, steps, config) =>
    scene.createLiar(home, steps, config).then((box) => (t.after(() => box.remove()), box));

  it('at the start of a command', async (t) => {
    const box = await createLiar(t, [awaits('RUN'), sends(header('DONE', 0, 4).subarray(0, 4))]);
    assertError(await post(box, 'cmd', { command: 'true' }), ...UNRESPONSIVE, /did not start/);
  });

  it('at its input', async (t) => {
    const box = await createLiar(t, [answers('RUN')]);
    const { id } = await box.start(['cat'], { attachStdin: true });
    const reply = await post(box, `cmd/${id}/stdin`, { data: btoa('x') });
    assert.deepEqual([reply.status, reply.body.error.code], [504, 'command_stdin_timeout']);
  });

  it('in a file call', async (t) => {
    const box = await createLiar(t, [answers('RUN', frame('STDERR', 'wait'))]);
    assertError(await post(box, 'fs/mkdir', { path: 'a' }), ...UNRESPONSIVE, /stopped answering/);
  });

  it('at a port', async (t) => {
    const reply = await visit((await urlsOf(await createLiar(t, [])))[scene.PORT]);
    assert.equal(reply.status, 504);
    assert.match(reply.text, /did not accept in time/);
  });

  it('at a flush', async (t) => {
    assertError(await seal(await createLiar(t, [])), ...UNRESPONSIVE, /did not flush/);
  });

  it('at a freeze', async (t) => {
    const box = await createLiar(t, [answers('FLUSH')]);
    assertError(await seal(box), ...UNRESPONSIVE, /did not flush/);
  });

  it('at a thaw, which costs no snapshot', async (t) => {
    const box = await createLiar(t, [answers('FLUSH'), answers('FREEZE')]);
    const { snapshot } = accepted(await seal(box));
    const restored = await home.create({ source: { type: 'snapshot', snapshotId: snapshot.id } });
    assert.equal(await restored.sh('cat file'), 'synced');
    await restored.remove();
  });

  it('at a stop, and resumes with its files', async (t) => {
    const box = await createLiar(t, []);
    await post(box, 'stop');
    await scene.assertFailed(box, LATE);
    await box.resume();
    assert.equal(await box.sh('cat file'), 'synced');
  });

  it('at its timeout, behind a flood', async (t) => {
    const flood = repeated(5000, frame('STDIN_TAKEN', number(0)));
    const box = await createLiar(t, [answers('RUN'), replies(flood, ENDLESS)], { timeout: 60_000 });
    await box.start(['true']);
    await scene.assertFailed(box, LATE);
  });
}

describeHome(
  'a guest that falls silent',
  scene.SETTINGS,
  (home) => {
    let bystanders;
    before(async () => {
      bystanders = await scene.watchBystanders(home);
    });
    describe('is given up on', { concurrency: true }, () => defineRunning(home));
    it('has disturbed nobody', () => bystanders.assertUntouched());

    it('is ended once 64 MB wait for it', async () => {
      const box = await scene.createLiar(home, []);
      const body = { command: 'true', args: Array(8).fill('x'.repeat(120_000)) };
      // One project's share of bodies would not hold them all.
      const senders = [box, { home: home.admin, path: box.path }];
      const calls = Array.from({ length: 80 }, (_, i) => post(senders[i % 2], 'cmd', body));
      await scene.assertFailed(box, /agent stopped reading/);
      for (const reply of await Promise.all(calls)) assert.ok(reply.status >= 400, reply.text);
      await bystanders.assertServed();
    });
  },
  SLOW,
);

describe('an agent that lies before any command has run', { ...SLOW, concurrency: true }, () => {
  const HELLO = sends(frame('READY'));
  const TEMPLATE = [
    ...[answers('PRELOAD'), answers('PARK'), answers('MOUNT')],
    ...[answers('RUN', frame('EXITED', number(0))), answers('PARK')],
  ];
  const untilClaim = [HELLO, answers('SETUP'), ...(IN_CONTAINERS ? [answers('MOUNT')] : TEMPLATE)];
  const flood = sends(repeated(1000, frame('STDOUT')), ENDLESS);
  const lies = {
    'no hello': [[], /did not answer in time/],
    'a huge hello': [[sends(header('READY', 0xffffff, 0))], /broke the protocol/],
    'no answer to its claim': [untilClaim, /did not answer in time/],
    'a flood for its claim': [[...untilClaim, awaits('REFRESH'), flood], /broke the protocol/],
  };
  for (const [what, [steps, message]] of Object.entries(lies)) {
    it(`fails the start, and leaves nothing, with ${what}`, async (t) => {
      const home = await ownHome(t);
      const program = withLyingAgent(home.binary, steps);
      fs.unlinkSync(home.binary);
      fs.writeFileSync(home.binary, program, { mode: 0o755 });
      // Its templates must not push honest ones out.
      home.env.SANDLOT_CACHE = fs.mkdtempSync(join(home.dir, 'cache-'));
      for (const name of fs.readdirSync(CACHE).filter((each) => each !== 'templates')) {
        fs.symlinkSync(join(CACHE, name), join(home.env.SANDLOT_CACHE, name));
      }

      const { status, stderr } = await home.cli(['run', '--', 'true']);
      assert.equal(status, 125, stderr);
      assert.match(stderr, message);
      assert.deepEqual([home.machines(), home.traces().files], [[], []]);
    });
  }
});
