// The audit log: what it holds, and what it must not.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, rmdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { OWN, SANDBOXES, accepted, assertError, describeHome } from './harness.mjs';
import { assertValid, SPEC } from './operations.mjs';
import { openTerminal, tar, ticketFor } from './wire.mjs';

describeHome('the audit log', {}, (home) => {
  const secrets = [];
  const secret = () => secrets[secrets.push(randomBytes(12).toString('hex')) - 1];
  const stored = secret();
  const path = () => join(home.state, 'audit.log');
  const lines = () => readFileSync(path(), 'utf8').trim().split('\n').map(JSON.parse);
  const read = (reader, query) => reader.call('GET', `${OWN}/audit?${new URLSearchParams(query)}`);
  let client, box;
  before(async () => {
    client = await home.addProject('watched', { webhookUrl: `${home.url}/${secret()}` });
    box = await client.create({ env: { STORED: stored } });
  });

  it('says who did what, in order', async () => {
    const own = await client.create({ name: 'own' });
    const command = await own.start(['sleep', '600'], { sudo: true });
    await command.kill(9);
    await (
      await openTerminal(own, ['echo', 'hello'])
    ).done;
    accepted(await own.write(tar({ name: 'a' }), { 'x-cwd': '/tmp' }));
    accepted(await own.read('a', { cwd: '/tmp' }));
    await client.call('POST', `${own.path}/fs/mkdir`, { path: '/tmp/b' });
    await client.call('POST', `${own.path}/extend-timeout`, { duration: 1000 });
    await client.call('POST', `${own.path}/network-policy`, { mode: 'deny-all' });
    await client.call('PATCH', `${SANDBOXES}/own`, { env: { CHANGED: secret() } });
    const { snapshot } = await own.stop();
    const first = { sandbox: 'own', session: own.session.id };
    const second = { sandbox: 'own', session: (await own.resume()).session.id };
    await own.remove();
    assertError(await client.api('GET', `${OWN}/tokens`), 403, 'forbidden');

    const expected = [
      ['sandbox.create', first],
      [
        'command.run',
        { ...first, command: 'sleep', args: ['600'], sudo: true, commandId: command.id },
      ],
      ['command.kill', { ...first, commandId: command.id }],
      ['terminal.open', { ...first, command: 'echo', args: ['hello'], sudo: false }],
      ['file.write', { ...first, path: '/tmp' }],
      ['file.read', { ...first, path: '/tmp/a' }],
      ['file.mkdir', { ...first, path: '/tmp/b' }],
      ['session.extend', first],
      ['session.policy', first],
      ['sandbox.update', { sandbox: 'own' }],
      ['session.stop', first],
      ['sandbox.resume', { ...second, snapshot: snapshot.id }],
      ['sandbox.delete', second],
      ['refused', { target: `GET ${OWN}/tokens` }],
    ];
    const { grant, project } = client;
    const who = { token: 'watched', tokenId: grant.id, project: 'watched', projectId: project.id };
    const events = (await read(client, {})).events.slice(-expected.length);
    const times = events.map(({ time }) => time);
    assert.deepEqual(times, times.toSorted());
    assert.equal(new Set(events.map(({ requestId }) => requestId)).size, events.length);
    const stamp = (i) => ({ time: times[i], requestId: events[i].requestId });
    assert.deepEqual(
      events,
      expected.map(([action, details], i) => ({ ...stamp(i), action, ...who, ...details })),
    );
  });

  it("has an admin's changes, and shows those of teams only to admins", async () => {
    const manage = (method, to, body) => home.admin.call(method, `${OWN}/${to}`, body);
    await manage('POST', 'teams', { name: 'crew' });
    const { grant } = await home.addProject('ship', { team: 'crew' });
    await manage('PATCH', 'projects/ship', { maxVcpus: 1 });
    for (const to of [`tokens/${grant.id}`, 'projects/ship', 'teams/crew'])
      await manage('DELETE', to);
    const events = (await read(home.admin, {})).events.slice(-7);
    assert.deepEqual(
      events.map(({ action, target }) => `${action} ${target}`),
      [
        'team.create crew',
        'project.create ship',
        `token.create ${grant.id}`,
        'project.update ship',
        `token.revoke ${grant.id}`,
        'project.delete ship',
        'team.delete crew',
      ],
    );
    assert.deepEqual((await read(home, {})).events, []);
  });

  it('holds no secret', async () => {
    const [passed, typed] = [secret(), secret()];
    const args = [
      `a${stored}b`,
      passed,
      client.token,
      `https://user:${secret()}@localhost/`,
      `Authorization: Bearer ${secret()}`,
      '--password',
      secret(),
      `--token=${secret()}`,
      `export API_KEY="${secret()} ${secret()}"`,
      `{"password": "${secret()}"}`,
      `PLAIN=${secret()}`,
      'visible',
    ];
    assert.equal((await box.run(['echo', ...args], { env: { PASSED: passed } })).status, 0);
    assert.equal(lines().at(-1).args.at(-1), 'visible');
    const cat = await box.start(['cat'], { attachStdin: true });
    await client.call('POST', `${cat.path}/stdin`, { data: btoa(secret()), close: true });
    accepted(await box.write(tar({ name: 'file', data: secret() })));
    const terminal = await openTerminal(box, ['sh', '-c', 'read x', typed], {
      env: [`A=${typed}`],
    });
    terminal.type(`${secret()}\r`);
    assert.equal((await terminal.done).status, 0);

    const ticket = (await ticketFor(box)).token;
    const tokens = [client, home.admin].flatMap(({ token }) => token.split('.').slice(1));
    const logs =
      readFileSync(path(), 'utf8') + readFileSync(join(home.state, 'daemon.log'), 'utf8');
    const all = [...secrets, ...secrets.map(btoa), ...tokens, ticket, client.webhookSecret];
    assert.deepEqual(
      all.filter((one) => logs.includes(one)),
      [],
    );
    assert.equal(statSync(path()).mode & 0o777, 0o600);
  });

  it('is read by page, time and project', async () => {
    const all = lines();
    for (const event of all) assertValid(SPEC.components.schemas.AuditEvent, event);
    const paged = [];
    for (let cursor = '0'; cursor !== null && paged.length <= all.length;) {
      const { events, pagination } = await read(home.admin, { limit: 4, cursor });
      paged.push(...events);
      cursor = pagination.next;
    }
    assert.deepEqual(paged, all);
    const since = all[10].time;
    const recent = all.filter(({ time, project }) => time >= since && project === 'watched');
    assert.deepEqual((await read(home.admin, { since, project: 'watched' })).events, recent);
  });

  it('can be rotated, and a command that it cannot take does not run', async () => {
    renameSync(path(), `${path()}.1`);
    mkdirSync(path());
    const reply = await client.api('POST', `${box.path}/cmd`, { command: 'touch', args: ['ran'] });
    rmdirSync(path());
    assertError(reply, 503, 'unavailable', /audit log/);
    assert.equal((await box.run(['test', '-e', 'ran'])).status, 1);
    assert.deepEqual(
      lines().map(({ command }) => command),
      ['test'],
    );
  });
});
