// Holds processes at a chosen step of their work, from outside. See fixtures/tripwire.c.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fixture, launch, succeeded } from '../harness.mjs';

/**
 * Runs `action` while `pids` are traced, and their new `children` if that is set. If they come to
 * more than `allowed` steps before it ends, they are held while `interfere` runs, with the name of
 * the next step. Returns the action's result.
 */
export async function withTripwire(home, { pids, children, allowed }, action, interfere) {
  const program = join(home.dir, 'tripwire');
  if (!existsSync(program)) {
    succeeded(await launch(['gcc', '-O2', '-o', program, fixture('tripwire.c')]).done);
  }
  const args = [allowed, children ? 'with-children' : 'alone', ...pids];
  const { child, done } = launch([program, ...args.map(String)]);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  let acting;
  try {
    if ((await lines.next()).done) assert.fail((await done).stderr);
    acting = action();
    const step = await Promise.race([lines.next(), acting.then(() => ({ done: true }))]);
    if (!step.done) await interfere(step.value);
  } finally {
    child.kill('SIGKILL');
    await done;
  }
  return acting;
}
