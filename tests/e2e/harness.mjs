// A temporary Sandlot home with a daemon of its own, which must leave nothing behind.
// A test file that imports this has no network but loopback: see enclosure.mjs.
//
//   SANDLOT_TEST_BINARY   the program to test (build/sandlot)
//   SANDLOT_TEST_ENGINE   the engine to test (the best that there is)
//   SANDLOT_TEST_ISOLATION=container  test containers, and not microVMs
//   SANDLOT_TEST_DATABASE=postgres    make each home a cluster of one node
//   SANDLOT_TEST_FULL=1   run the slow cases too
//   SANDLOT_TEST_NODE22   a Node for SDK 5
//   SANDLOT_TEST_SANITIZER  asan or tsan, if the program was built with that
//   SANDLOT_TEST_SLOWDOWN multiplies the deadlines
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import * as http from 'node:http';
import * as https from 'node:https';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { after, before, describe, it } from 'node:test';
import { NODE20, NODE22, ROOT } from '../clients/harness.mjs';
import { AS_USER, enclose } from './enclosure.mjs';
import * as host from './host.mjs';
import { loneNodeVariables, runOnPostgres } from './lone-node.mjs';

export { needs } from '../clients/harness.mjs';
export * from './host.mjs';

const { env } = process;
const BINARY = resolve(env.SANDLOT_TEST_BINARY || join(ROOT, 'build/sandlot'));
const LOOPBACK_ONLY = join(ROOT, 'tests/clients/fixtures/loopback-only.cjs');
// An empty cache means downloads and an image build.
const PREPARE_MS = 3_600_000;
const DETACH_MS = 15_000 * host.SLOWDOWN;
export const IN_CONTAINERS = env.SANDLOT_TEST_ISOLATION === 'container';
export const ISOLATION = IN_CONTAINERS ? 'container' : 'microvm';
export const ON_POSTGRES = env.SANDLOT_TEST_DATABASE === 'postgres';
// Unless a test has its own. They go in the environment, where an earlier release ignores them.
const GUARD_SETTINGS = {
  // No short name may mean a real registry.
  'image-registry': 'registry.test',
  // On a busy machine a template can take longer than a create would wait.
  'image-wait': '10m',
  isolation: ISOLATION,
  ...(env.SANDLOT_TEST_ENGINE && { engine: env.SANDLOT_TEST_ENGINE }),
};
const RUN_ON_SQLITE = `import sqlite3, sys
with sqlite3.connect(sys.argv[1]) as db:
    for statement in sys.stdin.read().split(";"):
        for row in db.execute(statement): print(*row, sep="|")`;

export const CACHE = resolve(
  env.SANDLOT_CACHE || join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'sandlot'),
);
// /tmp may be a small tmpfs, and admission counts the size of the home's file system.
export const SCRATCH = env.TMPDIR || '/var/tmp';
export const SANDBOXES = '/v2/sandboxes';
export const SNAPSHOTS = `${SANDBOXES}/snapshots`;
export const DRIVES = '/v1/drives';
export const OWN = '/sandlot/v1';
export const MIB = 2 ** 20;
export const IS_ROOT = process.geteuid() === 0;
export const SLOW = { skip: env.SANDLOT_TEST_FULL !== '1' && 'slow; set SANDLOT_TEST_FULL=1' };
/** Options for a test of what containers do not have, such as a 'VMM'. */
export const onlyMicroVms = (what) => ({ skip: IN_CONTAINERS && `a container has no ${what}` });
/** Options for a test that needs one machine's way of serving whatever region is asked for. */
export const ANY_REGION = { skip: ON_POSTGRES && 'a node has only its own region' };
export const SANITIZER = env.SANDLOT_TEST_SANITIZER;
/** Options for a test that cannot pass because a sanitizer, say, 'holds freed memory back'. */
export const unsanitized = (why) => ({ skip: Boolean(SANITIZER) && `a sanitizer ${why}` });
/** The most that a process may grow by while a large body passes through it. */
export const FLAT_MEMORY = (SANITIZER ? 96 : 12) * MIB;
export const SDKS = [
  { label: 'SDK 5', package: 'sandbox5', node: NODE22 },
  { label: 'SDK 3', package: 'sandbox3', node: NODE20 },
];

// Ends a script that traps a signal. A shell defers its trap for as long as a child runs, and a
// child that is just starting can miss the signal.
export const IDLE = 'while :; do sleep 0.1; done';

export const fixture = (name) => join(ROOT, 'tests/e2e/fixtures', name);

/** Asserts that an API reply is an error of the documented shape. */
export function assertError(reply, status, code, message = /./) {
  assert.equal(reply.status, status, reply.text);
  assert.equal(reply.headers['content-type'], 'application/json');
  assert.deepEqual(Object.keys(reply.body), ['error']);
  assert.equal(reply.body.error.code, code, reply.text);
  assert.match(reply.body.error.message, message);
}

/** Asserts that the CLI failed with one line on stderr, and nothing else. */
export function assertRefused(result, status, message) {
  assert.match(result.stderr, /^sandlot: [^\n]+\n$/);
  assert.match(result.stderr, message);
  assert.equal(result.stdout, '');
  assert.equal(result.status, status);
}

/** Asserts that an API reply is a success, and returns its body. */
export function accepted(reply) {
  assert.equal(reply.status, 200, reply.text);
  return reply.body;
}

/** Reads a response to its end. */
export async function readReply(response) {
  const bytes = await buffer(response);
  const reply = { status: response.statusCode, headers: response.headers, bytes, text: `${bytes}` };
  const isJson = reply.headers['content-type'] === 'application/json';
  if (isJson && response.req?.method !== 'HEAD') reply.body = JSON.parse(reply.text);
  return reply;
}

/** Sums up an NDJSON reply. `status` is undefined unless the stream ended with an exit code. */
export function readStream(reply) {
  accepted(reply);
  assert.equal(reply.headers['content-type'], 'application/x-ndjson');
  const records = reply.text.split('\n').filter(Boolean).map(JSON.parse);
  const of = (stream) =>
    records.filter((record) => record.stream === stream).map((record) => record.data);
  const { command } = records.findLast((record) => record.command) ?? {};
  const [stdout, stderr] = [of('stdout').join(''), of('stderr').join('')];
  return { status: command?.exitCode ?? undefined, stdout, stderr, error: of('error')[0], command };
}

/** A command that was started without waiting. */
class Command {
  constructor(box, id) {
    this.home = box.home;
    this.id = id;
    this.path = `${box.path}/cmd/${id}`;
  }

  async wait() {
    return (await this.home.call('GET', `${this.path}?wait=true`)).command.exitCode;
  }

  async logs() {
    return readStream(await this.home.api('GET', `${this.path}/logs`));
  }

  untilSaid(pattern) {
    return host.until(`the command prints ${pattern}`, async () => {
      const reply = await this.home.api('GET', `${this.path}/logs?follow=false`);
      return readStream(reply).stdout.match(pattern);
    });
  }

  kill(signal) {
    return this.home.call('POST', `${this.path}/kill`, { signal });
  }
}

/** A sandbox, driven through the API. It stays with one session until `resume`. */
class Box {
  constructor(home, { sandbox, session }) {
    Object.assign(this, { home, name: sandbox.name, sandbox, session });
    if (this.inContainer) home.noteLoops();
  }

  get path() {
    return `${SANDBOXES}/sessions/${this.session.id}`;
  }

  /** The host's file for what this session writes. */
  get layer() {
    return join(this.home.state, 'layers', `${this.session.id}.qcow2`);
  }

  /** The process ids of this session: see `Home.machines`. */
  processes() {
    return this.home.machines().find(({ id }) => id === this.session.id);
  }

  get onFirecracker() {
    return this.session.engine === 'firecracker';
  }

  get inContainer() {
    return this.session.isolation === 'container';
  }

  /** Makes the next reads of the files in `dir` come from the disk. */
  dropCaches(dir) {
    // A container cannot tell that to the whole kernel.
    const byFile = `sync -f ${dir}
      find ${dir} -type f -exec dd if={} iflag=nocache count=0 status=none ';'`;
    return this.sudo(this.inContainer ? byFile : 'echo 3 >/proc/sys/vm/drop_caches');
  }

  /** The process that has the layers open. */
  layerWriter() {
    const { vmm, diskServer } = this.processes() ?? {};
    return diskServer ?? vmm;
  }

  /** The file in the cache that this machine's memory comes from. */
  memoryFile() {
    const { vmm } = this.processes();
    const mounted = host.mountsOf(vmm).find(({ target }) => target === '/memory');
    if (mounted) return join(this.home.env.SANDLOT_CACHE, mounted.root.match(/templates\/.*$/)[0]);
    return host.openFiles(vmm).find(({ path }) => path.endsWith('.memory')).path;
  }

  template() {
    return dirname(this.memoryFile());
  }

  async run([command, ...args], options) {
    const body = { command, args, wait: true, logs: true, ...options };
    return readStream(await this.home.api('POST', `${this.path}/cmd`, body));
  }

  /** Runs a script that must succeed, and returns its trimmed output. */
  async sh(script, options) {
    return host.succeeded(await this.run(['bash', '-euo', 'pipefail', '-c', script], options));
  }

  sudo(script) {
    return this.sh(script, { sudo: true });
  }

  async start([command, ...args], options) {
    const reply = await this.home.call('POST', `${this.path}/cmd`, { command, args, ...options });
    return new Command(this, reply.command.id);
  }

  /** Uploads a plain tar, unless `headers` say otherwise. */
  write(archive, headers) {
    const options = { headers: { 'content-type': 'application/x-tar', ...headers } };
    return this.home.api('POST', `${this.path}/fs/write`, archive, options);
  }

  read(path, options) {
    return this.home.api('POST', `${this.path}/fs/read`, { path, ...options });
  }

  /** Asserts that neither the daemon nor the keeper holds on to what `action` moves. */
  async inFlatMemory(action) {
    const pids = { daemon: this.home.daemon(), keeper: this.processes().keeper };
    const peak = (name) => parseInt(host.readFields(`/proc/${pids[name]}/status`).VmHWM) * 1024;
    const peaks = { daemon: peak('daemon'), keeper: peak('keeper') };
    await action();
    for (const [name, earlier] of Object.entries(peaks)) {
      const growth = peak(name) - earlier;
      assert.ok(growth < FLAT_MEMORY, `the ${name} grew by ${growth} bytes`);
    }
  }

  untilFile(path) {
    const exists = async () => (await this.run(['test', '-e', path])).status === 0;
    return host.until(`the guest has ${path}`, exists);
  }

  /** Waits for the session's end to be recorded, and returns the session. */
  untilEnded() {
    return host.until(`${this.name} has ended`, async () => {
      const { session } = await this.home.call('GET', this.path);
      return session.stoppedAt && session;
    });
  }

  stop() {
    return this.home.call('POST', `${this.path}/stop`);
  }

  async resume() {
    const view = await this.home.call('GET', `${SANDBOXES}/${this.name}?resume=true`);
    Object.assign(this, { sandbox: view.sandbox, session: view.session });
    if (this.inContainer) this.home.noteLoops();
    return view;
  }

  remove() {
    return this.home.remove(this.name);
  }
}

export class Home {
  /** There is no pool unless `settings` ask for one, since filling it takes CPU time. */
  constructor(settings = {}) {
    this.settings = { 'pool-size': 0, ...settings };
    this.launcher = AS_USER;
    this.loopIds = new Set();
  }

  /** Creates the folders and fills the cache. The daemon is not started. */
  async open(parent = SCRATCH) {
    this.dir = fs.realpathSync(fs.mkdtempSync(join(parent, 'sandlot-e2e-')));
    this.state = join(this.dir, 'home');
    this.binary = join(this.dir, 'bin/sandlot');
    fs.mkdirSync(this.state, { mode: 0o700 });
    fs.mkdirSync(dirname(this.binary));
    fs.symlinkSync(BINARY, this.binary);
    const foreign = /^(SANDLOT_|VERCEL_|XDG_|NODE_|BASH_ENV$)/;
    this.env = {
      ...Object.fromEntries(Object.entries(env).filter(([name]) => !foreign.test(name))),
      PATH: `${dirname(this.binary)}:${env.PATH}`,
      HOME: this.dir,
      SANDLOT_HOME: this.state,
      SANDLOT_CACHE: CACHE,
      SANDLOT_LISTEN: '127.0.0.1:0',
      DOCKER_CONFIG: join(this.dir, '.docker'),
    };
    this.configure({});
    host.succeeded(await this.cli(['prepare'], { timeout: PREPARE_MS }));
    const isEnclosed = Boolean(env.SANDLOT_TEST_OUTSIDE);
    if (ON_POSTGRES && isEnclosed && !('database' in this.settings)) {
      Object.assign(this.env, await loneNodeVariables());
    }
  }

  /** Changes sandlot.conf, which the next daemon reads. `undefined` removes a key. */
  configure(settings) {
    Object.assign(this.settings, settings);
    const entries = Object.entries(this.settings).filter(([, value]) => value !== undefined);
    const lines = entries.map(([key, value]) => `${key} = ${value}\n`);
    fs.writeFileSync(join(this.state, 'sandlot.conf'), lines.join(''));
    for (const [key, value] of Object.entries(GUARD_SETTINGS)) {
      this.env[`SANDLOT_${key.toUpperCase().replace('-', '_')}`] = this.settings[key] ?? value;
    }
  }

  /** Runs statements on the store, in either database. Returns rows, with | between columns. */
  async sql(input) {
    if (this.env.SANDLOT_DATABASE) return runOnPostgres(this.env.SANDLOT_DATABASE, input);
    const argv = ['python3', '-c', RUN_ON_SQLITE, join(this.state, 'sandlot.db')];
    return host.succeeded(await host.launch(argv, { input }).done);
  }

  /** Moves to a copy of the cache that may be changed. Of the templates it has only `template`. */
  async useOwnCache(template) {
    const cache = join(this.dir, 'cache');
    const parts = fs.readdirSync(CACHE).filter((name) => name !== 'templates');
    const copy = async (...paths) =>
      host.succeeded(await host.launch(['cp', '-a', '--reflink=auto', ...paths]).done);
    fs.mkdirSync(join(cache, 'templates'), { recursive: true });
    await copy(...parts.map((name) => join(CACHE, name)), cache);
    if (template) await copy(template, join(cache, 'templates'));
    this.env.SANDLOT_CACHE = cache;
    return template && join(cache, 'templates', basename(template));
  }

  /** Gives the home to a user id that needs no account. Call `useOwnCache` first. */
  async handTo(uid) {
    // The build folder may be closed to that user.
    fs.unlinkSync(this.binary);
    fs.copyFileSync(BINARY, this.binary);
    host.succeeded(await host.launch(['chown', '-R', `${uid}:${uid}`, this.dir]).done);
    this.launcher = ['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups'];
  }

  /** Starts a program in this home's environment, with `sandlot` on its PATH. See `launch`. */
  launch(argv, { env: extra, ...options } = {}) {
    const environment = { ...this.env, ...extra };
    return host.launch([...this.launcher, ...argv], {
      cwd: this.dir,
      env: environment,
      ...options,
    });
  }

  spawn(args, options) {
    return this.launch([this.binary, ...args], options);
  }

  cli(args, options) {
    return this.spawn(args, options).done;
  }

  async json(verb, ...args) {
    return JSON.parse(host.succeeded(await this.cli([verb, '--json', ...args])));
  }

  shell(script, options) {
    return this.launch(['bash', '-c', script], options).done;
  }

  /** Runs a fixture as a user would: in a project with that SDK, after `eval "$(sandlot env)"`. */
  runSdk(sdk, program, ...args) {
    const project = join(this.dir, sdk.package);
    const installed = join(project, 'node_modules/@vercel/sandbox');
    if (fs.mkdirSync(dirname(installed), { recursive: true })) {
      fs.symlinkSync(join(ROOT, 'node_modules', sdk.package), installed);
    }
    fs.copyFileSync(fixture(program), join(project, program));
    const argv = ['bash', '-c', 'eval "$(sandlot env)" && exec "$@"', '-', sdk.node, program];
    const guard = { NODE_OPTIONS: `--require ${JSON.stringify(LOOPBACK_ONLY)}` };
    return this.launch([...argv, ...args], { cwd: project, env: guard }).done;
  }

  /** Starts the daemon unless it runs, and learns its address and token. */
  async startDaemon() {
    const variables = await this.json('env').catch((error) => {
      throw this.withLog(error);
    });
    this.url = variables.SANDLOT_URL;
    this.token = variables.VERCEL_OIDC_TOKEN;
    assert.match(this.url, /^https?:\/\/127\.0\.0\.1:\d+$/);
  }

  /** Adds the end of the daemon's log to an error, since the home is soon removed. */
  withLog(error) {
    const path = join(this.state, 'daemon.log');
    const lines = fs.existsSync(path) ? fs.readFileSync(path, 'utf8').split('\n') : [];
    const state = this.daemon() ? 'A daemon runs' : 'No daemon runs';
    const message = `${error.message}\n${state}, and the log ends:\n${lines.slice(-50).join('\n')}`;
    return Object.assign(new Error(message), { code: error.code });
  }

  /** The same home, to the holder of another token. */
  as(token) {
    return Object.assign(Object.create(this), { token });
  }

  get admin() {
    return this.as(fs.readFileSync(join(this.state, 'admin-token'), 'utf8').trim());
  }

  /** The same home, to the holder of a new token, whose record is `grant`. */
  async issue(wish) {
    const { token, secret } = await this.admin.call('POST', `${OWN}/tokens`, wish);
    return Object.assign(this.as(secret), { grant: token });
  }

  /** The same home, to the holder of a new project's token. It has `project`. */
  async addProject(name, settings) {
    const created = await this.admin.call('POST', `${OWN}/projects`, { name, ...settings });
    return Object.assign(await this.issue({ name, project: name }), created);
  }

  /** For what only a microVM may mount: asserts that `attempt` is refused in a container. */
  async moveToMicroVms(attempt) {
    if (!IN_CONTAINERS) return;
    await assert.rejects(attempt, /"code":"disk_needs_microvm"/);
    const { project } = await this.call('GET', `${OWN}/status`);
    await this.admin.call('PATCH', `${OWN}/projects/${project}`, { isolation: 'microvm' });
  }

  killDaemon() {
    return host.killAndWait(this.daemon());
  }

  async shutdown() {
    host.succeeded(await this.cli(['shutdown']));
  }

  async restart(settings) {
    await this.shutdown();
    this.configure(settings);
    await this.startDaemon();
  }

  /** Begins a request, for the caller to write and end. A `token` of null is left out. */
  begin(method, path, { token = this.token, headers, patience = host.PATIENCE_MS } = {}) {
    const request = (this.url.startsWith('https:') ? https : http).request(this.url + path, {
      method,
      agent: false,
      ca: this.ca,
      signal: AbortSignal.timeout(patience),
      headers: { ...(token !== null && { authorization: `Bearer ${token}` }), ...headers },
    });
    const response = new Promise((resolve, reject) => {
      request.on('response', resolve).on('error', (error) => {
        // The request that a crash cuts off is reset, and those after it are refused.
        reject(['ECONNREFUSED', 'ECONNRESET'].includes(error.code) ? this.withLog(error) : error);
      });
    });
    return { request, response };
  }

  /** Sends a request, and returns the response unread. A string or Buffer is sent as it is. */
  send(method, path, body, options) {
    const raw = body === undefined || typeof body === 'string' || Buffer.isBuffer(body);
    const { request, response } = this.begin(method, path, options);
    request.end(raw ? body : JSON.stringify(body));
    return response;
  }

  /** One request and its whole reply. See `send`. */
  async api(method, path, body, options) {
    return readReply(await this.send(method, path, body, options));
  }

  /** A request that must succeed. Returns the reply's body. */
  async call(method, path, body) {
    return accepted(await this.api(method, path, body));
  }

  async create(config = {}) {
    return new Box(this, await this.call('POST', '/v3/sandboxes', { timeout: 3.6e6, ...config }));
  }

  async get(name) {
    return new Box(this, await this.call('GET', `${SANDBOXES}/${name}`));
  }

  async names() {
    const { sandboxes } = await this.call('GET', `${SANDBOXES}?limit=1000`);
    return sandboxes.map(({ name }) => name).sort();
  }

  remove(name) {
    return this.call('DELETE', `${SANDBOXES}/${name}?deleteOrphanSnapshots=true`);
  }

  async pool() {
    return (await this.call('GET', `${OWN}/status`)).pool;
  }

  untilPoolIsFull() {
    return host.until('the pool is full', async () => {
      const pool = await this.pool();
      return pool.ready === pool.wanted && pool;
    });
  }

  processes() {
    return host.processesUsing(this.state);
  }

  /** The daemon's process id, if one runs. */
  daemon() {
    // Until its exec, a child has the daemon's arguments and open files, but not its lock.
    const lock = join(this.state, 'daemon.lock');
    return this.processes().find(({ pid }) => host.holdsLock(pid, lock))?.pid;
  }

  /** `{ id, keeper, vmm, gateway, diskServer }` of each machine. A container's `vmm` is its agent. */
  machines() {
    const roleOf = ({ argv }) =>
      argv[1] === 'gateway' ? 'gateway'
      : argv[1] === 'block-server' || argv.join(' ').includes('-machine none') ? 'diskServer'
      : 'vmm';
    // A child that a keeper has only forked has its arguments, and is none of these.
    const isKeeper = ({ argv }) => argv[1] === 'keeper';
    const partsOf = (pid) => host.childrenOf(pid).filter((child) => !isKeeper(child));
    const keepers = this.processes().filter(isKeeper);
    return keepers
      .filter(({ parent }) => !keepers.some(({ pid }) => pid === parent))
      .map(({ pid, argv }) => ({
        id: argv[2],
        keeper: pid,
        ...Object.fromEntries(partsOf(pid).map((child) => [roleOf(child), child.pid])),
      }));
  }

  /** This home's cgroups in every hierarchy, parents first. */
  cgroups() {
    const top = `/sandlot-${createHash('sha256').update(this.state).digest('hex').slice(0, 12)}`;
    const folders = host.walk('/sys/fs/cgroup').filter(({ entry }) => entry.isDirectory());
    return folders.map(({ path }) => path).filter((path) => path.includes(top));
  }

  /** A disk's loop device names no file, so it is known as ours only while a keeper has it open. */
  noteLoops() {
    const held = () => this.processes().flatMap(({ paths }) => paths);
    // A device that is open both before and after cannot have passed to somebody else between.
    const [earlier, loops, later] = [held(), host.loopDevices(), held()];
    for (const { path, id, file } of loops) {
      if (file === '/' && earlier.includes(path) && later.includes(path)) this.loopIds.add(id);
    }
  }

  /** This home's loop devices, but for an image's that some container still uses. */
  loops() {
    const isOurs = ({ id, file, isShared }) =>
      this.loopIds.has(id) || (file.startsWith(`${this.dir}/`) && !isShared);
    return host.loopDevices().filter(isOurs);
  }

  /** What sandboxes have on the host. */
  traces() {
    const list = (name) => host.walk(join(this.state, name)).map(({ path }) => path);
    const mentionsUs = ({ root, target }) => `${root} ${target}`.includes(basename(this.dir));
    return {
      processes: this.processes().map(({ pid, argv }) => `${pid} ${argv.slice(0, 3).join(' ')}`),
      mounts: host.mountsOf(process.pid).filter(mentionsUs),
      cgroups: this.cgroups(),
      files: [...list('sessions'), ...list('layers')],
    };
  }

  /** Deletes the sandboxes, snapshots, drives and private images of every project. */
  async removeAll() {
    const { admin } = this;
    for (const { id: project } of (await admin.call('GET', `${OWN}/projects`)).projects) {
      const scope = `project=${project}`;
      const list = async (path, key, paging = '&limit=1000') =>
        (await admin.call('GET', `${path}?${scope}${paging}`))[key];
      const remove = (path, query = '') => admin.call('DELETE', `${path}?${scope}${query}`);
      for (const { name } of await list(SANDBOXES, 'sandboxes')) {
        await remove(`${SANDBOXES}/${name}`, '&deleteOrphanSnapshots=true');
      }
      for (const { id, status } of await list(SNAPSHOTS, 'snapshots')) {
        if (status === 'created') await remove(`${SNAPSHOTS}/${id}`);
      }
      for (const { id } of await list(DRIVES, 'drives')) await remove(`${DRIVES}/${id}`);
      for (const { name, shared } of await list(`${OWN}/images`, 'images', '')) {
        if (!shared) await remove(`${OWN}/images`, `&reference=${encodeURIComponent(name)}`);
      }
    }
  }

  /** Deletes everything, shuts down, and asserts that nothing is left. */
  async close() {
    if (!fs.existsSync(this.dir)) return;
    try {
      this.noteLoops();
      if (this.daemon() || this.traces().files.length > 0) {
        await this.startDaemon();
        await this.removeAll();
      }
      await this.shutdown();
      assert.deepEqual(this.traces(), { processes: [], mounts: [], cgroups: [], files: [] });
      // The kernel detaches them in its own time.
      await host
        .until('they are detached', () => this.loops().length === 0, DETACH_MS)
        .catch(() => assert.deepEqual(this.loops(), []));
    } finally {
      // Even a failed test must not litter the host.
      for (const { pid } of this.processes()) await host.killAndWait(pid);
      for (const dir of this.cgroups().reverse()) fs.rmdirSync(dir);
      fs.rmSync(this.dir, { recursive: true, force: true });
    }
  }
}

/** A `describe` whose tests share one home, with a running daemon. */
export function describeHome(name, settings, define, options = {}) {
  describe(name, options, () => {
    const home = new Home(settings);
    before(async () => {
      await home.open();
      await home.startDaemon();
    });
    define(home);
    // A test, since Node 22 exits with 0 when only a suite's hook fails.
    it('leaves nothing behind', () => home.close());
    after(() => home.close());
  });
}

/** A home for one test. Its daemon is not started. */
export async function ownHome(t, settings) {
  const home = new Home(settings);
  t.after(() => home.close());
  await home.open();
  return home;
}

// Filling the cache needs the package mirror.
await enclose(async () => {
  const home = new Home();
  home.launcher = [];
  try {
    await home.open();
  } finally {
    fs.rmSync(home.dir, { recursive: true, force: true });
  }
});
