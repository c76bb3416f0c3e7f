// Scripts for liar.c, and the two ways of putting it in the agent's place. When a script ends, the
// double neither reads nor writes any more.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../clients/harness.mjs';
import { SCRATCH, accepted, succeeded } from '../harness.mjs';
import { tar } from '../wire.mjs';

const NAMES = `SETUP PRELOAD REFRESH MOUNT PARK WAKE SHUTDOWN MOUNT_DRIVE FLUSH FREEZE THAW BEGIN_TRIAL
  END_TRIAL RUN STDIN STDIN_CLOSE SIGNAL CREDIT RESIZE HANG_UP READY DONE FAILED STDOUT STDERR
  STDIN_TAKEN STDIN_BROKEN EXITED CONNECT STDOUT_CLOSED`.split(/\s+/);
const typeOf = (name) => (NAMES.includes(name) ? NAMES.indexOf(name) + 1 : assert.fail(name));
const [END, AWAIT, SEND, REPLY, GO_BACK, PASS, SHOUT] = Array(7).keys();
const NOTHING = Buffer.alloc(0);

export const ENDLESS = 0;

export function number(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

export const header = (type, length, channel) =>
  Buffer.concat([number(typeOf(type) * 2 ** 24 + length), number(channel)]);

export const frame = (type, payload = NOTHING, channel = 0) =>
  Buffer.concat([header(type, payload.length, channel), Buffer.from(payload)]);

export const repeated = (count, ...parts) => Buffer.concat(Array(count).fill(parts).flat());

const step = (operation, value, data = NOTHING) =>
  Buffer.concat([Buffer.from(Uint32Array.of(operation, value, data.length).buffer), data]);

/** Reads up to a frame of that type. */
export const awaits = (type) => step(AWAIT, typeOf(type));
export const sends = (bytes, times = 1) => step(SEND, times, bytes);
/** Sends frames on the channel of the one that was awaited last. */
export const replies = (frames, times = 1) => step(REPLY, times, frames);
export const answers = (type, ...frames) =>
  Buffer.concat([awaits(type), replies(Buffer.concat([frame('DONE'), ...frames]))]);
export const forever = (...steps) =>
  Buffer.concat([...steps, step(GO_BACK, Buffer.concat(steps).length)]);
/** Sends `delay`, which is to keep the reader busy, and then `bytes` with a lingering socket. */
export const passesSocket = (delay, bytes) =>
  step(PASS, delay.length, Buffer.concat([delay, bytes]));
export const floodsConsole = (bytes) => step(SHOUT, 0, bytes);

function compile() {
  const dir = fs.mkdtempSync(join(SCRATCH, 'sandlot-liar-'));
  try {
    const [source, output] = [join(ROOT, 'tests/e2e/liar/liar.c'), join(dir, 'liar')];
    execFileSync('gcc', ['-O1', '-static', '-s', '-Wl,--gc-sections', '-o', output, source]);
    return fs.readFileSync(output);
  } finally {
    fs.rmSync(dir, { recursive: true });
  }
}

const PROGRAM = compile();

function withScript(steps, size = 0) {
  const script = Buffer.concat([...steps, step(END, 0)]);
  const tail = Buffer.concat([script, number(script.length).reverse()]);
  const padding = Buffer.alloc(size && size - PROGRAM.length - tail.length);
  return Buffer.concat([PROGRAM, padding, tail]);
}

/** Guest root replaces the agent of a session that has run one command. */
export async function takeOver(box, steps) {
  // The upload has channel 2, and this command 3. It is the double that reports its exit.
  const data = withScript([sends(frame('EXITED', number(0), 3)), ...steps]);
  accepted(await box.write(tar({ name: 'liar', mode: 0o755, data }), { 'x-cwd': '/tmp' }));
  succeeded(await box.run(['/tmp/liar'], { sudo: true }));
}

/** A copy of the program `binary`, with the double where the agent was embedded. */
export function withLyingAgent(binary, steps) {
  const [copy, agent] = [binary, join(ROOT, 'build/guest/sandlot-agent')].map((path) =>
    fs.readFileSync(path),
  );
  assert.ok(copy.includes(agent), `${binary} has another agent`);
  withScript(steps, agent.length).copy(copy, copy.indexOf(agent));
  return copy;
}
