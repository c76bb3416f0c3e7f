// The daemon's part in the network when calls race, or when it or a keeper fails.
import assert from 'node:assert/strict';
import { before, it } from 'node:test';
import { OWN, SANDBOXES, SLOW, assertError, until } from './harness.mjs';
import { startOrigin } from './world/origins.mjs';
import { startProxy } from './world/services.mjs';
import { RANGES, describeWorld } from './world/world.mjs';

const sets = (value) => ({
  allow: { 'api.test': [{ transform: [{ headers: { Authorization: value } }] }] },
});

describeWorld('the daemon and its keepers', {}, (world, home) => {
  let origin;
  const store = (value) =>
    home.call('PUT', `${OWN}/secrets/key`, { value, domains: ['api.test'], prefix: '' });

  async function headerFrom(box) {
    await box.sh('curl -fsS https://api.test');
    return origin.requests.at(-1).headers.authorization;
  }

  before(async () => {
    origin = await startOrigin(world, 'api.test');
  });

  it('agree after updates that race', async () => {
    const box = await home.create();
    const policy = (n) => ({ allow: { ...sets(`${n}`).allow, [`n${n}.test`]: [] } });
    for (let round = 0; round < 3; round++) {
      const updates = Array.from({ length: 20 }, (_, n) =>
        n % 2
          ? home.call('POST', `${box.path}/network-policy`, policy(n))
          : home.call('PATCH', `${SANDBOXES}/${box.name}`, { networkPolicy: policy(n) }),
      );
      await Promise.all(updates);
      const { sandbox, session } = await home.get(box.name);
      assert.deepEqual(session.networkPolicy, sandbox.networkPolicy);
      assert.equal(sandbox.networkPolicy.allowedDomains[1], `n${await headerFrom(box)}.test`);
    }
    await box.remove();
  });

  it('do not miss a secret that changes while a machine starts', async () => {
    await store('old');
    const creating = home.create({ secrets: ['key'] });
    await until('its keeper exists', () => home.machines().length > 0);
    await store('new');
    const box = await creating;
    assert.equal(await headerFrom(box), 'new');
    await home.call('DELETE', `${OWN}/secrets/key`);
    assert.equal(await headerFrom(box), undefined);
    await box.remove();
  });

  it("apply a new daemon's settings to the sessions that it adopts", async (t) => {
    const box = await home.create({ networkPolicy: sets('kept') });
    const replaceDaemon = async (settings) => {
      await home.killDaemon();
      home.configure(settings);
      await home.startDaemon();
    };
    t.after(() => home.configure({ 'egress-allow': RANGES.open }));
    await replaceDaemon({ 'egress-allow': undefined });
    const curl = () => box.run(['curl', '-fsS', 'https://api.test']);
    assert.deepEqual(await world.during(curl, 'connection'), []);
    await replaceDaemon({ 'egress-allow': RANGES.open });
    assert.equal(await headerFrom(box), 'kept');
    await box.remove();
  });

  it('meter a session while it runs, and add it to the totals when it ends', async () => {
    const client = await home.addProject('metered');
    const box = await client.create();
    await box.sh('head -c 300000 /dev/zero | curl -fsS --data-binary @- https://api.test/digest');
    const usage = async () => (await client.call('GET', `${OWN}/usage`)).usage[0];
    const running = await until('the upload is counted', async () => {
      const { networkTransfer } = (await client.call('GET', box.path)).session;
      return networkTransfer.egress > 300_000 && networkTransfer;
    });
    assert.ok(running.ingress > 0 && running.ingress < 100_000);
    assert.ok((await usage()).egressBytes >= running.egress);
    const { session, sandbox } = await box.stop();
    const { ingress, egress } = session.networkTransfer;
    const { ingressBytes, egressBytes } = await usage();
    assert.ok(egress >= running.egress);
    assert.deepEqual([sandbox.totalIngressBytes, sandbox.totalEgressBytes], [ingress, egress]);
    assert.deepEqual([ingressBytes, egressBytes], [ingress, egress]);
  });

  it('end a session that takes no update, and serve others meanwhile', SLOW, async () => {
    const [box, other] = [await home.create(), await home.create()];
    process.kill(box.processes().keeper, 'SIGSTOP');
    const update = home.api('POST', `${box.path}/network-policy`, { mode: 'deny-all' });
    const mode = async () => (await home.get(box.name)).session.networkPolicy.mode;
    await until('the policy is stored', async () => (await mode()) === 'deny-all');
    await home.call('POST', `${other.path}/network-policy`, { mode: 'deny-all' });
    assert.equal((await home.get(box.name)).session.status, 'running');
    assertError(await update, 502, 'network_update_failed', /is stored.*was stopped/);
    assert.equal(box.processes(), undefined);
    assert.deepEqual((await box.resume()).session.networkPolicy, { mode: 'deny-all' });
    await Promise.all([box.remove(), other.remove()]);
  });

  /** Begins a create whose source never comes, and returns once the guest has asked for it. */
  async function createStalled(name) {
    const slow = await startOrigin(world, `${name}.test`, () => {});
    const source = { type: 'tarball', url: `https://${name}.test/a.tgz` };
    const reply = home.api('POST', SANDBOXES, { name, source }).catch((error) => error);
    await until('the guest asks', () => slow.requests.length > 0);
    return { reply };
  }

  it('let a sandbox be deleted while its source comes, and resume none half made', async () => {
    const { reply } = await createStalled('deleted');
    const resume = home.api('GET', `${SANDBOXES}/deleted?resume=true`);
    await home.get('deleted');
    await home.remove('deleted');
    assert.equal((await reply).status, 400);
    assertError(await resume, 404, 'not_found');
  });

  it('leave no sandbox if the daemon dies while its source comes', async () => {
    await createStalled('orphan');
    await home.killDaemon();
    await home.startDaemon();
    assert.deepEqual([await home.names(), home.machines()], [[], []]);
  });

  it('send a webhook through the upstream proxy, trusting extra-ca', async () => {
    const receiver = await startOrigin(world, 'hook.test');
    const proxy = await startProxy(world, `Basic ${btoa('u:p')}`);
    await home.restart({ 'upstream-proxy': `http://u:p@${proxy}:3128` });
    const client = await home.addProject('hooked', { webhookUrl: 'https://hook.test/' });
    await client.create({ timeout: 60_000 });
    await until('the webhook comes', () => receiver.requests.length > 0);
    assert.ok(world.seen.some(({ target }) => target === 'hook.test:443'));
  });
});
