// The files that a history changes, in a guest and in the model alike.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { UNKNOWN } from './model.mjs';

// The first two come with the image, so that removing them leaves whiteouts.
const PATHS = ['/etc/issue', '/etc/issue.net', '/srv/a', '/srv/b', '/srv/c', '/srv/d', '/srv/e'];
// Around a block and a cluster.
const SIZES = [1, 4096, 5000, 65_536, 70_000, 300_000];
const SUMS = `md5sum ${PATHS.join(' ')} 2>/dev/null || true`;

const md5 = (content) => createHash('md5').update(content).digest('hex');

async function fetchFile(box, path) {
  const reply = await box.read(path);
  assert.ok([200, 404].includes(reply.status), reply.text);
  return reply.status === 200 ? reply.bytes : null;
}

export const unknownFiles = () => new Map(PATHS.map((path) => [path, UNKNOWN]));

/** Runs `script`, and asserts that the guest then has `files`. It fills in those that are UNKNOWN. */
export async function assertFiles(box, files, script = '') {
  const found = await box.sudo(`${script}\n${SUMS}`);
  for (const [path, content] of files) {
    if (content === UNKNOWN) files.set(path, await fetchFile(box, path));
  }
  const present = [...files].filter(([, content]) => content);
  assert.equal(found, present.map(([path, content]) => `${md5(content)}  ${path}`).join('\n'));
}

/** A random change: its script, and what it leaves at each path that it touches. */
export function anyChange(chance, files) {
  const [path, other] = chance.shuffled(PATHS);
  const [old, size, word] = [files.get(path), chance.pick(SIZES), chance.below(1e9)];
  const [data, source] = [Buffer.alloc(size, `${word}\n`), `head -c ${size} <(yes ${word})`];
  const kind = old ? chance.pick(['replace', 'patch', 'patch', 'move', 'remove']) : 'replace';
  if (kind === 'replace') return { script: `${source} >${path}`, leaves: { [path]: data } };
  if (kind === 'remove') return { script: `rm ${path}`, leaves: { [path]: null } };
  if (kind === 'move') {
    return { script: `mv ${path} ${other}`, leaves: { [path]: null, [other]: old } };
  }
  const at = chance.below(old.length + 1);
  return {
    script: `${source} | dd of=${path} bs=64K seek=${at} oflag=seek_bytes conv=notrunc`,
    leaves: { [path]: Buffer.concat([old.subarray(0, at), data, old.subarray(at + size)]) },
  };
}
