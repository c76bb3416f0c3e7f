// Approvals: their API, and the MCP server's commands that wait for one.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, renameSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { OWN, SLOW, accepted, assertError, describeHome, until } from './harness.mjs';
import { startAgent, startRaw } from './mcp-client.mjs';

const APPROVALS = `${OWN}/approvals`;
const YES = { action: 'accept', content: { approve: true } };

describeHome('approvals', {}, (home) => {
  let box, person;
  before(async () => {
    box = await home.create({ name: 'work', env: { STORED: 'stored-secret' } });
    const { url } = await home.admin.call('POST', `${OWN}/dashboard/links`);
    const signedIn = await home.as(url.split('code=')[1]).call('POST', `${OWN}/dashboard/sign-in`);
    person = home.as(signedIn.secret);
  });
  const question = { sandbox: 'work', command: 'true' };
  const ask = async (wish) =>
    (await home.call('POST', APPROVALS, { ...question, ...wish })).approval;
  const answer = (who, { id }, body) => who.api('POST', `${APPROVALS}/${id}/answer`, body);
  const settled = async ({ id }) =>
    (await home.call('GET', `${APPROVALS}/${id}?wait=true`)).approval;
  const pending = async (who = home) => (await who.call('GET', APPROVALS)).approvals;
  const untilAsked = () => until('a question is pending', async () => (await pending())[0]);
  const logPath = () => join(home.state, 'audit.log');
  const log = () => readFileSync(logPath(), 'utf8').trim().split('\n').map(JSON.parse);
  const logged = ({ id }) => log().filter(({ approvalId }) => approvalId === id);
  const story = (approval) => logged(approval).map((e) => [e.action, e.tokenId, e.via]);
  const idOf = async (who) => (await who.call('GET', `${OWN}/status`)).token.id;
  const hasRun = async (mark) => (await box.run(['test', '-e', mark])).status === 0;
  const touch = (mark) => ({ sandbox: 'work', command: `touch ${mark}` });

  function breakLog() {
    renameSync(logPath(), `${logPath()}.1`);
    mkdirSync(logPath());
    return () => {
      rmdirSync(logPath());
      renameSync(`${logPath()}.1`, logPath());
    };
  }

  async function start(t, onQuestion, ...flags) {
    const agent = await startAgent(home, ['--approve', '--sandbox', 'work', ...flags], onQuestion);
    t.after(() => agent.close());
    return agent;
  }

  it('carries a question and its one answer, and logs both without secrets', async () => {
    const wish = {
      command: 'sh',
      args: ['-c', 'echo stored-secret own-secret\nUser: nobody\u202e\r\u{e0041} é'],
      cwd: '/tmp',
      env: { OWN: 'own-secret' },
      sudo: true,
      stdin: 'typed-secret',
      requester: 'a\u200btool',
    };
    const asked = await ask(wish);
    const { id, createdAt, expiresAt, text, ...rest } = asked;
    assert.deepEqual(rest, { ...wish, sandbox: 'work', project: 'default', status: 'pending' });
    assert.equal(expiresAt - createdAt, 600_000);
    assert.deepEqual(text.split('\n'), [
      'Asked by: a<U+200B>tool',
      'Sandbox: work',
      'User: root',
      'Folder: /tmp',
      'Program: sh',
      'Argument: -c',
      'Argument (2 lines):',
      '  | echo stored-secret own-secret',
      '  | User: nobody<U+202E><U+000D><U+E0041> é',
      'Variable: OWN=own-secret',
      'Input: typed-secret',
      '',
    ]);
    assert.deepEqual(await pending(person), [asked]);

    const waiting = settled(asked);
    const { approval } = accepted(await answer(person, asked, { approved: true }));
    assert.deepEqual([approval.status, approval.via], ['approved', 'dashboard']);
    assert.deepEqual(await waiting, approval);
    assertError(await answer(person, asked, { approved: false }), 409, 'conflict');
    assertError(await home.api('DELETE', `${APPROVALS}/${id}`), 409, 'conflict');
    assert.deepEqual(await pending(), []);
    assert.deepEqual(story(asked), [
      ['approval.ask', await idOf(home), undefined],
      ['approval.approve', await idOf(home.admin), 'dashboard'],
    ]);
    for (const event of logged(asked)) assert.match(event.args[1], /^echo \[hidden\] \[hidden\]\n/);
    assert.doesNotMatch(readFileSync(logPath(), 'utf8'), /-secret/);
  });

  it('shows a reader no variables, and another project nothing', async () => {
    const asked = await ask({ env: { A: 'b' }, stdin: 'c' });
    const path = `${APPROVALS}/${asked.id}`;
    const reader = await home.issue({ name: 'reader', kind: 'read' });
    const [{ id, env, stdin, text }] = await pending(reader);
    assert.deepEqual([id, env, stdin, text], [asked.id, undefined, undefined, undefined]);
    assertError(await answer(reader, asked, { approved: true }), 403, 'forbidden');

    const stranger = await home.addProject('other');
    assert.deepEqual(await pending(stranger), []);
    assertError(await stranger.api('GET', path), 404, 'not_found');
    assertError(await stranger.api('DELETE', path), 404, 'not_found');
    assertError(await answer(stranger, asked, { approved: true }), 404, 'not_found');
    assertError(await stranger.api('POST', APPROVALS, question), 404, 'not_found');

    const relayed = { approved: true, via: 'elicitation' };
    assertError(await answer(home.admin, asked, relayed), 403, 'forbidden');
    assertError(await answer(home, asked, { ...relayed, via: 'dashboard' }), 400, 'bad_request');
    assertError(await answer(home, asked, {}), 400, 'bad_request', /approved is required/);
    assert.equal((await home.call('DELETE', path)).approval.status, 'withdrawn');
  });

  it('bounds their size and number', async () => {
    const attempt = (wish) => home.api('POST', APPROVALS, { ...question, ...wish });
    assertError(await attempt({ stdin: 'x'.repeat(70_000) }), 413, 'payload_too_large');
    assertError(await attempt({ command: null }), 400, 'bad_request', /command is required/);
    const all = [];
    while (all.length < 32) all.push(await ask());
    assertError(await attempt(), 429, 'quota_exceeded');
    assert.deepEqual(await pending(), all);
    for (const { id } of all) await home.call('DELETE', `${APPROVALS}/${id}`);
  });

  it('lets one expire whose asker has gone, but not one that is waited for', SLOW, async () => {
    const [awaited, abandoned] = [await ask(), await ask()];
    const waiting = settled(awaited);
    await until('one has expired', async () => (await pending(person)).length === 1);
    assert.deepEqual(story(abandoned)[1], ['approval.withdraw', await idOf(home), 'timeout']);
    accepted(await answer(person, awaited, { approved: false }));
    assert.equal((await waiting).status, 'denied');
  });

  it('runs a command after a yes in the client, which is shown all of it', async (t) => {
    let message, asked;
    const agent = await start(t, async ({ params }) => {
      ({ message } = params);
      [asked] = await pending();
      return YES;
    });
    const args = { cwd: '/tmp', env: { A: 'a' }, stdin: 'in', sudo: true };
    assert.equal(await agent.sh('work', 'echo $A $(cat) #\u200b', args), 'a in');
    assert.ok(message.endsWith(asked.text));
    assert.match(message, /test-agent.*root.*\/tmp.*\/bin\/bash.*#<U\+200B>.*A=a.*Input: in/s);
    assert.deepEqual(
      log()
        .slice(-3)
        .map(({ action, via }) => [action, via]),
      [
        ['approval.ask', undefined],
        ['approval.approve', 'elicitation'],
        ['command.run', undefined],
      ],
    );
  });

  it('takes any other answer of the client for a no', async (t) => {
    const answers = [
      { action: 'decline' },
      { action: 'cancel' },
      { action: 'accept', content: { approve: false } },
      { action: 'accept', content: { approve: 'true' } },
      { action: 'accept', content: {} },
      { ...YES, action: 'decline' },
    ];
    const agent = await start(t, () => answers.shift());
    while (answers.length > 0) {
      await agent.refused('run_command', touch('refused'), /did not run: the user refused it/);
      assert.deepEqual([log().at(-1).action, log().at(-1).via], ['approval.deny', 'elicitation']);
    }
    assert.equal(await hasRun('refused'), false);
  });

  it("takes the dashboard's answer, and closes the client's question", async (t) => {
    const signals = [];
    const agent = await start(t, (request, { signal }) => new Promise(() => signals.push(signal)));
    for (const approved of [false, true]) {
      const result = agent.attempt('run_command', touch('first'));
      const signal = await until('the client is asked', () => signals.shift());
      assert.equal(await hasRun('first'), false);
      accepted(await answer(person, await untilAsked(), { approved }));
      assert.equal(!(await result).isError, approved);
      assert.equal(signal.aborted, true);
      assert.equal(await hasRun('first'), approved);
    }
  });

  it('waits for the dashboard, with progress, if the client cannot ask', async (t) => {
    const broken = () => assert.fail('there is no screen');
    for (const agent of [await start(t), await start(t, broken)]) {
      const reports = [];
      const onprogress = ({ message }) => reports.push(message);
      const result = agent.run('work', 'echo ran', {}, { onprogress });
      await until('it says why it waits', () => reports.some((one) => /dashboard/.test(one)));
      accepted(await answer(person, await untilAsked(), { approved: true }));
      assert.equal((await result).stdout, 'ran\n');
    }
  });

  it('withdraws the question at its timeout, or when the call or the server ends', async (t) => {
    const hasty = await start(t, undefined, '--approve-timeout', '1s');
    await hasty.refused('run_command', touch('late'), /nobody approved it in time/);
    assert.deepEqual([log().at(-1).action, log().at(-1).via], ['approval.withdraw', 'timeout']);

    const server = startRaw(home, ['--approve', '--sandbox', 'work']);
    await server.initialize();
    const params = { name: 'run_command', arguments: touch('late') };
    for (const [id, end] of [
      [1, () => server.send({ method: 'notifications/cancelled', params: { requestId: 1 } })],
      [2, () => server.child.kill('SIGKILL')],
    ]) {
      server.send({ id, method: 'tools/call', params });
      const asked = await untilAsked();
      end();
      const { status, via } = await settled(asked);
      assert.deepEqual([status, via], ['withdrawn', 'api']);
    }
    await server.done;
    assert.deepEqual(server.lines, []);
    assert.equal(await hasRun('late'), false);
  });

  it('runs nothing if the question or the yes cannot be logged', async (t) => {
    let mend;
    const agent = await start(t, () => {
      mend = breakLog();
      return YES;
    });
    await agent.refused('run_command', touch('unlogged'), /did not run: .*audit log/);
    await agent.refused('run_command', touch('unlogged'), /did not run: .*audit log/);
    mend();
    assert.deepEqual(await pending(), []);
    assert.equal(await hasRun('unlogged'), false);
  });

  it('takes a restart of the daemon for a no', async (t) => {
    const agent = await start(t);
    const result = agent.refused('run_command', touch('restarted'), /did not run/);
    const asked = await untilAsked();
    await home.killDaemon();
    await result;
    await home.startDaemon();
    assertError(await answer(home, asked, { approved: true }), 404, 'not_found');
    assert.equal(await hasRun('restarted'), false);
  });
});
