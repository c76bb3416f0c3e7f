// The files in examples/ that use the network, unchanged, among stand-in hosts.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { afterEach, before, describe, it } from 'node:test';
import { assertTidy, optionsFor, startExample } from './examples/run.mjs';
import { PATIENCE_MS, SDKS, findInMemory, succeeded } from './harness.mjs';
import { startOrigin } from './world/origins.mjs';
import { gitServer, guarded, npmRegistry, serveFiles } from './world/packages.mjs';
import { describeWorld } from './world/world.mjs';

const [KEY, ANSWER] = [1, 2].map(() => randomBytes(12).toString('hex'));
// The status of the project's tests, which the example must pass on.
const VERDICT = 7;

/** A script that says which hosts answer. It has their addresses, so it needs no DNS. */
function reach(origins) {
  const tries = Object.entries(origins).map(([name, { address }]) => {
    const curl = `curl -so /dev/null --resolve ${name}:443:${address} https://${name}/$1`;
    return `echo "$1: ${name} $(${curl} && echo open || echo closed)"`;
  });
  return ['#!/bin/sh', ...tries].join('\n');
}

describeWorld('the example', {}, (world, home) => {
  let api;
  before(async () => {
    const models = serveFiles({ '/v1/models?limit=1': ANSWER });
    api = await startOrigin(world, 'api.test', guarded(`Bearer ${KEY}`, models));
    const npm = await startOrigin(world, 'npm.test', npmRegistry(world, 'npm.test'));
    const scripts = {
      postinstall: './reach install',
      test: `cat node_modules/greet/index.js; echo; ./reach test; exit ${VERDICT}`,
    };
    const files = {
      'package.json': JSON.stringify({ dependencies: { greet: '1.0.0' }, scripts }),
      reach: reach({ 'npm.test': npm, 'api.test': api }),
    };
    await startOrigin(world, 'git.test', gitServer(world, files));
  });

  for (const sdk of SDKS) {
    const run = async (args, options) =>
      (await startExample(home, sdk, [sdk.node, ...args], options)).done;

    describe(`with ${sdk.label}`, optionsFor(sdk), () => {
      afterEach(() => home.removeAll());

      it('install-then-lock.mjs has the network for the install, not for the tests', async () => {
        let result;
        const args = ['install-then-lock.mjs', 'https://git.test/project.git', 'https://npm.test/'];
        // One program here waits for npm twice, which is slow under emulation.
        const example = async () => (result = await run(args, { timeout: 3 * PATIENCE_MS }));
        const requests = await world.during(example, 'request');
        assert.equal(result.status, VERDICT, result.stdout + result.stderr);
        assert.deepEqual(result.stdout.match(/^(install:|test:|The network|module).*/gm), [
          'install: npm.test open',
          'install: api.test closed',
          'The network is closed',
          "module.exports = 'from npm';",
          'test: npm.test closed',
          'test: api.test closed',
        ]);

        const urls = requests.map(({ name, url }) => name + url);
        assert.ok(urls.includes('git.test/project.git/git-upload-pack'), `${urls}`);
        assert.ok(urls.includes('npm.test/greet/-/greet-1.0.0.tgz'), `${urls}`);
        assert.deepEqual(
          urls.filter((url) => /\/(install|test)$/.test(url)),
          ['npm.test/install'],
        );
        await assertTidy(home);
      });

      it('brokered-key.mjs gets the key to the origin, and not into the guest', async () => {
        async function inspect(box) {
          const status = `curl -so /dev/null -w '%{http_code} '`;
          const others = `${status} https://api.test/v1/keys; ${status} -X DELETE '${url}'`;
          assert.equal(await box.sh(others), '403 403');

          // The answer, which the guest does have, shows that each search can find something.
          await box.sh(`curl -fsS --trace-ascii trace '${url}' >answer; env >environment; sync`);
          const within = (bytes) => [KEY, ANSWER].filter((text) => bytes.includes(text));
          assert.deepEqual(within(await box.sh('cat trace answer environment')), [ANSWER]);
          assert.deepEqual(within(readFileSync(box.layer)), [ANSWER]);
          assert.deepEqual(findInMemory(box.processes().vmm, [KEY, ANSWER]), [ANSWER]);
        }
        const url = 'https://api.test/v1/models?limit=1';
        const requests = await world.during(async () => {
          const result = await run(['brokered-key.mjs', url], { env: { API_KEY: KEY }, inspect });
          assert.equal(succeeded(result), ANSWER);
        }, 'request');
        // The example's own request, and the one above that has the same method and path.
        assert.deepEqual(
          requests.map(({ at, url, headers }) => [at, url, headers.authorization]),
          Array(2).fill([api.address, '/v1/models?limit=1', `Bearer ${KEY}`]),
        );
        await assertTidy(home);
      });

      it('brokered-key.mjs fails with a key that the origin refuses', async () => {
        const args = ['brokered-key.mjs', 'https://api.test/v1/models'];
        const { status, stderr } = await run(args, { env: { API_KEY: 'wrong' } });
        assert.equal(status, 22);
        assert.match(stderr, /401/);
        await assertTidy(home);
      });
    });
  }
});
