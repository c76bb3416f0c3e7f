// A real PostgreSQL and a real S3 store (SeaweedFS), each with a temporary folder. They start only
// in a network namespace with no way out.
//
// As a program, this starts both on loopback, prints `{ settings, env, s3 }` as one line of JSON,
// and removes them when its stdin ends.
//
//   SANDLOT_TEST_TOOLS   the folder of weed and nomad (build/cluster-tools/bin, then PATH)
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { launch, succeeded, until } from '../e2e/host.mjs';

const { env } = process;
const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PATH = `${env.PATH}:/usr/sbin:/sbin`;
const LOOPBACK = '127.0.0.1';
const NOBODY = 65534;
const IS_ROOT = process.geteuid() === 0;

/** Debian keeps PostgreSQL's programs off PATH. The newest version comes first. */
function postgresFolders() {
  const top = '/usr/lib/postgresql';
  const versions = fs.existsSync(top) ? fs.readdirSync(top).sort((a, b) => b - a) : [];
  return versions.map((version) => join(top, version, 'bin'));
}

export function findTool(name) {
  const own = env.SANDLOT_TEST_TOOLS || join(ROOT, 'build/cluster-tools/bin');
  const folders = [own, ...postgresFolders(), ...PATH.split(':')];
  return folders.map((folder) => join(folder, name)).find((path) => fs.existsSync(path));
}

/** Test options that skip when one of these programs is missing. In CI the test runs, and fails. */
export function needsTools(...names) {
  const missing = names.filter((name) => !findTool(name));
  return { skip: missing.length > 0 && !env.CI && `there is no ${missing.join(' or ')}` };
}

export function tool(name) {
  return findTool(name) ?? assert.fail(`there is no ${name}; \`make test-cluster\` installs it`);
}

function assertNoWayOut() {
  for (const family of ['-4', '-6']) {
    const argv = ['-json', family, 'route', 'show', 'table', 'all'];
    for (const route of JSON.parse(execFileSync('ip', argv, { env: { PATH } }))) {
      const leadsOut = route.gateway || (route.dst === 'default' && route.dev !== 'lo');
      assert.ok(!leadsOut, `there is a route out: ${JSON.stringify(route)}`);
    }
  }
}

/** Ports below the range that the kernel hands out, so that they are still free after a restart. */
const takePort = (() => {
  let next = 15_000;
  return async () => {
    for (;;) {
      const port = next++;
      const probe = createServer().listen(port);
      const isFree = await once(probe, 'listening').catch((error) => {
        if (error.code !== 'EADDRINUSE') throw error;
      });
      if (isFree) return new Promise((resolve) => probe.close(() => resolve(port)));
    }
  };
})();

/** One program, with a folder and a log. */
export class Server {
  constructor(name) {
    assertNoWayOut();
    this.name = name;
    this.dir = fs.realpathSync(fs.mkdtempSync(join(env.TMPDIR || '/var/tmp', `sandlot-${name}-`)));
  }

  get isRunning() {
    return this.child?.exitCode === null && this.child.signalCode === null;
  }

  log(lines = 30) {
    const path = join(this.dir, 'log');
    const all = fs.existsSync(path) ? fs.readFileSync(path, 'utf8').trimEnd().split('\n') : [];
    return all.slice(-lines).join('\n');
  }

  /** Returns once `isReady` holds. The program gets nothing of this process's environment. */
  async run([file, ...args], isReady, variables) {
    const log = fs.openSync(join(this.dir, 'log'), 'a');
    const options = { cwd: this.dir, stdio: ['ignore', log, log], env: { PATH, ...variables } };
    this.child = spawn(file, args, options);
    fs.closeSync(log);
    this.ended = once(this.child, 'exit');
    await until(`${this.name} is ready`, () => {
      assert.ok(this.isRunning, `${this.name} ended:\n${this.log()}`);
      return isReady();
    });
  }

  async end(signal) {
    if (this.isRunning) this.child.kill(signal);
    await this.ended;
  }

  async close(signal = 'SIGKILL') {
    await this.end(signal);
    fs.rmSync(this.dir, { recursive: true, force: true });
  }
}

export class Postgres extends Server {
  /** Unless it `isDurable` it never syncs, which only a crash of the whole host would show. */
  constructor({ host = LOOPBACK, isDurable = false } = {}) {
    super('postgres');
    Object.assign(this, { host, isDurable, password: randomBytes(12).toString('hex'), count: 0 });
  }

  /** It refuses to run as root. Its shared memory ends with the namespace, however it is killed. */
  argv(program, ...args) {
    const ids = IS_ROOT ? [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'] : [];
    const path = join(dirname(tool('initdb')), program);
    return ['unshare', '--ipc', 'setpriv', ...ids, '--pdeathsig=QUIT', path, ...args];
  }

  /** Makes the server's files, and starts it. */
  async open() {
    this.port = await takePort();
    fs.writeFileSync(join(this.dir, 'password'), this.password, { mode: 0o644 });
    if (IS_ROOT) fs.chownSync(this.dir, NOBODY, NOBODY);
    const argv = this.argv('initdb', '--no-sync', '-Ddata', '-Usandlot', '--pwfile=password');
    // A real locale, as operators have, sorts otherwise than SQLite does.
    const locale = ['-EUTF8', '--locale=C', '--locale-provider=icu', '--icu-locale=en-US'];
    const options = { cwd: this.dir, env: { PATH } };
    const init = (more) => launch([...argv, ...more], options).done;
    // Before version 15, only libc's locales can be had, and the host may have none.
    if ((await init(locale)).status !== 0) succeeded(await init(locale.slice(0, 2)));
    fs.writeFileSync(join(this.dir, 'data/pg_hba.conf'), 'host all all all scram-sha-256\n');
    await this.start();
    return this;
  }

  start() {
    const settings = {
      listen_addresses: this.host,
      port: this.port,
      unix_socket_directories: '',
      dynamic_shared_memory_type: 'mmap',
      max_connections: 300,
      fsync: this.isDurable,
    };
    const options = Object.entries(settings).map(([name, value]) => `--${name}=${value}`);
    const pidFile = join(this.dir, 'data/postmaster.pid');
    const isReady = () =>
      fs.existsSync(pidFile) &&
      RegExp(`^${this.child.pid}\\n.*^ready`, 'ms').test(fs.readFileSync(pidFile, 'utf8'));
    return this.run(this.argv('postgres', '-Ddata', ...options), isReady);
  }

  /** In order, or with `crash` as if killed, so that the next start replays its log. */
  stop({ crash = false } = {}) {
    return this.end(crash ? 'SIGQUIT' : 'SIGINT');
  }

  async restart(options) {
    await this.stop(options);
    await this.start();
  }

  close() {
    return super.close('SIGQUIT');
  }

  urlOf(name) {
    return `postgres://sandlot:${this.password}@${this.host}:${this.port}/${name}`;
  }

  /** Makes an empty database, and returns its URL. The first one's is also `url`. */
  async createDatabase() {
    const name = `sandlot${++this.count}`;
    await this.sql(`CREATE DATABASE ${name}`, this.urlOf('postgres'));
    this.url ??= this.urlOf(name);
    return this.urlOf(name);
  }

  /** Runs statements, and returns psql's lines, with | between columns. */
  async sql(statements, url = this.url) {
    const argv = [join(dirname(tool('initdb')), 'psql'), '-XAtq', '-vON_ERROR_STOP=1', url];
    return succeeded(await launch(argv, { input: statements, env: { PATH } }).done);
  }
}

export class Seaweed extends Server {
  constructor() {
    super('s3');
    /** What a client needs in its environment. */
    this.env = {
      AWS_ACCESS_KEY_ID: 'sandlot-test',
      AWS_SECRET_ACCESS_KEY: randomBytes(20).toString('hex'),
    };
    this.bucket = 'sandlot';
  }

  /** Starts it on loopback, and makes the bucket. */
  async open() {
    const ports = [];
    for (const part of ['master', 'volume', 'filer', 's3']) {
      this.port = await takePort();
      ports.push(`-${part}.port=${this.port}`, `-${part}.port.grpc=${await takePort()}`);
    }
    this.endpoint = `http://${LOOPBACK}:${this.port}`;
    const options = [
      ...['-dir=/tmp', `-ip=${LOOPBACK}`, '-s3', '-s3.port.iceberg=0', '-master.telemetry=false'],
      ...['-master.electionTimeout=500ms', '-master.heartbeatInterval=100ms'],
      ...['-master.volumeSizeLimitMB=4096', '-volume.max=100', '-volume.minFreeSpace=0'],
    ];
    // Its parts meet at fixed names in /tmp, where they would find another test's.
    const inOwnTmp = 'exec 3<"$0" && mount --bind . /tmp && exec /proc/self/fd/3 "$@"';
    const launcher = ['setpriv', '--pdeathsig=KILL', 'unshare', '--mount', 'sh', '-c', inOwnTmp];
    const hasBucket = async () => (await this.request('PUT', '')).status === 0;
    const argv = [...launcher, tool('weed'), 'server', ...ports, ...options];
    await this.run(argv, hasBucket, { ...this.env, HOME: '/tmp' });
    const unsigned = await fetch(`${this.endpoint}/${this.bucket}`);
    assert.equal(unsigned.status, 403, await unsigned.text());
    return this;
  }

  /** The object-store setting, for a client that reaches the store at `endpoint`. */
  url(prefix = '', endpoint = this.endpoint) {
    return `s3://${this.bucket}${prefix && `/${prefix}`}?endpoint=${endpoint}&region=us-east-1`;
  }

  /** A signed request for what follows the bucket's name. Gives curl's result: see `launch`. */
  request(method, path, body) {
    const user = `${this.env.AWS_ACCESS_KEY_ID}:${this.env.AWS_SECRET_ACCESS_KEY}`;
    const argv = [
      ...['curl', '-qsS', '--fail-with-body', '--aws-sigv4', 'aws:amz:us-east-1:s3', '-u', user],
      ...['-H', 'x-amz-content-sha256: UNSIGNED-PAYLOAD', '-X', method],
      ...(body === undefined ? [] : ['--data-binary', '@-']),
    ];
    const url = `${this.endpoint}/${this.bucket}${path}`;
    return launch([...argv, url], { input: body, env: { PATH } }).done;
  }

  async listKeys(query) {
    const listing = succeeded(await this.request('GET', query));
    return [...listing.matchAll(/<Key>(.*?)<\/Key>/g)].map(([, key]) => key);
  }

  /** The first 1,000 objects. */
  /** All but a cluster's marker. */
  async keys() {
    return (await this.listKeys('?list-type=2')).filter((key) => !key.endsWith('/marker'));
  }

  /** The keys of multipart uploads that are neither finished nor given up. */
  uploads() {
    return this.listKeys('?uploads=');
  }
}

async function serveUntilStdinEnds() {
  const [database, s3] = [new Postgres({ isDurable: true }), new Seaweed()];
  try {
    await Promise.all([database.open(), s3.open()]);
    const settings = { database: await database.createDatabase(), 'object-store': s3.url() };
    const { endpoint, bucket } = s3;
    console.log(JSON.stringify({ settings, env: s3.env, s3: { endpoint, bucket } }));
    await text(process.stdin);
  } finally {
    await Promise.all([database.close(), s3.close()]);
  }
}

if (fs.realpathSync(process.argv[1] ?? ROOT) === fileURLToPath(import.meta.url)) {
  await serveUntilStdinEnds();
}
