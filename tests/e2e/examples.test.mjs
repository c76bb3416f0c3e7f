// The files in examples/, unchanged, and what they really do. See also examples-network.test.mjs.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, it } from 'node:test';
import { runInNewContext } from 'node:vm';
import { PYTHON, ROOT } from '../clients/harness.mjs';
import {
  EXAMPLES,
  assertTidy,
  dependencies,
  installedAs,
  optionsFor,
  programs,
  startExample,
} from './examples/run.mjs';
import { SDKS, SLOW, SNAPSHOTS, describeHome, succeeded, until } from './harness.mjs';
import { visit } from './visitor.mjs';

const MOCK_MODEL = join(ROOT, 'tests/e2e/examples/mock-model.mjs');
const read = (...path) => readFileSync(join(...path), 'utf8');

describe('the examples', () => {
  it('name the versions that they are tested with', () => {
    for (const [name, version] of Object.entries(dependencies())) {
      assert.equal(version, JSON.parse(read(installedAs(name, SDKS[0]), 'package.json')).version);
    }
    const tested = read(ROOT, 'scripts/test-requirements.txt').split('\n');
    assert.ok(tested.includes(read(EXAMPLES, 'requirements.txt').trim()));
  });

  it('are all in their README', () => {
    const linked = read(EXAMPLES, 'README.md').match(/(?<=\]\()[\w-]+\.\w+(?=\))/g);
    assert.deepEqual(linked.sort(), programs().sort());
  });
});

describeHome('the example', {}, (home) => {
  async function assertChartComesBack(sdk, argv) {
    async function inspect(box) {
      assert.equal(box.sandbox.networkPolicy.mode, 'deny-all');
      return (await box.read('chart.svg')).text;
    }
    const result = await (await startExample(home, sdk, argv, { inspect })).done;
    const path = join(result.cwd, 'chart.svg');
    assert.equal(succeeded(result), `Drew 3 bars\nSaved ${path}`);
    assert.equal(read(path), result.inspected);
    assert.deepEqual(read(path).match(/(?<=<rect [^>]*width=")\d+/g), ['120', '180', '260']);
    await assertTidy(home);
  }

  it('run_generated_code.py gets the file back', () =>
    assertChartComesBack(SDKS[0], [PYTHON, 'run_generated_code.py']));

  for (const sdk of SDKS) {
    const start = (args, options) => startExample(home, sdk, [sdk.node, ...args], options);

    describe(`with ${sdk.label}`, optionsFor(sdk), () => {
      afterEach(() => home.removeAll());

      it('run-generated-code.mjs gets the file back', () =>
        assertChartComesBack(sdk, [sdk.node, 'run-generated-code.mjs']));

      it('best-of-three.mjs keeps the best fork, and nothing else', async () => {
        const output = succeeded(await (await start(['best-of-three.mjs'])).done);
        assert.match(output, /^Attempt 1: 2 of 4\nAttempt 2: 4 of 4\nAttempt 3: 3 of 4\n/);
        const [, name] = output.match(/^Kept (\S+)$/m);
        assert.deepEqual([await home.names(), home.machines()], [[name], []]);
        const { snapshots } = await home.call('GET', SNAPSHOTS);
        assert.deepEqual(
          snapshots.filter(({ status }) => status === 'created').map(({ id }) => id),
          [(await home.get(name)).sandbox.currentSnapshotId],
        );

        // It has the files of the deleted base, and the solution that gets all four right.
        const slugs = await home.cli(['exec', name, '--', 'sh', '-c', 'sh slug.sh <titles.txt']);
        assert.equal(succeeded(slugs), 'hello\nhello-world\nready-set-go\nfar-apart');
        const [show, remove] = output.match(/sandlot .*/g);
        assert.match(succeeded(await home.shell(show)), /sed -E/);
        succeeded(await home.shell(remove));
        await assertTidy(home);
      });

      // The SDK waits and tries again before it gives up.
      it('best-of-three.mjs deletes all that it made when a fork is refused', SLOW, async () => {
        const limited = await home.addProject(`limited-${sdk.package}`, { maxSandboxes: 2 });
        const env = { VERCEL_OIDC_TOKEN: limited.token };
        const { status, stderr } = await (await start(['best-of-three.mjs'], { env })).done;
        assert.equal(status, 1);
        assert.match(stderr, /429/);
        await assertTidy(limited);
      });

      it('live-preview.mjs serves a page that changes while it is open', async (t) => {
        const { child, says, done } = await start(['live-preview.mjs'], { stdin: 'pipe' });
        t.after(() => child.kill());
        const [, url] = await says(/^Open (\S+)\n/);

        // The page's own script, in as much of a browser as it uses.
        const [, script] = (await visit(url)).text.match(/<script>(.*)<\/script>/s);
        const body = {};
        let refresh;
        runInNewContext(script, {
          document: { body },
          setInterval: (callback) => (refresh = callback),
          async fetch(path) {
            const { status, text } = await visit(`${url}/${path}`);
            return { ok: status === 200, text: async () => text };
          },
        });
        await refresh();
        assert.equal(body.innerHTML, '<h1>Hello from a sandbox</h1>');
        for (const line of ['<p>Grüße</p>', '<p>Again</p>']) {
          child.stdin.write(`${line}\n`);
          await until(`the page has ${line}`, () => refresh().then(() => body.innerHTML === line));
        }

        child.stdin.end();
        succeeded(await done);
        assert.equal((await visit(url)).status, 404);
        await assertTidy(home);
      });

      it('two-agents.mjs keeps each out of the home of the other', async () => {
        async function inspect(box) {
          const as = (user, ...argv) => box.run(['sudo', '-u', user, ...argv]);
          for (const [user, other] of [
            ['writer', 'reviewer'],
            ['reviewer', 'writer'],
          ]) {
            assert.match(succeeded(await as(user, 'cat', `/home/${user}/notes`)), /\w/);
            for (const argv of [
              ['cat', `/home/${other}/notes`],
              ['ls', `/home/${other}`],
              ['touch', `/home/${other}/new`],
            ]) {
              assert.match((await as(user, ...argv)).stderr, /Permission denied/);
            }
            assert.match((await as(user, 'sudo', '-n', 'true')).stderr, /password is required/);
          }
          return box.sudo('cd /shared/team; stat -c "%n %U" *');
        }
        const result = await (await start(['two-agents.mjs'], { inspect })).done;
        assert.deepEqual(succeeded(result).match(/^(?!\w+\$ ).+/gm), [
          'Too short: 4 words',
          'cat: /home/reviewer/notes: Permission denied',
          'cat: /home/writer/notes: Permission denied',
        ]);
        assert.equal(result.inspected, 'draft writer\nreview reviewer');
        await assertTidy(home);
      });

      describe('approve-commands.mjs', () => {
        const commandsOf = async (box) =>
          (await home.call('GET', `${box.path}/cmd`)).commands.map(({ args }) => args.at(-1));

        /** Starts a conversation in which the model asks for these rounds of commands. */
        async function converse(t, rounds, inspect) {
          const args = ['approve-commands.mjs', 'mock/shell', JSON.stringify(rounds)];
          const options = { env: { AI_GATEWAY_API_KEY: 'unused' }, stdin: 'pipe', inspect };
          const example = await start(['--import', MOCK_MODEL, ...args], options);
          t.after(() => example.child.kill());
          return example;
        }

        it('runs a command after a yes, and neither before it nor after a no', async (t) => {
          const [first, last] = ['touch first; echo made', 'ls; false'];
          const [second, third] = ['touch second', 'touch third'];
          const rounds = [[first], [second, third], [last]];
          const { child, says, done } = await converse(t, rounds, commandsOf);
          // The last column is what has run when the question is asked.
          for (const [command, answer, earlier] of [
            [first, 'y', []],
            [second, 'n', [first]],
            [third, '', [first]],
            [last, 'yes', [first]],
          ]) {
            await says(RegExp(`Run {"command":"${command}"}\\? \\[y/N] $`));
            const [name] = await home.names();
            assert.deepEqual(await commandsOf(await home.get(name)), earlier);
            child.stdin.write(`${answer}\n`);
          }

          const result = await done;
          const told = JSON.parse(succeeded(result).match(/I was told (.*)/)[1]);
          assert.deepEqual(result.inspected, [first, last]);
          assert.deepEqual(told, {
            'call-0-0': { type: 'json', value: { exitCode: 0, output: 'made\n' } },
            'call-1-0': { type: 'execution-denied' },
            'call-1-1': { type: 'execution-denied' },
            'call-2-0': { type: 'json', value: { exitCode: 1, output: 'first\n' } },
          });
          await assertTidy(home);
        });

        it('shows all of a command, and runs nothing if no answer comes', async (t) => {
          const { child, says, done } = await converse(t, [['touch hidden\r\x1b[Kls']], commandsOf);
          await says(/touch hidden\\r\\u001b\[Kls/);
          child.stdin.end();
          const { status, stderr, inspected } = await done;
          assert.deepEqual([status, stderr, inspected], [1, '\nCancelled\n', []]);
          await assertTidy(home);
        });
      });

      it('those that take arguments say which, and make no sandbox', async () => {
        for (const args of [
          ['install-then-lock.mjs', 'https://git.test/project.git'],
          ['brokered-key.mjs', 'http://api.test/'],
          ['approve-commands.mjs', 'mock/shell'],
        ]) {
          const env = { API_KEY: 'unused', AI_GATEWAY_API_KEY: 'unused' };
          const { status, stderr } = await (await start(args, { env })).done;
          assert.equal(status, 2);
          assert.match(stderr, RegExp(`^usage: .*node ${args[0]} .+\n$`));
        }
        await assertTidy(home);
      });
    });
  }
});
