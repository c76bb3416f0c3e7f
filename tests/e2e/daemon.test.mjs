// Starting, configuring and ending the daemon, and what `env` and `doctor` say.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import {
  IN_CONTAINERS,
  ISOLATION,
  assertRefused,
  describeHome,
  isAlive,
  ownHome,
  readFields,
  succeeded,
  unsanitized,
  until,
} from './harness.mjs';

describe('the daemon', () => {
  it('is started once by verbs that race, and tells of emulation once', async (t) => {
    const home = await ownHome(t);
    assert.equal(home.daemon(), undefined);
    const words = ['one', 'two', 'three', 'four'];
    const results = await Promise.all(words.map((word) => home.cli(['run', '--', 'echo', word])));
    assert.deepEqual(results.map(succeeded), words);
    assert.deepEqual(
      home.processes().map(({ pid }) => pid),
      [home.daemon()],
    );

    await home.shutdown();
    results.push(await home.cli(['ls']));
    const notices = results.filter(({ stderr }) => /emulated.*times slower/.test(stderr));
    const { engine } = await home.json('doctor');
    assert.equal(notices.length, engine === 'qemu-emulated' && !IN_CONTAINERS ? 1 : 0);
    for (const { stderr } of notices) assert.match(stderr, /isolation = container.*host's kernel/);
  });

  it('serves in the foreground, alone, and leaves sandboxes running on SIGTERM', async (t) => {
    const home = await ownHome(t);
    const { child, says, done } = home.spawn(['serve', '--max-timeout', '2h']);
    const [, url] = await says(/listening on (\S+)\n/, 'stderr');
    await home.startDaemon();
    assert.deepEqual([home.url, home.daemon()], [url, child.pid]);
    assertRefused(await home.cli(['serve']), 1, /a daemon already serves/);
    assertRefused(await home.cli(['create', '--timeout', '3h']), 1, /at most 7200000 ms/);

    const box = await home.create();
    await box.sh('echo alive >/dev/shm/mark');
    child.kill('SIGTERM');
    succeeded(await done);
    await home.startDaemon();
    assert.equal(await box.sh('cat /dev/shm/mark'), 'alive');
  });

  it('stops sandboxes and the pool at shutdown, and keeps their files', async (t) => {
    const home = await ownHome(t, { 'pool-size': 1 });
    await home.startDaemon();
    const { token } = home;
    const box = await home.create();
    await box.sh('echo saved >file');
    await home.shutdown();
    const { processes, mounts, cgroups } = home.traces();
    assert.deepEqual([...processes, ...mounts, ...cgroups], []);

    await home.shutdown();
    assert.equal(home.daemon(), undefined);
    await home.startDaemon();
    assert.equal(home.token, token);
    assert.equal((await box.resume()).resumed, true);
    assert.equal(await box.sh('cat file'), 'saved');
  });

  it('logs a crash, with a backtrace', unsanitized('takes those signals'), async (t) => {
    const home = await ownHome(t);
    await home.startDaemon();
    for (const signal of ['SIGSEGV', 'SIGBUS', 'SIGABRT']) {
      const pid = home.daemon();
      process.kill(pid, signal);
      await until('the daemon is gone', () => !isAlive(pid));
      const message = new RegExp(`No daemon runs.*crashed with ${signal}\\nsandlot\\(\\+0x`, 's');
      await assert.rejects(home.names(), { code: 'ECONNREFUSED', message });
      await home.startDaemon();
    }
  });

  it('is started anew by an env that finds it dying', async (t) => {
    const home = await ownHome(t);
    await home.startDaemon();
    const pid = home.daemon();
    // Like one whose last thread has yet to end, it has the lock and does not answer.
    process.kill(pid, 'SIGSTOP');
    await until('it stands still', () => readFields(`/proc/${pid}/status`).State.startsWith('T'));
    let hasEnded = false;
    const started = home.startDaemon().finally(() => (hasEnded = true));
    const ends = () => readFileSync('/proc/net/unix', 'utf8').match(/api\.sock$/gm).length;
    await until('env has ended, or calls the daemon', () => hasEnded || ends() > 1);
    process.kill(pid, 'SIGKILL');
    await started;
    assert.deepEqual(await home.names(), []);
  });

  it('gets its port back from a child that a killed daemon was starting', async (t) => {
    const home = await ownHome(t);
    await home.startDaemon();
    const { url } = home;
    await home.killDaemon();
    home.env.SANDLOT_LISTEN = new URL(url).host;

    // Such a child has both sockets, and no lock.
    const socket = join(home.state, 'api.sock');
    rmSync(socket);
    const close = () => servers.forEach((server) => server.close());
    const servers = [
      createServer().listen(Number(new URL(url).port), '127.0.0.1'),
      createServer(close)
        .on('connection', (caller) => caller.destroy())
        .listen(socket),
    ];
    await Promise.all(servers.map((server) => once(server, 'listening')));
    await home.startDaemon().finally(close);
    assert.equal(home.url, url);
    assert.deepEqual(await home.names(), []);
  });

  it('refuses bad settings in one line that says where they are', async (t) => {
    const home = await ownHome(t);
    assertRefused(await home.cli(['serve', '--pool-size', '-1']), 2, /--pool-size must be/);
    assertRefused(await home.cli(['serve', '--engine', 'steam']), 2, /one of auto, /);
    assertRefused(await home.cli(['serve', '--listen', 'nonsense']), 1, /listen/);
    assertRefused(await home.cli(['serve', '--listen', '0.0.0.0:0']), 1, /not on loopback/);
    const env = { SANDLOT_DISK_SIZE: 'big' };
    assertRefused(await home.cli(['ls'], { env }), 1, /SANDLOT_DISK_SIZE.*"big"/);

    const files = {
      '# comment\npool-sise = 1\n': /sandlot\.conf:2: unknown setting "pool-sise"/,
      'overcommit = lots\n': /sandlot\.conf:1: overcommit must be a number/,
      'pool-size\n': /sandlot\.conf:1: expected `key = value`/,
      'isolation = none\n': /sandlot\.conf:1: isolation must be one of microvm, container/,
      ...(!IN_CONTAINERS && { 'qemu = /no/such/qemu\n': /\/no\/such\/qemu is not installed/ }),
    };
    for (const [content, message] of Object.entries(files)) {
      writeFileSync(join(home.state, 'sandlot.conf'), content);
      assertRefused(await home.cli(['run', '--', 'true']), 125, message);
    }
    assert.deepEqual(home.processes(), []);
  });
});

describeHome('sandlot env and doctor', {}, (home) => {
  it("env can be evaluated twice, keeps the user's options, and unsets rival tokens", async () => {
    const env = { NODE_OPTIONS: '--title="it\'s $mine"', VERCEL_AUTH_TOKEN: 'rival' };
    const script = `eval "$(sandlot env)"; eval "$(sandlot env)"
      printenv SANDLOT_URL VERCEL_OIDC_TOKEN NODE_OPTIONS; echo "\${VERCEL_AUTH_TOKEN-unset}"`;
    assert.deepEqual(succeeded(await home.shell(script, { env })).split('\n'), [
      home.url,
      home.token,
      `${env.NODE_OPTIONS} --require "${home.state}/clients/node/preload.cjs"`,
      'unset',
    ]);
  });

  it('doctor names the engine and why, the limits, and a remedy for each weakness', async () => {
    const { ok, isolation, engine, checks } = await home.json('doctor');
    const finding = (name) => checks.find((check) => check.name === name).finding;
    assert.equal(ok, true);
    const status = await home.call('GET', '/sandlot/v1/status');
    assert.deepEqual([isolation, status.isolation], [ISOLATION, ISOLATION]);
    assert.match(finding('isolation'), new RegExp(`^${ISOLATION}: .*kernel`));
    // Doctor's engine is always that of the microVMs.
    assert.equal(status.engine, IN_CONTAINERS ? 'container' : engine);
    assert.match(finding('engine'), new RegExp(`^${engine}, since .*kvm`, 'i'));
    assert.ok(finding('daemon').includes(home.url));
    for (const name of ['memory', 'cpu', 'pids']) assert.match(finding(`cgroup ${name}`), /limits/);
    for (const check of checks) assert.equal(!check.remedy, check.status === 'ok', check.name);

    const report = succeeded(await home.cli(['doctor']));
    assert.ok(report.includes(finding('engine')), report);
  });

  it('doctor fails without QEMU, or for containers warns, and says what to install', async () => {
    const env = { SANDLOT_QEMU: '/no/such/qemu' };
    const { status, stdout } = await home.cli(['doctor'], { env });
    const [, verdict] = stdout.match(/^(\w+) +qemu .*qemu-system-x86\n +-> install QEMU/m);
    assert.deepEqual([status, verdict], IN_CONTAINERS ? [0, 'warning'] : [1, 'problem']);
  });
});
