// deploy/sandlot.nomad.hcl, on a real Nomad agent that runs node b. Node a is started by hand.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { after, it } from 'node:test';
import { ROOT } from '../clients/harness.mjs';
import * as e2e from './harness.mjs';
import { Server, needsTools, tool } from './servers.mjs';

const { API_PORT, EAST, WEST, describeCluster, sh, succeeded, until } = e2e;
const JOB = join(ROOT, 'deploy/sandlot.nomad.hcl');
const CGROUPS = '/sys/fs/cgroup';

// It asks nothing of any other host: no cloud's metadata, no Consul, Vault or Docker, no updates.
const AGENT = `
  name                 = "b"
  log_level            = "INFO"
  disable_update_check = true
  consul {
    auto_advertise   = false
    server_auto_join = false
    client_auto_join = false
  }
  client {
    network_interface = "eth0"
    cpu_total_compute = 4000
    max_kill_timeout  = "15m"
    meta {
      sandlot_region = "${WEST}"
    }
    options = {
      "driver.allowlist"      = "raw_exec"
      "fingerprint.allowlist" = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage"
      "fingerprint.denylist"  = "env_aws,env_azure,env_digitalocean,env_gce,consul,vault"
    }
  }
  plugin "raw_exec" {
    config {
      enabled = true
    }
  }`;

class Nomad extends Server {
  /** In the network namespace of `node`, and with cgroups only beneath ours. */
  constructor(node) {
    super('nomad');
    this.node = node;
    this.cgroup = `nomad-test-${randomBytes(6).toString('hex')}`;
  }

  async open() {
    fs.writeFileSync(join(this.dir, 'agent.hcl'), AGENT);
    const launcher = [...this.node.enter, join(ROOT, 'tests/cluster/in-cgroups.sh'), this.cgroup];
    const argv = [...launcher, tool('nomad'), 'agent', '-dev', '-config=agent.hcl'];
    const isReady = async () => /"ready"/.test((await this.cli('node', 'status', '-json')).stdout);
    await this.run(argv, isReady, { TMPDIR: this.dir, HOME: this.dir });
  }

  cli(...args) {
    const env = { PATH: process.env.PATH, HOME: this.dir, CHECKPOINT_DISABLE: '1' };
    return e2e.launch([...this.node.enter, tool('nomad'), ...args], { env }).done;
  }

  async must(...args) {
    return succeeded(await this.cli(...args));
  }

  /** The newest allocation. */
  async allocation() {
    const all = JSON.parse(await this.must('job', 'allocs', '-json', 'sandlot'));
    return all.sort((x, y) => y.CreateIndex - x.CreateIndex)[0];
  }

  async untilHealthy() {
    await until('the check passes', async () => {
      const { ID, ClientStatus, TaskStates } = (await this.allocation()) ?? {};
      const failures = TaskStates?.daemon.Events.filter((it) => it.ExitCode || it.FailsTask) ?? [];
      if (failures.length > 0) {
        const { stdout } = await this.cli('alloc', 'logs', '-stderr', ID);
        assert.fail(`${failures[0].DisplayMessage}\n${stdout}\n${this.log()}`);
      }
      if (ClientStatus !== 'running') return false;
      return /"success"/.test(await this.must('alloc', 'checks', '-json', ID));
    });
  }

  async close() {
    await super.close();
    const ours = e2e.walk(CGROUPS).filter(({ path }) => path.includes(this.cgroup));
    const dirs = ours.filter(({ entry }) => entry.isDirectory()).map(({ path }) => path);
    const membersOf = (dir) => fs.readFileSync(join(dir, 'cgroup.procs'), 'utf8').split('\n');
    const pids = dirs.flatMap(membersOf);
    for (const pid of new Set(pids.map(Number))) if (pid) await e2e.killAndWait(pid);
    for (const dir of dirs.reverse()) fs.rmdirSync(dir);
  }
}

function cgroupsOfNomad() {
  const paths = e2e.walk(CGROUPS).map(({ path }) => path);
  return paths.filter((path) => /\/(nomad[^/]*|sandlot)$/.test(path));
}

function whyNot() {
  if (!e2e.IS_ROOT) return 'Nomad needs root';
  // There a cgroup that has processes, as ours does, can give no controller to its children.
  if (fs.existsSync(`${CGROUPS}/cgroup.controllers`)) return 'confining Nomad needs cgroup v1';
  return needsTools('nomad').skip;
}

function define(cluster) {
  const earlier = cgroupsOfNomad();
  let nomad, sandbox;
  after(() => nomad?.close());

  it('starts a node in the region of its client, with the secrets of a variable', async () => {
    const { a, b, s3 } = cluster;
    await a.startDaemon();
    // All that b knows comes from the job.
    fs.rmSync(join(b.state, 'sandlot.conf'));
    nomad = new Nomad(b);
    await nomad.open();

    const secrets = {
      database: cluster.settings.database,
      access_key_id: s3.env.AWS_ACCESS_KEY_ID,
      secret_access_key: s3.env.AWS_SECRET_ACCESS_KEY,
      secret_key: fs.readFileSync(join(a.state, 'secret.key'), 'base64'),
    };
    const pairs = Object.entries(secrets).map(([name, value]) => {
      fs.writeFileSync(join(nomad.dir, name), `${value}\n`);
      return `${name}=@${join(nomad.dir, name)}`;
    });
    await nomad.must('var', 'put', 'nomad/jobs/sandlot', ...pairs);
    const variables = {
      object_store: cluster.settings['object-store'],
      program: b.binary,
      home: b.state,
      cache: e2e.CACHE,
      settings: {
        'listen-insecure': 'yes',
        'pool-size': '0',
        // Nomad's own time to restart the daemon comes on top of a busy machine's.
        'node-lease': '1m',
        isolation: e2e.ISOLATION,
        'image-registry': b.env.SANDLOT_IMAGE_REGISTRY,
        'image-wait': b.env.SANDLOT_IMAGE_WAIT,
      },
    };
    const file = join(nomad.dir, 'variables.json');
    fs.writeFileSync(file, JSON.stringify(variables));
    await nomad.must('job', 'run', '-detach', `-var-file=${file}`, JOB);
    await nomad.untilHealthy();

    const { name, region } = await a.untilSees(b, 'ready');
    assert.deepEqual([name, region], ['b', WEST]);
    b.url = `http://${b.address}:${API_PORT}`;
    const wish = { name: 'box', region: WEST, failoverRegions: [EAST], persistent: false };
    sandbox = await b.as(a.token).sdk.Sandbox.create(wish);
    assert.equal((await cluster.ownerOf(sandbox)).name, 'b');
    await sh(sandbox, 'echo kept >note');
  });

  it('checks health over TLS if the API has it', async () => {
    const settings = 'settings={"tls-cert"="/cert.pem","tls-key"="/key.pem"}';
    const args = ['-var', 'object_store=s3://bucket', '-var', settings, JOB];
    await nomad.must('job', 'validate', ...args);
    const [group] = JSON.parse(await nomad.must('job', 'run', '-output', ...args)).Job.TaskGroups;
    assert.equal(group.Services[0].Checks[0].Protocol, 'https');
    assert.equal(group.Tasks[0].Env.SANDLOT_TLS_CERT, '/cert.pem');
  });

  it("keeps sandboxes out of the task's memory cgroup", () => {
    const [{ vmm }] = cluster.b.machines();
    const cgroups = fs.readFileSync(`/proc/${vmm}/cgroup`, 'utf8');
    assert.match(cgroups, RegExp(`:memory:.*/${nomad.cgroup}/sandlot/sandlot-`));
  });

  it('restarts the daemon after SIGTERM, under its running sandboxes', async () => {
    const { b } = cluster;
    const [daemon, machines] = [b.daemon(), b.machines()];
    await nomad.must('alloc', 'signal', '-s', 'SIGTERM', (await nomad.allocation()).ID);
    await until('another daemon answers', async () => {
      if ([undefined, daemon].includes(b.daemon())) return false;
      return (await fetch(`${b.url}/healthz`).catch(() => ({}))).ok;
    });
    assert.equal(await sh(sandbox, 'cat note'), 'kept');
    assert.deepEqual(b.machines(), machines);
  });

  it('drains the node with its client, and the sandbox resumes on another', async () => {
    const { a, b } = cluster;
    await sh(sandbox, 'echo last >>note');
    await nomad.must('node', 'drain', '-self', '-enable', '-yes');
    await until('it has ended', async () => (await nomad.allocation()).ClientStatus === 'complete');
    const { Events } = (await nomad.allocation()).TaskStates.daemon;
    assert.equal(Events.findLast(({ Type }) => Type === 'Terminated').ExitCode, 0);
    assert.equal((await a.untilSees(b, 'left')).unsafeFiles, 0);
    assert.deepEqual(b.processes(), []);

    const resumed = await a.sdk.Sandbox.get({ name: 'box' });
    assert.equal(await sh(resumed, 'cat note'), 'kept\nlast');
    assert.equal((await cluster.ownerOf(resumed)).name, 'a');
  });

  it('makes no cgroup outside its own, and leaves none', async () => {
    await nomad.close();
    assert.deepEqual(cgroupsOfNomad(), earlier);
  });
}

const plan = { regions: [EAST, WEST], start: false };
describeCluster('the Nomad job', plan, define, { skip: whyNot() });
