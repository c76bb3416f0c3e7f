// Programs that the default image lacks. A guest here has no mirror, and would take minutes to
// decompress packages, so the host fetches and unpacks them once. That needs the host's network:
// import this before the harness, which takes it away.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';

const { env } = process;
const PACKAGES = ['docker.io', 'docker-cli', 'docker-buildx', 'bindfs', 'wireguard-tools'];
const SCRIPT = fileURLToPath(new URL('fetch-debs.sh', import.meta.url));
const FOLDER = resolve(
  env.XDG_CACHE_HOME || join(homedir(), '.cache'),
  'sandlot-test-debs',
  createHash('sha256').update(`${PACKAGES}`).digest('hex').slice(0, 16),
);

if (env.SANDLOT_TEST_FULL === '1' && !fs.existsSync(FOLDER)) {
  const draft = `${FOLDER}.draft`;
  fs.rmSync(draft, { recursive: true, force: true });
  fs.mkdirSync(draft, { recursive: true });
  execFileSync(SCRIPT, [draft, ...PACKAGES], { stdio: ['ignore', 'ignore', 'inherit'] });
  fs.renameSync(draft, FOLDER);
}

/** Puts the files of the packages in their places, but for those that the guest has. */
export async function installDebs(box) {
  const present = (await box.sh("dpkg-query -Wf '${Package}\\n'")).split('\n');
  const missing = fs.readdirSync(FOLDER).filter((tar) => !present.includes(basename(tar, '.tar')));
  for (const tar of missing) {
    const headers = { 'content-type': 'application/x-tar', 'x-cwd': '/tmp/debs' };
    const { request, response } = box.home.begin('POST', `${box.path}/fs/write`, { headers });
    await pipeline(fs.createReadStream(join(FOLDER, tar)), request);
    const { statusCode } = (await response).resume();
    if (statusCode !== 200) throw new Error(`the upload of ${tar} got ${statusCode}`);
  }
  // After the copy comes what the packages' own scripts would have done.
  await box.sudo(`chown -hR 0:0 /tmp/debs; cp -rlP /tmp/debs/{etc,usr} /; rm -r /tmp/debs
    for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi /usr/sbin/$name; done
    chmod u+s /usr/bin/fusermount3; groupadd --system docker; usermod -aG docker ubuntu`);
}
