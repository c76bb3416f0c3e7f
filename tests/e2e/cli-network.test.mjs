// The verbs and flags for policies, secrets, ports, sources and private networks.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import * as net from 'node:net';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { assertRefused, fixture, succeeded } from './harness.mjs';
import { startOrigin } from './world/origins.mjs';
import { basic, gitServer, guarded, serveFiles, tarball } from './world/packages.mjs';
import { describeWorld, HOST, RANGES } from './world/world.mjs';

describeWorld('the CLI and the network', {}, (world, home) => {
  const cli = (line, options) => home.cli(line.split(' '), options);
  const text = async (line, options) => succeeded(await cli(line, options));
  const json = async (line, options) => JSON.parse(await text(`${line} --json`, options));
  const write = (name, content) => writeFileSync(join(home.dir, name), content);
  const fetchIn = (name, host) => cli(`exec ${name} -- curl -sSf https://${host}/`);
  let api;

  before(async () => {
    api = await startOrigin(world, 'api.test');
    await startOrigin(world, ['a.test', 'b.test']);
    write('mode.json', '"deny-all"');
    write('list.json', '["a.test"]');
    write('twice.json', '{"allow": [], "allow": ["*"]}');
    write('broken.json', '{\n"allow": "hunter2\n}');
    write('wide.json', Buffer.from('\ufeff{}', 'utf16le'));
    write('typo.json', '{"allow": {"a.test": [{"match": {"methods": []}, "transform": []}]}}');
  });

  it('stores a secret from stdin or a prompt, and never shows it', async () => {
    const stored = await text('secret set api --domain api.test', { input: 'hunter2\r\n' });
    assert.match(stored, /^domains +api\.test\nheader +Authorization$/m);

    const steps = JSON.stringify([
      ['see', 'Value of typed: '],
      ['type', 'hunter3\r'],
    ]);
    const line = 'secret set typed --domain api.test --domain *.x.test --header X-Key --prefix k=';
    const argv = ['python3', fixture('on_terminal.py'), steps, home.binary, ...line.split(' ')];
    const { status, screen, restored } = JSON.parse(succeeded(await home.launch(argv).done));
    assert.deepEqual([status, restored], [0, true], screen);

    const listed = await text('secret ls');
    assert.match(listed, /^typed +api\.test \*\.x\.test +X-Key +k= /m);
    assert.doesNotMatch(stored + screen + listed + (await text('secret ls --json')), /hunter/);
  });

  it("sends --secret, and adds its domains to --allowed-domain's", async () => {
    await text('create --name keyed --allowed-domain a.test --secret api --secret typed');
    const shown = await text('config list keyed');
    assert.match(shown, /^allowed-domains +a\.test api\.test \*\.x\.test\nsecrets +api typed$/m);
    succeeded(await fetchIn('keyed', 'api.test'));
    const { authorization, 'x-key': key } = api.requests.at(-1).headers;
    assert.deepEqual([authorization, key], ['Bearer hunter2', 'k=hunter3']);

    assert.equal(await text('secret rm typed'), '');
    assert.deepEqual((await json('config secrets keyed --secret api')).secrets, ['api']);
    await text('config secrets keyed');
    succeeded(await fetchIn('keyed', 'api.test'));
    assert.doesNotMatch(api.requests.at(-1).rawHeaders.join(), /hunter/);
  });

  it('widens no other policy for a secret', async () => {
    const changed = await json('config network-policy keyed --mode deny-all --secret api');
    assert.deepEqual([changed.networkPolicy, changed.secrets], [{ mode: 'deny-all' }, ['api']]);
    await text('rm keyed');
  });

  it('follows the log, which says why something was blocked', async () => {
    await text('create --name box --allowed-domain a.test');
    const follower = home.spawn(['net', 'log', '-f', 'box']);
    succeeded(await fetchIn('box', 'a.test'));
    await follower.says(/ allowed +tls +a\.test:443 .*\[a\.test\]/);
    await follower.says(/ tls +a\.test:443 .* sent [\d.]+ \w+, received [\d.]+ \w+\n/);
    assert.notEqual((await fetchIn('box', 'b.test')).status, 0);
    await follower.says(/^\d{4}-\d\d-\d\d [\d:]{8} +denied +dns +b\.test +\[default\] +\w/m);
    await text('stop box');

    const followed = succeeded(await follower.done);
    assert.equal(await text('net log box'), followed);
    const entries = (await text('net log box --json')).split('\n').map((each) => JSON.parse(each));
    assert.equal(entries.length, followed.split('\n').length);
    assert.equal(entries.find(({ name }) => name === 'b.test').verdict, 'denied');
  });

  it('counts the traffic in usage', async () => {
    const usage = await text('usage --by sandbox');
    assert.match(usage, / INGRESS +EGRESS\n/);
    assert.match(usage, /^default +box .* [1-9][\d.]* \w+ +[1-9][\d.]* \w+$/m);
  });

  it('suggests a policy that --network-policy-file takes', async () => {
    await text('config network-policy box --mode allow-all');
    succeeded(await fetchIn('box', 'b.test'));
    const suggested = await text('net suggest box');
    assert.deepEqual(JSON.parse(suggested), { allow: ['a.test', 'b.test'] });
    assert.equal((await json('net suggest box')).complete, true);

    write('suggested.json', `\ufeff${suggested.replaceAll('\n', '\r\n')}`);
    await text('config network-policy box --network-policy-file suggested.json');
    succeeded(await fetchIn('box', 'b.test'));
    assert.notEqual((await fetchIn('box', 'api.test')).status, 0);
  });

  it('warns when run leaves another policy in place', async () => {
    const run = (policy) => cli(`run --name box --network-policy-file ${policy} -- true`);
    assert.equal((await run('suggested.json')).stderr, '');
    assert.match((await run('mode.json')).stderr, /box exists, and keeps its own policy/);
  });

  it('warns that a suggestion leaves rules out', async () => {
    const rule = { transform: [{ headers: { 'X-Key': 'hunter2' } }] };
    write('rules.json', JSON.stringify({ allow: { 'a.test': [rule] } }));
    await text('config network-policy box --network-policy-file rules.json');
    const { stdout, stderr } = await cli('net suggest box');
    assert.match(stderr, /leaves out the rules .* a\.test\n$/);
    assert.doesNotMatch(stdout, /hunter2/);
  });

  it('reads comments and trailing commas in a policy, but not inside its strings', async () => {
    const regex = '^/a//b/*,]"\\\\';
    const rule = `{"match": {"path": {"regex": ${JSON.stringify(regex)},},}, "transform": []}`;
    write('noted.json', `// "why\n{"allow": {/* "*": [],\n */ "a.test": [${rule}, // last\n]}}`);
    const changed = await json('config network-policy box --network-policy-file noted.json');
    assert.deepEqual(changed.networkPolicy.allowedDomains, ['a.test']);
    assert.deepEqual(changed.networkPolicy.injectionRules[0].match, { path: { regex } });
  });

  it("sets a project's default policy from a file", async () => {
    const made = await json('project create tight --default-network-policy-file mode.json');
    assert.deepEqual(made.defaultNetworkPolicy, { mode: 'deny-all' });
    const cleared = await json('project set tight --default-network-policy none');
    assert.ok(!cleared.defaultNetworkPolicy);
  });

  it('prints the URLs of published ports', async () => {
    const { stdout, stderr } = await cli('create --name web -p 3000 -p 8080');
    const { routes } = await json('config list web');
    const lines = routes.map(({ port, url }) => `sandlot: port ${port} is at ${url}\n`);
    assert.deepEqual([stdout, stderr, lines.length], ['web\n', lines.join(''), 2]);
    assert.equal((await cli('run --name web -- true')).stderr, stderr);
    assert.equal((await cli('run --name web --silent -- true')).stderr, '');

    const kept = await text('config ports web -p 3000');
    assert.equal(kept.match(/^ports +(.*)$/m)[1], `3000=${routes[0].url}`);
    assert.doesNotMatch(await text('config ports web'), /^ports/m);
    await text('rm web');
  });

  it('starts from a repository or a tarball', async () => {
    await startOrigin(world, 'git.test', guarded(basic('me', 'hunter2'), gitServer(world)));
    const flags = '--git-revision v2 --git-depth 1 --git-username me --git-password-file password';
    write('password', 'hunter2\n');
    const line = `run --git https://git.test/project.git ${flags} -w project`;
    const script = 'cat version; echo; git rev-list --count HEAD';
    assert.match(succeeded(await home.cli([...line.split(' '), 'sh', '-c', script])), /^2\s+1$/);

    const files = { '/a.tgz': tarball(world, { note: 'unpacked' }) };
    await startOrigin(world, 'files.test', serveFiles(files));
    assert.equal(await text('run --tarball https://files.test/a.tgz -- cat note'), 'unpacked');
  });

  it('manages private networks', async () => {
    const inner = await startOrigin(world, 'inner.test', undefined, { range: 'closed' });
    await text(`network create corp --range ${RANGES.closed} --source-address ${HOST.closedSpare}`);
    assertRefused(await cli('config network-id box corp'), 1, /corp/);
    assert.deepEqual((await json('network update corp --grant default')).projects, ['default']);
    assert.match(await text('network ls'), /^corp +203\.0\.113\.2 +203\.0\.113\.0\/24 +default$/m);

    await text('run --network-id corp -- curl -sSf https://inner.test/');
    assert.equal(inner.requests[0].from, HOST.closedSpare);

    const cleared = await text('network update corp --range none --source-address none');
    assert.match(cleared, /^source-address +-\n.*\nranges +-\ngranted-to +default$/m);
    await text('network rm corp');
    assert.deepEqual(await json('network ls'), []);
  });

  it('has doctor check the network and the proxy', async () => {
    async function examine(proxy) {
      const { stdout } = await cli('doctor --json', { env: { SANDLOT_UPSTREAM_PROXY: proxy } });
      assert.doesNotMatch(stdout, /hunter2/);
      const { checks } = JSON.parse(stdout);
      return ['network', 'proxy'].map((name) => checks.find((it) => it.name === name)?.status);
    }
    await world.listen(net.createServer(), '127.0.0.1', 3128);
    assert.deepEqual(await examine(undefined), ['ok', undefined]);
    assert.deepEqual(await examine('http://me:hunter2@127.0.0.1:3128'), ['ok', 'ok']);
    assert.deepEqual(await examine('http://me:hunter2@127.0.0.1:3129'), ['ok', 'warning']);
    assert.deepEqual(await examine('socks5://me:hunter2@127.0.0.1:3128'), ['ok', 'problem']);
  });

  const mistakes = {
    'secret set a': [2, /needs --domain/],
    'secret set a --domain a.test': [2, /stdin must give one line/],
    'secret set b --domain a.test': [2, /stdin must give one line/, 'hunter2\nmore\n'],
    'secret set a --domain https://a.test': [1, /domains/, 'hunter2'],
    'secret rm nope': [1, /nope/],
    'create --secret nope': [1, /nope/],
    'create --network-policy-file nope.json': [2, /read nope\.json: No such file/],
    'create --network-policy-file /dev/null': [2, /is empty/],
    'create --network-policy-file list.json': [2, /must hold an object/],
    'create --network-policy-file twice.json': [2, /twice\.json:1:\d+: .*duplicate/],
    'create --network-policy-file broken.json': [2, /broken\.json:2:\d+: not valid JSON/],
    'create --network-policy-file wide.json': [2, /UTF-16/],
    'create --network-policy-file typo.json': [1, /allow\["a\.test"\]\[0\]\.match\.methods/],
    'create --allowed-domain a.test --network-policy-file mode.json': [2, /excludes/],
    'config network-policy box --secret api': [2, /needs a mode or a rule/],
    'create --git-depth 1': [2, /--git-depth needs --git/],
    'create --git https://git.test/a --tarball https://git.test/b': [2, /exclude each other/],
    'net log nope': [1, /nope/],
    'network update corp': [2, /nothing to set/],
  };
  for (const [line, [status, message, input]] of Object.entries(mistakes)) {
    it(`refuses "${line}"`, async () => {
      const result = await cli(line, { input });
      assertRefused(result, status, message);
      assert.doesNotMatch(result.stderr, /hunter2/);
    });
  }
});
