// What the programs that use the JavaScript SDKs share.
import assert from 'node:assert/strict';

const checks = [];
export const check = (name, run) => checks.push({ name, run });

export const bash = (script, options) => ({ cmd: 'bash', args: ['-c', script], ...options });
export const outcome = async (done) => [done.exitCode, await done.stdout(), await done.stderr()];

/** Runs a script that must succeed, as a sandbox or as one of its users. */
export async function sh(runner, script, options) {
  const [status, stdout, stderr] = await outcome(await runner.runCommand(bash(script, options)));
  assert.equal(status, 0, stderr);
  return stdout.trim();
}

export function refused(call, status, code, message = /./) {
  return assert.rejects(call, (error) => {
    assert.deepEqual([error.response?.status, error.json?.error.code], [status, code], error);
    assert.match(error.json.error.message, message);
    return true;
  });
}

/** Prints what `reportChecks` reads. */
export async function runChecks() {
  console.log(checks.length);
  for (const { name, run } of checks) {
    let error;
    try {
      await run();
    } catch (failure) {
      error = `${failure.stack}\n${failure.text ?? ''}`;
    }
    console.log(JSON.stringify({ name, error }));
  }
}
