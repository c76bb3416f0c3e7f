// Asks probe.c, and the host's /proc, for all that a jail leaves within reach.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { createInterface } from 'node:readline';
import { mountsOf, openFiles, readFields } from '../host.mjs';

const LIBRARIES = /^(\/usr)?\/lib(64|\/x86_64-linux-gnu)(\/|$)|^\/etc\/ld\.so\.cache$/;
const ALL_BITS = 2n ** 64n - 1n;
const BITS = Array.from({ length: 32 }, (_, bit) => 2 ** bit);
/** The kernel keeps uretprobe and uprobe from every filter. They only serve its own tracing. */
const UNFILTERED = [335, 336];

const macros = execFileSync('gcc', ['-E', '-dM', '-include', 'asm/unistd.h', '-'], { input: '' });
const CALLS = Object.fromEntries(
  [...`${macros}`.matchAll(/__NR_(\w+) (\d+)$/gm)].map(([, name, number]) => [name, +number]),
);

const range = (first, count) => Array.from({ length: count }, (_, i) => first + i);
const nameIn = (names, value) => Object.keys(names).find((name) => names[name] === value) ?? value;

/** A conversation with the probe. */
export class Probe {
  constructor(socket) {
    this.socket = socket;
    this.lines = createInterface({ input: socket })[Symbol.asyncIterator]();
  }

  async hear() {
    const { value, done } = await this.lines.next();
    assert.ok(!done, 'the probe has died');
    return value;
  }

  async askAll(questions) {
    this.socket.write(questions.map((question) => `${question}\n`).join(''));
    const answers = [];
    while (answers.length < questions.length) answers.push(await this.hear());
    return answers;
  }

  async ask(question) {
    return (await this.askAll([question]))[0];
  }
}

const call = (number, lists, others = 0) =>
  `call ${number} ${range(0, 5).map((at) => lists[at] ?? others).join(' ')}`;

/** The calls that are let through whatever their arguments, and those that are with some. */
async function surveyCalls(probe) {
  const values = `0-63,${BITS.slice(6)}`;
  const found = { always: [], sometimes: [] };
  for (const number of range(0, 1024).filter((each) => !UNFILTERED.includes(each))) {
    // No call has so high a number yet.
    const positions = number < 512 ? range(0, 5) : [0];
    const questions = [0, 1, ALL_BITS].flatMap((others) =>
      positions.map((at) => call(number, { [at]: number < 512 ? values : 0 }, others)),
    );
    const verdicts = (await probe.askAll(questions)).join('');
    assert.match(verdicts, /^[y0.]+$/);
    if (!/[y0]/.test(verdicts)) continue;
    found[/[0.]/.test(verdicts) ? 'sometimes' : 'always'].push(`${nameIn(CALLS, number)}`);
  }
  return found;
}

const [O_CREAT, O_NONBLOCK, O_CLOEXEC, CLONE_THREAD] = [0o100, 0o4000, 0o2000000, 0x10000];
const OPENS = {
  read: 0,
  write: 1,
  create: 1 | O_CREAT,
  both: 2,
  'both+cloexec': 2 | O_CLOEXEC,
  'read+nonblock': O_NONBLOCK,
  'both+nonblock': 2 | O_NONBLOCK,
};
const CLONE_NAMES = { 17: 'ns', 25: 'cgroup', 26: 'uts', 27: 'ipc', 28: 'user', 29: 'pid', 30: 'net' };
/** Of each ioctl's upper half: no argument, and ints and longs that go in, out, or both ways. */
const IOCTL_SHAPES = [0, ...[1, 2, 3].flatMap((way) => [4, 8].map((size) => way * 2 ** 14 + size))];

/** For each call: which argument is swept, over which ranges or else only over the named values. */
const SWEEPS = {
  ioctl: {
    at: 1,
    ranges: IOCTL_SHAPES.map((shape) => [shape * 2 ** 16, 2 ** 16]),
    names: {
      FIONREAD: 0x541b,
      FIONBIO: 0x5421,
      SIOCOUTQNSD: 0x894b,
      TUNSETIFF: 0x400454ca,
      TUNGETFEATURES: 0x800454cf,
      TUNSETOFFLOAD: 0x400454d0,
      TUNGETIFF: 0x800454d2,
      TUNSETSNDBUF: 0x400454d4,
      TUNGETVNETHDRSZ: 0x800454d7,
      TUNSETVNETHDRSZ: 0x400454d8,
    },
    group: (value) => ((value >>> 8) & 0xff) === 0xae && 'KVM',
  },
  fcntl: {
    at: 1,
    ranges: [[0, 2048]],
    names: {
      F_DUPFD: 0,
      F_GETFD: 1,
      F_SETFD: 2,
      F_GETFL: 3,
      F_SETFL: 4,
      F_DUPFD_CLOEXEC: 1030,
      F_SETPIPE_SZ: 1031,
      F_ADD_SEALS: 1033,
    },
  },
  prctl: {
    at: 0,
    ranges: [[0, 256]],
    names: { SET_NAME: 15, SET_TIMERSLACK: 29, SET_NO_NEW_PRIVS: 38 },
  },
  madvise: {
    at: 2,
    ranges: [[0, 256]],
    names: { DONTNEED: 4, DONTFORK: 10, HUGEPAGE: 14, DONTDUMP: 16 },
  },
  fallocate: { at: 1, ranges: [[0, 256]], names: { allocate: 0, punch: 3, zero: 16 } },
  socket: { at: 0, ranges: [[0, 256]], names: { AF_UNIX: 1 } },
  seccomp: { at: 0, ranges: [[0, 256]], names: { SET_MODE_FILTER: 1 } },
  sched_setscheduler: { at: 1, ranges: [[0, 256]], names: { OTHER: 0, BATCH: 3 } },
  prlimit64: { at: 2, names: { get: 0, set: 4096, 'set-high': 2 ** 32 } },
  sendto: { at: 4, names: { connected: 0, addressed: 4096, 'addressed-high': 2 ** 32 } },
  open: { at: 1, names: OPENS },
  openat: { at: 2, names: OPENS },
  clone: {
    at: 0,
    names: {
      process: 17,
      vfork: 0x4111,
      thread: CLONE_THREAD,
      ...Object.fromEntries(
        Object.entries(CLONE_NAMES).flatMap(([bit, name]) => [
          [`new-${name}`, 2 ** bit],
          [`thread+new-${name}`, CLONE_THREAD + 2 ** bit],
        ]),
      ),
    },
  },
};
const SOCKET_OPTIONS = { SO_SNDBUF: '1/7', SO_RCVBUF: '1/8', SO_LINGER: '1/13', TCP_NODELAY: '6/1' };

/** Names the values that were not refused. One that is answered and not made ends in "=0". */
function passing(verdicts, nameAt) {
  assert.match(verdicts, /^[y0.]+$/);
  const passed = [...verdicts.matchAll(/[y0]/g)];
  return [...new Set(passed.map((it) => `${nameAt(it.index)}${it[0] === '0' ? '=0' : ''}`))];
}

async function surveyArguments(probe, skipped) {
  const found = {};
  for (const [name, { at, names, ranges, group }] of Object.entries(SWEEPS)) {
    found[name] = [];
    for (const [first, count] of ranges ?? Object.values(names).map((value) => [value, 1])) {
      const verdicts = await probe.ask(call(CALLS[name], { [at]: `${first}-${first + count - 1}` }));
      const labels = passing(verdicts, (i) => group?.(first + i) || nameIn(names, first + i));
      found[name] = [...new Set([...found[name], ...labels])];
    }
  }
  const options = await probe.ask(call(CALLS.setsockopt, { 1: '0-299', 2: '0-127' }));
  found.setsockopt = passing(options, (i) => nameIn(SOCKET_OPTIONS, `${i >> 7}/${i & 127}`));
  const isTelling = ([name, values]) => values.length > 0 && !skipped.includes(name);
  return Object.fromEntries(Object.entries(found).filter(isTelling));
}

/** Every file but the host's libraries, with how it opens or what it is, and every empty folder. */
async function surveyFiles(probe, pid, program) {
  const root = `/proc/${pid}/root`;
  const mounts = mountsOf(pid);
  for (const { target, options } of mounts) {
    assert.ok(options.includes('nosuid'), `${target} is ${options}`);
    if (!LIBRARIES.test(target)) continue;
    const [inside, outside] = [root + target, target].map((path) => fs.statSync(path));
    assert.deepEqual([inside.dev, inside.ino], [outside.dev, outside.ino], target);
  }
  const files = {};
  async function visit(dir) {
    const entries = fs.readdirSync(root + dir, { withFileTypes: true });
    if (entries.length === 0) files[dir] = 'folder';
    for (const entry of entries) {
      const path = join(dir, entry.name);
      if (LIBRARIES.test(path)) continue;
      if (entry.isDirectory()) await visit(path);
      else if (path === '/dev/kvm' || !entry.isFile()) files[path] = 'device';
      else files[path === program ? 'program' : path] = await probe.ask(`open ${path}`);
    }
  }
  await visit('/');
  const writable = mounts.filter(({ options }) => !options.includes('ro'));
  return { files, writableMounts: writable.map(({ target }) => target) };
}

async function surveyDescriptors(probe, pid, link) {
  const families = { 1: 'unix', 2: 'ipv4', 17: 'packet' };
  const types = { 1: 'stream', 2: 'datagram', 3: 'raw', 5: 'seqpacket' };
  const labels = [];
  for (const { fd, path } of openFiles(pid).filter((it) => Number(it.fd) !== link)) {
    if (path.startsWith('socket:')) {
      const [family, type] = (await probe.ask(`socket ${fd}`)).split(' ');
      labels[fd] = `${families[family]} ${types[type]}`;
      continue;
    }
    const access = parseInt(readFields(`/proc/${pid}/fdinfo/${fd}`).flags, 8) & 3;
    const name = basename(path)
      .replace(/:\[\d+]$| \(deleted\)$/, '')
      .replace(/^#\d+$/, 'unnamed')
      .replace(/^\w{20,}/, '*');
    labels[fd] = `${name} ${['r', 'w', 'rw'][access]}`;
  }
  return labels;
}

function surveyProcess(pid) {
  const status = readFields(`/proc/${pid}/status`);
  const limits = (of) => {
    const lines = fs.readFileSync(`/proc/${of}/limits`, 'utf8').matchAll(/^Max (.*?)  +(\w+)/gm);
    return Object.fromEntries([...lines].map(([, name, soft]) => [name, Number(soft) || soft]));
  };
  const isShared = (kind) =>
    fs.readlinkSync(`/proc/${pid}/ns/${kind}`) === fs.readlinkSync(`/proc/self/ns/${kind}`);
  return {
    limits: limits(pid),
    powers: {
      capabilities: Object.keys(status).filter((key) => /^Cap/.test(key) && /[^0]/.test(status[key])),
      mayGainPrivileges: status.NoNewPrivs !== '1',
      hasOurId: `${status.Uid}\t${status.Gid}`.split('\t').includes(`${process.geteuid()}`),
      environment: fs.readFileSync(`/proc/${pid}/environ`, 'utf8'),
      sharedNamespaces: ['mnt', 'pid', 'net', 'ipc', 'uts', 'cgroup'].filter(isShared),
    },
    groups: status.Groups,
  };
}

export async function reach(probe, { file, socket, abstract, port, pid }) {
  const ways = await probe.ask(`reach ${file} ${socket} ${abstract} ${port} ${pid}`);
  return ways.split(' ').filter(Boolean);
}

export async function survey(probe, { pid, link }, program, standIns) {
  // First, since only an answer shows that the loader is done with its own descriptors.
  const reached = await reach(probe, standIns);
  const { always, sometimes } = await surveyCalls(probe);
  const conditions = await surveyArguments(probe, always);
  for (const name of sometimes) conditions[name] ??= ['with arguments that were not expected'];
  return {
    reached,
    calls: always,
    conditions,
    descriptors: await surveyDescriptors(probe, pid, link),
    maps8Gb: (await probe.ask(`map ${2 ** 33}`)) === 'yes',
    ...(await surveyFiles(probe, pid, program)),
    ...surveyProcess(pid),
  };
}
