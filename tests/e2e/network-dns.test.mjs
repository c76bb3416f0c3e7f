// Which names a guest may look up, and what reaches the host's resolver.
import assert from 'node:assert/strict';
import { before, it } from 'node:test';
import { REJECTED, TURNED_AWAY, assertDenied } from './world/checks.mjs';
import { GATEWAY } from './world/probe.mjs';
import { NXDOMAIN, TXT, TYPES, question, startResolver, u16 } from './world/resolver.mjs';
import { startSdk } from './world/sdk.mjs';
import { RANGES, describeWorld } from './world/world.mjs';

const PROTOCOLS = ['udp', 'tcp'];

describeWorld('DNS', {}, (world, home) => {
  let guest, probe, address;
  before(async () => {
    address = world.address();
    world.names.set('*.test', [address]);
    guest = await startSdk(world, home)();
    probe = await guest.probe();
  });

  async function assertResolves(name, options) {
    assert.deepEqual(await probe.dns(name, 'A', options), { code: 0, answers: [address] }, name);
  }

  async function assertHidden(name, type, options) {
    const seen = await world.during(async () => {
      const reply = await probe.dns(name, type, options);
      assert.deepEqual(reply, { code: NXDOMAIN, answers: [] }, `${name} ${type}`);
    });
    assert.deepEqual(seen, []);
  }

  it("answers through the guest's own resolver set-up", async () => {
    const found = await guest.sh('getent hosts any.test');
    assert.deepEqual(found.split(/\s+/), [address, 'any.test']);
  });

  it("follows the host's hosts file, but not its search list", async () => {
    world.addToHostsFile('listed.example', address);
    assert.deepEqual(await world.during(() => assertResolves('listed.example')), []);
    await assertResolves('intranet.corp.test');
    const asked = await world.during(async () => {
      assert.equal((await probe.dns('intranet')).code, NXDOMAIN);
    }, 'query');
    assert.deepEqual(
      asked.filter(({ name }) => name !== 'intranet'),
      [],
    );
  });

  it('answers other types for an allowed name', async () => {
    await guest.allow({ allow: ['allowed.test'] });
    for (const protocol of PROTOCOLS) {
      const { answers } = await probe.dns('allowed.test', 'TXT', { protocol });
      assert.equal(`${answers[0]?.subarray(1)}`, TXT);
    }
  });

  it('gives an answer that is too long for UDP over TCP', async () => {
    const many = Array.from({ length: 60 }, (_, i) => `198.51.100.${100 + i}`);
    world.names.set('many.test', many);
    await guest.allow({ allow: ['many.test'] });
    const { answers } = await probe.dns('many.test', 'A', { protocol: 'tcp' });
    assert.ok(answers.length > 0 && answers.every((each) => many.includes(each)), `${answers}`);
  });

  for (const protocol of PROTOCOLS) {
    it(`keeps a name that is not allowed from the resolver, for any type, over ${protocol}`, async () => {
      await guest.allow({ allow: [`${protocol}.test`] });
      const asked = await world.during(() => assertResolves(`${protocol}.test`, { protocol }));
      assert.ok(asked.some(({ name }) => name === `${protocol}.test`));
      for (const type of Object.keys(TYPES)) await assertHidden('leak.test', type, { protocol });
      await assertHidden(`leak.${protocol}.test`, 'A', { protocol });
      await assertHidden('10.100.51.198.in-addr.arpa', 'PTR', { protocol });
    });
  }

  it('matches whole labels, in any case', async () => {
    await guest.allow({ allow: ['Exact.test', '*.wild.test', 'api.*.middle.test'] });
    const allowed = ['eXACT.TEST', 'a.wild.test', 'a.b.wild.test', 'api.eu.middle.test'];
    const denied = [
      ...['a.exact.test', 'inexact.test', 'exact.test.leak.test', 'wild.test', 'awild.test'],
      ...['api.middle.test', 'api.a.b.middle.test', 'web.eu.middle.test', 'test'],
    ];
    for (const name of allowed) await assertResolves(name);
    for (const name of denied) await assertHidden(name, 'A');
  });

  it('passes on no name with odd bytes in a label', async () => {
    await guest.allow({ allow: ['allowed.test', '*.wild.test'] });
    const odd = [
      ['allowed.test'],
      ['leak.wild', 'test'],
      ['allowed', 'test\0', 'leak', 'test'],
      ['leak\0', 'wild', 'test'],
      ['leak.test\0', 'wild', 'test'],
      ['a b', 'wild', 'test'],
      ['\xff', 'wild', 'test'],
    ];
    for (const labels of odd) {
      const seen = await world.during(async () => {
        const { code, answers } = await probe.dns(labels);
        assert.ok(code !== 0 && answers.length === 0, JSON.stringify(labels));
      });
      assert.deepEqual(seen, []);
    }
    await assertResolves('plain.wild.test');
  });

  it('lets nothing ride along with an allowed question', async () => {
    await guest.allow({ allow: ['*.wild.test'] });
    const [allowed, leak] = [question('ride.wild.test', 'A'), question('leak.test', 'A')];
    const option = [Buffer.of(0), u16(41, 1232, 0, 0, 8, 65001, 4), Buffer.from('leak')];
    const messages = [
      [u16(7, 0x100, 2, 0, 0, 0), allowed, leak],
      [u16(7, 0x100, 1, 0, 0, 1), allowed, leak, u16(0, 0, 0)],
      [u16(7, 0x100, 1, 0, 0, 1), allowed, ...option],
      [u16(7, 0x100, 1, 0, 0, 0), allowed, leak],
      [u16(7, 0x100, 1, 0, 0, 0), question('LeAk.wild.test', 'A')],
    ];
    const socket = await probe.open(GATEWAY, 53, { protocol: 'udp' });
    const asked = await world.during(async () => {
      for (const parts of messages) await socket.send(Buffer.concat(parts));
      await assertResolves('last.wild.test');
    }, 'query');
    await socket.close();
    assert.ok(asked.length > 0);
    for (const { bytes } of asked) {
      assert.doesNotMatch(bytes.toString('latin1'), /leak(?!.wild)|LeAk/);
    }
  });

  it('opens no other resolver, unless its address is allowed', async () => {
    const server = world.address();
    await startResolver(world, server);
    await guest.allow({ allow: ['allowed.test'] });
    for (const other of [server, world.resolver]) {
      const ask = (protocol) => () => probe.dns('leak.test', 'A', { server: other, protocol });
      await assertDenied(world, REJECTED, ask('udp'));
      await assertDenied(world, TURNED_AWAY, ask('tcp'));
    }
    await guest.allow({ subnets: { allow: [`${server}/32`] } });
    for (const protocol of PROTOCOLS) await assertResolves('direct.test', { server, protocol });
  });

  it('is open when only ranges are allowed, and not once a domain is listed too', async () => {
    const subnets = { allow: [RANGES.open] };
    await guest.allow({ subnets });
    await assertResolves('open.test');
    await guest.allow({ allow: ['allowed.test'], subnets });
    await assertHidden('open.test', 'A');
  });

  it('is closed when nothing is allowed', async () => {
    for (const policy of ['deny-all', { allow: [] }, {}, { subnets: { deny: [RANGES.closed] } }]) {
      await guest.allow('allow-all');
      await assertResolves('closed.test');
      await guest.allow(policy);
      for (const protocol of PROTOCOLS) await assertHidden('closed.test', 'A', { protocol });
    }
  });
});
