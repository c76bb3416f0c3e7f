// A flow that is up behaves as on a wire, until a policy forbids it.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { before, describe, it } from 'node:test';
import { MIB, until } from './harness.mjs';
import { REFUSED, REJECTED, RESET, TURNED_AWAY, assertDenied } from './world/checks.mjs';
import { helloFor } from './world/packets.mjs';
import { startSdk } from './world/sdk.mjs';
import { ECHO, startEcho, startTcp } from './world/services.mjs';
import { describeWorld } from './world/world.mjs';

const UDP = { protocol: 'udp' };
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

describeWorld('a flow', {}, (world, home) => {
  let guest, probe, address, server;
  before(async () => {
    address = await startEcho(world);
    world.names.set('wire.test', [address]);
    server = await startTcp(world, address, 9, () => {});
    guest = await startSdk(world, home)();
    probe = await guest.probe();
  });

  /** Returns both ends of a new flow, `near` in the guest and `far`, and the stand-in's entry. */
  async function connect(hello) {
    const accepted = once(server, 'connection');
    const near = await probe.open(address, 9);
    if (hello) await near.send(hello);
    const [far] = await accepted;
    if (hello) await until('the ClientHello has come', () => far.read(hello.length));
    return { near, far, entry: world.seen.findLast(({ port }) => port === 9) };
  }

  const ways = {
    'by address': ['allow-all'],
    'by name': [{ allow: ['wire.test'] }, helloFor('wire.test')],
  };
  for (const [way, [policy, hello]] of Object.entries(ways)) {
    describe(way, () => {
      before(() => guest.allow(policy));

      it('lets the server speak first, and finish first', async () => {
        const { near, far, entry } = await connect(hello);
        far.end('banner');
        assert.equal(`${await near.receive()}`, 'banner');
        assert.equal(`${await near.receive()}`, '');
        await near.send('still open');
        await near.close();
        assert.equal(`${await buffer(far)}`, 'still open');
        assert.equal(await until('it has ended', () => entry.ended), 'closed');
      });

      it('lets the guest finish first', async () => {
        const { near, far } = await connect(hello);
        await Promise.all([once(far.resume(), 'end'), near.call('finish')]);
        far.end('answer');
        assert.deepEqual(await near.call('drain'), [6, sha256('answer')]);
        await near.close();
      });

      it("passes on the server's reset", async () => {
        const { near, far } = await connect(hello);
        far.resetAndDestroy();
        await assert.rejects(near.receive(), { code: 'ECONNRESET' });
      });

      it("passes on the guest's reset", async () => {
        const { near, far, entry } = await connect(hello);
        far.resume();
        await near.close({ reset: true });
        assert.equal(await until('it has ended', () => entry.ended), 'reset');
      });

      it('holds the guest back while the server stalls, and loses nothing', async () => {
        const { near, far } = await connect(hello);
        const [sent, digest] = await near.call('fill', 256 * MIB);
        assert.ok(sent < 64 * MIB, `${sent} bytes were taken`);
        await probe.assertEchoes(address, ECHO, { data: helloFor('wire.test') });
        await near.close();
        const received = await buffer(far);
        assert.deepEqual([received.length, sha256(received)], [sent, digest]);
      });

      it('delivers all that the server sent before it closed', async () => {
        const { near, far } = await connect(hello);
        const bytes = randomBytes(8 * MIB);
        far.end(bytes, () => far.destroy());
        assert.deepEqual(await near.call('drain'), [bytes.length, sha256(bytes)]);
        await near.close();
      });
    });
  }

  it('is refused at a port where nothing listens', async () => {
    await guest.allow('allow-all');
    await assert.rejects(probe.open(address, 10), { code: REFUSED });
    await guest.allow({ allow: ['wire.test', 'unknown.test'] });
    for (const [name, port] of [
      ['wire.test', 10],
      ['unknown.test', ECHO],
    ]) {
      await assert.rejects(probe.exchange(address, port, helloFor(name)), { code: TURNED_AWAY });
    }
  });

  it('keeps datagrams whole and apart', async () => {
    await guest.allow('allow-all');
    const socket = await probe.open(address, ECHO, UDP);
    const messages = [1, 1400, 9000].map((length) => randomBytes(length));
    for (const message of messages) await socket.send(message);
    for (const message of messages) assert.deepEqual(await socket.receive(), message);
    await socket.close();
  });

  describe('under a tightened policy', () => {
    let kept;
    before(async () => {
      kept = await startEcho(world);
      world.names.set('kept.test', [kept]);
    });

    const dialled = (to) => `${world.run(['ss', '-Htn', 'state', 'established', 'dst', to])}`;

    async function assertCut(socket, update) {
      assert.notEqual(dialled(address), '');
      await update();
      assert.equal(dialled(address), '');
      await assertDenied(world, RESET, () => socket.exchange('too late'));
    }

    it('is already reset when the update returns, and others go on', async () => {
      await guest.allow('allow-all');
      const [{ near, far, entry }, other] = [await connect(), await probe.open(kept, ECHO)];
      far.resume();
      const datagrams = await probe.open(address, ECHO, UDP);
      await datagrams.assertEchoes();
      await assertCut(near, () => guest.allow({ subnets: { allow: [`${kept}/32`] } }));
      assert.deepEqual(
        [await until('it has ended', () => entry.ended), far.bytesRead],
        ['reset', 0],
      );
      await assertDenied(world, REJECTED, () => datagrams.exchange('too late'));
      await other.assertEchoes();
    });

    it('is reset if its name is no longer allowed, or its address is denied', async () => {
      const allow = ['wire.test', 'kept.test'];
      const tighter = [{ allow: ['kept.test'] }, { allow, subnets: { deny: [`${address}/32`] } }];
      for (const networkPolicy of tighter) {
        await guest.allow({ allow });
        // Both are aimed at the address that stays open.
        const [cut, other] = [await probe.open(kept, ECHO), await probe.open(kept, ECHO)];
        await cut.assertEchoes(helloFor('wire.test'));
        await other.assertEchoes(helloFor('kept.test'));
        await assertCut(cut, () => guest.update({ networkPolicy }));
        await other.assertEchoes();
      }
    });

    it('is reset even while it is stalled', async () => {
      await guest.allow('allow-all');
      const { near, far } = await connect();
      far.write(Buffer.alloc(32 * MIB));
      await near.call('fill', 256 * MIB);
      await assertCut(near, () => guest.allow('deny-all'));
    });

    it('is judged by the new policy if it had not yet named its host', async () => {
      await guest.allow({ allow: ['wire.test'] });
      const socket = await probe.open(address, ECHO);
      const hello = helloFor('wire.test');
      await socket.send(hello.subarray(0, 20));
      await guest.allow({ allow: ['kept.test'] });
      await assertDenied(world, RESET, () => socket.exchange(hello.subarray(20)));
    });
  });
});
