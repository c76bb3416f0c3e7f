// Child processes, and what the host's /proc and /sys show. Nothing here knows of Sandlot.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync, readSync, readdirSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

/** How many times longer things take where these tests run. */
export const SLOWDOWN = Number(process.env.SANDLOT_TEST_SLOWDOWN ?? 1);

/** Far more than anything needs, so that only a hang reaches it. */
export const PATIENCE_MS = 180_000 * SLOWDOWN;

/** Polls until `probe` gives something truthy, and returns that. */
export async function until(what, probe, patience = PATIENCE_MS, pause = 50) {
  for (const deadline = Date.now() + patience; Date.now() < deadline; await sleep(pause)) {
    const found = await probe();
    if (found) return found;
  }
  assert.fail(`gave up waiting until ${what}`);
}

/**
 * Starts a program. `done` gives its status (or signal) and output, and `says` waits for output.
 * Its stdin is /dev/null, unless there is `input`, or `stdin` is 'pipe'.
 */
export function launch([file, ...args], { input, stdin = 'ignore', ...options } = {}) {
  const child = spawn(file, args, {
    stdio: [input === undefined ? stdin : 'pipe', 'pipe', 'pipe'],
    timeout: PATIENCE_MS,
    killSignal: 'SIGKILL',
    ...options,
  });
  const chunks = { stdout: [], stderr: [] };
  const read = (stream) => Buffer.concat(chunks[stream]);
  for (const stream of Object.keys(chunks))
    child[stream].on('data', (chunk) => chunks[stream].push(chunk));
  // A program need not read all of its input.
  child.stdin?.on('error', () => {});
  if (input !== undefined) child.stdin.end(input);

  let ended = false;
  const done = new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => {
      ended = true;
      const bytes = read('stdout');
      resolve({ status: code ?? signal, stdout: `${bytes}`, stderr: `${read('stderr')}`, bytes });
    });
  });
  const says = (pattern, stream = 'stdout') =>
    until(`${file} prints ${pattern}`, () => {
      const match = `${read(stream)}`.match(pattern);
      assert.ok(match || !ended, `${file} ended without printing ${pattern}: ${read('stderr')}`);
      return match;
    });
  return { child, done, says };
}

/** Asserts that a program succeeded, and returns its trimmed output. */
export function succeeded({ status, stdout, stderr, error }) {
  assert.equal(status, 0, `status ${status}: ${stderr}${error?.message ?? ''}${stdout}`);
  return stdout.trim();
}

/** For what can vanish, or belong to another user, while we look at it. */
export function unlessGone(read, fallback) {
  try {
    return read();
  } catch (error) {
    if (['ENOENT', 'ENODEV', 'ESRCH', 'EACCES', 'EPERM'].includes(error.code)) return fallback;
    throw error;
  }
}

/** Parses a file of `Name: value` lines, such as /proc/PID/status. */
export function readFields(path) {
  const lines = readFileSync(path, 'utf8').matchAll(/^(\w+):\s*?(.*)$/gm);
  return Object.fromEntries([...lines].map(([, name, value]) => [name, value.trim()]));
}

export function openFiles(pid) {
  const dir = `/proc/${pid}/fd`;
  return unlessGone(() => readdirSync(dir), [])
    .map((fd) => ({ fd, path: unlessGone(() => readlinkSync(join(dir, fd))) }))
    .filter(({ path }) => path);
}

export function isWritable(pid, fd) {
  return (parseInt(readFields(`/proc/${pid}/fdinfo/${fd}`).flags, 8) & 3) !== 0;
}

export function holdsLock(pid, file) {
  const isLocked = (fd) => unlessGone(() => readFields(`/proc/${pid}/fdinfo/${fd}`).lock);
  return openFiles(pid).some(({ fd, path }) => path === file && isLocked(fd));
}

/** A process shows as a zombie once its first thread has ended. The last one closes its files. */
export function isAlive(pid) {
  const status = unlessGone(() => readFields(`/proc/${pid}/status`));
  return status !== undefined && (!/^[ZX]/.test(status.State) || status.Threads > 1);
}

function otherProcesses() {
  const inspect = (pid) => {
    const paths = [readlinkSync(`/proc/${pid}/cwd`), ...openFiles(pid).map(({ path }) => path)];
    const argv = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0').slice(0, -1);
    return [{ pid, parent: Number(readFields(`/proc/${pid}/status`).PPid), argv, paths }];
  };
  const pids = readdirSync('/proc').map(Number);
  const others = pids.filter((pid) => pid && pid !== process.pid);
  return others.flatMap((pid) => unlessGone(() => inspect(pid), []));
}

/** The other processes that work in `dir` or have a file in it open. */
export function processesUsing(dir) {
  return otherProcesses().filter(({ paths }) => paths.some((path) => path.startsWith(`${dir}/`)));
}

export function childrenOf(pid) {
  return otherProcesses().filter(({ parent }) => parent === pid);
}

export async function killAndWait(pid) {
  unlessGone(() => process.kill(pid, 'SIGKILL'));
  await until(`process ${pid} is gone`, () => !isAlive(pid));
}

export function mountsOf(pid) {
  const lines = readFileSync(`/proc/${pid}/mountinfo`, 'utf8').trim().split('\n');
  return lines.map((line) => {
    const [, , , root, target, options] = line.split(' ');
    return { root, target, options: options.split(',') };
  });
}

/**
 * The attached loop devices. An `id` stands for one attachment, and never comes again. One
 * `isShared` while somebody holds the lock on a file's byte of that number.
 */
export function loopDevices() {
  const locks = readFileSync('/proc/locks', 'utf8');
  const inspect = (name) => {
    const read = (path) => readFileSync(`/sys/block/${name}/${path}`, 'utf8').trim();
    const number = name.slice('loop'.length);
    const isShared = RegExp(`OFDLCK .* ${number} ${number}$`, 'm').test(locks);
    const [id, file] = [read('diskseq'), read('loop/backing_file')];
    return [{ path: `/dev/${name}`, id, file, isShared }];
  };
  const names = readdirSync('/sys/block').filter((name) => name.startsWith('loop'));
  return names.flatMap((name) => unlessGone(() => inspect(name), [])).filter(({ file }) => file);
}

/** Every path below `dir`, each folder before its content. Links are not followed. */
export function walk(dir) {
  return unlessGone(() => readdirSync(dir, { withFileTypes: true }), []).flatMap((entry) => {
    const path = join(dir, entry.name);
    return [{ path, entry }, ...(entry.isDirectory() ? walk(path) : [])];
  });
}

/** Which of `texts` are in the memory that a process has written. */
export function findInMemory(pid, texts) {
  const PAGE = 4096;
  const [memory, pagemap] = ['mem', 'pagemap'].map((name) => openSync(`/proc/${pid}/${name}`));
  const read = (fd, position, length) => {
    const bytes = Buffer.alloc(length);
    return bytes.subarray(0, readSync(fd, bytes, 0, length, position));
  };
  const found = new Set();
  const writable = readFileSync(`/proc/${pid}/maps`, 'utf8').matchAll(/^(\w+)-(\w+) rw/gm);
  for (const [, ...bounds] of writable) {
    const [first, end] = bounds.map((address) => parseInt(address, 16) / PAGE);
    // A sanitizer's shadow, which has none of the program's bytes.
    if ((end - first) * PAGE > 2 ** 36) continue;
    const entries = read(pagemap, first * 8, (end - first) * 8);
    // Present or swapped, and not a file's. To read any other page would bring it in.
    const isWritten = (page) => entries[page * 8 + 7] & 0xc0 && !(entries[page * 8 + 7] & 0x20);
    for (let page = 0; page < end - first; page++) {
      const start = page;
      while (isWritten(page)) page++;
      if (page === start) continue;
      const bytes = read(memory, (first + start) * PAGE, (page - start) * PAGE);
      for (const text of texts) if (bytes.includes(text)) found.add(text);
    }
  }
  [memory, pagemap].forEach((fd) => closeSync(fd));
  return texts.filter((text) => found.has(text));
}
