// Seeing what a sandbox did: its log, the policy that is suggested for it, and its meters.
import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { IN_CONTAINERS, MIB, SLOW, succeeded, until } from './harness.mjs';
import { REJECTED, RESET, TURNED_AWAY, assertDenied, inject } from './world/checks.mjs';
import { startOrigin } from './world/origins.mjs';
import { ECHO_REQUEST, helloFor } from './world/packets.mjs';
import { GATEWAY, encode } from './world/probe.mjs';
import { query } from './world/resolver.mjs';
import { startSdk } from './world/sdk.mjs';
import { ECHO, startEcho, startTcp } from './world/services.mjs';
import { RANGES, describeWorld } from './world/world.mjs';

describeWorld('the network log', {}, (world, home) => {
  let create, guest, probe, one, two, closed;
  before(async () => {
    [one, two] = [await startEcho(world), await startEcho(world)];
    closed = await startEcho(world, 'closed');
    world.names.set('*.one.test', [one]).set('two.test', [two]);
    await startOrigin(world, 'api.test');
    create = startSdk(world, home);
    guest = await create();
    probe = await guest.probe();
  });

  /** Waits until `action` has added an entry with the fields of each of `expected`. */
  async function assertLogged(action, ...expected) {
    const { cursor } = await guest.log();
    await action().catch(() => {});
    let entries;
    const has = (fields) =>
      entries.some((entry) => Object.keys(fields).every((key) => entry[key] === fields[key]));
    const areThere = async () => ({ entries } = await guest.log(cursor)) && expected.every(has);
    await until('they are logged', areThere, 20_000).catch(() => {});
    assert.ok(
      expected.every(has),
      `${JSON.stringify(expected)} is not in ${JSON.stringify(entries)}`,
    );
    return entries;
  }

  it('has the name, address, rule, verdict and bytes of a flow', async () => {
    await guest.allow({ allow: ['*.one.test'], subnets: { allow: [`${two}/32`] } });
    const data = helloFor('a.one.test');
    const flow = { name: 'a.one.test', address: one, port: ECHO, protocol: 'tls' };
    await assertLogged(
      () => probe.assertEchoes(one, ECHO, { data }),
      { ...flow, verdict: 'allowed', rule: '*.one.test' },
      { ...flow, verdict: 'closed', sent: data.length, received: data.length },
    );
    for (const protocol of ['tcp', 'udp']) {
      const entry = { protocol, address: two, verdict: 'allowed', rule: `${two}/32` };
      await assertLogged(() => probe.assertEchoes(two, ECHO, { protocol }), entry);
    }
    const entry = { protocol: 'dns', name: 'b.one.test', verdict: 'allowed', rule: '*.one.test' };
    await assertLogged(() => probe.dns('b.one.test'), entry);
  });

  it('says what denied a name or a flow', async () => {
    const subnets = { allow: [RANGES.closed], deny: [`${two}/32`] };
    await guest.allow({ allow: ['*.one.test'], subnets });
    const ping = IN_CONTAINERS ? ['ping'] : ['packet', 1];
    const denials = [
      [() => probe.dns('two.test'), { protocol: 'dns', name: 'two.test', rule: 'default' }],
      [
        () => probe.exchange(one, ECHO, helloFor('two.test')),
        { name: 'two.test', rule: 'default' },
      ],
      [() => probe.open(two, ECHO), { address: two, port: ECHO, rule: `${two}/32` }],
      [() => probe.open(closed, ECHO), { address: closed, rule: 'closed range' }],
      [() => probe.exchange(one, 443, 'quic', { protocol: 'udp' }), { protocol: 'udp', port: 443 }],
      [() => probe.call(...ping, one, encode(ECHO_REQUEST)), { protocol: 'icmp', address: one }],
    ];
    for (const [attempt, fields] of denials)
      await assertLogged(attempt, { ...fields, verdict: 'denied' });
  });

  it('tells a failure and a reset from a denial, and has brokered requests', async () => {
    await guest.allow({ allow: { 'api.test': [inject({ 'x-key': 'secret' })], '*': [] } });
    await assertLogged(() => probe.open(one, 10), { address: one, port: 10, verdict: 'failed' });
    const request = { protocol: 'http', name: 'api.test', verdict: 'allowed' };
    const entries = await assertLogged(() => probe.fetch('https://api.test/?private'), request);
    assert.doesNotMatch(JSON.stringify(entries), /private/);
    await (await probe.open(one, ECHO)).assertEchoes();
    await assertLogged(() => guest.allow('deny-all'), { address: one, verdict: 'reset', sent: 4 });
  });

  it('is followed by `net log -f`, which prints no control character of a guest', async () => {
    await guest.allow({ allow: ['*.one.test'] });
    const follower = home.spawn(['net', 'log', '-f', guest.name]);
    await follower.says(/a\.one\.test/);
    await probe.dns(['\x1b[2J\nforged', 'test']);
    await assert.rejects(probe.exchange(one, ECHO, helloFor('\x1b[2J\nforged.test')));
    await probe.dns('blocked.test');
    const [line] = await follower.says(/^.*blocked\.test.*$/m);
    assert.match(line, /denied/);
    follower.child.kill();
    const { stdout } = await follower.done;
    assert.ok(!stdout.includes('\x1b') && !stdout.includes('\nforged'), stdout);
  });

  it('stays within its bound, and keeps the newest entries', SLOW, async () => {
    const name = `${'long-label.'.repeat(20)}test`;
    await probe.call('repeat', 10_000, 'udp', GATEWAY, 53, encode(query(name, 'A')));
    await assertLogged(() => probe.dns('newest.test'), { name: 'newest.test' });
    const log = join(home.state, 'sessions', guest.box.session.id, 'network.log');
    for (const path of [log, `${log}.old`]) assert.ok(statSync(path).size <= MIB, path);
  });

  it('suggests the tightest policy for a run, and meters it', async () => {
    const [SENT, RECEIVED] = [100_000, 300_000];
    await startTcp(world, two, 9, (peer) =>
      peer.resume().on('end', () => peer.end(Buffer.alloc(RECEIVED))),
    );
    guest = await create();
    probe = await guest.probe();
    async function work() {
      await probe.assertEchoes('used.one.test', ECHO, { data: helloFor('used.one.test') });
      const socket = await probe.open(two, 9);
      await socket.send(Buffer.alloc(SENT));
      await socket.call('finish');
      assert.equal((await socket.call('drain'))[0], RECEIVED);
    }
    await work();
    await probe.dns('unused.one.test');
    await assert.rejects(probe.open(closed, ECHO));

    const { networkTransfer } = await guest.stop();
    for (const [metered, least] of [
      [networkTransfer.egress, SENT],
      [networkTransfer.ingress, RECEIVED],
    ]) {
      assert.ok(metered >= least && metered < least * 1.2, `${metered} for ${least}`);
    }
    assert.equal(await guest.fetched('totalEgressBytes'), networkTransfer.egress);
    assert.equal(await guest.fetched('totalIngressBytes'), networkTransfer.ingress);

    const suggested = JSON.parse(succeeded(await home.cli(['net', 'suggest', guest.name])));
    assert.deepEqual(suggested, { allow: ['used.one.test'], subnets: { allow: [`${two}/32`] } });
    await guest.resume();
    await guest.allow(suggested);
    probe = await guest.probe();
    await work();
    await assertDenied(world, RESET, () => probe.exchange(one, ECHO, helloFor('unused.one.test')));
    await assertDenied(world, TURNED_AWAY, () => probe.exchange(one, ECHO, 'ping\n'));
    await assertDenied(world, REJECTED, () =>
      probe.exchange(one, ECHO, 'ping', { protocol: 'udp' }),
    );
  });

  it('suggests names that gave records, and each name of a shared address', async () => {
    await guest.allow('allow-all');
    await probe.dns('text.one.test', 'TXT');
    for (const name of ['first.one.test', 'second.one.test']) await probe.dns(name);
    await probe.assertEchoes(one, ECHO);
    const { allow } = JSON.parse(succeeded(await home.cli(['net', 'suggest', guest.name])));
    for (const name of ['text', 'first', 'second']) assert.ok(allow.includes(`${name}.one.test`));
  });
});
