// docs/openapi.json against the server.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { it } from 'node:test';
import { OWN, SANDBOXES, accepted, describeHome, killAndWait } from './harness.mjs';
import { busyboxEntries, makeImage, ociArchive } from './images.mjs';
import { OPERATIONS, assertValid, callOperation, resolve } from './operations.mjs';
import { CBOR_TYPE, connectTerminal } from './wire.mjs';

it("the OpenAPI file has the server's routes, with their tokens and query parameters", () => {
  const source = readFileSync(new URL('../../src/api/routes.c', import.meta.url), 'utf8');
  const macros = {
    SANDBOXES,
    OWN,
    SESSION: `${SANDBOXES}/sessions/*`,
    PAGED: 'limit cursor sortOrder ',
  };
  const expand = (text) =>
    text.replace(/ *(?:"(.*?)"|(\w+))/g, (_, literal, macro) => literal ?? macros[macro]);
  const rows = source.matchAll(/\{HTTP_(\w+),\s+(.+?),\s+NEEDS_(\w+),\s+(\w+)(?:,\s+([^.}]+))?/g);
  const served = [...rows];
  assert.equal(served.length, source.match(/\bhandle_/g).length);

  const line = (method, path, need, query) => [method, path, need, ...query.sort()].join(' ');
  const actual = served.map(([, method, path, need, , query = '']) =>
    line(method, expand(path), need.toLowerCase(), expand(query).match(/\w+/g) ?? []),
  );
  const documented = OPERATIONS.map(({ method, path, need = 'nothing', parameters }) => {
    const query = parameters.filter((one) => one.in === 'query' && !/^project/.test(one.name));
    return line(
      method,
      path.replace(/\{\w+\}/g, '*'),
      need,
      query.map(({ name }) => name),
    );
  });
  assert.deepEqual(documented.sort(), actual.sort());
});

describeHome('the OpenAPI file', {}, (home) => {
  const scene = { team: 'made', project: 'made', drive: 'made' };
  const seen = new Set();
  const operation = (id) => OPERATIONS.find((one) => one.id === id);

  function assertDocumented(id, reply) {
    const { responses } = operation(id);
    const { content } = resolve(responses[reply.status] ?? responses.default);
    const type = content['*/*'] ? '*/*' : reply.headers['content-type'];
    const media = content[type];
    assert.ok(media, `${id} answers ${reply.status} in ${type}`);
    const lines = media.schema ? reply.text.split('\n').filter(Boolean) : [];
    for (const line of lines) assertValid(media.schema, JSON.parse(line));
    seen.add(`${id} ${reply.status} ${type}`);
  }

  async function send(id, options) {
    const reply = await callOperation(options?.client ?? home.admin, operation(id), scene, options);
    assertDocumented(id, reply);
    return reply;
  }

  const call = async (id, options) => accepted(await send(id, options));

  it('describes the replies about a running sandbox', async () => {
    scene.box = await home.create();
    scene.command = await scene.box.start(['sh', '-c', 'echo a; echo b >&2; exec cat'], {
      attachStdin: true,
    });
    const config = {
      timeout: 600_000,
      resources: { vcpus: 1, memory: 2048 },
      persistent: false,
      env: { A: 'b' },
      tags: { a: 'b' },
      region: 'fra1',
      failoverRegions: ['sfo1'],
      snapshotExpiration: 0,
      keepLastSnapshots: { count: 10, expiration: 86_400_000, deleteEvicted: false },
      networkPolicy: {
        allow: {
          'a.test': [
            { match: { path: { exact: '/' } }, transform: [{ headers: { A: 'b' } }] },
            { match: { headers: [{ key: { regex: 'a' } }] }, forwardURL: 'https://proxy.test' },
            { match: { method: ['GET'] }, response: { statusCode: 200 } },
          ],
        },
        subnets: { allow: ['203.0.113.0/24'], deny: ['203.0.113.1/32'] },
      },
      secrets: ['made'],
      networkId: 'made',
      expiryNotificationLeadTime: 120_000,
      ports: [3000],
      projectId: 'default',
    };
    await call('setSecret');
    const network = { sourceAddress: '203.0.113.1', interface: 'tun0', projects: ['default'] };
    await call('createNetwork', { body: { name: 'made', ...network } });
    await call('createSandboxV2');
    await call('createSandboxV3', {
      body: { name: 'full', image: scene.box.sandbox.image, ...config },
    });
    await call('createSandboxV4');
    await call('updateSandbox', { body: { ...config, persistent: true } });
    await call('listSandboxes', { query: { limit: 1 } });
    for (const id of ['getSandbox', 'getSession', 'extendSession', 'setNetworkPolicy'])
      await call(id);
    for (const id of ['writeFiles', 'readFile', 'makeFolder', 'listFolder']) await call(id);
    for (const id of ['getNetworkLog', 'getNetworkSuggestion', 'listStats', 'getSandboxStats'])
      await call(id);
    await call('readFile', { body: { path: 'made', cwd: '.', archive: true } });

    const { socket } = await connectTerminal(await call('createTerminalTicket'));
    socket.terminate();
    seen.add('connectTerminal 101');
  });

  it('describes the replies about commands', async () => {
    const body = { command: 'id', args: [], cwd: '/', env: {}, sudo: true, timeout: 60_000 };
    await call('runCommand', { body: { ...body, attachStdin: true } });
    await call('writeStdin', { body: { data: 'eAo=', offset: 0, close: false } });
    await call('killCommand', { body: { signal: 9 } });
    await call('getCommand', { query: { wait: true } });
    await call('listCommands');
    for (const accept of ['*/*', CBOR_TYPE]) {
      await call('runCommand', { body: { ...body, wait: true, logs: true }, headers: { accept } });
      await call('getCommandLogs', { headers: { accept } });
    }
  });

  it('describes the replies about approvals and the dashboard', async () => {
    const wish = { args: ['a'], cwd: '/', env: { A: 'b' }, sudo: true, stdin: 'c', requester: 'd' };
    const body = { sandbox: scene.box.name, command: 'id', timeout: 60_000, ...wish };
    for (const id of ['answerApproval', 'withdrawApproval']) {
      scene.approvalId = (await call('askApproval', { body })).approval.id;
      for (const each of ['listApprovals', id, 'getApproval']) await call(each);
    }
    for (const id of ['getDashboard', 'getDashboardFile']) await call(id);
    const code = (await call('createDashboardLink')).url.split('=').at(-1);
    const { secret } = await call('signIn', { client: home.as(code) });
    await call('signOut', { client: home.as(secret) });
  });

  it('describes the replies about snapshots and forks', async () => {
    await call('takeSnapshot', { body: { live: true, expiration: 0 } });
    scene.snapshotId = (await call('takeSnapshot', { body: { live: true } })).snapshot.id;
    await call('forkSandbox', { body: { live: true, keepLastSnapshots: null } });
    const source = { type: 'snapshot', snapshotId: scene.snapshotId };
    await call('createSandboxV3', { body: { source } });
    await call('updateSandbox', { body: { currentSnapshotId: scene.snapshotId } });
    await call('diffSandbox', { query: { path: '/vercel' } });
    for (const id of ['listSnapshots', 'getSnapshotTree', 'getSnapshot']) await call(id);
  });

  it('describes the replies about drives', async () => {
    for (const version of ['', 'V2']) {
      const body = { region: 'iad1', maxSizeBytes: 2 ** 26 };
      assert.equal((await send(`ensureDrive${version}`, { body })).status, 201);
      const writer = await home.create({ mounts: { '/data': { drive: 'made' } } });
      await writer.sh('touch /data/file');
      assertDocumented('getSandbox', await home.api('GET', `${SANDBOXES}/${writer.name}`));
      for (const id of ['ensureDrive', 'getDrive', 'forkDrive', 'listDrives'])
        await call(id + version);
      await writer.remove();
      await call(`deleteDrive${version}`);
    }
  });

  it('describes the replies about images and storage', async () => {
    const body = ociArchive({ small: makeImage([busyboxEntries()]) });
    await call('importImage', { query: { name: 'small' }, body });
    await call('pullImage', { body: { reference: 'registry.test/made', vcpus: 1 } });
    await call('listImages');
    const { snapshot } = await (await home.create({ image: 'small' })).stop();
    const { snapshotId } = scene;
    scene.snapshotId = snapshot.id;
    await call('importSnapshot', { body: (await send('exportSnapshot')).bytes });
    await call('deleteSnapshot');
    scene.snapshotId = snapshotId;
    await call('deleteImage', { query: { reference: 'small' } });
    for (const id of ['getStorage', 'collectStorage', 'checkStorage', 'getBackup']) await call(id);
  });

  it('describes the replies about sessions that have ended, well and badly', async () => {
    await call('stopSession');
    await call('getSandbox', { query: { resume: true } });
    await scene.box.resume();
    scene.command = await scene.box.start(['sleep', '600']);
    await killAndWait(scene.box.processes().vmm);
    await scene.box.untilEnded();
    for (const id of ['getCommandLogs', 'stopSession', 'listSessions']) await call(id);
    await call('deleteSandbox', { query: { deleteOrphanSnapshots: true } });
  });

  it("describes the replies of Sandlot's own routes", async () => {
    const settings = {
      isolation: 'microvm',
      defaultImage: 'vercel/sandbox/universal',
      defaultRegion: 'fra1',
      defaultNetworkPolicy: { mode: 'deny-all' },
      maxSandboxes: 1,
      maxVcpus: 2,
      maxStorageBytes: 2 ** 40,
      maxRequestsPerMinute: 60,
      webhookUrl: `${home.url}/health`,
    };
    await call('createTeam');
    await call('createProject', { body: { name: 'made', team: 'made', ...settings } });
    await call('updateProject', { body: { maxVcpus: null, isolation: null } });
    const body = { name: 'reader', kind: 'read', team: 'made', expiresIn: 60_000 };
    scene.tokenId = (await call('createToken', { body })).token.id;
    await call('getUsage', { query: { by: 'tag:a' } });
    const rest = `revokeToken listTokens listTeams listProjects getProject deleteProject deleteTeam
      checkHealth probeHealth getMetrics getHealth getStatus getUsage getSigningKeys getIssuer listSecrets deleteSecret listNetworks
      getNetwork updateNetwork deleteNetwork listAuditEvents listNodes`;
    for (const id of rest.split(/\s+/)) await call(id);
  });

  it("describes every operation's error", async () => {
    for (const one of OPERATIONS) {
      const reply = await callOperation(home.admin, one, scene, { query: { unknown: 1 } });
      assert.equal(reply.status, 400, one.id);
      assertDocumented(one.id, reply);
    }
  });

  it('has no success that was not seen above', () => {
    // The first two take minutes, and answer as importImage does. The others need a cluster.
    const leftOut = ['commitImage', 'updateImages', 'drainNode', 'undrainNode', 'forgetNode'];
    const quick = OPERATIONS.filter(({ id }) => !leftOut.includes(id));
    const successes = quick.flatMap(({ id, responses }) =>
      Object.entries(responses)
        .filter(([status]) => status !== 'default')
        .flatMap(([status, { content }]) =>
          content
            ? Object.keys(content).map((type) => `${id} ${status} ${type}`)
            : `${id} ${status}`,
        ),
    );
    assert.deepEqual(
      successes.filter((one) => !seen.has(one)),
      [],
    );
  });
});
