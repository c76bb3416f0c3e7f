// Clones a project and installs its dependencies, then closes the network and runs its tests.
import { basename } from 'node:path';
import { Sandbox } from '@vercel/sandbox';

const [repository = '', registry = ''] = process.argv.slice(2);
if (![repository, registry].every((url) => url.startsWith('https://'))) {
  console.error('usage: node install-then-lock.mjs https://REPOSITORY https://NPM-REGISTRY');
  process.exit(2);
}

const sandbox = await Sandbox.create({
  source: { type: 'git', url: repository, depth: 1 },
  // Add any other host that the install needs. 'allow-all' opens the whole internet.
  networkPolicy: { allow: [new URL(repository).hostname, new URL(registry).hostname] },
  timeout: 30 * 60_000,
  persistent: false,
});

/** @param {string[]} args */
async function npm(...args) {
  const { exitCode } = await sandbox.runCommand({
    cmd: 'npm',
    args,
    cwd: basename(repository, '.git'),
    stdout: process.stdout,
    stderr: process.stderr,
  });
  return exitCode;
}

try {
  const status = await npm('install', '--no-audit', '--registry', registry);
  if (status !== 0) throw new Error(`npm install failed with status ${status}`);

  // In force when it returns, also for connections that an install script left open.
  await sandbox.update({ networkPolicy: 'deny-all' });
  console.log('The network is closed');

  process.exitCode = await npm('test');
} finally {
  await sandbox.delete();
}
