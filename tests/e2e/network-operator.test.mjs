// What only the operator sets up: private networks, and a company's proxy.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, it } from 'node:test';
import { OWN, succeeded } from './harness.mjs';
import { REFUSED, REJECTED, RESET, TURNED_AWAY } from './world/checks.mjs';
import { assertDenied, assertNotDialled, inject } from './world/checks.mjs';
import { startOrigin } from './world/origins.mjs';
import { basic } from './world/packages.mjs';
import { helloFor } from './world/packets.mjs';
import { startSdk } from './world/sdk.mjs';
import { ECHO, PROXY_SOURCE, startEcho, startProxy, startTcp } from './world/services.mjs';
import { HOST, RANGES, describeWorld } from './world/world.mjs';

describeWorld("the operator's settings", {}, (world, home) => {
  let guest, probe, open, closed;
  before(async () => {
    [open, closed] = [await startEcho(world), await startEcho(world, 'closed')];
    world.names.set('open.test', [open]).set('closed.test', [closed]);
  });

  /** The address that the stand-in saw a flow come from. */
  async function sourceOf(address, options) {
    const seen = await world.during(() => probe.assertEchoes(address, ECHO, options));
    return seen.find(({ port }) => port === ECHO).from;
  }

  describe('a private network', () => {
    const NETWORKS = `${OWN}/networks`;
    const office = { name: 'office', ranges: [RANGES.closed], projects: ['staff'] };
    const change = (fields) => home.admin.call('PATCH', `${NETWORKS}/office`, fields);
    let staff;
    before(async () => {
      staff = await home.addProject('staff');
      await home.admin.call('POST', NETWORKS, { ...office, sourceAddress: HOST.closedSpare });
      guest = await startSdk(world, staff)({ networkId: 'office' });
      probe = await guest.probe();
    });

    it('opens its ranges, from its source address', async () => {
      assert.equal(await guest.fetched('networkId'), 'office');
      for (const options of [{}, { protocol: 'udp' }]) {
        assert.equal(await sourceOf(closed, options), HOST.closedSpare);
      }
    });

    it("opens neither other ranges nor the host's own addresses", async () => {
      await startTcp(world, HOST.closed, 7007, (peer) => peer.pipe(peer));
      await assertDenied(world, REFUSED, () => probe.open(HOST.closed, 7007));
      world.names.set('closed6.test', [await startEcho(world, 'closed6')]);
      await guest.allow({ allow: ['closed6.test'] });
      await assertNotDialled(world, () => probe.exchange(open, ECHO, helloFor('closed6.test')));
    });

    it('is still under the policy', async () => {
      await guest.allow({ allow: ['closed.test'] });
      assert.equal(await sourceOf(closed, { data: helloFor('closed.test') }), HOST.closedSpare);
      await assertDenied(world, TURNED_AWAY, () => probe.exchange(closed, ECHO, 'ping\n'));
      await guest.allow('allow-all');
    });

    it('is only for the projects that it is granted to, and only an admin defines one', async () => {
      const create = startSdk(world, home);
      for (const networkId of ['office', 'unknown']) {
        await assert.rejects(create({ networkId }), /^Error: 40\d.*networkId/);
      }
      assert.equal((await staff.api('POST', NETWORKS, { ...office, name: 'own' })).status, 403);
    });

    it('leaves by its interface', async () => {
      await change({ sourceAddress: null, interface: 'near' });
      assert.equal(await sourceOf(closed), HOST.closed);
      // This one is down, and the flow must not take another.
      world.run('ip link add spare type veth peer name spare-end'.split(' '));
      await change({ interface: 'spare' });
      await assertDenied(world, /^E/, () => probe.exchange(closed, ECHO, 'ping'));
      await change({ interface: 'near' });
    });

    it('closes on running flows when it is narrowed, withdrawn or left', async () => {
      const endings = [
        () => change({ ranges: ['203.0.113.128/25'] }),
        () => change({ projects: [] }),
        () => guest.update({ networkId: null }),
      ];
      for (const end of endings) {
        await change({ ranges: office.ranges, projects: office.projects });
        const socket = await probe.open(closed, ECHO);
        await socket.assertEchoes();
        await end();
        await assertDenied(world, RESET, () => socket.exchange('too late'));
        await assertDenied(world, REFUSED, () => probe.open(closed, ECHO));
      }
    });
  });

  describe('an upstream proxy', () => {
    const PASSWORD = 'p@ss:only-for-the-proxy';
    let url, direct;
    before(async () => {
      const address = await startProxy(world, basic('user', PASSWORD));
      url = (password) => `http://user:${encodeURIComponent(password)}@${address}:3128`;
      direct = await startEcho(world);
      world.names.set('www.direct.test', [open]);
      const exceptions = `direct.test,${direct}/32`;
      await home.restart({
        'upstream-proxy': url(PASSWORD),
        'upstream-proxy-exceptions': exceptions,
      });
      guest = await startSdk(world, home)();
      probe = await guest.probe();
    });

    const tunnels = async (action) =>
      (await world.during(action, 'tunnel')).map(({ target }) => target);

    it('carries flows by address, by name and through the broker', async () => {
      assert.deepEqual(await tunnels(() => probe.assertEchoes(open, ECHO)), [`${open}:${ECHO}`]);
      const api = await startOrigin(world, 'api.test');
      await guest.allow({
        allow: { 'open.test': [], 'api.test': [inject({ 'x-key': 'secret' })] },
      });
      assert.equal(await sourceOf(open, { data: helloFor('open.test') }), PROXY_SOURCE);
      await probe.fetch('https://api.test');
      const [{ from, headers }] = api.requests;
      assert.deepEqual(
        [from, headers['x-key'], headers['proxy-authorization']],
        [PROXY_SOURCE, 'secret', undefined],
      );
    });

    it('is left out for its exceptions', async () => {
      await guest.allow({ allow: ['*.direct.test'], subnets: { allow: [`${direct}/32`] } });
      assert.equal(await sourceOf(direct), HOST.open);
      assert.equal(await sourceOf(open, { data: helloFor('www.direct.test') }), HOST.open);
      await guest.allow('allow-all');
      assert.equal(await sourceOf('www.direct.test'), HOST.open);
      assert.deepEqual(await tunnels(() => sourceOf('open.test')), [`open.test:${ECHO}`]);
    });

    it('lets a CIDR allow a listed name without TLS', async () => {
      await guest.allow({ allow: ['open.test'], subnets: { allow: [`${open}/32`] } });
      assert.deepEqual(await tunnels(() => sourceOf('open.test')), [`${open}:${ECHO}`]);
    });

    it('lets no UDP go round it', async () => {
      await guest.allow('allow-all');
      const udp = { protocol: 'udp' };
      await assertDenied(world, REJECTED, () => probe.exchange(open, ECHO, 'ping', udp));
    });

    it('is asked for nothing that is denied or closed, and is itself closed', async () => {
      await guest.allow({ allow: ['closed.test'] });
      await assertDenied(world, RESET, () => probe.exchange(open, ECHO, helloFor('open.test')));
      await assertNotDialled(world, () => probe.exchange(open, ECHO, helloFor('closed.test')));
      await guest.allow('allow-all');
      await assertDenied(world, REFUSED, () => probe.open(closed, ECHO));
      await assertDenied(world, REFUSED, () => probe.open(new URL(url('')).hostname, 3128));
    });

    it('has its password shown nowhere', async () => {
      const shown = [
        (await home.cli(['doctor', '--json'])).stdout,
        succeeded(await home.cli(['net', 'log', guest.name])),
        readFileSync(join(home.state, 'daemon.log'), 'utf8'),
      ];
      assert.doesNotMatch(shown.join(), /only-for-the-proxy/);
    });

    it('is not gone round when it refuses, and the log says why', async () => {
      await home.restart({ 'upstream-proxy': url('wrong') });
      guest = await startSdk(world, home)();
      const seen = await world.during(async () => {
        assert.match((await guest.run(`: </dev/tcp/${open}/${ECHO}`)).stderr, /refused/);
      });
      assert.deepEqual(
        seen.map(({ kind }) => kind),
        ['connection', 'tunnel'],
      );
      assert.match(JSON.stringify((await guest.log()).entries), /407/);
    });
  });
});
