// What is one on a single machine stays one when requests go through different nodes.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { appendFileSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { after, before, it } from 'node:test';
import { Authority } from '../e2e/world/authority.mjs';
import {
  DRIVES,
  EAST,
  HUB,
  OWN,
  SANDBOXES,
  SCRATCH,
  WEST,
  accepted,
  assertError,
  describeCluster,
  sh,
} from './harness.mjs';

const ROUNDS = 3;
const dir = mkdtempSync(join(SCRATCH, 'sandlot-origin-'));
const authority = new Authority(dir, 'company');
after(() => rmSync(dir, { recursive: true }));

const settings = { 'egress-allow': `${HUB}/32`, 'extra-ca': authority.file };

describeCluster('through different nodes', { settings, resets: true }, (cluster) => {
  const machines = () => cluster.nodes.flatMap((node) => node.machines()).map(({ id }) => id);

  /** Sends a request through each node, twice, all at once. Successes come first. */
  async function race(send) {
    const replies = await Promise.all([...cluster.nodes, ...cluster.nodes].map(send));
    return replies.sort((x, y) => x.status - y.status);
  }

  it('one of the racing creates of a name wins', async () => {
    for (let round = 0; round < ROUNDS; round++) {
      const [winner, ...losers] = await race((node) => node.api('POST', SANDBOXES, { name: 'x' }));
      for (const reply of losers) assertError(reply, 400, 'bad_request', /already exists/);
      assert.deepEqual(machines(), [accepted(winner).session.id]);
      await cluster.nodes[round].remove('x');
    }
  });

  it('racing resumes start one session', async () => {
    const box = await cluster.a.create({ name: 'x', region: EAST, failoverRegions: [WEST] });
    for (let round = 0; round < ROUNDS; round++) {
      await box.sh(`echo ${round} >>rounds`);
      await box.stop();
      const replies = await race((node) => node.api('GET', `${SANDBOXES}/x?resume=true`));
      const views = replies.map(accepted);
      assert.equal(views.filter(({ resumed }) => resumed).length, 1);
      assert.deepEqual(machines(), [...new Set(views.map(({ session }) => session.id))]);
      await box.resume();
    }
    assert.equal(await box.sh('echo $(cat rounds)'), '0 1 2');
  });

  it('one of the racing writers of a drive wins, and finds what the last one wrote', async () => {
    await cluster.a.sdk.Drive.getOrCreate({ name: 'data', region: EAST });
    const wish = { region: EAST, mounts: { '/data': { drive: 'data' } } };
    for (let round = 1; round <= ROUNDS; round++) {
      const [winner, ...losers] = await race((node) => node.api('POST', SANDBOXES, wish));
      for (const reply of losers) assertError(reply, 409, 'drive_in_use');
      assert.deepEqual(machines(), [accepted(winner).session.id]);
      assertError(await cluster.c.api('DELETE', `${DRIVES}/data`), 409, 'conflict');
      const writer = await cluster.c.sdk.Sandbox.get({ name: winner.body.sandbox.name });
      assert.equal(await sh(writer, 'echo >>/data/lines; wc -l </data/lines'), `${round}`);
      await writer.delete();
    }
  });

  it("a project's quotas count all nodes", async () => {
    const roomForTwo = { few: { maxSandboxes: 2 }, small: { maxVcpus: 5 } };
    for (const [name, quota] of Object.entries(roomForTwo)) {
      const { token } = await cluster.a.addProject(name, quota);
      const replies = await race((node) => node.as(token).api('POST', SANDBOXES, {}));
      const [first] = replies.slice(0, 2).map(accepted);
      for (const reply of replies.slice(2)) assertError(reply, 429, 'quota_exceeded');

      const [east, west] = [cluster.b.as(token), cluster.c.as(token)];
      await (await east.get(first.sandbox.name)).stop();
      const other = await west.create();
      const resume = () => east.api('GET', `${SANDBOXES}/${first.sandbox.name}?resume=true`);
      assertError(await resume(), 429, 'quota_exceeded');
      await other.remove();
      assert.equal(accepted(await resume()).resumed, true);
      await cluster.a.removeAll();
    }
  });

  let origin;
  before(async () => {
    // The enclosure has covered the host's file with one of its own.
    appendFileSync('/etc/hosts', `${HUB} api.test\n`);
    origin = createServer(authority.issue(['api.test']), ({ headers }, response) => {
      response.end(headers.authorization ?? 'nothing');
    });
    await once(origin.listen(0), 'listening');
  });
  after(() => origin.close());
  const fetchIn = (sandbox) =>
    sh(sandbox, `curl -fsS https://api.test:${origin.address().port} || echo refused`);

  it('a policy holds in a sandbox on another node when its update returns', async () => {
    const { name } = await cluster.c.sdk.Sandbox.create({ networkPolicy: 'deny-all' });
    const sandbox = await cluster.a.sdk.Sandbox.get({ name });
    assert.equal(await fetchIn(sandbox), 'refused');
    await sandbox.update({ networkPolicy: { allow: ['api.test'] } });
    assert.equal(await fetchIn(sandbox), 'nothing');
    await cluster.b.call('PATCH', `${SANDBOXES}/${name}`, { networkPolicy: { mode: 'deny-all' } });
    assert.equal(await fetchIn(sandbox), 'refused');
  });

  it('a secret that is changed reaches sandboxes on all nodes', async () => {
    const path = `${OWN}/secrets/key`;
    const store = (node, value) => node.call('PUT', path, { value, domains: ['api.test'] });
    await store(cluster.a, 'first');
    const sandboxes = [];
    for (const region of [EAST, WEST]) {
      const { name } = await cluster.a.create({ region, secrets: ['key'] });
      sandboxes.push(await cluster.a.sdk.Sandbox.get({ name }));
    }
    const seen = () => Promise.all(sandboxes.map(fetchIn));
    assert.deepEqual(await seen(), ['Bearer first', 'Bearer first']);
    for (const node of cluster.nodes) {
      await store(node, node.name);
      assert.deepEqual(await seen(), [`Bearer ${node.name}`, `Bearer ${node.name}`]);
    }
  });
});
