// The metrics, the samples, and `sandlot top`.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { ISOLATION, MIB, OWN, SANDBOXES, describeHome, fixture } from './harness.mjs';
import { assertError, assertRefused, succeeded, until } from './harness.mjs';
import { assertNoCounterFell, scrape } from './monitoring.mjs';
import { urlsOf, visit } from './visitor.mjs';

const SPIN = ['sh', '-c', 'while :; do :; done'];
const SERVE = `require('http').createServer((_, response) => response.end(Buffer.alloc(${MIB})))
  .listen(3000, () => console.log('listening'))`;
const LEAVES_SCREEN = '\x1b[?7h\x1b[?25h\x1b[?1049l';

describeHome('watching a server', { 'pool-size': 1, 'pool-idle': '0s' }, (home) => {
  let prometheus, other, busy, idle, last;

  /** Every scrape of one daemon is held against the one before. */
  async function metrics() {
    const now = await scrape(prometheus);
    if (last) assertNoCounterFell(last, now);
    return (last = now);
  }

  const untilMetrics = (what, holds) =>
    until(what, async () => {
      const { sum } = await metrics();
      return holds(sum) && sum;
    });

  const statsOf = (box, query = '') =>
    box.home.call('GET', `${OWN}/sandboxes/${box.name}/stats${query}`);
  const samplesOf = (box) =>
    until('its keeper answers', async () => {
      const { samples } = await statsOf(box);
      return samples.length > 0 && samples;
    });
  const sampleOf = async (box) => (await samplesOf(box)).at(-1);

  before(async () => {
    const made = await home.cli(['token', 'create', '--metrics', '--name', 'prometheus']);
    prometheus = home.as(succeeded(made));
    other = await home.addProject('other', { maxSandboxes: 1 });
    await home.untilPoolIsFull();
    busy = await home.create({ name: 'busy', ports: [3000], networkPolicy: { mode: 'deny-all' } });
    idle = await other.create({ name: 'idle', resources: { vcpus: 1 } });
  });

  it('gives the metrics to a metrics token, and to an admin', async () => {
    assertError(await home.as(null).api('GET', '/metrics'), 401, 'forbidden');
    assertError(await home.api('GET', '/metrics'), 403, 'forbidden', /metrics or admin/);
    await scrape(home.admin);
    assertError(await prometheus.api('GET', SANDBOXES), 403, 'forbidden', /only for \/metrics/);
    const wish = { kind: 'metrics', project: 'default' };
    assertError(await home.admin.api('POST', `${OWN}/tokens`, wish), 400, 'bad_request');
    assertRefused(await home.cli(['token', 'create', '--metrics', '--admin']), 2, /excludes/);

    const doomed = await home.issue({ kind: 'metrics' });
    assert.deepEqual([doomed.grant.kind, doomed.grant.scope], ['metrics', 'server']);
    await home.admin.call('DELETE', `${OWN}/tokens/${doomed.grant.id}`);
    assertError(await doomed.api('GET', '/metrics'), 401, 'forbidden', /revoked/);
  });

  it('times starts by their path, and counts what runs and how it ends', async () => {
    const fork = await home.call('POST', `${SANDBOXES}/busy/fork`, { live: true });
    const copy = await home.get(fork.sandbox.name);
    await copy.stop();
    await copy.resume();
    const { sum } = await metrics();
    const starts = (labels) =>
      sum('start_duration_seconds_count', { isolation: ISOLATION, ...labels });
    assert.deepEqual(
      ['hit', 'miss'].map((pool) => starts({ path: 'create', pool })),
      [1, 1],
    );
    assert.deepEqual([starts({ path: 'fork' }), starts({ path: 'resume' })], [1, 1]);
    assert.equal(sum('start_duration_seconds_bucket', { le: '+Inf' }), 4);
    assert.ok(sum('start_duration_seconds_sum', { path: 'fork' }) > 0);
    assert.deepEqual(
      [sum('pool_hits_total'), sum('pool_misses_total'), sum('pool_wanted')],
      [starts({ pool: 'hit' }), starts({ pool: 'miss' }), 2],
    );
    assert.equal(sum('running_sandboxes', { project: 'default', isolation: ISOLATION }), 2);
    assert.equal(sum('running_vcpus', { project: 'other' }), 1);
    assert.equal(sum('sessions_ended_total', { reason: 'requested' }), 1);
    assert.equal(sum('start_failures_total'), 0);
    await copy.remove();
    assert.equal((await metrics()).sum('running_sandboxes', { project: 'default' }), 1);
  });

  it('counts a start that fails', async () => {
    const folder = join(home.state, 'sessions');
    await home.untilPoolIsFull();
    fs.renameSync(folder, `${folder}.away`);
    const reply = await home.api('POST', '/v3/sandboxes', { resources: { vcpus: 1 } });
    fs.renameSync(`${folder}.away`, folder);
    assertError(reply, 500, 'internal');
    const { sum } = await metrics();
    assert.equal(sum('start_failures_total', { path: 'create', isolation: ISOLATION }), 1);
    assert.equal(sum('http_requests_total', { route: '/v3/sandboxes', status: '500' }), 1);
  });

  it('counts requests by their pattern, and denials by their reason', async () => {
    const earlier = await metrics();
    for (const name of ['absent-1', 'absent-2']) {
      await home.api('GET', `${SANDBOXES}/${name}`);
      await home.api('GET', `/${name}`);
    }
    await home.as('absent').api('GET', SANDBOXES);
    await home.api('GET', `${OWN}/tokens`);
    assertError(await other.api('POST', '/v3/sandboxes', {}), 429, 'quota_exceeded');
    await busy.run(['getent', 'hosts', 'absent.test']);

    const denied = { project: 'default', verdict: 'denied' };
    const sum = await untilMetrics('the lookup is counted', (of) =>
      of('firewall_verdicts_total', denied),
    );
    const growth = (...series) => sum(...series) - earlier.sum(...series);
    const missing = { method: 'GET', route: `${SANDBOXES}/*`, status: '404' };
    assert.equal(growth('http_requests_total', missing), 2);
    assert.equal(growth('http_requests_total', { method: 'other', route: 'other' }), 2);
    for (const reason of ['bad_token', 'forbidden', 'quota_exceeded']) {
      assert.equal(growth('denials_total', { reason }), 1, reason);
    }
    assert.equal(sum('firewall_verdicts_total', { project: 'other' }), 0);
    assert.doesNotMatch(last.text, /absent|busy/);
  });

  it('has every metric in its manual', async () => {
    const manual = fs.readFileSync(new URL('../../docs/monitoring.md', import.meta.url), 'utf8');
    const { series } = await metrics();
    for (const { family } of series.values()) {
      assert.ok(manual.includes(`\`${family.replace(/^sandlot_/, '')}\``), family);
    }
    const names = new Set([...series.values()].map(({ name }) => name));
    for (const [name] of manual.matchAll(/sandlot_\w+/g)) assert.ok(names.has(name), name);
  });

  it('counts traffic in each direction', async () => {
    const server = await busy.start(['node', '-e', SERVE]);
    await server.untilSaid(/listening/);
    assert.equal((await visit((await urlsOf(busy))[3000])).bytes.length, MIB);
    const sum = await untilMetrics(
      'it is counted',
      (of) => of('network_bytes_total', { project: 'default', direction: 'egress' }) > MIB,
    );
    const ingress = sum('network_bytes_total', { project: 'default', direction: 'ingress' });
    assert.ok(ingress > 0 && ingress < MIB / 8, `${ingress}`);
    const { egressBytes, ingressBytes } = await sampleOf(busy);
    assert.ok(egressBytes > MIB && ingressBytes >= ingress && ingressBytes < MIB / 8);
  });

  it("samples a sandbox's memory and CPU, and keeps a history", async () => {
    const earlier = await sampleOf(busy);
    await busy.sh('head -c 48M /dev/zero >/dev/shm/filler');
    await busy.start(SPIN);
    const { samples, ...rest } = await until('it has kept some', async () => {
      const stats = await statsOf(busy);
      return stats.samples.at(-2)?.time > earlier.time && stats.samples.length > 2 && stats;
    });
    const sessionId = busy.session.id;
    assert.deepEqual(rest, { sessionId, running: true, vcpus: 2, memoryLimitBytes: 4096 * MIB });
    for (const key of ['time', 'cpuMs']) {
      const values = samples.map((sample) => sample[key]);
      assert.deepEqual(
        values,
        values.toSorted((a, b) => a - b),
      );
    }
    const now = samples.at(-1);
    assert.ok(now.cpuMs > earlier.cpuMs);
    assert.ok(now.memoryBytes > earlier.memoryBytes + 32 * MIB, JSON.stringify([earlier, now]));
    assert.ok(now.memoryBytes < 1024 * MIB);
    assert.deepEqual((await statsOf(busy, `?since=${samples[0].time}`)).samples[0], samples[1]);
    assert.equal((await statsOf(busy, `?since=${2 ** 50}`)).samples.length, 1);
    assertError(await home.api('GET', `${OWN}/sandboxes/busy/stats?since=x`), 400, 'bad_request');
    assert.ok((await metrics()).sum('memory_used_bytes', { project: 'default' }) > 32 * MIB);
  });

  it('shows a token the sandboxes of its projects alone', async () => {
    const listed = async (client, query = '') =>
      (await client.call('GET', `${OWN}/stats${query}`)).sandboxes.map(
        ({ project, name, vcpus, isolation }) => `${project}/${name} ${vcpus} ${isolation}`,
      );
    const both = [`default/busy 2 ${ISOLATION}`, `other/idle 1 ${ISOLATION}`];
    assert.deepEqual(await listed(home.admin), both);
    assert.deepEqual(await listed(home.admin, '?project=default'), [both[0]]);
    assert.deepEqual(await listed(other), [both[1]]);
    assertError(await other.api('GET', `${OWN}/sandboxes/busy/stats`), 404, 'not_found');
  });

  it('prints one table with top, or JSON', async () => {
    const { pool, disk, sandboxes } = await home.json('top');
    assert.deepEqual([pool.wanted, disk.reserveBytes], [2, 1024 * MIB]);
    const [first, second] = sandboxes;
    assert.deepEqual([first.name, second.name, second.egressBytesPerSecond], ['busy', 'idle', 0]);
    assert.ok(first.cpuPercent > second.cpuPercent && first.cpuPercent < 300);
    const table = succeeded(await home.cli(['top', '--interval', '100ms', '--sort', 'name']));
    assert.match(table, /^2 running, using \d+% of a core and [\d.]+ MiB\nPool: .* Disk: .* free/);
    assert.match(table, /\nNAME +PROJECT .*CPU% +MEMORY.*\nbusy +default .*\nidle +other .*$/);
    assertRefused(await home.cli(['top', '--sort', 'size']), 2, /--sort must be/);
    assertRefused(await home.cli(['top', '--interval', '0s']), 2, /--interval needs/);
  });

  it('is live with top on a terminal, which it leaves as it was', async () => {
    async function onTerminal(...steps) {
      const argv = ['python3', fixture('on_terminal.py'), JSON.stringify(steps), home.binary];
      const env = { TERM: 'xterm', NO_COLOR: '1' };
      const done = home.launch([...argv, 'top', '--interval', '100ms'], { env }).done;
      const { status, restored, screen } = JSON.parse(succeeded(await done));
      assert.ok(restored && screen.endsWith(LEAVES_SCREEN), screen);
      return status;
    }
    const quit = await onTerminal(
      ['see', String.raw`busy +default +\w+ +2 +[1-9]\d* .*\nidle .*\nBy cpu`],
      ['type', 'm'],
      ['see', 'By memory'],
      ['resize', [60, 6]],
      ['see', String.raw`NAME +CPU%.*\nbusy .*\n1 more`],
      ['type', 'q'],
    );
    assert.equal(quit, 0);
    assert.equal(await onTerminal(['see', 'q quits'], ['type', '\x03']), 130);
  });

  it('answers while a keeper is stuck, and says so', async () => {
    const { keeper } = idle.processes();
    process.kill(keeper, 'SIGSTOP');
    try {
      await untilMetrics('one is stuck', (sum) => sum('unresponsive_sandboxes') === 1);
      assert.equal(last.sum('running_sandboxes'), 2);
      assert.ok(last.sum('memory_used_bytes', { project: 'other' }) > 0);
      const { running, samples } = await statsOf(idle);
      assert.deepEqual([running, samples], [true, []]);
    } finally {
      process.kill(keeper, 'SIGCONT');
    }
    await untilMetrics('none is stuck', (sum) => sum('unresponsive_sandboxes') === 0);
  });

  it('takes what the keeper of an earlier release gives', async () => {
    // This answers in the keeper's place as such a one does: four counters, whatever is asked.
    const counters = { cpuMs: 0, ingressBytes: 0, egressBytes: 0 };
    const payload = Buffer.from(JSON.stringify({ ...counters, outputBytes: 0 }));
    const frame = Buffer.concat([Buffer.from([1, 0, 0, payload.length, 0, 0, 0, 0]), payload]);
    const server = createServer((link) => link.once('data', () => link.end(frame)));
    const folder = fs.openSync(join(home.state, 'sessions', idle.session.id));
    const path = `/proc/self/fd/${folder}/keeper.sock`;
    fs.renameSync(path, `${path}.real`);
    try {
      await once(server.listen(path), 'listening');
      const began = Date.now();
      const { time, ...sample } = await sampleOf(idle);
      assert.deepEqual(sample, counters);
      assert.ok(time >= began);
      await untilMetrics('it answers', (sum) => !sum('memory_used_bytes', { project: 'other' }));
    } finally {
      await once(server.close(), 'close');
      fs.renameSync(`${path}.real`, path);
      fs.closeSync(folder);
    }
  });

  it('agrees with usage once a session has ended, and after its sandbox is gone', async () => {
    await idle.sh('head -c 1M /dev/urandom >file');
    await idle.stop();
    const { running, samples } = await statsOf(idle);
    assert.deepEqual([running, samples], [false, []]);
    const project = { project: 'other' };
    const usageOf = async () => (await other.call('GET', `${OWN}/usage`)).usage[0];
    const usage = await usageOf();
    const sum = await untilMetrics(
      'its storage is measured',
      (of) => of('stored_bytes', project) === usage.storedBytes,
    );
    assert.ok(usage.storedBytes > MIB && usage.activeCpuDurationMs > 0);
    assert.equal(sum('sandboxes', project), 1);
    assert.equal(Math.round(sum('cpu_seconds_total', project) * 1000), usage.activeCpuDurationMs);
    const mbMs = (sum('memory_byte_seconds_total', project) / MIB) * 1000;
    assert.equal(Math.round(mbMs), usage.memoryMbMs);
    await idle.remove();
    const later = await metrics();
    assert.equal(later.sum('cpu_seconds_total', project), sum('cpu_seconds_total', project));
  });

  it('sums usage by day', async () => {
    const midnight = Date.UTC(2020, 1, 29);
    const rows = [midnight + 1, midnight - 1, midnight].map(
      (time, i) => `('old-${i}', '${other.project.id}', ${time}, 1, ${10 ** i})`,
    );
    const columns = 'session_id, project_id, started_at, sessions, cpu_ms';
    await home.sql(`INSERT INTO usage (${columns}) VALUES ${rows}`);
    const days = async (client, query = '') =>
      (await client.call('GET', `${OWN}/usage?by=day${query}`)).usage;
    const dateOf = ({ session }) => new Date(session.startedAt).toISOString().slice(0, 10);
    const found = await days(other);
    assert.deepEqual(
      found.map(({ group, sessions }) => `${group} ${sessions}`),
      ['2020-02-28 1', '2020-02-29 2', `${dateOf(idle)} 1`],
    );
    assert.equal(found[1].activeCpuDurationMs, 101);
    assert.equal((await days(other, `&since=${midnight}&until=${midnight + 1}`)).length, 1);
    assert.equal((await days(home))[0].group, dateOf(busy));
    assert.deepEqual(await days(home, '&until=1'), []);
    assert.match(succeeded(await home.cli(['usage', '--by', 'day'])), /DAY[^]*other +2020-02-29/);
  });

  it('keeps the samples through a restart, and counts only what is used after it', async () => {
    const earlier = await samplesOf(busy);
    await home.killDaemon();
    home.configure({ 'pool-size': 0 });
    await home.startDaemon();
    [prometheus, last] = [home.as(prometheus.token), undefined];
    const sum = await untilMetrics('it spins on', (of) => of('cpu_seconds_total'));
    const later = await samplesOf(busy);
    const used = later.at(-1).cpuMs - earlier.at(-1).cpuMs;
    assert.ok(Math.round(sum('cpu_seconds_total') * 1000) <= used);
    assert.equal(sum('running_sandboxes', { project: 'default' }), 1);
    assert.deepEqual(later[0], earlier[0]);
  });
});
