// The gateway as a process: its jail, its resources, and what happens when it or the daemon dies.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, readdirSync, readlinkSync } from 'node:fs';
import { before, it } from 'node:test';
import { IS_ROOT, MIB, SLOW, killAndWait, mountsOf, openFiles } from './harness.mjs';
import { FLAT_MEMORY, SANITIZER, readFields, unsanitized, until } from './harness.mjs';
import { RESET, assertDenied, inject } from './world/checks.mjs';
import { startOrigin } from './world/origins.mjs';
import { helloFor } from './world/packets.mjs';
import { GATEWAY, encode } from './world/probe.mjs';
import { query } from './world/resolver.mjs';
import { startSdk } from './world/sdk.mjs';
import { ECHO, startEcho, startTcp } from './world/services.mjs';
import { describeWorld } from './world/world.mjs';

const statusOf = (pid) => readFields(`/proc/${pid}/status`);

describeWorld('the gateway', {}, (world, home) => {
  let guest, neighbour, probe, byAddress, byName, api, policy;
  const gateway = () => guest.box.processes().gateway;

  before(async () => {
    [byAddress, byName] = [await startEcho(world), await startEcho(world)];
    world.names.set('echo.test', [byName]);
    api = await startOrigin(world, 'api.test');
    policy = {
      allow: { 'echo.test': [], 'api.test': [inject({ 'x-key': 'secret' })] },
      subnets: { allow: [`${byAddress}/32`] },
    };
    const create = startSdk(world, home);
    [guest, neighbour] = [await create({ networkPolicy: policy }), await create()];
    probe = await guest.probe();
    await assertWorks();
  });

  async function assertWorks() {
    await probe.assertEchoes(byAddress, ECHO);
    await probe.assertEchoes(byName, ECHO, { data: helloFor('echo.test') });
    await assertDenied(world, RESET, () => probe.exchange(byName, ECHO, helloFor('other.test')));
    await probe.fetch('https://api.test');
    assert.equal(api.requests.pop().headers['x-key'], 'secret');
  }

  const others = () => {
    const { keeper, vmm } = guest.box.processes();
    return [keeper, vmm, neighbour.box.processes().gateway];
  };

  it('has a user and group id of its own', { skip: !IS_ROOT && 'needs root' }, () => {
    const { Uid, Gid, Groups } = statusOf(gateway());
    const [id, ...more] = new Set(`${Uid}\t${Gid}`.split('\t'));
    assert.deepEqual([more, Groups], [[], '']);
    assert.ok(id >= 65536, `the id is ${id}`);
    for (const pid of others()) assert.notEqual(parseInt(statusOf(pid).Uid), Number(id));
  });

  it("has namespaces of its own, and none of the host's routes", () => {
    for (const kind of ['mnt', 'pid', 'net', 'ipc', 'uts']) {
      const [own, ...rest] = [gateway(), ...others()].map((pid) =>
        readlinkSync(`/proc/${pid}/ns/${kind}`),
      );
      assert.ok(!rest.includes(own), `the ${kind} namespace is shared`);
    }
    assert.match(readFileSync('/proc/self/net/dev', 'utf8'), /near:/);
    assert.doesNotMatch(readFileSync(`/proc/${gateway()}/net/dev`, 'utf8'), /near:/);
  });

  it('has no capabilities or environment, and seccomp on every thread', () => {
    const pid = gateway();
    for (const thread of readdirSync(`/proc/${pid}/task`)) {
      const status = statusOf(`${pid}/task/${thread}`);
      for (const set of ['CapInh', 'CapPrm', 'CapEff', 'CapBnd', 'CapAmb']) {
        assert.match(status[set], /^0+$/, set);
      }
      assert.deepEqual([status.NoNewPrivs, status.Seccomp], ['1', '2']);
    }
    assert.equal(readFileSync(`/proc/${pid}/environ`, 'utf8'), '');
  });

  const bare = unsanitized('needs more in the jail');
  it("has only itself and libraries in its read-only root, and none of the home's files", bare, () => {
    const pid = gateway();
    const needed = /^\/$|\/sandlot$|^(\/usr)?\/lib(64|\/x86_64-linux-gnu)|\/ld\.so\.cache$/;
    for (const { target, options } of mountsOf(pid)) {
      assert.match(target, needed);
      assert.ok(options.includes('ro') && options.includes('nosuid'), `${target} is ${options}`);
    }
    assert.deepEqual(readdirSync(`/proc/${pid}/root/etc`), ['ld.so.cache']);
    assert.deepEqual(
      openFiles(pid).filter(({ path }) => path.startsWith(home.state)),
      [],
    );
  });

  for (const [count, options] of [[30], [2000, SLOW]]) {
    it(
      `holds no more after ${count} flows of each kind, nor does the keeper`,
      options,
      async () => {
        async function churn(times) {
          const repeat = (protocol, address, port, data) =>
            probe.call('repeat', times, protocol, address, port, encode(data));
          assert.equal(await repeat('tcp', byAddress, ECHO, 'ping'), times);
          assert.equal(await repeat('tcp', byName, ECHO, helloFor('echo.test')), times);
          assert.equal(await repeat('tcp', byName, ECHO, helloFor('other.test')), 0);
          assert.equal(await repeat('tcp', byAddress, 10, 'ping'), 0);
          // The broker answers this ClientHello, and the guest leaves in mid-handshake.
          await repeat('tcp', byName, 443, helloFor('api.test'));
          assert.equal(await repeat('udp', GATEWAY, 53, query('echo.test', 'A')), times);
          for (let i = 0; i < times / 10; i++) await probe.fetch('https://api.test');
        }
        const measure = (pid) => ({
          descriptors: openFiles(pid).length,
          threads: Number(statusOf(pid).Threads),
          memory: parseInt(statusOf(pid).RssAnon) * 1024,
        });
        const pids = [gateway(), guest.box.processes().keeper];
        await churn(10);
        const earlier = pids.map(measure);
        await churn(count);
        // Far less than a leak in any one kind would leave. Some threads may wait for work.
        const slack = { descriptors: 5, threads: 5, memory: SANITIZER ? FLAT_MEMORY : MIB };
        const excess = () =>
          pids.map(measure).flatMap((now, i) =>
            Object.keys(slack)
              .filter((key) => now[key] > earlier[i][key] + slack[key])
              .map(
                (key) => `${['gateway', 'keeper'][i]} ${key}: ${earlier[i][key]} to ${now[key]}`,
              ),
          );
        await until('both have settled', () => excess().length === 0, 30_000).catch(() => {});
        assert.deepEqual(excess(), []);
      },
    );
  }

  it('resets its flows if it dies, and is started again three times', async () => {
    async function kill() {
      const [pid, socket] = [gateway(), await probe.open(byAddress, ECHO)];
      await socket.assertEchoes();
      const entry = world.seen.at(-1);
      await killAndWait(pid);
      await assert.rejects(socket.receive(), { code: 'ECONNRESET' });
      assert.equal(await until('the far end has ended', () => entry.ended), 'reset');
    }
    for (let deaths = 1; deaths <= 3; deaths++) {
      await kill();
      await until('a flow is taken again', () => probe.open(byAddress, ECHO).catch(() => {}));
      await assertWorks();
    }
    await kill();
    const gaveUp = async () => /no network/.test(JSON.stringify(await guest.log()));
    await until('the log says that there is no network', gaveUp);
    const attempts = `echo >/dev/udp/${byAddress}/${ECHO} || true
      timeout 1 bash -c ': </dev/tcp/${byAddress}/${ECHO}'`;
    assert.deepEqual(await world.during(() => guest.run(attempts)), []);
    assert.equal(gateway(), undefined);
    assert.equal(await guest.sh('echo alive'), 'alive');
  });

  it('outlives the daemon, with its flows, and obeys the next one', async () => {
    const { box } = neighbour;
    const pid = box.processes().gateway;
    const accepted = once(await startTcp(world, byAddress, 9, () => {}), 'connection');
    const cat = await box.start(['bash', '-c', `exec cat <>/dev/tcp/${byAddress}/9 >&0`]);
    const [far] = await accepted;
    async function assertEchoed(text) {
      far.write(text);
      assert.equal(`${await once(far, 'data')}`, text);
    }

    await home.killDaemon();
    await assertEchoed('without a daemon');
    await home.startDaemon();
    await assertEchoed('with the next one');
    assert.equal(box.processes().gateway, pid);

    await home.call('POST', `${box.path}/network-policy`, { mode: 'deny-all' });
    assert.equal(await cat.wait(), 1);
    assert.match((await cat.logs()).stderr, /Connection reset/);
  });

  it('takes the trust of the next daemon', async () => {
    const { box } = neighbour;
    await startOrigin(world, 'vouched.test');
    const policy = { allow: { 'vouched.test': [inject({ 'x-key': 'secret' })] } };
    await home.call('POST', `${box.path}/network-policy`, policy);
    const status = () => box.sh("curl -so /dev/null -w '%{http_code}' https://vouched.test");
    assert.equal(await status(), '200');

    await home.killDaemon();
    home.configure({ 'extra-ca': undefined });
    await home.startDaemon();
    assert.equal(await status(), '502');
  });
});
