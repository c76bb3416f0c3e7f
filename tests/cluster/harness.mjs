// A cluster inside one test file's enclosure. All of ../e2e/harness.mjs is exported from here too.
//
//   test, PostgreSQL, relay ─▶ S3        192.0.2.1, on a bridge
//     ├─ veth ─ node a, in iad1          192.0.2.11, in a network namespace of its own
//     ├─ veth ─ node b, in iad1          192.0.2.12
//     └─ veth ─ node c, in sfo1          192.0.2.13
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { after, afterEach, before, describe, it } from 'node:test';
import * as sdk from 'sandbox3';
import { assertEnclosed, ip } from '../e2e/enclosure.mjs';
import * as e2e from '../e2e/harness.mjs';
import { Relay } from './relay.mjs';
import { Postgres, Seaweed, needsTools } from './servers.mjs';

export * from '../e2e/harness.mjs';

const { Home, OWN, SANDBOXES, SLOWDOWN, SNAPSHOTS, until } = e2e;
const BRIDGE = 'cluster';
export const HUB = '192.0.2.1';
export const API_PORT = 7263;
export const NODE_PORT = 7264;
export const NODES = `${OWN}/nodes`;
export const [EAST, WEST] = ['iad1', 'sfo1'];
/** It outlasts the stalls of two busy cores. A node is found lost after two of these. */
export const LEASE_MS = 8000 * SLOWDOWN;

// Two clusters of one file share the bridge.
let addressesTaken = 10;

function openBridge() {
  if (JSON.parse(ip('-json', 'link')).some(({ ifname }) => ifname === BRIDGE)) return;
  // Left to itself, a bridge changes its address as its ports come and go.
  ip('link', 'add', BRIDGE, 'address', '02:00:00:00:00:01', 'type', 'bridge');
  ip('address', 'add', `${HUB}/24`, 'dev', BRIDGE);
  ip('link', 'set', BRIDGE, 'up');
  assertEnclosed([BRIDGE]);
}

/** Like `Promise.all`, but nothing is still under way when it fails. */
async function finishAll(promises) {
  const failure = (await Promise.allSettled(promises)).find(({ status }) => status === 'rejected');
  if (failure) throw failure.reason;
}

/** A `Home` in a network namespace of its own, in which its programs and its daemon run. */
export class Node extends Home {
  constructor(cluster, name, settings) {
    const number = ++addressesTaken;
    const address = HUB.replace(/\d+$/, number);
    super({
      ...cluster.settings,
      'node-name': name,
      'node-listen': `${address}:${NODE_PORT}`,
      'listen-insecure': 'yes',
      ...settings,
    });
    Object.assign(this, { cluster, name, address, link: `node${number}` });
  }

  get id() {
    return fs.readFileSync(join(this.state, 'node-id'), 'utf8').trim();
  }

  get region() {
    return this.settings.region;
  }

  async open() {
    this.holder = e2e.launch(['unshare', '--net', 'sh', '-c', 'echo made; exec cat'], {
      stdin: 'pipe',
      timeout: 0,
    });
    await this.holder.says(/made/);
    const { pid } = this.holder.child;
    this.enter = ['nsenter', `--net=/proc/${pid}/ns/net`];
    this.launcher = [...this.enter, ...this.launcher];
    ip('link', 'add', this.link, 'type', 'veth', 'peer', 'name', 'eth0', 'netns', `${pid}`);
    ip('link', 'set', this.link, 'master', BRIDGE, 'up');
    const steps = ['link set lo up', `address add ${this.address}/24 dev eth0`, 'link set eth0 up'];
    this.inside(['ip', '-batch', '-'], steps.join('\n'));

    await super.open();
    for (const name of Object.keys(this.env)) if (name.startsWith('AWS_')) delete this.env[name];
    Object.assign(this.env, this.cluster.s3.env, { SANDLOT_LISTEN: `${this.address}:${API_PORT}` });
  }

  inside(argv, input) {
    const [file, ...args] = [...this.enter, ...argv];
    return execFileSync(file, args, { input, encoding: 'utf8' });
  }

  /** As an operator would, gives this node the key of the first, unless it has one. */
  copyKey() {
    const keyOf = ({ state }) => join(state, 'secret.key');
    const source = this.cluster.nodes.find((node) => node.state && fs.existsSync(keyOf(node)));
    if (source && !fs.existsSync(keyOf(this))) fs.copyFileSync(keyOf(source), keyOf(this));
  }

  async startDaemon() {
    this.copyKey();
    const variables = await this.json('env').catch((error) => {
      throw this.withLog(error);
    });
    this.url = `http://${this.address}:${API_PORT}`;
    this.token = variables.VERCEL_OIDC_TOKEN;
  }

  /** The published SDK's `Sandbox`, `Snapshot` and `Drive`, which call this node. */
  get sdk() {
    const claims = JSON.parse(Buffer.from(this.token.split('.')[1], 'base64url'));
    const defaults = {
      token: this.token,
      teamId: claims.owner_id,
      projectId: claims.project_id,
      fetch: (url, init) => fetch(`${url}`.replace(/^https:\/\/[^/]+/, this.url), init),
    };
    const bind = (owner) =>
      new Proxy(owner, { get: (_, name) => (params) => owner[name]({ ...defaults, ...params }) });
    return { Sandbox: bind(sdk.Sandbox), Snapshot: bind(sdk.Snapshot), Drive: bind(sdk.Drive) };
  }

  /** What this node says of the cluster's nodes, by name. */
  async roster() {
    const { nodes } = await this.admin.call('GET', NODES);
    return Object.fromEntries(nodes.map((node) => [node.name, node]));
  }

  /** Waits until this node says that `other` has that status, and returns its entry. */
  untilSees(other, status) {
    return until(`${this.name} sees that ${other.name} is ${status}`, async () => {
      const { body } = await this.admin.api('GET', NODES);
      return body.nodes?.find((node) => node.id === other.id && node.status === status);
    });
  }

  untilSafe(snapshotId) {
    return until(`${snapshotId} is safe`, async () => {
      const { snapshot } = await this.call('GET', `${SNAPSHOTS}/${snapshotId}`);
      return snapshot.safe && snapshot;
    });
  }

  untilDriveIsSafe(name) {
    return until(`the drive ${name} is safe`, async () => {
      return (await this.call('GET', `${e2e.DRIVES}/${name}`)).drive.safe;
    });
  }

  /** Kills the daemon, the keepers and their machines, as a loss of power would. */
  async kill() {
    this.noteLoops();
    const [daemon, machines] = [this.daemon(), this.machines()];
    if (daemon) await e2e.killAndWait(daemon);
    await Promise.all(machines.map(({ keeper }) => e2e.killAndWait(keeper)));
    const parts = machines.flatMap(({ vmm, gateway, diskServer }) => [vmm, gateway, diskServer]);
    await until(`${this.name}'s machines have ended`, () => !parts.some(e2e.isAlive));
  }

  /** Drops all of its packets, in silence, but for the test's requests to its API. */
  cutOff() {
    const chain = (hook, device, port) => `chain ${hook} {
        type filter hook ${hook} priority 0; policy drop;
        ${device} lo accept
        tcp ${port} ${API_PORT} accept
      }`;
    const chains = [chain('input', 'iifname', 'dport'), chain('output', 'oifname', 'sport')];
    this.inside(['nft', '-f', '-'], `table inet cut {\n${chains.join('\n')}\n}\n`);
    this.isCutOff = true;
  }

  heal() {
    if (this.isCutOff) this.inside(['nft', 'delete', 'table', 'inet', 'cut']);
    this.isCutOff = false;
  }

  log(lines = 30) {
    const path = join(this.state, 'daemon.log');
    const all = fs.existsSync(path) ? fs.readFileSync(path, 'utf8').trimEnd().split('\n') : [];
    return all.slice(-lines).join('\n');
  }

  /** Shuts down, and asserts that nothing is left outside the home, whose files are a cache. */
  async close() {
    try {
      if (!this.dir || !fs.existsSync(this.dir)) return;
      this.noteLoops();
      if (this.daemon()) await this.shutdown();
      const { processes, mounts, cgroups } = this.traces();
      assert.deepEqual([...processes, ...mounts, ...cgroups], [], `left by ${this.name}`);
      await until(`${this.name}'s loop devices are detached`, () => this.loops().length === 0);
    } finally {
      await this.discard();
    }
  }

  /** Even a failed test must not litter the host. */
  async discard() {
    if (this.dir && fs.existsSync(this.dir)) {
      await this.kill();
      for (const { pid } of this.processes()) await e2e.killAndWait(pid);
      for (const dir of this.cgroups().reverse()) fs.rmdirSync(dir);
      fs.rmSync(this.dir, { recursive: true, force: true });
    }
    this.holder?.child.stdin.end();
    await this.holder?.done;
  }
}

export class Cluster {
  /**
   * `regions` has one for each node, and they are named a, b, c and so on: `cluster.a`. All have
   * `settings`, and each may have more under its name in `nodes`. With `start: false` no daemon is
   * started.
   */
  constructor({ regions = [EAST, EAST, WEST], settings, nodes = {}, start = true } = {}) {
    this.plan = { regions, nodes, start };
    this.settings = { 'node-lease': `${LEASE_MS}ms`, ...settings };
    this.nodes = [];
    this.added = 0;
  }

  async open() {
    openBridge();
    this.database = new Postgres({ host: HUB });
    this.s3 = new Seaweed();
    /** The nodes' way to `s3`. It has `fail`, `failAfter` and `restore`. */
    this.s3Link = new Relay();
    await finishAll([this.database.open(), this.s3.open()]);
    await this.s3Link.open(HUB, this.s3.port);
    this.settings = {
      database: await this.database.createDatabase(),
      'object-store': this.s3.url('', this.s3Link.endpoint),
      ...this.settings,
    };
    this.isOpen = true;
    await finishAll(this.plan.regions.map((region) => this.addNode({ region })));
    if (!this.plan.start) return;
    // The first makes the key.
    await this.a.startDaemon();
    await finishAll(this.nodes.slice(1).map((node) => node.startDaemon()));
    await this.untilAllReady();
  }

  /** One more node, whose daemon is not started. */
  async addNode(settings) {
    const name = String.fromCharCode('a'.charCodeAt(0) + this.added++);
    const node = new Node(this, name, { region: EAST, ...settings, ...this.plan.nodes[name] });
    this.nodes.push((this[name] = node));
    await node.open();
    return node;
  }

  /** Takes away a node's machine for good, with its home. */
  remove(node) {
    this.nodes = this.nodes.filter((other) => other !== node);
    return node.discard();
  }

  /** Waits until each of `nodes` knows that all of them take sandboxes. */
  async untilAllReady(nodes = this.nodes) {
    for (const node of nodes) for (const other of nodes) await node.untilSees(other, 'ready');
  }

  /** The node of a session, given its id, a `Box` or the SDK's `Sandbox`. */
  async ownerOf(what, asked = this.nodes.find((node) => !node.isCutOff && node.daemon())) {
    const id = what.currentSession?.().sessionId ?? what.session?.id ?? what;
    const { session } = await asked.call('GET', `${SANDBOXES}/sessions/${id}`);
    return this.nodes.find((node) => node.url && node.id === session.node);
  }

  /** Another node, in the same region if there is one. */
  besides(node) {
    const others = this.nodes.filter((other) => other !== node);
    return others.find(({ region }) => region === node.region) ?? others[0];
  }

  /** The names of the nodes that the daemons' logs say were found lost. */
  losses() {
    const log = this.nodes.map((node) => node.log(Infinity)).join('\n');
    return [...log.matchAll(/node lost .*name=(\S+)/g)].map(([, name]) => name);
  }

  /** The ends of the daemons' and the database's logs. */
  logs() {
    const sources = [...this.nodes.filter(({ state }) => state), this.database].filter(Boolean);
    return sources.map((source) => `--- ${source.name}\n${source.log()}`).join('\n');
  }

  /** Undoes every fault, and starts the daemons of `nodes`. */
  async repair(nodes = this.nodes) {
    this.s3Link.restore();
    if (!this.database.isRunning) await this.database.start();
    for (const node of nodes) {
      node.heal();
      if (node.daemon()) process.kill(node.daemon(), 'SIGCONT');
    }
    for (const node of nodes) await node.startDaemon();
  }

  /** For between tests: every node is ready again, and there is no sandbox, snapshot or drive. */
  async reset() {
    await this.repair();
    for (const node of this.nodes) {
      await until(`${node.name} is ready`, async () => {
        const { nodes } = (await node.admin.api('GET', NODES)).body;
        const status = nodes?.find(({ self }) => self)?.status;
        if (/^drain/.test(status)) await node.admin.api('POST', `${NODES}/${node.id}/undrain`);
        return status === 'ready';
      });
    }
    await this.untilAllReady();
    await this.a.removeAll();
  }

  /** Deletes everything, shuts every node down, and asserts that nothing is left. */
  async close() {
    try {
      if (!this.isOpen) return;
      this.isOpen = false;
      const hasWork = (node) => node.state && (node.daemon() || node.cgroups().length > 0);
      const busy = this.nodes.filter(hasWork);
      busy.forEach((node) => node.noteLoops());
      await this.repair(busy);
      const isIn = (node) => async () => {
        const { body } = await node.admin.api('GET', NODES);
        return body.nodes?.some(({ self, status }) => self && status !== 'lost');
      };
      const members = busy.filter((node) => node.settings.database);
      for (const node of members) await until(`${node.name} is in the cluster`, isIn(node));
      await members[0]?.removeAll();
      await finishAll(this.nodes.map((node) => node.close()));
    } finally {
      await Promise.allSettled(this.nodes.map((node) => node.discard()));
      this.s3Link?.close();
      await Promise.all([this.database?.close(), this.s3?.close()]);
    }
  }
}

/**
 * A `describe` whose tests share one cluster: see `Cluster` for `plan`.
 * With `resets` in it, each test finds the cluster whole and empty.
 */
export function describeCluster(name, plan, define, options = {}) {
  const skip = options.skip || needsTools('initdb', 'weed', 'nft').skip;
  describe(name, { ...options, skip }, () => {
    const cluster = new Cluster(plan);
    const quotingLogs = (step) => async () => {
      try {
        await step();
      } catch (error) {
        throw new Error(`${error.message}\n${cluster.logs()}`, { cause: error });
      }
    };
    before(quotingLogs(() => cluster.open()));
    afterEach(async (t) => {
      if (t.passed === false) t.diagnostic(cluster.logs());
      if (plan.resets && cluster.isOpen) await quotingLogs(() => cluster.reset())();
    });
    define(cluster);
    // A test, since Node 22 exits with 0 when only a suite's hook fails.
    it('leaves nothing behind', () => cluster.close());
    after(() => cluster.close());
  });
}

/** Runs a script in the SDK's `Sandbox`. It must succeed, and this returns its trimmed output. */
export async function sh(sandbox, script) {
  const done = await sandbox.runCommand('bash', ['-euo', 'pipefail', '-c', script]);
  const [stdout, stderr] = [await done.stdout(), await done.stderr()];
  return e2e.succeeded({ status: done.exitCode, stdout, stderr });
}

/** Asserts that a call of the SDK fails with that status and code. */
export function rejectsWith(call, status, code) {
  return assert.rejects(call, (error) => {
    assert.deepEqual([error.response?.status, error.json?.error?.code], [status, code], error);
    return true;
  });
}
