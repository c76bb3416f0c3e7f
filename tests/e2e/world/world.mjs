// A stand-in internet for one test file, inside its enclosure.
//
//   test, daemon, keepers ── near ═ veth ═ far ── the stand-ins' addresses
//
// The far side is a second namespace, so that its addresses are not the host's own.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { assertEnclosed, ip } from '../enclosure.mjs';
import { Home, SLOWDOWN } from '../harness.mjs';
import { Authority } from './authority.mjs';
import { startResolver } from './resolver.mjs';

export const here = (name) => fileURLToPath(new URL(name, import.meta.url));

/** `open` and `open6` are in egress-allow. The others are closed, as private ranges are. */
export const RANGES = {
  open: '198.51.100.0/24',
  closed: '203.0.113.0/24',
  open6: '2001:db8:1::/64',
  closed6: '2001:db8:2::/64',
};

/** The host's own addresses. It dials from the first of each range, unless it is told otherwise. */
export const HOST = {
  open: '198.51.100.1',
  closed: '203.0.113.1',
  open6: '2001:db8:1::1',
  closed6: '2001:db8:2::1',
  spare: '198.51.100.2',
  closedSpare: '203.0.113.2',
};

// For a whole file. Its tests wait for events, and one that never comes must not hold up the run.
const HANG_MS = 900_000 * SLOWDOWN;

const words = (line) => line.trim().split(/\s+/);

function mayMakeTaps() {
  try {
    fs.accessSync('/dev/net/tun', fs.constants.R_OK | fs.constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

export class World {
  /** What the resolvers know: a name, or `*.suffix`, to its addresses. */
  names = new Map();
  /** All that any stand-in saw, in order. Each entry has a `kind`, and `at`, an address. */
  seen = [];
  #hosts = 9;
  #closers = [];
  #binding = Promise.resolve();
  #far;

  async open() {
    assertEnclosed();
    this.dir = fs.mkdtempSync(join(tmpdir(), 'sandlot-world-'));
    // `company` is the extra-ca, `system` is the daemon's SSL_CERT_FILE, and no one has `unknown`.
    this.authorities = Object.fromEntries(
      ['company', 'system', 'unknown'].map((name) => [name, new Authority(this.dir, name)]),
    );

    this.#far = spawn('unshare', ['--net', process.execPath, here('far-side.mjs')], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    await this.#answer();
    for (const address of Object.values(HOST)) {
      const suffix = address.includes(':') ? [`${address}/64`, 'nodad'] : [`${address}/24`];
      ip('address', 'add', ...suffix, 'dev', 'near');
    }
    ip('link', 'set', 'near', 'up');
    assertEnclosed(['near']);

    this.resolver = this.address('closed');
    await startResolver(this, this.resolver);
    fs.writeFileSync('/etc/resolv.conf', `nameserver ${this.resolver}\nsearch corp.test\n`);
  }

  close() {
    for (const close of this.#closers.splice(0)) close();
    this.#far?.kill();
    if (this.dir) fs.rmSync(this.dir, { recursive: true, force: true });
  }

  /** Has `close` called when the world ends. */
  atEnd(close) {
    this.#closers.push(close);
  }

  /** An unused address in one of RANGES. */
  address(range = 'open') {
    return HOST[range].replace(/1$/, ++this.#hosts);
  }

  /** Adds a line to the host's /etc/hosts. */
  addToHostsFile(name, address) {
    fs.appendFileSync('/etc/hosts', `${address} ${name}\n`);
  }

  note(kind, at, details) {
    const entry = { kind, at, ...details };
    this.seen.push(entry);
    return entry;
  }

  /** Returns what the stand-ins saw while `action` ran: all, or only that of one `kind`. */
  async during(action, kind) {
    const start = this.seen.length;
    await action();
    return this.seen.slice(start).filter((entry) => !kind || entry.kind === kind);
  }

  /** A counter of the far side's kernel, such as IcmpInEchos. It sees what no server does. */
  counter(name) {
    const read = (file) => fs.readFileSync(`/proc/${this.#far.pid}/net/${file}`, 'utf8');
    const counters = Object.fromEntries(read('snmp6').split('\n').map(words));
    for (const [, group, names, values] of read('snmp').matchAll(/^(\w+): (.*)\n\1: (.*)$/gm)) {
      words(names).forEach((each, i) => (counters[group + each] = words(values)[i]));
    }
    if (!(name in counters)) throw new Error(`there is no counter ${name}`);
    return Number(counters[name]);
  }

  /**
   * Has a server of node:net, http or the like listen at an address: one of the far side, of HOST,
   * or loopback. Each connection is noted, and its entry gets `ended`: 'closed' or 'reset'.
   */
  async listen(server, address, port) {
    const sockets = new Set();
    server.prependListener('connection', (socket) => {
      const entry = this.note('connection', address, { port, from: socket.remoteAddress });
      sockets.add(socket);
      socket.on('error', () => (entry.ended = 'reset'));
      socket.on('close', () => {
        entry.ended ??= 'closed';
        sockets.delete(socket);
      });
    });
    const isNear = [...Object.values(HOST), '127.0.0.1', '::1'].includes(address);
    server.listen(isNear ? { host: address, port } : await this.#bind('tcp', address, port));
    await once(server, 'listening');
    this.atEnd(() => {
      server.close();
      for (const socket of sockets) socket.destroy();
    });
    return server;
  }

  /** Answers each datagram with what `reply` returns for it, and notes it. */
  async listenUdp(address, port, reply) {
    const socket = await this.#bind('udp', address, port);
    socket.on('message', (bytes, peer) => {
      this.note('datagram', address, { port, from: peer.address, bytes });
      const answer = reply(bytes);
      if (answer) socket.send(answer, peer.port, peer.address);
    });
    this.atEnd(() => socket.close());
  }

  /** Goes before a program that is to run among the stand-ins. */
  get onFarSide() {
    return ['nsenter', '--net', `--target=${this.#far.pid}`];
  }

  /** Runs a tool in the world's folder, and returns its output. */
  run([file, ...args], options) {
    return execFileSync(file, args, { cwd: this.dir, stdio: 'pipe', ...options });
  }

  #bind(protocol, address, port) {
    this.#binding = this.#binding.then(() => {
      this.#far.send({ protocol, address, port });
      return this.#answer();
    });
    return this.#binding;
  }

  #answer() {
    return new Promise((resolve, reject) => {
      const fail = () => reject(new Error('the far side has ended'));
      this.#far.once('exit', fail).once('message', (_, socket) => {
        this.#far.off('exit', fail);
        resolve(socket);
      });
    });
  }
}

/** As `describeHome`, for a home in a world. `define` gets both. One to a file. */
export function describeWorld(name, settings, define, options = {}) {
  const barred = !process.env.CI && !mayMakeTaps() && 'this user may not open /dev/net/tun';
  describe(name, { timeout: HANG_MS, ...options, skip: options.skip || barred }, () => {
    const world = new World();
    const home = new Home({ 'egress-allow': `${RANGES.open},${RANGES.open6}`, ...settings });
    before(async () => {
      await world.open();
      home.settings = { 'extra-ca': world.authorities.company.file, ...home.settings };
      await home.open();
      home.env.SSL_CERT_FILE = world.authorities.system.file;
      await home.startDaemon();
    });
    define(world, home);
    it('leaves nothing behind', () => home.close());
    after(() => home.close().finally(() => world.close()));
  });
}
