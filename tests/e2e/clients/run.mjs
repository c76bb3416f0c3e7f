// Runs the official clients as a user would, after `eval "$(sandlot env)"`, but on loopback only.
import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { GUARDS, ROOT } from '../../clients/harness.mjs';

export const here = (name) => join(ROOT, 'tests/e2e/clients', name);

/** Starts a program under `sandlot env`. See `launch` for the options and the result. */
export function launchClient(home, argv, { glue = true, ...options } = {}) {
  const guard = `--require ${JSON.stringify(join(GUARDS, 'loopback-only.cjs'))}`;
  // A proxy on loopback would lead past the guards.
  const proxies = Object.keys(home.env).filter((name) => /_proxy$/i.test(name));
  const env = {
    ...Object.fromEntries(proxies.map((name) => [name, undefined])),
    NODE_OPTIONS: guard,
    PYTHONPATH: GUARDS,
    PYTHONDONTWRITEBYTECODE: '1',
    TMPDIR: home.dir,
  };
  const restore = glue ? [] : ['env', `NODE_OPTIONS=${guard}`, `PYTHONPATH=${GUARDS}`];
  const shell = ['bash', '-c', 'eval "$(sandlot env)" && exec "$@"', '-'];
  return home.launch([...shell, ...restore, ...argv], { env, ...options });
}

/** Makes a project that has the SDK as `@vercel/sandbox`, and copies a program into it. */
export function makeProject(home, sdk, program) {
  const project = join(home.dir, `project-${sdk.package}`);
  const installed = join(project, 'node_modules/@vercel/sandbox');
  if (mkdirSync(dirname(installed), { recursive: true })) {
    symlinkSync(join(ROOT, 'node_modules', sdk.package), installed);
  }
  for (const name of [program, 'checks.mjs']) copyFileSync(here(name), join(project, name));
  return project;
}

/** Reports a program's checks as subtests. It prints their number, then a JSON line for each. */
export async function reportChecks(t, { status, stdout, stderr }) {
  const [planned, ...checks] = stdout.split('\n').filter(Boolean).map(JSON.parse);
  for (const { name, error } of checks) {
    await t.test(name, () => assert.ok(!error, error));
  }
  assert.equal(status, 0, stderr);
  assert.ok(planned > 0, 'the program has no checks');
  assert.equal(checks.length, planned, stderr);
}
