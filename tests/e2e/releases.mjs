// Builds earlier releases from the repository's history, for the slow tests. Import this before the
// harness: a release fetches its own guest, which needs the host's network.
import { execFileSync, spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../clients/harness.mjs';

const COMMITS = {
  'the first release': '1e3cba2',
};

const { env } = process;
const run = (file, args, options) =>
  execFileSync(file, args, { cwd: ROOT, maxBuffer: 2 ** 28, ...options });

function build({ commit, dir, binary, cache }) {
  if (!fs.existsSync(binary)) {
    fs.mkdirSync(dir, { recursive: true });
    run('tar', ['-xC', dir], { input: run('git', ['archive', commit]) });
    run('meson', ['setup', 'build'], { cwd: dir });
    run('ninja', ['-C', 'build', 'sandlot'], { cwd: dir });
  }
  const home = fs.mkdtempSync(join(tmpdir(), 'sandlot-release-'));
  try {
    run(binary, ['prepare'], { env: { ...env, SANDLOT_HOME: home, SANDLOT_CACHE: cache } });
  } finally {
    fs.rmSync(home, { recursive: true });
  }
}

function reasonToSkip(commit) {
  if (env.SANDLOT_TEST_FULL !== '1') return 'slow; set SANDLOT_TEST_FULL=1';
  if (env.SANDLOT_TEST_ISOLATION === 'container') return 'it had only microVMs';
  const found = spawnSync('git', ['cat-file', '-e', commit], { cwd: ROOT }).status === 0;
  return !found && `this checkout lacks the commit ${commit}`;
}

export const RELEASES = Object.entries(COMMITS).map(([name, commit]) => {
  const dir = join(ROOT, 'build/releases', commit);
  const release = {
    name,
    commit,
    dir,
    binary: join(dir, 'build/sandlot'),
    cache: join(dir, 'cache'),
    skip: reasonToSkip(commit),
  };
  if (!release.skip && !env.SANDLOT_TEST_OUTSIDE) build(release);
  return release;
});
