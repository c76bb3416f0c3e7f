// The verbs for config, logs, access and remote servers.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { assertRefused, describeHome, ownHome, succeeded } from './harness.mjs';

const words = (line) => line.split(' ');

describeHome('sandlot config, logs and access', {}, (home) => {
  const cli = (line, options) => home.cli(words(line), options);
  const text = async (line, options) => succeeded(await cli(line, options));
  const json = async (line) => JSON.parse(await text(`${line} --json`));
  const names = async (line) => (await json(line)).map(({ name }) => name);
  before(async () => {
    fs.writeFileSync(join(home.dir, '.env'), '\ufeffexport A="1\r\n2"\r\nB = file\r\n');
    const line = 'create --silent --name box -t kind=a --env-file .env -e B';
    assert.equal(await text(line, { env: { B: 'mine' } }), '');
    await text('create --name other --tag kind=b --vcpus 1');
  });

  it('takes variables from a file and from the caller', async () => {
    assert.equal(await text('exec box printenv A B'), '1\n2\nmine');
  });

  it('filters, sorts and pages lists', async () => {
    assert.deepEqual(await names('ls --tag kind=a'), ['box']);
    assert.deepEqual(await names('ls --name-prefix ot'), ['other']);
    assert.deepEqual(await names('ls --sort-by name --sort-order asc'), ['box', 'other']);
    const { stdout, stderr } = await cli('ls --limit 1');
    assert.match(stdout, /TAGS\nother .* kind=b\n$/);
    assert.deepEqual(await names(`ls ${stderr.match(/--cursor \S+/)}`), ['box']);
    await text('rm other');
  });

  it('detaches a command, and shows its output then and after a stop', async () => {
    const script = 'echo one; until [ -e go ]; do sleep 0.1; done; echo two >&2; exit 4';
    const id = succeeded(await home.cli(['exec', '--detach', 'box', 'sh', '-c', script]));
    const { says, done } = home.spawn(words('logs -f box'));
    await says(/one/);
    assert.equal(await text('logs box'), 'one');
    await text('exec box touch go');
    const { stdout, stderr } = await done;
    assert.deepEqual([stdout, stderr], ['one\n', 'two\n']);

    await text('stop box');
    assert.match(await text('logs --list box'), new RegExp(`${id} .* 4 +sh +-c echo one`));
    assert.deepEqual(await names('ls'), []);
    await text('exec box true');
    assert.equal(await text(`logs box ${id}`), 'one');
    const [first] = (await text(`logs --json box ${id}`)).split('\n');
    assert.deepEqual(JSON.parse(first), { stream: 'stdout', data: 'one\n' });
    assertRefused(await cli('logs box cmd_none'), 1, /no command cmd_none/);
    assert.equal((await json('sessions ls box')).length, 1);
    assert.match(await text('sessions list -a box'), /STOP REASON\n.* running .*\n.* stopped /);
  });

  it('changes the config', async () => {
    for (const change of ['vcpus box 1', 'timeout box 90m', 'persistent box false'])
      await text(`config ${change}`);
    await text('config network-policy box --mode deny-all');
    assert.deepEqual((await home.get('box')).session.networkPolicy, { mode: 'deny-all' });
    assert.deepEqual((await json('config tags box -t a=1 -t b=2')).tags, { a: '1', b: '2' });
    const shown =
      /^vcpus +1\n.*\ntimeout +1h30m\npersistent +false\n.*\n.* deny-all\ntags +a=1,b=2/;
    assert.match(await text('config list box'), shown);
    assert.match(await text('config tags box'), /^tags +-$/m);
  });

  const mistakes = {
    'exce box': [2, /unknown verb "exce" \(did you mean exec\?\)/],
    'config vcpu box 1': [2, /did you mean vcpus\?\); see `sandlot config --help`/],
    'ls --al': [2, /did you mean --all\?/],
    'config persistent box yes': [2, /persistent needs true or false/],
    'config network-policy box': [2, /needs a mode/],
    'create --mount d:/d': [1, /no drive/],
    'create --snapshot snap_1': [1, /no snapshot snap_1/],
    'create --allowed-domain https://a.test': [1, /networkPolicy/],
    'exec -i --timeout 1s box true': [2, /excludes/],
    'token create --admin --read-only': [2, /exclude each other/],
    'project set default': [2, /nothing to set/],
    'usage --since yesterday': [2, /--since needs a time ago/],
    'ls --token wrong': [1, /token/],
    'login http://sandlot.invalid --token x': [2, /in the clear/],
  };
  for (const [line, [status, message]] of Object.entries(mistakes)) {
    it(`refuses "${line}"`, async () => assertRefused(await cli(line), status, message));
  }

  it('manages teams, projects and tokens', async () => {
    await text('team create acme');
    const project = await json('project create ci --team acme --max-vcpus 1 --max-storage 2G');
    assert.deepEqual([project.team, project.maxStorageBytes], ['acme', 2 * 2 ** 30]);
    assert.match(await text('project ls'), /^ci +acme +prj_\w+ +1 +2\.0 GiB$/m);
    assertRefused(await cli('create --project ci --scope acme'), 1, /vcpus/i);
    const hook = `--webhook-url ${home.url}/hook --default-network-policy deny-all`;
    assert.match(await text(`project set ci --max-vcpus none ${hook}`), /^webhook-secret +\S{20}/m);
    const shown = await text('project show ci');
    assert.match(shown, /^default-network-policy +deny-all\nmax-sandboxes +-\nmax-vcpus +-$/m);
    assert.doesNotMatch(shown, /secret/);

    const secret = await text('token create --project ci --name reader --read-only --expires 1d');
    assert.deepEqual(await names(`ls --token ${secret}`), []);
    assertRefused(await cli(`create --token ${secret}`), 1, /read/);
    const token = (await json('token ls')).find(({ name }) => name === 'reader');
    assert.equal(Math.round((token.expiresAt - token.createdAt) / 3.6e6), 24);
    await text(`token revoke ${token.id}`);
    assert.match(await text('token ls'), /reader +revoked +read +project +ci/);
    assertRefused(await cli(`ls --token ${secret}`), 1, /token/);

    assertRefused(await cli('team rm acme'), 1, /project/);
    await text('project rm ci');
    await text('team rm acme');
    assert.deepEqual(await names('team ls'), ['default']);
  });

  it('reports usage and the audit log', async () => {
    assert.match(await text('usage --project default --since 1h'), /\ndefault +2 +3 /);
    assert.match(await text('usage --by sandbox'), /^PROJECT +SANDBOX[^]*\ndefault +other +1 +1 /);
    succeeded(await home.cli(['exec', 'box', 'echo', 'two words', '\x1b[2J']));
    assert.match(await text('audit -n 1'), /^TIME.*\n.* box +echo 'two words' \?\[2J$/);
    assert.deepEqual(await json('audit --since 2999-01-01'), []);
  });

  it('sets up both languages, the same however often it is evaluated', async () => {
    const script = `export PYTHONPATH=/mine VERCEL_TOKEN=x; eval "$(sandlot env)"; once=$(env)
      eval "$(sandlot env)"; [ "$once" = "$(env)" ] && echo $PYTHONPATH \${VERCEL_TOKEN-unset}
      python3 -c 'import sandlot; print(callable(sandlot.install))'`;
    const expected = `${home.state}/clients/python:/mine unset\nTrue`;
    assert.equal(succeeded(await home.shell(script)), expected);
    assert.equal(home.token, fs.readFileSync(join(home.state, 'token'), 'utf8').trim());
  });
});

it('sandlot login uses a server over TLS, and starts no daemon', async (t) => {
  const server = await ownHome(t);
  const [cert, key, laptop] = ['cert.pem', 'key.pem', 'laptop'].map((to) => join(server.dir, to));
  const openssl = `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -subj /CN=t -addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem`;
  succeeded(await server.shell(openssl));
  server.configure({ 'tls-cert': cert, 'tls-key': key });
  const { SANDLOT_URL: url, VERCEL_OIDC_TOKEN: token } = await server.json('env');
  const env = { SANDLOT_HOME: laptop };
  const remote = (line, input) => server.cli(words(line), { env, input });
  try {
    assertRefused(await remote(`login ${url}`, token), 1, /certificate/);
    assertRefused(await remote(`login ${url} --ca cert.pem`, 'wrong'), 1, /token/);
    assert.ok(!fs.existsSync(laptop));
    assert.match(succeeded(await remote(`login ${url}/ --ca cert.pem`, `${token}\r\n`)), /default/);
    assert.equal(fs.statSync(join(laptop, 'login.json')).mode & 0o777, 0o600);

    assert.equal(succeeded(await remote('run cat', 'there and back')), 'there and back');
    const variables = JSON.parse(succeeded(await remote('env --json')));
    const { SANDLOT_URL, VERCEL_OIDC_TOKEN, NODE_EXTRA_CA_CERTS, SSL_CERT_FILE } = variables;
    assert.deepEqual(
      [SANDLOT_URL, VERCEL_OIDC_TOKEN, NODE_EXTRA_CA_CERTS, SSL_CERT_FILE],
      [url, token, cert, cert],
    );
    succeeded(await remote('shutdown'));
    assert.ok(server.daemon());
    succeeded(await remote('logout'));
    assert.deepEqual(fs.readdirSync(laptop), ['clients']);
  } finally {
    await server.restart({ 'tls-cert': undefined, 'tls-key': undefined });
  }
});
