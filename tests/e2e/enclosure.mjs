// Sandboxes have a network unless told otherwise, and no test's may be the real one. So each test
// file starts itself again in network, mount and PID namespaces of its own, where there is only
// loopback. They have no names: when the file's process ends, so does all that is in them.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { readlinkSync } from 'node:fs';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';

const { env } = process;
const SCRIPT = fileURLToPath(new URL('enclose.sh', import.meta.url));
const IS_ROOT = process.geteuid() === 0;
const UNSHARE = [
  'unshare',
  ...(IS_ROOT ? [] : ['--map-current-user', '--keep-caps']),
  ...['--net', '--mount-proc', '--pid', '--kill-child'],
];

/** Goes before a program that must not inherit what an ordinary user may do in the namespaces. */
export const AS_USER = IS_ROOT ? [] : ['setpriv', '--inh-caps=-all', '--ambient-caps=-all'];

const namespaces = () => ['net', 'mnt'].map((kind) => readlinkSync(`/proc/self/ns/${kind}`));
const run = ([file, ...args], options) => spawnSync(file, args, options);

export const ip = (...args) => execFileSync('ip', args, { encoding: 'utf8' });

/** Asserts that these are not the host's namespaces, and that routes lead only to `devices`. */
export function assertEnclosed(devices = []) {
  const outside = env.SANDLOT_TEST_OUTSIDE.split(' ');
  for (const name of namespaces()) assert.ok(!outside.includes(name), `${name} is the host's`);
  for (const family of ['-4', '-6']) {
    for (const route of JSON.parse(ip('-json', family, 'route', 'show', 'table', 'all'))) {
      const isInside = ['lo', ...devices].includes(route.dev) && !route.gateway;
      assert.ok(isInside, `there is a route out: ${JSON.stringify(route)}`);
    }
  }
}

/** Returns only inside the namespaces. `prepare` runs before, and has the host's network. */
export async function enclose(prepare) {
  if (env.SANDLOT_TEST_OUTSIDE) return assertEnclosed();

  const trial = run([...UNSHARE, SCRIPT, 'true'], { encoding: 'utf8' });
  if (trial.status !== 0) {
    const why = `cannot make namespaces: ${trial.error?.message ?? trial.stderr.trim()}`;
    assert.ok(!env.CI, why);
    test(process.argv[1], { skip: why });
    // The report is written when there is nothing more to do.
    await new Promise(() => process.once('beforeExit', () => setImmediate(process.exit, 0)));
  }

  await prepare();
  const kept = Object.entries(env).filter(([name]) => !/_proxy$/i.test(name));
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const { status } = run(['setpriv', '--pdeathsig=KILL', ...UNSHARE, SCRIPT, ...again], {
    stdio: 'inherit',
    env: {
      ...Object.fromEntries(kept),
      PATH: `${env.PATH}:/usr/sbin:/sbin`,
      SANDLOT_TEST_OUTSIDE: namespaces().join(' '),
    },
  });
  process.exit(status ?? 1);
}
