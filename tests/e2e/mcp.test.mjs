// The MCP server's protocol and tools.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { after, before, it } from 'node:test';
import { FLAT_MEMORY, MIB, SNAPSHOTS, describeHome, readFields } from './harness.mjs';
import { succeeded, until } from './harness.mjs';
import { startAgent, startRaw } from './mcp-client.mjs';
import { visit } from './visitor.mjs';

describeHome('the MCP server', {}, (home) => {
  let agent, sandbox;
  before(async () => {
    agent = await startAgent(home);
    sandbox = await agent.create({ label: 'main' });
  });
  after(() => agent?.client.close());
  const run = (...args) => agent.run(sandbox, ...args);
  const sh = (...args) => agent.sh(sandbox, ...args);
  const call = (name, args) => agent.call(name, { sandbox, ...args });

  it('agrees on a version', async () => {
    for (const asked of ['2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05', '2999-01-01']) {
      const server = startRaw(home);
      const { result } = await server.initialize(asked);
      assert.equal(result.protocolVersion, asked.startsWith('2999') ? '2025-11-25' : asked);
      assert.equal(result.serverInfo.name, 'sandlot');
      succeeded(await server.close());
    }
  });

  it('answers what is not a valid request, and goes on', async () => {
    const server = startRaw(home);
    const codeOf = async (reply) => (await reply).error.code;
    assert.equal(await codeOf(server.request('server/discover')), -32601);
    assert.equal(await codeOf(server.request('tools/list')), -32600);
    assert.equal(await codeOf(server.request('initialize', {})), -32602);
    assert.deepEqual((await server.request('ping')).result, {});
    await server.initialize();
    assert.equal(await codeOf(server.initialize()), -32600);
    assert.equal(await codeOf(server.request('tools/call', { name: 'nothing' })), -32602);
    assert.equal(await codeOf(server.request('tools/list', [])), -32602);
    const listed = { name: 'list_sandboxes', arguments: [] };
    assert.equal(await codeOf(server.request('tools/call', listed)), -32602);
    for (const [line, code] of [
      ['{"jsonrpc":', -32700],
      ['['.repeat(100_000), -32700],
      ['7', -32600],
      ['[{"jsonrpc":"2.0","id":1,"method":"ping"}]', -32600],
      ['{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600],
      ['{"method":"ping"}', -32600],
      [`"${'x'.repeat(17 * MIB)}"`, -32600],
    ]) {
      server.write(line);
      const { id, error } = await server.next();
      assert.deepEqual([id, error.code], [null, code], line.slice(0, 50));
    }
    // None of these gets an answer.
    server.write('\r');
    server.send({ method: 'notifications/unheard-of' });
    server.send({ method: 'notifications/cancelled', params: { requestId: 99 } });
    server.send({ id: 99, result: { action: 'accept' } });
    server.write('{"jsonrpc":"2.0","id":"\\ud83d \\ud83d\\ude00 \\\\ud83d","method":"ping"}\r');
    assert.equal((await server.next()).id, '\ufffd 😀 \\ud83d');
    assert.equal((await server.close()).status, 0);
    assert.deepEqual(server.lines, []);
  });

  it('takes a batch in the version that has them', async () => {
    const server = startRaw(home);
    await server.initialize('2025-03-26');
    const batch = [
      { id: 1, method: 'tools/call', params: { name: 'list_sandboxes' } },
      { method: 'notifications/initialized' },
      { id: 2, method: 'ping' },
    ];
    server.write(JSON.stringify(batch.map((message) => ({ jsonrpc: '2.0', ...message }))));
    assert.deepEqual((await server.next()).map(({ id }) => id).sort(), [1, 2]);
    succeeded(await server.close());
  });

  it('describes its tools and its limits', () => {
    const named = (hint) => agent.tools.filter((tool) => tool.annotations[hint]).map((t) => t.name);
    const readers = ['list_sandboxes', 'read_output', 'read_file', 'list_files'];
    assert.deepEqual(named('readOnlyHint'), readers);
    assert.deepEqual(named('openWorldHint'), ['run_command', 'publish_port']);
    assert.equal(agent.tools.filter((tool) => tool.description && tool.outputSchema).length, 14);
    assert.match(agent.client.getInstructions(), /4 of your own.*network access: none/);
    assert.match(sandbox, /^mcp-main-[0-9a-f]{10}$/);
  });

  it('tells the model what is wrong with its arguments', async () => {
    for (const [args, message] of [
      [{ command: undefined }, /^command is required/],
      [{ command: 7 }, /^command must be a string/],
      [{ command: 'echo \0' }, /without NUL/],
      [{ timeoutSeconds: 0 }, /^timeoutSeconds must be an integer from 1/],
      [{ timeoutSeconds: 1.5 }, /^timeoutSeconds must be an integer/],
      [{ background: 'yes' }, /true or false/],
      [{ env: { '-i': 'x' } }, /not a variable's name/],
      [{ env: { A: 1 } }, /env.A must be a string/],
      [{ timeout: 5 }, /no argument "timeout"; this tool takes sandbox, command/],
      [{ stdin: 'x', background: true }, /takes no stdin/],
      [{ cwd: '/nowhere' }, /nowhere/],
    ]) {
      await agent.refused('run_command', { sandbox, command: 'true', ...args }, message);
    }
    await agent.refused('read_output', { commandId: 'x', stream: 'both' }, /"stdout" or "stderr"/);
    assert.equal(await sh('pwd', { cwd: '', env: null, stdin: '' }), '/vercel');
  });

  it('runs a command with a folder, variables, input and sudo', async () => {
    const script = 'echo "$PWD $WORD $(id -un) $(cat)"; printf "a\\0\\xff" >&2; exit 3';
    const args = { cwd: '/tmp', env: { WORD: 'é' }, stdin: 'in', sudo: true };
    const { commandId, ...result } = await run(script, args);
    assert.match(commandId, /^cmd_/);
    const output = { stdout: '/tmp é root in\n', stderr: 'a\0\ufffd' };
    assert.deepEqual(result, { status: 'exited', exitCode: 3, ...output });
    assert.equal(await sh('wc -c', { stdin: 'x'.repeat(MIB) }), `${MIB}`);
    assert.equal(await sh('echo unread', { stdin: 'x'.repeat(MIB) }), 'unread');
  });

  it('kills a command at its timeout, and says so', async () => {
    const { exitCode, note } = await run('sleep 600', { timeoutSeconds: 1 });
    assert.equal(exitCode, 137);
    assert.match(note, /timeout of 1 s/);
    assert.equal((await run('kill -9 $$')).note, undefined);
  });

  it('cuts long output between characters, and pages all of it', async () => {
    const whole = `x${'€😀'.repeat(10_000)}yz`;
    await call('write_file', { path: 'long', content: whole });
    const { commandId, stdout, stderr, leftOut } = await run('cat long; head -c 16384 long >&2');
    assert.ok(whole.startsWith(stderr.slice(0, -1)));
    const notice = /\n\[\D+(\d+) of 70003 .* commandId (\w+), stream stdout and offset (\d+).*\]\n/;
    const [head, bytes, id, offset, tail] = stdout.split(notice);
    assert.deepEqual(leftOut, [{ stream: 'stdout', offset: +offset, bytes: +bytes }]);
    assert.equal(id, commandId);
    assert.ok(Buffer.byteLength(head + tail) < 16384);
    const middle = await agent.call('read_output', { commandId, offset: +offset, limit: +bytes });
    assert.equal(head + middle.output + tail, whole);

    let paged = '';
    for (let page = { more: true, nextOffset: 0 }; page.more; paged += page.output) {
      page = await agent.call('read_output', { commandId, offset: page.nextOffset, limit: 9999 });
      assert.deepEqual([page.stdoutBytes, page.stderrBytes], [70003, 16384]);
    }
    assert.equal(paged, whole);
    const inside = await agent.call('read_output', { commandId, offset: 2, limit: 8 });
    assert.deepEqual([inside.output, inside.nextOffset], ['😀', 8]);
  });

  it('holds little of a large output', async () => {
    const peak = () => parseInt(readFields(`/proc/${agent.pid}/status`).VmHWM) * 1024;
    const earlier = peak();
    const { commandId, stdout } = await run(`head -c ${48 * MIB} /dev/zero; echo end`);
    assert.ok(stdout.endsWith('\0end\n'));
    const last = await agent.call('read_output', { commandId, offset: 48 * MIB });
    assert.equal(last.output, 'end\n');
    assert.ok(peak() - earlier < FLAT_MEMORY, `it grew by ${peak() - earlier} bytes`);
  });

  it('serves from the background, on a published port', async () => {
    await call('write_file', { path: 'site/index.html', content: 'hello' });
    const server = 'exec python3 -u -m http.server -b 127.0.0.1 -d site 8000';
    const { commandId, status } = await run(server, { background: true });
    assert.equal(status, 'running');
    await until('the server listens', async () => {
      const page = await agent.call('read_output', { commandId, waitSeconds: 1 });
      assert.equal(page.status, 'running');
      return /Serving/.test(page.output);
    });
    const ports = await Promise.all([8000, 8001].map((port) => call('publish_port', { port })));
    assert.equal((await visit(ports[0].url)).text, 'hello');
    assert.deepEqual(await call('publish_port', { port: 8001 }), ports[1]);
    const killed = await agent.call('kill_command', { commandId });
    assert.deepEqual(killed, { commandId, status: 'exited', exitCode: 143 });
    const log = await agent.call('read_output', { commandId, stream: 'stderr' });
    assert.match(log.output, /GET \/ HTTP/);
  });

  it('reports progress and serves other calls while one waits', async () => {
    const reports = [];
    const onprogress = (report) => reports.push(report);
    const waiting = run('until [ -e go ]; do sleep 0.2; done; echo went', {}, { onprogress });
    await until('there are two reports', () => reports.length >= 2);
    assert.ok(reports[1].progress > reports[0].progress);
    assert.match(reports[0].message, /command/);
    await agent.client.ping();
    await call('write_file', { path: 'go', content: '' });
    assert.equal((await waiting).stdout, 'went\n');
  });

  it('kills the command of a cancelled call, and does not answer it', async () => {
    const controller = new AbortController();
    const waiting = run('sleep 6001 & wait', {}, { signal: controller.signal });
    const sleeps = async () => (await run('pgrep -fx "sleep 6001"')).exitCode === 0;
    await until('it runs', sleeps);
    controller.abort();
    await assert.rejects(waiting, /abort/i);
    await until('it has ended', async () => !(await sleeps()));
    assert.deepEqual(agent.faults, []);
  });

  it('refuses an id that is in flight, and more calls than it has room for', async () => {
    const server = startRaw(home, ['--sandbox', sandbox]);
    await server.initialize();
    const args = { sandbox, command: 'sleep 600', background: true };
    const { commandId } = await server.call('run_command', args);
    const params = { name: 'read_output', arguments: { commandId, waitSeconds: 600 } };
    server.send({ id: 0, method: 'tools/call', params });
    server.send({ id: 0, method: 'tools/call', params });
    assert.match((await server.next()).error.message, /in flight/);
    for (let id = 1; id <= 32; id++) server.send({ id, method: 'tools/call', params });
    assert.match((await server.next()).result.content[0].text, /too many calls/);
    succeeded(await server.close());
  });

  it('writes and reads text, in pages', async () => {
    const content = `#!/bin/sh\necho ran\n#${'é'.repeat(20_000)}`;
    const path = 'new földer/a\r\nb.sh';
    const written = await call('write_file', { path, content, executable: true });
    assert.deepEqual(written, { path: `/vercel/${path}`, bytes: Buffer.byteLength(content) });
    assert.equal(await sh('new*/a*; chmod 700 new*/a*'), 'ran');
    for (const [executable, mode] of [[undefined, '700'], [false, '600'], [true, '700']]) {
      await call('write_file', { path, content, executable });
      assert.equal(await sh('stat -c %a new*/a*'), mode);
    }
    const first = await call('read_file', { path, limit: 30_001 });
    const second = await call('read_file', { path, offset: first.nextOffset });
    assert.deepEqual([first.encoding, first.more, second.more], ['utf8', true, false]);
    assert.equal(first.content + second.content, content);
    const beyond = await call('read_file', { path, offset: MIB });
    assert.deepEqual([beyond.content, beyond.more], ['', false]);

    await agent.refused('read_file', { sandbox, path: 'nothing' }, /No such file/);
    await agent.refused('read_file', { sandbox, path: '/tmp' }, /directory/);
    await agent.refused('write_file', { sandbox, path: '/etc/x', content }, /^\/etc\/x: .*denied/);
    await agent.refused('write_file', { sandbox, path: 'a/', content }, /not a folder/);
    await agent.refused('write_file', { sandbox, path, content, encoding: 'base64' }, /base64/);
  });

  it('gives a binary file as base64, and a picture as an image', async () => {
    const write = (path, bytes) =>
      call('write_file', { path, content: bytes.toString('base64'), encoding: 'base64' });
    const noise = randomBytes(100_000);
    await write('noise', noise);
    const glimpse = await call('read_file', { path: 'noise' });
    assert.deepEqual([glimpse.encoding, glimpse.more], ['base64', true]);
    const args = { path: 'noise', offset: glimpse.nextOffset, limit: 100_000, encoding: 'base64' };
    const pages = [glimpse, await call('read_file', args)];
    const decoded = pages.map(({ content }) => Buffer.from(content, 'base64'));
    assert.deepEqual(Buffer.concat(decoded), noise);

    const picture = Buffer.concat([Buffer.from('89504e470d0a1a0a', 'hex'), noise]);
    await write('plot', picture);
    const { content } = await agent.attempt('read_file', { sandbox, path: 'plot' });
    const image = { type: 'image', mimeType: 'image/png', data: picture.toString('base64') };
    assert.deepEqual(content[1], image);
  });

  it('lists a folder, in pages', async () => {
    await sh('mkdir -p list/d && cd list && printf abc >b && ln -s b c && touch $\'a\\e\'');
    const first = await call('list_files', { path: 'list', limit: 3 });
    const second = await call('list_files', { path: 'list', offset: first.nextOffset });
    assert.deepEqual([first.path, first.more, second.more], ['/vercel/list', true, false]);
    const entries = [...first.entries, ...second.entries];
    assert.deepEqual(
      entries.map(({ name, type }) => `${name} ${type}`),
      ['a\\x1b file', 'b file', 'c symlink', 'd directory'],
    );
    assert.deepEqual([entries[1].size, entries[2].target], [3, 'b']);
  });

  it('snapshots, forks, stops and resumes', async () => {
    await sh('echo one >state');
    const { snapshotId } = await call('snapshot_sandbox');
    const { commandId } = await run('echo two | tee state');
    const fork = (await call('fork_sandbox', { label: 'b' })).sandbox;
    assert.equal((await call('stop_sandbox')).status, 'stopped');
    assert.equal((await agent.call('read_output', { commandId })).output, 'two\n');
    const restored = await agent.create({ snapshotId });
    const listed = await agent.call('list_sandboxes');
    assert.deepEqual(
      listed.sandboxes.map((one) => [one.sandbox, one.status]),
      [
        [sandbox, 'stopped'],
        [fork, 'running'],
        [restored, 'running'],
      ],
    );
    assert.deepEqual(listed.snapshots, [{ snapshotId, sandbox }]);
    const stateOf = async (name) =>
      (await agent.call('read_file', { sandbox: name, path: 'state' })).content;
    const states = await Promise.all([sandbox, fork, restored].map(stateOf));
    assert.deepEqual(states, ['two\n', 'two\n', 'one\n']);
  });

  it('finds its commands again after the daemon was killed', async () => {
    const waiting = agent.refused(
      'run_command',
      { sandbox, command: 'touch began; until [ -e again ]; do sleep 0.2; done; echo done' },
      /the command cmd_\w+ may still be running/,
    );
    await (await home.get(sandbox)).untilFile('began');
    await home.killDaemon();
    const [commandId] = (await waiting).match(/cmd_\w+/);
    await call('write_file', { path: 'again', content: '' });
    const page = await agent.call('read_output', { commandId, waitSeconds: 600 });
    assert.deepEqual([page.exitCode, page.output], [0, 'done\n']);
    await home.startDaemon();
  });

  it('deletes its sandboxes and their snapshots when its client leaves', async () => {
    assert.equal(await agent.close(), '');
    assert.deepEqual(await home.names(), []);
    const { snapshots } = await home.call('GET', SNAPSHOTS);
    assert.deepEqual(new Set(snapshots.map(({ status }) => status)), new Set(['deleted']));
  });
});
