// Sandboxes that start from a git repository or a tarball.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { before, it } from 'node:test';
import { launchClient, makeProject } from './clients/run.mjs';
import { SDKS, SLOW, assertError, launch, needs, readReply, succeeded } from './harness.mjs';
import { startOrigin } from './world/origins.mjs';
import { basic, gitServer, guarded, serveFiles, tarball } from './world/packages.mjs';
import { describeWorld } from './world/world.mjs';

const PUBLIC = { type: 'git', url: 'https://git.test/project.git' };
const PRIVATE = { type: 'git', url: 'https://private.test/project.git' };
const SECRET = randomBytes(12).toString('hex');
const LOGIN = { username: 'me@example', password: `${SECRET} $(false) '"\\%:` };
const archive = (path) => ({ type: 'tarball', url: `https://files.test${path}` });

describeWorld('a source', {}, (world, home) => {
  let git, elsewhere;
  let whileFetching = async () => {};

  before(async () => {
    git = gitServer(world);
    await startOrigin(world, 'git.test', git);
    const held = (...exchange) => whileFetching().then(() => git(...exchange));
    await startOrigin(world, 'private.test', guarded(basic(LOGIN.username, LOGIN.password), held));
    elsewhere = await startOrigin(world, 'elsewhere.test', guarded('never', git));
    await startOrigin(world, 'moved.test', (request, response) => {
      response.writeHead(302, { location: `https://elsewhere.test${request.url}` }).end();
    });
    const tell = (request, response) => {
      response.writeHead(403, { 'content-type': 'text/plain' }).end(`no use for ${SECRET}\n`);
    };
    await startOrigin(world, 'telltale.test', guarded(basic('git', SECRET), tell));
    await startOrigin(world, 'silent.test', () => {});
    const app = tarball(world, { 'app/run': '#!/bin/sh\necho ran\n', note: 'unpacked' });
    const files = {
      [`/app.tgz?key={${SECRET}}`]: app,
      '/cut.tgz': app.subarray(0, 80),
      '/page': '<html>',
    };
    await startOrigin(world, 'files.test', serveFiles(files));
  });

  /** Returns what a script prints in a new sandbox. */
  async function inspect(source, script, config) {
    const box = await home.create({ source, ...config });
    const output = await box.sh(script);
    await box.remove();
    return output;
  }

  async function assertFails(source, cause, config) {
    const reply = await home.api('POST', '/v3/sandboxes', { source, ...config });
    assertError(reply, 400, 'bad_request', cause);
    assert.ok(!reply.text.includes(SECRET), reply.text);
    assert.deepEqual([await home.names(), home.traces().files], [[], []]);
  }

  for (const sdk of SDKS) {
    it(`is fetched for ${sdk.label}`, needs(sdk.node), async () => {
      const cwd = makeProject(home, sdk, 'source.mjs');
      const read = async (source, path) => {
        const argv = [sdk.node, 'source.mjs', JSON.stringify(source), path];
        return succeeded(await launchClient(home, argv, { cwd }).done);
      };
      assert.equal(await read({ ...PRIVATE, ...LOGIN, depth: 1 }, 'project/version'), '3');
      assert.match(await read(archive('/missing.tgz'), 'note'), /^400 .*files\.test.*404/);
    });
  }

  it('is cloned at a branch, a tag or a commit, to a depth', async () => {
    const script = `cd project
      echo $(cat version; git rev-list --count @; git branch --show-current; git status -s)`;
    for (const [wish, wanted] of [
      [{}, '3 3 main'],
      [{ revision: 'side', depth: 2 }, 'side 2 side'],
      [{ revision: 'v2' }, '2 2'],
      [{ revision: git.commit('v2'), depth: 1 }, '2 1'],
      [{ revision: git.commit('side').slice(0, 9), depth: 1 }, 'side 3'],
    ]) {
      assert.equal(await inspect({ ...PUBLIC, ...wish }, script), wanted);
    }
  });

  it('leaves its credentials nowhere, whether they are fields or in the URL', async () => {
    const inUrl = [LOGIN.username, LOGIN.password].map(encodeURIComponent).join(':');
    for (const source of [
      { ...PRIVATE, ...LOGIN },
      { ...PRIVATE, url: PRIVATE.url.replace('//', `//${inUrl}@`) },
    ]) {
      let processes;
      whileFetching = async () => {
        processes ??= await (await home.get('private')).sh('ps -eww -o args');
      };
      const box = await home.create({ name: 'private', source });
      whileFetching = async () => {};
      assert.match(processes, /remote-https/);
      assert.ok(!processes.includes(SECRET), processes);
      assert.equal(await box.sh('git -C project remote get-url origin'), PRIVATE.url);
      // The whole disk, with its freed blocks, and all of the server's records and logs.
      await box.stop();
      const search = await launch(['grep', '-rlaF', '-D', 'skip', SECRET, home.state]).done;
      assert.deepEqual([search.status, search.stdout], [1, '']);
      await box.remove();
    }
  });

  it('gives its credentials to no other host, and quotes them in no error', async () => {
    await assertFails(
      { type: 'git', url: 'https://moved.test/project.git', ...LOGIN },
      /elsewhere/,
    );
    assert.ok(elsewhere.requests.length > 0);
    assert.ok(elsewhere.requests.every(({ headers }) => !headers.authorization));
    const source = { type: 'git', url: 'https://telltale.test/project.git', password: SECRET };
    await assertFails(source, /no use for \*+ /);
  });

  it('is unpacked from a tarball, as the default user and under the policy', async () => {
    const script = 'echo $(app/run; cat note; stat -c " %U" note; ls /tmp | grep -c ^tmp)';
    const config = { networkPolicy: { allow: ['files.test'] } };
    const output = await inspect(archive(`/app.tgz?key={${SECRET}}`), script, config);
    assert.equal(output, 'ran unpacked ubuntu 0');
    await assertFails(PUBLIC, /resolve host: git\.test/, config);
  });

  it('fails with its cause, and leaves no sandbox', async () => {
    await assertFails(PRIVATE, /prompts disabled/);
    await assertFails({ ...PRIVATE, ...LOGIN, username: 'other' }, /Authentication failed/);
    await assertFails({ ...PUBLIC, revision: 'nowhere' }, /no revision nowhere/);
    await assertFails(archive('/page'), /gzip/);
    await assertFails(archive('/cut.tgz'), /unexpected end/i);
  });

  it('is given up before a client would', SLOW, async () => {
    const source = { type: 'git', url: 'https://silent.test/project.git' };
    const body = { source, timeout: 600_000 };
    const response = await home.send('POST', '/v3/sandboxes', body, { patience: 300_000 });
    assertError(await readReply(response), 400, 'bad_request', /more than 240 seconds/);
  });

  it('is refused by its field if it is malformed', async () => {
    const traffic = await world.during(async () => {
      for (const [field, values] of Object.entries({
        url: [
          undefined,
          '--upload-pack=x',
          'ext::sh',
          'file:///etc',
          'https://git.test/..',
          'https://git.test/a?b',
          'https://a:%0a@git.test/a',
          'https://a=b/c',
        ],
        revision: ['--upload-pack=x', '+main', 'a:b', 7],
        depth: [0, '1', 1.5],
        password: ['a\nb'],
        branch: ['main'],
      })) {
        for (const value of values)
          await assertFails({ ...PUBLIC, [field]: value }, RegExp(`source.${field}`));
      }
      await assertFails({ ...archive('/a'), depth: 1 }, /source.depth/);
    });
    assert.deepEqual(traffic, []);
  });
});
