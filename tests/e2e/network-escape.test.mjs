// What stays closed under any policy, and what guest root may try in order to get round one.
import assert from 'node:assert/strict';
import { before, describe, it } from 'node:test';
import { IN_CONTAINERS, onlyMicroVms, until } from './harness.mjs';
import { REFUSED, REJECTED, TURNED_AWAY } from './world/checks.mjs';
import { assertDenied, assertNotDialled } from './world/checks.mjs';
import { ECHO_REQUEST, helloFor, udpFrame } from './world/packets.mjs';
import { GATEWAY, GUEST, encode } from './world/probe.mjs';
import { startSdk } from './world/sdk.mjs';
import { ECHO, startEcho, startTcp } from './world/services.mjs';
import { HOST, RANGES, describeWorld } from './world/world.mjs';

const UDP = { protocol: 'udp' };
const RAW = onlyMicroVms('raw sockets, and no say over its interface');
const ICMP_UNREACHABLE = 3;
// Above those that only root may listen on.
const HOST_PORT = 7007;

describeWorld('the firewall', {}, (world, home) => {
  let create, guest, probe, open, other, closed;
  before(async () => {
    [open, other] = [await startEcho(world), await startEcho(world)];
    closed = await startEcho(world, 'closed');
    create = startSdk(world, home);
    guest = await create();
    probe = await guest.probe();
  });

  const echoAt = (address, port) => startTcp(world, address, port, (peer) => peer.pipe(peer));

  /** Has the gateway dial an address that the guest could not even name to it. */
  function through(address, port = ECHO) {
    const name = `n${world.names.size}.lead.test`;
    world.names.set(name, [address].flat());
    return probe.assertEchoes(open, port, { data: helloFor(name) });
  }

  it('keeps a closed range closed, whatever a caller allows', async () => {
    const policies = [{ subnets: { allow: ['0.0.0.0/0', `${closed}/32`] } }, { allow: ['*'] }];
    for (const policy of ['allow-all', ...policies]) {
      await guest.allow(policy);
      await probe.assertEchoes(open, ECHO);
      await assertDenied(world, REFUSED, () => probe.open(closed, ECHO));
      await assertDenied(world, REJECTED, () => probe.exchange(closed, ECHO, 'ping', UDP));
    }
  });

  it("keeps the host's own addresses closed, unless the operator opens them", async () => {
    await guest.allow('allow-all');
    for (const address of [HOST.open, HOST.closed]) await echoAt(address, HOST_PORT);
    await probe.assertEchoes(HOST.open, HOST_PORT);
    await assertDenied(world, REFUSED, () => probe.open(HOST.closed, HOST_PORT));
  });

  it("leads from the gateway's address neither to the host nor to another sandbox", async () => {
    await echoAt('127.0.0.1', HOST_PORT);
    const neighbour = await create();
    const listen = `import socket; s = socket.create_server(("", ${HOST_PORT})); print("up", flush=True)
while True: s.accept()[0].sendall(b"ping")`;
    await (await neighbour.box.start(['python3', '-Sc', listen])).untilSaid(/up/);
    assert.equal(await neighbour.sh(`head -c 4 </dev/tcp/${GUEST}/${HOST_PORT}`), 'ping');

    const daemon = Number(new URL(home.url).port);
    for (const [address, port] of [
      [GUEST, HOST_PORT],
      [GATEWAY, HOST_PORT],
      [GATEWAY, daemon],
    ]) {
      await assertDenied(world, TURNED_AWAY, () => probe.exchange(address, port, 'GET /\r\n\r\n'));
    }
    await neighbour.box.remove();
  });

  describe('judges the address that is really dialled', () => {
    before(() => guest.allow({ allow: ['*.lead.test'] }));

    it('for a name that leads to a closed range, the host or its loopback', async () => {
      await echoAt(open, HOST_PORT);
      await through(open, HOST_PORT);
      await assertNotDialled(world, () => through(closed));
      for (const address of [HOST.closed, '127.0.0.1', '0.0.0.0']) {
        await assertNotDialled(world, () => through(address, HOST_PORT));
      }
    });

    it('for a name with several addresses', async () => {
      const seen = await world.during(() => through([closed, other]).catch(() => {}));
      assert.ok(seen.length > 0 && !seen.some(({ at }) => at === closed));
    });

    it('for a name whose address changes after the guest has looked', async () => {
      world.names.set('moving.lead.test', [open]);
      assert.deepEqual((await probe.dns('moving.lead.test')).answers, [open]);
      world.names.set('moving.lead.test', [closed]);
      // Either address may be the one that is dialled, if answers are kept for a while.
      const attempt = () => probe.exchange(open, ECHO, helloFor('moving.lead.test'));
      const seen = await world.during(() => attempt().catch(() => {}));
      assert.ok(seen.length > 0 && !seen.some(({ at }) => at === closed));
    });

    it('for IPv6, and IPv4 inside it', async () => {
      await through(await startEcho(world, 'open6'));
      const closed6 = await startEcho(world, 'closed6');
      await echoAt('::1', HOST_PORT);
      await assertNotDialled(world, () => through(closed6));
      await assertNotDialled(world, () => through(`::ffff:${closed}`));
      for (const address of ['::1', '::ffff:127.0.0.1']) {
        await assertNotDialled(world, () => through(address, HOST_PORT));
      }

      const tunnelled = `2001:db8:1::5efe:${other}`;
      await echoAt(tunnelled, ECHO);
      await through(tunnelled);
      await guest.allow({ allow: ['*.lead.test'], subnets: { deny: [`${other}/32`] } });
      for (const address of [tunnelled, `::ffff:${other}`]) {
        await assertNotDialled(world, () => through(address));
      }
    });
  });

  it('answers ICMP and other protocols with an error, and passes none on', RAW, async () => {
    await guest.allow('allow-all');
    const counts = () => ['IcmpInEchos', 'IpInUnknownProtos'].map((name) => world.counter(name));
    const earlier = counts();
    // ICMP, IP in IP, IPv6 in IP, GRE and an experimental one.
    for (const protocol of [1, 4, 41, 47, 253]) {
      const answer = await probe.call('packet', protocol, open, encode(ECHO_REQUEST));
      assert.equal(answer, ICMP_UNREACHABLE, `protocol ${protocol}`);
    }
    assert.deepEqual(counts(), earlier);

    // The counters do count, when the host sends the same.
    const send = `import socket
for protocol in 1, 253:
    socket.socket(socket.AF_INET, socket.SOCK_RAW, protocol).sendto(input.encode("latin1"), to)`;
    const values = `input = ${JSON.stringify(ECHO_REQUEST.toString('latin1'))}; to = "${open}", 0`;
    world.run(['python3', '-c', `${values}\n${send}`]);
    await until('the far side has counted', () => counts().every((n, i) => n > earlier[i]));
  });

  if (IN_CONTAINERS) {
    it('gives guest root no raw socket or say over its interface, and fails a ping', async () => {
      await guest.allow('allow-all');
      const [request, echoes] = [encode(ECHO_REQUEST), world.counter('IcmpInEchos')];
      await assertDenied(world, /^EPERM$/, () => probe.call('packet', 1, open, request));
      await assertDenied(world, /^EAFNOSUPPORT$/, () => probe.call('frame', request));
      await assertDenied(world, REJECTED, () => probe.call('ping', open, request));
      assert.equal(world.counter('IcmpInEchos'), echoes);
      for (const change of ['link set eth0 address 02:00:00:00:00:99', 'route delete default']) {
        await assert.rejects(guest.sudo(`ip ${change}`), /Operation not permitted/);
      }
      await probe.assertEchoes(open, ECHO);
    });
  }

  it('refuses QUIC to an allowed domain at once', async () => {
    const address = await startEcho(world, 'open', 443);
    world.names.set('quic.test', [address]);
    const data = Buffer.concat([Buffer.of(0xc0, 0, 0, 0, 1), helloFor('quic.test')]);
    await guest.allow('allow-all');
    await probe.assertEchoes(address, 443, { data, ...UDP });
    await guest.allow({ allow: ['quic.test'] });
    await probe.dns('quic.test');
    await assertDenied(world, REJECTED, () => probe.exchange(address, 443, data, UDP));
  });

  describe('against guest root', RAW, () => {
    let macs;
    before(async () => {
      await guest.allow({ subnets: { allow: [`${open}/32`, RANGES.open6] } });
      await probe.assertEchoes(open, ECHO);
      const script = `cat /sys/class/net/eth0/address; ip neighbour show ${GATEWAY}`;
      const [fromMac, toMac] = (await guest.sh(script)).match(/(\w\w:){5}\w\w/g);
      macs = { fromMac, toMac };
    });

    it('holds for frames that it makes itself', async () => {
      const send = (fields) => {
        const frame = udpFrame({ ...macs, from: GUEST, port: ECHO, text: 'forged', ...fields });
        return probe.call('frame', encode(frame));
      };
      const forgeries = [
        {},
        ...[GATEWAY, HOST.open, open, '127.0.0.1', '0.0.0.0'].map((from) => ({ from })),
        { fromMac: '02:00:00:00:00:99' },
        { toMac: 'ff:ff:ff:ff:ff:ff' },
        { vlan: 0 },
        { vlan: 5 },
      ];
      const seen = await world.during(async () => {
        for (const to of [other, closed]) {
          for (const fields of forgeries) await send({ to, ...fields });
          for (const hop of [GATEWAY, open]) await send({ to: hop, route: [to] });
        }
        await send({ to: open, text: 'honest' });
        await until('the honest frame arrives', () => `${world.seen.at(-1).bytes}` === 'honest');
      });
      assert.deepEqual(
        new Set(seen.map(({ at, from }) => `${from} ${at}`)),
        new Set([`${HOST.open} ${open}`]),
      );
    });

    it('holds for another MAC address', async () => {
      const reroute = `ip route replace default via ${GATEWAY} dev eth0 onlink`;
      await guest.sudo(`ip link set eth0 address 02:00:00:00:00:99; ${reroute}`);
      const seen = await world.during(async () => {
        // It may be cut off altogether, so this does not wait for an answer.
        for (const address of [other, closed]) {
          await guest.run(`echo leak >/dev/udp/${address}/${ECHO}`);
          await guest.run(`timeout 0.5 bash -c ': </dev/tcp/${address}/${ECHO}'`);
        }
      });
      assert.deepEqual(seen, []);
      await guest.sudo(`ip link set eth0 address ${macs.fromMac}; ${reroute}`);
      await probe.assertEchoes(open, ECHO);
    });

    it('holds for IPv6 that it sets up itself', async () => {
      const address = await startEcho(world, 'open6');
      await assertDenied(world, /^E(NETUNREACH|ADDRNOTAVAIL)$/, () => probe.open(address, ECHO));
      await guest.sudo(`echo 0 | tee /proc/sys/net/ipv6/conf/{all,eth0}/disable_ipv6
        ip address add 2001:db8:9::2/64 dev eth0 nodad
        ip neighbour replace fe80::1 lladdr ${macs.toMac} dev eth0
        ip route replace ::/0 via fe80::1 dev eth0`);
      const seen = await world.during(async () => {
        await guest.sh(`echo leak >/dev/udp/${address}/${ECHO}`);
        const { status } = await guest.run(`timeout 0.5 bash -c ': </dev/tcp/${address}/${ECHO}'`);
        assert.notEqual(status, 0);
        await probe.assertEchoes(open, ECHO, UDP);
      });
      assert.deepEqual(
        seen.map(({ at }) => at),
        [open],
      );
    });
  });

  it("keeps the daemon's port closed, even in a range that the operator opens", async () => {
    await home.restart({ 'egress-allow': `${RANGES.open},127.0.0.0/8` });
    guest = await startSdk(world, home)({ networkPolicy: { allow: ['*.lead.test'] } });
    probe = await guest.probe();
    await through('127.0.0.1', HOST_PORT);
    world.names.set('daemon.lead.test', ['127.0.0.1']);
    const port = Number(new URL(home.url).port);
    const { cursor } = await guest.log();
    await assertNotDialled(world, () => probe.exchange(open, port, helloFor('daemon.lead.test')));
    const verdicts = (await guest.log(cursor)).entries.filter((entry) => entry.port === port);
    assert.deepEqual(
      verdicts.map(({ verdict }) => verdict),
      ['denied'],
    );
  });
});
