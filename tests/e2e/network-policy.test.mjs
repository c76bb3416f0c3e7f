// Where a guest's flows may go.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { before, describe, it } from 'node:test';
import { assertError } from './harness.mjs';
import { REFUSED, REJECTED, RESET, TURNED_AWAY } from './world/checks.mjs';
import { assertDenied, assertNotDialled } from './world/checks.mjs';
import { site, startOrigin } from './world/origins.mjs';
import { clientHello, extension, helloFor, serverName } from './world/packets.mjs';
import { startSdk } from './world/sdk.mjs';
import { CANCEL_REQUEST, ECHO, SSL_REQUEST, startEcho, startPostgres } from './world/services.mjs';
import { RANGES, describeWorld } from './world/world.mjs';

const UDP = { protocol: 'udp' };

describeWorld('a network policy', {}, (world, home) => {
  let guest, probe, one, two;
  before(async () => {
    [one, two] = [await startEcho(world), await startEcho(world)];
    world.names.set('one.test', [one]).set('two.test', [two]).set('*.wild.test', [one]);
    guest = await startSdk(world, home)();
    probe = await guest.probe();
  });

  async function assertOpen(address) {
    await probe.assertEchoes(address, ECHO);
    await probe.assertEchoes(address, ECHO, UDP);
  }

  async function assertShut(address, code = REFUSED) {
    await assertDenied(world, code, () => probe.exchange(address, ECHO, 'ping\n'));
    await assertDenied(world, REJECTED, () => probe.exchange(address, ECHO, 'ping', UDP));
  }

  // The stand-in echoes, so a ClientHello that got through comes back.
  const assertPasses = (data, address = one) => probe.assertEchoes(address, ECHO, { data });
  const assertStopped = (data, address = one) =>
    assertDenied(world, RESET, () => probe.exchange(address, ECHO, data));

  it('allows TCP and UDP by default', () => assertOpen(one));

  it('denies all as deny-all, and when it allows nothing', async () => {
    const nothing = [{ allow: [] }, { allow: {} }, { subnets: { deny: [`${two}/32`] } }];
    for (const policy of ['deny-all', ...nothing]) {
      await guest.allow('allow-all');
      await assertOpen(one);
      await guest.allow(policy);
      await assertShut(one);
    }
  });

  it('opens an allowed range to any protocol, and no other', async () => {
    await guest.allow({ subnets: { allow: [`${one}/32`] } });
    await assertOpen(one);
    await assertShut(two);
  });

  it('puts a denied range before allowed ranges and domains', async () => {
    const deny = [`${two}/32`];
    for (const policy of [{ subnets: { allow: [RANGES.open], deny } }, { allow: ['*'] }]) {
      await guest.allow({ subnets: { deny }, ...policy });
      await assertOpen(one);
      await assertShut(two);
    }
    await guest.allow({ allow: ['one.test', 'two.test'], subnets: { deny } });
    await assertPasses(helloFor('one.test'));
    await assertNotDialled(world, () => probe.exchange(one, ECHO, helloFor('two.test')));
  });

  it('is refused whole when malformed, with the field named', async () => {
    await guest.allow({ subnets: { allow: [`${one}/32`] } });
    const opening = { subnets: { allow: [RANGES.open] } };
    const rule = (body) => ({ ...opening, allow: { 'two.test': [body] } });
    const malformed = [
      [{ subnets: { allow: [RANGES.open, '198.51.100.0/33'] } }, /subnets\.allow/],
      [{ subnets: { ...opening.subnets, deny: ['two.test'] } }, /subnets\.deny/],
      [{ ...opening, allow: ['two.test', 'tw*.test'] }, /allow/],
      [{ ...opening, deny: ['two.test'] }, /deny/],
      [{ mode: 'allow-some' }, /mode/],
      [rule({ forwardURL: 'http://two.test' }), /forwardURL/],
      [rule({ transform: [{ headers: { a: 'b\r\nc: d' } }] }), /headers/],
      [rule({ response: { statusCode: 99 } }), /statusCode/],
      [rule({ match: { path: { regex: '(' } }, response: { statusCode: 204 } }), /regex/],
      [rule({ match: { methods: ['GET'] }, response: { statusCode: 204 } }), /methods/],
    ];
    for (const [policy, field] of malformed) {
      const reply = await home.api('POST', `${guest.box.path}/network-policy`, policy);
      assertError(reply, 400, 'bad_request', field);
    }
    await assert.rejects(guest.allow(malformed[0][0]), /400.*subnets\.allow/);
    await assertOpen(one);
    await assertShut(two);
  });

  describe('of domains', () => {
    before(() => guest.allow({ allow: ['one.test', '*.wild.test', 'web.test', 'db.test'] }));

    it("leaves TLS alone, so the guest sees the origin's certificate", async () => {
      const { address } = await startOrigin(world, ['web.test', 'other.test']);
      const { text, issuer } = await probe.fetch('https://web.test');
      assert.deepEqual([text, issuer], [`hello from ${address}`, world.authorities.company.name]);
      await assertDenied(world, RESET, () => probe.fetch('https://other.test', { address }));
    });

    it('reaches an origin that has only IPv6', async () => {
      const { address } = await startOrigin(world, 'six.wild.test', site, { range: 'open6' });
      assert.equal((await probe.fetch('https://six.wild.test')).text, `hello from ${address}`);
    });

    it('matches the SNI by whole labels, in any case', async () => {
      for (const name of ['ONE.test', 'a.wild.test', 'a.b.wild.test']) {
        await assertPasses(helloFor(name));
      }
      for (const name of ['two.test', 'wild.test', 'a.one.test', 'one.test.two.test', one]) {
        await assertStopped(helloFor(name));
      }
    });

    it('dials the name itself, whatever address the guest chose', async () => {
      const seen = await world.during(() => assertPasses(helloFor('one.test'), two), 'connection');
      assert.deepEqual(
        seen.map(({ at }) => at),
        [one],
      );
    });

    it('denies an SNI with odd bytes, and one that is not alone', async () => {
      const odd = ['one.test\0', 'one.test\0.two.test', 'two.test\0.wild.test', 'a b.wild.test'];
      odd.push('a/.wild.test', 'a@b.wild.test', 'a\n.wild.test', '\xe9.wild.test', '.wild.test');
      odd.push('a..wild.test', '*.wild.test', 'one.test:7', `${'a'.repeat(64)}.wild.test`, '');
      for (const name of odd) await assertStopped(helloFor(name));
      for (const names of [
        ['one.test', 'two.test'],
        ['two.test', 'one.test'],
      ]) {
        await assertStopped(clientHello([serverName(...names)]));
        await assertStopped(clientHello(names.map((name) => serverName(name))));
      }
    });

    it('reads a ClientHello that is split, or long', async () => {
      const shapes = (name) => [
        clientHello([serverName(name)], 5),
        clientHello([extension(21, Buffer.alloc(9000)), serverName(name)]),
      ];
      for (const hello of shapes('one.test')) await assertPasses(hello);
      for (const hello of shapes('two.test')) await assertStopped(hello);

      async function inPieces(hello) {
        const socket = await probe.open(one, ECHO);
        for (const [from, to] of [
          [0, 1],
          [1, 4],
          [4, 50],
          [50, -3],
        ]) {
          await socket.send(hello.subarray(from, to));
        }
        return socket.exchange(hello.subarray(-3), hello.length).finally(() => socket.close());
      }
      assert.deepEqual(await inPieces(helloFor('one.test')), helloFor('one.test'));
      await assertDenied(world, RESET, () => inPieces(helloFor('two.test')));
    });

    it("opens nothing else at an allowed name's address", async () => {
      assert.deepEqual((await probe.dns('one.test')).answers, [one]);
      await assertStopped(clientHello([]));
      await assertStopped('GET / HTTP/1.1\r\nHost: one.test\r\n\r\n');
      await assertShut(one, TURNED_AWAY);
    });

    it("understands PostgreSQL's TLS upgrade", async () => {
      const address = await startPostgres(world, 'db.test');
      async function upgrade() {
        const socket = await probe.open(address, 5432);
        assert.equal(`${await socket.exchange(SSL_REQUEST)}`, 'S');
        return socket;
      }
      async function cancel() {
        const socket = await probe.open(address, 5432);
        await socket.send(CANCEL_REQUEST);
        await socket.call('drain');
      }
      await assertDenied(world, RESET, cancel);
      const secure = await probe.tls('db.test', { socket: await upgrade() });
      secure.write('select');
      assert.equal(`${await once(secure, 'data')}`, 'select');
      assert.equal((await world.during(cancel, 'cancel')).length, 1);
      secure.destroy();

      await assertDenied(world, RESET, async () =>
        probe.tls('two.test', { socket: await upgrade() }),
      );
      await assertDenied(world, RESET, async () => (await upgrade()).exchange('not TLS at all'));
    });
  });

  it('passes a flow without an SNI for a lone *', async () => {
    await guest.allow({ allow: ['*'] });
    await assertPasses(clientHello([]));
    await assertOpen(two);
  });

  it('is read back as it was given, and holds after a resume', async () => {
    const subnets = { allow: [`${one}/32`], deny: [`${two}/32`] };
    const policy = { allow: ['two.test', '*.wild.test'], subnets };
    assert.deepEqual(await guest.allow(policy), policy);
    await guest.stop();
    await guest.resume();
    probe = await guest.probe();
    assert.deepEqual(await guest.fetched('networkPolicy'), policy);
    await assertOpen(one);
    await assertShut(two);
  });
});
