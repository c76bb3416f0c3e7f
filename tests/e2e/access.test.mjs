// Teams, projects and tokens, and what each token may do on each route.
import assert from 'node:assert/strict';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import {
  DRIVES,
  OWN,
  SANDBOXES,
  SNAPSHOTS,
  accepted,
  assertError,
  describeHome,
  until,
} from './harness.mjs';
import { OPERATIONS, callOperation } from './operations.mjs';

const needing = (...kinds) => OPERATIONS.filter(({ need }) => kinds.includes(need));
// Approvals and sign-ins do not last, and have tests of their own.
const READS = needing('read').filter(({ path }) => !/approvals|dashboard/.test(path));
const namesOf = (list) => list.map(({ name }) => name);

describeHome('on every route', {}, (home) => {
  let scene, owner, neighbour, teammate, outsider, reader, scraper, untouched;

  async function survey() {
    const paths = [SANDBOXES, `${SANDBOXES}/sessions`, `${scene.box.path}/cmd`, `${OWN}/secrets`];
    const lists = ['teams', 'projects', 'tokens', 'networks'].map((list) => `${OWN}/${list}`);
    return Promise.all([
      ...[...paths, SNAPSHOTS, DRIVES].map((path) => owner.call('GET', path)),
      ...lists.map((path) => home.admin.call('GET', path)),
      scene.box.read('.', { archive: true }).then(({ text }) => text),
      owner.api('GET', `${scene.command.path}/logs?follow=false`).then(({ text }) => text),
    ]);
  }

  async function assertAllRefuse(operations, client, status, code, query) {
    assert.notEqual(operations.length, 0);
    for (const operation of operations) {
      const reply = await callOperation(client, operation, scene, { query });
      assert.equal(reply.status, status, `${operation.id}: ${reply.text}`);
      assertError(reply, status, code);
    }
    assert.deepEqual(await survey(), untouched);
  }

  // Its command never ends.
  const callBriefly = (client, operation, query) =>
    callOperation(client, operation, scene, {
      query: { ...query, ...(operation.id === 'getCommandLogs' && { follow: false }) },
    });

  before(async () => {
    await home.admin.call('POST', `${OWN}/teams`, { name: 'secret-team' });
    neighbour = await home.addProject('neighbour', { team: 'secret-team' });
    owner = await home.addProject('secret-project', { team: 'secret-team' });
    teammate = await home.issue({ team: 'secret-team' });
    outsider = await home.issue({ team: 'default' });
    reader = await home.issue({ project: 'secret-project', kind: 'read' });
    scraper = await home.issue({ kind: 'metrics' });
    const box = await owner.create({ name: 'secret-box', tags: { a: 'b' } });
    const command = await box.start(['cat'], { attachStdin: true });
    const { snapshot } = await owner.call('POST', `${box.path}/snapshot`, { live: true });
    await owner.api('POST', `${DRIVES}/secret-drive`);
    scene = {
      box,
      command,
      snapshotId: snapshot.id,
      drive: 'secret-drive',
      team: 'secret-team',
      project: 'secret-project',
      tokenId: owner.grant.id,
    };
    await owner.call('PUT', `${OWN}/secrets/made`, { value: 'a', domains: ['secret-box.test'] });
    untouched = await survey();
  });

  it('a token is needed, except for the health, the public key, a page or a ticket', async () => {
    const open = needing(undefined).map(({ id }) => id);
    const expected = `connectTerminal getHealth getSigningKeys getIssuer getDashboard
      getDashboardFile signIn checkHealth probeHealth`;
    assert.deepEqual(open, expected.split(/\s+/));
    assert.deepEqual(await home.as(null).call('GET', '/health'), {});
    const closed = needing('read', 'write', 'admin', 'metrics');
    await assertAllRefuse(closed, home.as(null), 401, 'forbidden');
  });

  it("another project's objects do not exist, by name or by id", async () => {
    const named = needing('read', 'write').filter(
      ({ id, path }) =>
        (/(sandboxes|snapshots|drives)\/.*\{/.test(path) && !id.startsWith('ensureDrive')) ||
        ['deleteSecret', 'getSnapshotTree'].includes(id),
    );
    for (const client of [neighbour, outsider])
      await assertAllRefuse(named, client, 404, 'not_found');
    for (const client of [neighbour, teammate, home.admin]) {
      await assertAllRefuse(named, client, 404, 'not_found', { project: 'neighbour' });
    }
    assertError(
      await neighbour.api('GET', `${SANDBOXES}/sessions?name=secret-box`),
      404,
      'not_found',
    );
  });

  it('another project cannot be named, and looks like one that does not exist', async () => {
    const queries = [
      { project: scene.project },
      { projectId: owner.project.id },
      { project: 'none' },
    ];
    for (const client of [neighbour, outsider]) {
      for (const query of queries) {
        await assertAllRefuse(needing('read', 'write'), client, 403, 'forbidden', query);
      }
      for (const name of [scene.project, owner.project.id, 'none']) {
        assertError(await client.api('GET', `${OWN}/projects/${name}`), 403, 'forbidden');
        assertError(await client.api('POST', SANDBOXES, { projectId: name }), 403, 'forbidden');
      }
    }
  });

  it("no list or report shows another project's objects", async () => {
    const traces = new RegExp(`secret-(box|project)|${owner.project.id}|${scene.box.session.id}`);
    // The tree is of one snapshot, and the tests of images have some to hide.
    const isList = ({ id, path }) => !path.includes('{') && !/SnapshotTree|Images/.test(id);
    for (const operation of READS.filter(isList)) {
      for (const client of [neighbour, outsider]) {
        const reply = await callOperation(client, operation, scene);
        assert.doesNotMatch(JSON.stringify(accepted(reply)), traces, operation.id);
      }
      assert.match((await callOperation(owner, operation, scene)).text, traces, operation.id);
    }
    assert.deepEqual((await neighbour.call('GET', `${SANDBOXES}?tags=a:b`)).sandboxes, []);
  });

  it('a read-only token reads, and changes nothing', async () => {
    for (const operation of READS) accepted(await callBriefly(reader, operation));
    await assertAllRefuse(needing('write', 'admin'), reader, 403, 'forbidden');
  });

  it("a read-only token cannot read a process's variables", async () => {
    const box = await reader.get('secret-box');
    assertError(await box.read('/proc/self/environ'), 400, 'bad_request');
    accepted(await scene.box.read('/proc/version'));
  });

  it('a metrics token can do nothing else', async () => {
    accepted(await scraper.api('GET', '/metrics'));
    await assertAllRefuse(needing('read', 'write', 'admin'), scraper, 403, 'forbidden');
  });

  it('only an admin manages', async () => {
    for (const client of [owner, teammate, home]) {
      await assertAllRefuse(needing('admin', 'metrics'), client, 403, 'forbidden');
    }
  });

  it("a team's token and an admin's reach the project", async () => {
    for (const client of [teammate, home.admin]) {
      for (const operation of READS) {
        accepted(await callBriefly(client, operation, { project: scene.project }));
      }
      accepted(await client.api('POST', `${scene.box.path}/cmd`, { command: 'true' }));
    }
    const { projects } = await teammate.call('GET', `${OWN}/projects`);
    assert.deepEqual(namesOf(projects), ['neighbour', 'secret-project']);
  });

  it("a name may be used twice, and a command's id is good only in its session", async () => {
    const twin = await neighbour.create({ name: 'secret-box' });
    const mixed = { ...scene, box: twin };
    for (const operation of OPERATIONS.filter(({ path }) => path.includes('{commandId}'))) {
      assertError(await callOperation(neighbour, operation, mixed), 404, 'not_found');
    }
    await twin.remove();
    assert.equal((await owner.get('secret-box')).session.status, 'running');
  });

  it('a read-only token cannot resume', async () => {
    const resume = () => reader.api('GET', `${SANDBOXES}/secret-box?resume=true`);
    assert.equal(accepted(await resume()).resumed, false);
    await scene.box.stop();
    assertError(await resume(), 403, 'forbidden', /read-only/);
    assert.equal((await owner.get('secret-box')).sandbox.status, 'stopped');
  });
});

describeHome('an admin', {}, (home) => {
  const manage = (method, path, body) => home.admin.api(method, `${OWN}/${path}`, body);
  const status = (client) => client.api('GET', `${OWN}/status`);
  const assertBad = async (reply, message) => assertError(await reply, 400, 'bad_request', message);

  it('makes teams and projects, and deletes them once they are empty', async () => {
    const { team } = accepted(await manage('POST', 'teams', { name: 'crew' }));
    await assertBad(manage('POST', 'teams', { name: 'crew' }), /already exists/);
    await assertBad(manage('POST', 'tokens', { team: 'crew' }), /needs a project/);
    const member = await home.addProject('ship', { team: 'crew' });
    const captain = await home.issue({ team: 'crew' });
    assert.deepEqual([member.project.team, member.project.teamId], ['crew', team.id]);
    await assertBad(manage('POST', 'projects', { name: 'ship' }), /already exists/);
    await assertBad(manage('POST', 'projects', { name: member.project.id }), /look like an id/);
    assertError(await manage('POST', 'projects', { name: 'a', team: 'none' }), 404, 'not_found');
    assert.deepEqual(namesOf(accepted(await manage('GET', 'teams')).teams), ['crew', 'default']);

    const box = await member.create();
    await box.stop();
    await assertBad(manage('DELETE', 'teams/crew'), /still has projects/);
    await assertBad(manage('DELETE', 'projects/ship'), /still has sandboxes/);
    await assertBad(manage('DELETE', 'projects/default'), /own tokens/);
    await box.remove();
    accepted(await manage('DELETE', 'projects/ship'));
    assert.deepEqual(home.traces().files, []);
    accepted(await manage('DELETE', 'teams/crew'));

    accepted(await manage('POST', 'teams', { name: 'crew' }));
    await home.addProject('ship', { team: 'crew' });
    for (const old of [member, captain]) assertError(await status(old), 401, 'forbidden');
  });

  it("changes and clears a project's settings, and alone sees its webhook's URL", async () => {
    const webhookUrl = `${home.url}/hook`;
    const member = await home.addProject('tuned', { maxVcpus: 4, maxSandboxes: 2, webhookUrl });
    const patch = (body) => manage('PATCH', 'projects/tuned', body);
    const { project, webhookSecret } = accepted(
      await patch({ maxVcpus: null, defaultRegion: 'a' }),
    );
    const { maxVcpus, ...kept } = member.project;
    assert.deepEqual(
      [maxVcpus, project, webhookSecret],
      [4, { ...kept, defaultRegion: 'a' }, undefined],
    );
    assert.notEqual(accepted(await patch({ webhookUrl })).webhookSecret, member.webhookSecret);
    assert.doesNotMatch((await member.api('GET', `${OWN}/projects`)).text, /hook/i);
    await assertBad(patch({ name: 'other' }), /cannot be changed/);
    await assertBad(patch({ webhookUrl: 'nonsense' }), /webhookUrl/);
    await assertBad(patch({ defaultImage: 'no such' }), /no such/);
  });

  it('issues tokens that expire or are revoked, and whose secret is shown once', async () => {
    const [brief, doomed] = [await home.issue({ expiresIn: 1000 }), await home.issue({})];
    assert.equal(brief.grant.expiresAt, brief.grant.createdAt + 1000);
    assert.deepEqual(accepted(await status(doomed)).token, doomed.grant);
    const { token } = accepted(await manage('DELETE', `tokens/${doomed.grant.id}`));
    assertError(await status(doomed), 401, 'forbidden', /revoked/);

    await until('it expires', async () => (await status(brief)).status !== 200);
    assert.ok(Date.now() >= brief.grant.expiresAt);
    assertError(await status(brief), 401, 'forbidden', /expired/);
    const list = await manage('GET', 'tokens');
    assert.ok(token.revokedAt);
    assert.deepEqual(
      list.body.tokens.find(({ id }) => id === token.id),
      token,
    );
    assert.ok(!list.text.includes(doomed.token));

    await assertBad(manage('POST', 'tokens', { kind: 'root' }), /kind must be/);
    await assertBad(manage('POST', 'tokens', { kind: 'admin', project: 'default' }));
    assertError(await manage('DELETE', 'tokens/none'), 404, 'not_found');
  });

  it("replaces the home's token by deleting its file, and other tokens stay", async () => {
    const [old, other] = [home.as(home.token), await home.issue({})];
    const { id } = accepted(await status(old)).token;
    await assertBad(manage('DELETE', `tokens/${id}`), /delete the file/);
    rmSync(join(home.state, 'token'));
    await home.restart();
    assert.equal(home.token, readFileSync(join(home.state, 'token'), 'utf8').trim());
    assertError(await status(old), 401, 'forbidden', /revoked/);
    for (const client of [home, other]) accepted(await status(client));
  });
});
