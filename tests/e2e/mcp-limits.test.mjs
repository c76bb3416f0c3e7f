// What the MCP server's flags fix, what its tools cannot reach, and what it leaves when it ends.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { DRIVES, OWN, SANDBOXES, SNAPSHOTS, assertRefused, succeeded, until } from './harness.mjs';
import { ociArchive } from './images.mjs';
import { startAgent, startRaw } from './mcp-client.mjs';
import { SAMPLE } from './sample-image.mjs';
import { urlsOf } from './visitor.mjs';
import { startOrigin } from './world/origins.mjs';
import { gitServer, serveFiles, tarball } from './world/packages.mjs';
import { describeWorld } from './world/world.mjs';

describeWorld('the limits of an MCP server', {}, (world, home) => {
  let mine, snapshot, command;
  before(async () => {
    await startOrigin(world, ['api.test', 'docs.test', 'other.test']);
    await home.call('PUT', `${OWN}/secrets/key`, { value: 'hush', domains: ['api.test'] });
    const wide = { env: { MINE: 'yes' }, secrets: ['key'], ports: [3000], tags: { a: 'b' } };
    mine = await home.create({ name: 'mine', ...wide });
    await mine.sh('echo private >file');
    ({ snapshot } = await home.call('POST', `${mine.path}/snapshot`, { live: true }));
    command = await mine.start(['sleep', '600']);
  });
  const configOf = async (name) => {
    const { sandbox, routes } = await home.call('GET', `${SANDBOXES}/${name}`);
    const { networkPolicy, secrets = [], tags = {}, timeout } = sandbox;
    return { networkPolicy, secrets, tags, timeout, routes };
  };
  const snapshotsOf = async (name) =>
    (await home.call('GET', `${SNAPSHOTS}?name=${name}`)).snapshots.filter(
      ({ status }) => status === 'created',
    );
  async function start(t, flags) {
    const agent = await startAgent(home, flags);
    t.after(() => agent.close());
    return agent;
  }

  it('refuses mistaken flags before it serves', async () => {
    const { token: reader } = await home.issue({ name: 'reader', kind: 'read' });
    await home.addProject('other');
    for (const [flags, status, message] of [
      [['--secret', 'key'], 2, /--secret needs a policy/],
      [['--git', 'https://git.test/project.git'], 2, /--git needs a policy/],
      [['--tarball', 'https://files.test/a.tgz'], 2, /--tarball needs a policy/],
      [['--network-policy', 'open'], 2, /mode/],
      [['--max-sandboxes', '0'], 2, /needs --sandbox/],
      [['--max-snapshots', 'many'], 2, /needs a number/],
      [['--approve-timeout', '1m'], 2, /needs --approve/],
      [['--approve', '--approve-timeout', '0'], 2, /from 1s to 24h/],
      [['--sandbox', 'nothing'], 1, /no sandbox named "nothing"/],
      [['--sandbox', 'mine', '--network-policy', 'deny-all'], 1, /another network policy/],
      [['--token', reader], 1, /read-only/],
      // It is not the admin's token that it uses.
      [['--project', 'other'], 1, /needs its own --token/],
    ]) {
      assertRefused(await home.cli(['mcp', ...flags]), status, message);
    }
  });

  it("gives every sandbox the flags' network, secrets and variables", async (t) => {
    const flags = '--allowed-domain docs.test --secret key -e WORD=set --tag by=agent --timeout 1h';
    const agent = await start(t, flags.split(' '));
    const created = await agent.call('create_sandbox');
    assert.equal(created.network, 'only docs.test, api.test');
    const { sandbox } = await agent.call('fork_sandbox', { sandbox: created.sandbox });
    assert.deepEqual(await configOf(sandbox), await configOf(created.sandbox));
    assert.equal((await configOf(sandbox)).timeout, 3_600_000);
    const script = 'curl -so /dev/null https://api.test/$WORD && ! curl -s https://other.test';
    const requests = await world.during(() => agent.sh(sandbox, script), 'request');
    assert.deepEqual(
      requests.map(({ url, headers }) => [url, headers.authorization]),
      [['/set', 'Bearer hush']],
    );
    for (const widening of ['networkPolicy', 'secrets', 'image', 'timeout', 'name', 'vcpus']) {
      await agent.refused('create_sandbox', { [widening]: 'x' }, /no argument/);
      await agent.refused('fork_sandbox', { sandbox, [widening]: 'x' }, /no argument/);
    }
  });

  it('treats what it was not given as if that did not exist', async (t) => {
    const agent = await start(t);
    const others = {
      run_command: { command: 'true' },
      read_file: { path: 'file' },
      write_file: { path: 'file', content: '' },
      list_files: {},
      publish_port: { port: 3000 },
      snapshot_sandbox: {},
      fork_sandbox: {},
      stop_sandbox: {},
      delete_sandbox: {},
    };
    const takers = agent.tools.filter(({ inputSchema }) => inputSchema.properties.sandbox);
    assert.deepEqual(takers.map(({ name }) => name).sort(), Object.keys(others).sort());
    for (const [tool, args] of Object.entries(others)) {
      for (const sandbox of ['mine', 'nothing', 'x/../mine', `sessions/${mine.session.id}`]) {
        const said = await agent.refused(tool, { sandbox, ...args }, /./);
        assert.equal(said, `you have no sandbox named "${sandbox}"; see list_sandboxes`);
      }
    }
    for (const tool of ['create_sandbox', 'delete_snapshot'])
      await agent.refused(tool, { snapshotId: snapshot.id }, /you have no snapshot/);
    for (const tool of ['read_output', 'kill_command'])
      await agent.refused(tool, { commandId: command.id }, /you have no command/);
    await agent.refused('create_sandbox', { label: '../mine' }, /label can have only/);
    const listed = await agent.call('list_sandboxes');
    assert.deepEqual(listed, { sandboxes: [], snapshots: [], maxSandboxes: 4 });
  });

  it('keeps to its numbers of sandboxes and snapshots', async (t) => {
    const agent = await start(t, ['--max-sandboxes', '1', '--max-snapshots', '1']);
    const race = async (tool, args) => {
      const results = await Promise.all([1, 2, 3].map(() => agent.attempt(tool, args)));
      const [won, ...others] = results.filter(({ isError }) => !isError);
      assert.deepEqual(others, []);
      return won.structuredContent;
    };
    const { sandbox } = await race('create_sandbox');
    await agent.refused('fork_sandbox', { sandbox }, /limit on sandboxes is 1/);
    const { snapshotId } = await race('snapshot_sandbox', { sandbox });
    await agent.call('delete_snapshot', { snapshotId });
    await agent.refused('create_sandbox', { snapshotId }, /you have no snapshot/);
    await agent.call('snapshot_sandbox', { sandbox });

    for (let i = 0; i < 3; i++) {
      await agent.call('list_files', { sandbox });
      await agent.call('stop_sandbox', { sandbox });
    }
    const methods = (await snapshotsOf(sandbox)).map(({ creationMethod }) => creationMethod);
    assert.deepEqual(methods.sort(), ['automatic', 'automatic', 'live']);
    await agent.refused('create_sandbox', {}, /limit on sandboxes is 1/);
    await agent.call('delete_sandbox', { sandbox });
    assert.deepEqual(await snapshotsOf(sandbox), []);
    await agent.call('snapshot_sandbox', { sandbox: await agent.create() });
  });

  it('does not follow a name to the sandbox that takes it next', async (t) => {
    const [agent, idle] = [await start(t), await start(t)];
    const [sandbox, unused] = [await agent.create(), await idle.create()];
    for (const name of [sandbox, unused]) {
      await home.remove(name);
      await (await home.create({ name })).stop();
    }
    await agent.refused('run_command', { sandbox, command: 'true' }, /you have no sandbox/);
    await Promise.all([agent.close(), idle.close()]);
    for (const name of [sandbox, unused]) {
      assert.equal((await home.get(name)).sandbox.status, 'stopped');
      await home.remove(name);
    }
  });

  it('uses a sandbox that it was handed, and gives a fork nothing but its files', async (t) => {
    const agent = await start(t, ['--sandbox', 'mine', '--max-snapshots', '1']);
    const sandbox = 'mine';
    const earlier = await configOf(sandbox);
    assert.match(agent.client.getInstructions(), /handed you the sandbox "mine"/);
    assert.equal(await agent.sh(sandbox, 'echo $MINE $(cat file)'), 'yes private');
    await agent.refused('kill_command', { commandId: command.id }, /you have no command/);
    await agent.refused('create_sandbox', { snapshotId: snapshot.id }, /you have no snapshot/);
    await agent.refused('delete_sandbox', { sandbox }, /only the user/);

    const fork = (await agent.call('fork_sandbox', { sandbox })).sandbox;
    assert.equal(await agent.sh(fork, 'echo $MINE $(cat file)'), 'private');
    const closed = { networkPolicy: { mode: 'deny-all' }, secrets: [], tags: {}, routes: [] };
    assert.deepEqual(await configOf(fork), { ...closed, timeout: 1_800_000 });

    const { snapshotId } = await agent.call('snapshot_sandbox', { sandbox });
    await agent.refused('delete_snapshot', { snapshotId }, /only the user/);
    await agent.refused('stop_sandbox', { sandbox }, /takes a snapshot.*limit on snapshots/);
    const { commandId } = await agent.run(sandbox, 'sleep 600', { background: true });
    for (const port of [3000, 4000]) await agent.call('publish_port', { sandbox, port });
    assert.deepEqual(Object.keys(await urlsOf(mine)), ['3000', '4000']);

    await agent.close();
    assert.deepEqual(await home.names(), ['mine']);
    assert.deepEqual(await configOf(sandbox), earlier);
    const left = (await snapshotsOf(sandbox)).map(({ id }) => id);
    assert.deepEqual(left.sort(), [snapshot.id, snapshotId].sort());
    const ended = await home.call('GET', `${mine.path}/cmd/${commandId}?wait=true`);
    assert.equal(ended.command.exitCode, 137);
    assert.equal((await home.call('GET', command.path)).command.exitCode, null);
  });

  it("does not stop or snapshot a sandbox at the cost of its owner's files", async (t) => {
    const agent = await start(t, ['--sandbox', 'mine']);
    for (const [config, message] of [
      [{ persistent: false }, /not persistent/],
      [{ persistent: true, keepLastSnapshots: { count: 1 } }, /evicts/],
    ]) {
      await home.call('PATCH', `${SANDBOXES}/mine`, config);
      for (const tool of ['stop_sandbox', 'snapshot_sandbox'])
        await agent.refused(tool, { sandbox: 'mine' }, message);
    }
  });

  it('offers no deletion to an agent that can have no sandbox of its own', async (t) => {
    const agent = await start(t, ['--sandbox', 'mine', '--max-sandboxes', '0']);
    const offered = agent.tools.map(({ name }) => name).filter((it) => /delete|snapshot/.test(it));
    assert.deepEqual(offered, ['snapshot_sandbox']);
  });

  it('withholds the tools and the sudo that its flags rule out', async (t) => {
    const flags = '--sandbox mine --max-sandboxes 0 --max-snapshots 0 --no-ports --no-sudo';
    const agent = await start(t, flags.split(' '));
    const sandbox = 'mine';
    for (const name of ['create_sandbox', 'fork_sandbox', 'snapshot_sandbox', 'publish_port']) {
      assert.ok(!agent.tools.some((tool) => tool.name === name));
      await assert.rejects(agent.attempt(name, { sandbox }), { code: -32602 });
    }
    const asRoot = { sandbox, command: 'id', sudo: true };
    await agent.refused('run_command', asRoot, /no argument "sudo"/);
    assert.equal(await mine.sh('sudo id -u'), '0');
    const env = { A: 'a' };
    const { exitCode, stdout } = await agent.run(sandbox, 'echo $A; sudo id -u', { env });
    assert.deepEqual([exitCode, stdout], [1, 'a\n']);
  });

  it("uses the flags' image, even one without bash or setpriv", async (t) => {
    const input = ociArchive({ any: SAMPLE });
    succeeded(await home.cli(['image', 'import', '-', 'sample'], { input }));
    const agent = await start(t, ['--image', 'sample']);
    const sandbox = await agent.create();
    assert.equal(await agent.sh(sandbox, 'echo $0 $PWD'), '/bin/sh /srv/app');
    const strict = await start(t, ['--sandbox', sandbox, '--no-sudo']);
    await strict.refused('run_command', { sandbox, command: 'true' }, /needs an image with/);
  });

  it("starts from the flags' source, and tells the model of it", async (t) => {
    await startOrigin(world, 'git.test', gitServer(world));
    const files = { '/a.tgz': tarball(world, { note: 'unpacked' }) };
    await startOrigin(world, 'files.test', serveFiles(files));
    for (const [flags, told, script, output] of [
      [['--git', 'https://git.test/project.git'], /a clone/, 'ls -d project/.git', 'project/.git'],
      [['--tarball', 'https://files.test/a.tgz'], /files that/, 'cat note', 'unpacked'],
      [['--snapshot', snapshot.id], /files that/, 'cat file', 'private'],
    ]) {
      const agent = await start(t, [...flags, '--allowed-domain', '*.test']);
      assert.match(agent.client.getInstructions(), told);
      const sandbox = await agent.create();
      assert.equal(await agent.sh(sandbox, script), output);
      await agent.call('delete_sandbox', { sandbox });
    }
  });

  it("has the flags' size, and blames them for one that cannot be", async (t) => {
    const small = await start(t, ['--vcpus', '1']);
    const { sandbox } = await home.call('GET', `${SANDBOXES}/${await small.create()}`);
    assert.equal(sandbox.vcpus, 1);
    const huge = await start(t, ['--vcpus', '999']);
    await huge.refused('create_sandbox', {}, /flags that the user gave.*vcpus must be/);
  });

  it('uses the server of a login, and cleans up there', async () => {
    const env = { ...home.env, SANDLOT_HOME: join(home.dir, 'laptop') };
    succeeded(await home.cli(['login', home.url], { env, input: home.token }));
    const agent = await startAgent({ ...home, env });
    const sandbox = await agent.create();
    const statusOf = async () => (await home.api('GET', `${SANDBOXES}/${sandbox}`)).status;
    const seen = [await agent.sh(sandbox, 'echo far'), await statusOf()];
    await agent.close();
    assert.deepEqual([...seen, await statusOf()], ['far', 200, 404]);
  });

  it("mounts the flags' drive, and does not name its writer", async (t) => {
    await home.api('POST', `${DRIVES}/shared`, {});
    const flags = ['--mount', 'shared:/data'];
    const [first, second] = [await start(t, flags), await start(t, flags)];
    await first.sh(await first.create(), 'mountpoint /data');
    await second.refused('create_sandbox', {}, /^another sandbox is writing to a drive/);
  });

  it('says when a sandbox ran into its timeout, and then resumes it', async (t) => {
    const agent = await start(t, ['--timeout', '5s']);
    const sandbox = await agent.create();
    // On a slow machine, the session can end before the command begins.
    const { note } = await until('a command has run', async () => {
      const args = { sandbox, command: 'sleep 600', timeoutSeconds: 86_400 };
      return (await agent.attempt('run_command', args)).structuredContent;
    });
    assert.match(note, /stopped at its time limit/);
    await home.call('PATCH', `${SANDBOXES}/${sandbox}`, { timeout: 600_000 });
    assert.equal(await agent.sh(sandbox, 'echo back'), 'back');
  });

  for (const [signal, status] of [
    ['SIGTERM', 0],
    ['SIGKILL', 'SIGKILL'],
  ]) {
    it(`leaves no sandbox after ${signal}, not even one that was starting`, async () => {
      const server = startRaw(home);
      await server.initialize();
      await server.call('create_sandbox', {});
      server.send({ id: 1, method: 'tools/call', params: { name: 'create_sandbox' } });
      await until('a second machine starts', () => home.machines().length === 3);
      server.child.kill(signal);
      assert.equal((await server.done).status, status);
      assert.deepEqual(await home.names(), ['mine']);
    });
  }

  it('stops its sandboxes and names them, with --keep', async () => {
    const server = startRaw(home, ['--keep']);
    await server.initialize();
    const { sandbox } = await server.call('create_sandbox', {});
    const ended = await server.close();
    succeeded(ended);
    assert.equal(ended.stderr, `sandlot: kept the sandbox ${sandbox}\n`);
    const kept = (await home.get(sandbox)).sandbox;
    assert.equal(kept.status, 'stopped');
    assert.match(kept.currentSnapshotId, /^snap_/);
  });
});
