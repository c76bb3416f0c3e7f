// What every test of a lying guest sets up, and what it asks of the host afterwards.
import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { MIB, isAlive, openFiles, readFields, until, walk } from '../harness.mjs';
import { takeOver } from './script.mjs';

export const OUTPUT_LIMIT = 2 * MIB;
export const SETTINGS = { 'output-limit': '2M' };
export const PORT = 3000;

export const peakMemory = (pid) => parseInt(readFields(`/proc/${pid}/status`).VmHWM) * 1024;

/** A sandbox whose agent plays `steps`. Its next command or connection gets channel 4. */
export async function createLiar(home, steps, config) {
  const box = await home.create({ ports: [PORT], ...config });
  await box.sh('echo synced >file; sync -f .');
  await takeOver(box, steps);
  return box;
}

/** The bytes of a session's records and logs. */
export function sessionBytes(box) {
  const files = walk(join(box.home.state, 'sessions', box.session.id));
  return files.reduce((sum, { path }) => sum + statSync(path).size, 0);
}

export async function assertFailed(box, detail) {
  const processes = Object.values(box.processes() ?? {}).filter(Number.isInteger);
  const session = await box.untilEnded();
  assert.deepEqual([session.status, session.stopReason], ['failed', 'error']);
  assert.match(session.stopDetail, detail);
  await until('its processes are gone', () => !processes.some(isAlive));
}

/** A neighbour that was busy all along, and a daemon that is as it was. */
export async function watchBystanders(home) {
  const neighbour = await home.create();
  const echo = await neighbour.start(['cat'], { attachStdin: true });
  const daemon = home.daemon();
  const held = () => openFiles(daemon).filter(({ path }) => !path.includes('sandlot.db')).length;
  const [memory, descriptors] = [peakMemory(daemon), held()];
  let rounds = 0;
  const assertServed = async () => {
    const line = `round ${++rounds}\n`;
    await home.call('POST', `${echo.path}/stdin`, { data: btoa(line) });
    await echo.untilSaid(line);
  };
  return {
    assertServed,
    async assertUntouched() {
      await assertServed();
      assert.equal(home.daemon(), daemon);
      const growth = peakMemory(daemon) - memory;
      assert.ok(growth < 32 * MIB, `the daemon grew by ${growth} bytes`);
      await until('the daemon has no more descriptors than before', () => held() <= descriptors);
    },
  };
}
