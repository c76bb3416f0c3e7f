// The guest's own programs need no set-up, and trust the sandbox's authority.
import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { before, describe, it } from 'node:test';
import { OWN, SLOW } from './harness.mjs';
import { inject } from './world/checks.mjs';
import { startOrigin } from './world/origins.mjs';
import * as packages from './world/packages.mjs';
import { BUNDLE, OWN_CA } from './world/probe.mjs';
import { startSdk } from './world/sdk.mjs';
import { describeWorld } from './world/world.mjs';

const { basic, guarded } = packages;
const NPM_TOKEN = 'npm-token-of-the-project';
const GIT_LOGIN = basic('someone', 'password');
const VARIABLES = [
  ...['SSL_CERT_FILE', 'CURL_CA_BUNDLE', 'REQUESTS_CA_BUNDLE', 'AWS_CA_BUNDLE', 'GIT_SSL_CAINFO'],
  ...['PIP_CERT', 'NPM_CONFIG_CAFILE', 'NODE_EXTRA_CA_CERTS', 'CARGO_HTTP_CAINFO'],
  'GRPC_DEFAULT_SSL_ROOTS_FILE_PATH',
];

describeWorld("a guest's tools", {}, (world, home) => {
  let create, guest, api;
  before(async () => {
    api = await startOrigin(world, 'api.test');
    const git = packages.gitServer(world);
    const npm = guarded(`Bearer ${NPM_TOKEN}`, packages.npmRegistry(world, 'npm.test'));
    await startOrigin(world, 'git.test', git);
    await startOrigin(world, 'private-git.test', guarded(GIT_LOGIN, git));
    await startOrigin(world, 'npm.test', npm);
    await startOrigin(world, 'pip.test', packages.pipIndex(world));
    await startOrigin(world, 'apt.test', packages.aptRepository(world));
    await home.call('PUT', `${OWN}/secrets/npm`, { value: NPM_TOKEN, domains: ['npm.test'] });

    const allow = {
      ...{ 'git.test': [], 'npm.test': [], 'pip.test': [], 'apt.test': [] },
      'api.test': [inject({ 'x-key': 'secret' })],
      'private-git.test': [inject({ authorization: GIT_LOGIN })],
    };
    create = startSdk(world, home);
    // SDK 3 has no `credentials`, but passes on what begins with two underscores.
    const credentials = { credentials: { npm: true }, __credentials: { npm: true } };
    guest = await create({ networkPolicy: { allow }, ...credentials });
  });

  async function assertBrokered(script) {
    assert.equal(await guest.sh(script), `hello from ${api.address}`);
    assert.equal(api.requests.pop().headers['x-key'], 'secret');
  }

  it('have the variables that name the bundle, and none for a proxy', async () => {
    for (const sudo of [false, true]) {
      const lines = (await guest.sh('env', { sudo })).split('\n');
      for (const name of VARIABLES) assert.ok(lines.includes(`${name}=${BUNDLE}`), name);
      assert.ok(lines.includes('NODE_USE_SYSTEM_CA=1'));
      assert.deepEqual(
        lines.filter((line) => /^\w*proxy=/i.test(line)),
        [],
      );
    }
  });

  describe('work', { concurrency: 2 }, () => {
    it('npm install, with the stored credential', async () => {
      const flags = '--registry https://npm.test --no-audit --no-update-notifier';
      await guest.sh(`mkdir app; cd app; npm install ${flags} greet`);
      assert.match(await guest.sh('cat app/node_modules/greet/index.js'), /from npm/);
    });

    it('pip install', async () => {
      const flags = '--index-url https://pip.test/simple --disable-pip-version-check --no-compile';
      assert.equal(await guest.sh(`pip install -q ${flags} greet; greet-py`), 'from pip');
    });

    it('apt-get install, whose own sources use HTTPS', async () => {
      const sources = await guest.sh('grep -h ^URIs: /etc/apt/sources.list.d/*');
      assert.match(sources, /^(URIs: https:\S+\n?)+$/);
      await guest.sudo(`rm /etc/apt/sources.list.d/*
        echo 'deb [trusted=yes] https://apt.test ./' >/etc/apt/sources.list
        apt-get update; apt-get install -y greet`);
      assert.equal(await guest.sh('greet-deb'), 'from apt');
    });

    it('git clone, also with a brokered password', async () => {
      for (const host of ['git.test', 'private-git.test']) {
        const script = `git clone -q https://${host}/project.git ${host}; cat ${host}/version`;
        assert.equal(await guest.sh(script), '3');
      }
    });
  });

  const clients = {
    curl: 'curl -fsS https://api.test',
    Node: `node -e 'https.get("https://api.test", (reply) => reply.pipe(process.stdout))'`,
    Python: `python -c 'import urllib.request as r; print(r.urlopen("https://api.test").read().decode())'`,
  };
  for (const [name, script] of Object.entries(clients)) {
    it(`${name} trusts the sandbox's authority`, () => assertBrokered(script));
  }

  it('get no npm credential where the policy denies its domain, or without asking', async () => {
    const other = await create();
    const status = `curl -s -o /dev/null -w '%{http_code}' https://npm.test/greet || true`;
    assert.deepEqual([await guest.sh(status), await other.sh(status)], ['200', '401']);
    const policy = await guest.allow({ allow: { 'api.test': [inject({ 'x-key': 'secret' })] } });
    assert.deepEqual(Object.keys(policy.allow), ['api.test']);
    assert.deepEqual(await world.during(() => guest.sh(status)), []);
    await other.box.remove();
  });

  describe("the sandbox's authority", () => {
    const read = async ({ box }, path = OWN_CA) => (await box.read(path)).text;

    it('is at the known paths, and in the bundle with the extra CA', async () => {
      const pem = await read(guest);
      assert.ok(new X509Certificate(pem).ca);
      assert.doesNotMatch(pem, /PRIVATE KEY/);
      const copies = [
        OWN_CA.replace(/pem$/, 'crt'),
        '/etc/pki/ca-trust/source/anchors/vercel-proxy-ca.pem',
      ];
      for (const path of copies) assert.equal(await read(guest, path), pem);
      const bundle = await read(guest, BUNDLE);
      const { company, system } = world.authorities;
      assert.deepEqual(
        [pem, company.pem, system.pem].map((each) => bundle.includes(each)),
        [true, true, false],
      );
      assert.ok(bundle.match(/BEGIN CERTIFICATE/g).length > 50, "the image's own are gone");
    });

    it("is not another sandbox's", async () => {
      const other = await create();
      const [ours, theirs] = [await read(guest), await read(other)];
      assert.ok(!new X509Certificate(ours).publicKey.equals(new X509Certificate(theirs).publicKey));
      assert.ok(!(await read(other, BUNDLE)).includes(ours));
      await other.box.remove();
    });

    it('lasts across a resume, with the rules', async () => {
      const [pem, bundle] = [await read(guest), await read(guest, BUNDLE)];
      await guest.stop();
      await guest.resume();
      assert.equal(await read(guest), pem);
      assert.ok((await read(guest, BUNDLE)) === bundle, 'the bundle has changed');
      await assertBrokered(clients.curl);
    });

    it('outlasts update-ca-certificates', SLOW, async () => {
      await guest.sudo(`rm ${BUNDLE}; update-ca-certificates`);
      await assertBrokered(clients.curl);
      await guest.stop();
      await guest.resume();
      await assertBrokered(clients.curl);
      const bundle = await read(guest, BUNDLE);
      for (const pem of [await read(guest), world.authorities.company.pem]) {
        assert.equal(bundle.split(pem).length, 2);
      }
    });
  });
});
