// Policies, secrets, private networks, ports and sources, as far as they need no traffic.
import assert from 'node:assert/strict';
import { createPublicKey, randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { ON_POSTGRES, OWN, SANDBOXES, assertError, assertRefused, describeHome, ownHome } from './harness.mjs';

const CA = '/usr/local/share/ca-certificates/vercel-proxy-ca.pem';
const VALUE = randomBytes(16).toString('hex');
const sets = (headers, domain = 'api.test') => ({
  allow: { [domain]: [{ transform: [{ headers }] }] },
});
const refuses = async (reply, message) => assertError(await reply, 400, 'bad_request', message);

describeHome("the network's API", {}, (home) => {
  let box;
  const patch = (config, { name } = box) => home.api('PATCH', `${SANDBOXES}/${name}`, config);
  const update = (config, { name } = box) => home.call('PATCH', `${SANDBOXES}/${name}`, config);
  const create = (config) => home.api('POST', SANDBOXES, config);
  const setPolicy = (policy) => home.api('POST', `${box.path}/network-policy`, policy);
  const setSecret = (name, body) => home.api('PUT', `${OWN}/secrets/${name}`, body);
  const store = (name, domains, client = home) =>
    client.call('PUT', `${OWN}/secrets/${name}`, { value: VALUE, domains });
  const manage = (method, path, body) => home.admin.call(method, `${OWN}/${path}`, body);
  before(async () => {
    box = await home.create({ name: 'box' });
  });

  it('shows a policy without its values, in the sandbox, the session and the project', async () => {
    const shown = {
      mode: 'custom',
      allowedDomains: ['api.test'],
      injectionRules: [{ domain: 'api.test', headerNames: ['X-Key'] }],
    };
    const policy = sets({ 'X-Key': VALUE });
    const client = await home.addProject('strict', { defaultNetworkPolicy: policy });
    assert.deepEqual(client.project.defaultNetworkPolicy, shown);
    assert.deepEqual((await client.create()).session.networkPolicy, shown);
    assert.deepEqual((await setPolicy(policy)).body.session.networkPolicy, shown);
    await box.stop();
    assertError(await setPolicy({ mode: 'allow-all' }), 410, 'sandbox_stopped');
    const { sandbox, session } = await box.resume();
    assert.deepEqual([sandbox.networkPolicy, session.networkPolicy], [shown, shown]);
  });

  it('refuses a malformed policy wherever one is taken, and keeps the last', async () => {
    const earlier = (await home.get('box')).sandbox;
    const bad = { allow: ['a.test'], subnets: { deny: ['203.0.113.0/33'] } };
    await refuses(create({ networkPolicy: bad }), /^networkPolicy\.subnets\.deny\[0\]/);
    await refuses(patch({ networkPolicy: bad, ports: [1] }), /^networkPolicy\.subnets/);
    await refuses(setPolicy(bad), /^networkPolicy\.subnets/);
    const edit = { defaultNetworkPolicy: bad };
    await refuses(home.admin.api('PATCH', `${OWN}/projects/strict`, edit), /^defaultNetworkPolicy/);
    assert.deepEqual((await home.get('box')).sandbox, earlier);
    assert.deepEqual(await home.names(), ['box']);
  });

  it('gives each sandbox an authority for life, and lets a caller point elsewhere', async () => {
    const [own, other] = [await box.sh(`cat ${CA}`), await home.create()];
    assert.notEqual(await other.sh(`cat ${CA}`), own);
    await other.remove();
    await box.stop();
    await box.resume();
    assert.equal(await box.sh(`cat ${CA}`), own);
    const said = await box.sh('echo $SSL_CERT_FILE $PIP_CERT', { env: { PIP_CERT: 'mine' } });
    assert.equal(said, '/etc/ssl/certs/ca-certificates.crt mine');
  });

  it("keeps a port's URL until it is unpublished", async () => {
    const { routes } = await update({ ports: [3000, 80, 3000] });
    assert.deepEqual(
      routes.map(({ port }) => port),
      [3000, 80],
    );
    for (const { url, subdomain } of routes) {
      assert.match(subdomain, /^sb-[0-9a-f]{32}$/);
      assert.equal(url, `http://${subdomain}.localhost:${new URL(home.url).port}`);
    }
    await box.stop();
    assert.deepEqual((await box.resume()).routes, routes);
    assert.deepEqual((await home.call('GET', box.path)).routes, routes);
    assert.deepEqual((await update({ tags: {} })).routes, routes);
    assert.deepEqual((await update({ ports: [80] })).routes, [routes[1]]);
    assert.notEqual((await update({ ports: [3000] })).routes[0].url, routes[0].url);
    assert.deepEqual((await update({ ports: [] })).routes, []);
    const many = Array.from({ length: 16 }, (_, i) => i + 1);
    for (const ports of [[0], [65536], ['80'], [null], 80, many]) {
      await refuses(patch({ ports }), /^ports/);
    }
  });

  it('stores, replaces, lists and deletes a secret, in its project only', async () => {
    const { secret } = await store('key', ['*.API.test.']);
    const { createdAt } = secret;
    const usual = { name: 'key', header: 'Authorization', prefix: 'Bearer ', createdAt };
    assert.deepEqual(secret, { ...usual, domains: ['*.api.test'], updatedAt: secret.updatedAt });
    const change = { value: VALUE, domains: ['a.test'], header: 'X-Key' };
    const next = (await setSecret('key', change)).body;
    assert.deepEqual([next.secret.prefix, next.secret.createdAt], ['', createdAt]);
    assert.deepEqual(await home.call('GET', `${OWN}/secrets`), { secrets: [next.secret] });
    const foreign = { projectId: 'strict', secrets: ['key'] };
    await refuses(home.admin.api('POST', SANDBOXES, foreign), /no secret "key"/);
    assert.deepEqual(await home.call('DELETE', `${OWN}/secrets/key`), next);
    assertError(await home.api('DELETE', `${OWN}/secrets/key`), 404, 'not_found');
  });

  it('refuses a secret that no rule could send, or that any domain would get', async () => {
    for (const [change, message] of [
      [{ value: undefined }, /value is required/],
      [{ value: `${VALUE}\n` }, /line break/],
      [{ domains: undefined }, /domains is required/],
      [{ domains: [] }, /^domains/],
      [{ domains: ['https://a.test'] }, /^domains\[0\]/],
      [{ domains: ['a.test', '*.*'] }, /^domains\[1\].*any domain/],
      [{ header: 'host' }, /Host/],
      [{ header: 'Content-Length' }, /Content-Length/],
    ]) {
      const reply = await setSecret('bad', { value: VALUE, domains: ['a.test'], ...change });
      await refuses(reply, message);
      assert.ok(!reply.text.includes(VALUE));
    }
    await refuses(setSecret('a%7D%7D', { value: 'a', domains: ['a.test'] }), /name/);
    assert.deepEqual(await home.call('GET', `${OWN}/secrets`), { secrets: [] });
  });

  it('lets a policy refer to a secret only for its domains', async () => {
    const header = { A: 'Token {{secret:api}}' };
    await refuses(setPolicy(sets(header)), /no secret "api"/);
    await store('api', ['api.test']);
    await refuses(setPolicy(sets(header, '*.test')), /not for this domain/);
    await refuses(create({ networkPolicy: sets({ ...header, Host: 'b.test' }) }), /Host/);
    await update({ networkPolicy: sets(header), secrets: ['api', 'api'] });
  });

  it('keeps secrets through a new policy, and resumes once one is gone', async () => {
    await update({ networkPolicy: sets({ A: '{{secret:api}}', B: VALUE }) });
    await home.call('DELETE', `${OWN}/secrets/api`);
    await box.stop();
    assert.deepEqual((await box.resume()).sandbox.secrets, ['api']);
    assert.equal((await update({ secrets: [] })).sandbox.secrets, undefined);
  });

  it('takes npm credentials from the secret of that name', async () => {
    const config = { credentials: { npm: true } };
    await refuses(create(config), /sandlot secret set npm/);
    await refuses(create({ credentials: { pip: true } }), /^credentials.*"pip"/);
    await store('npm', ['npm.test']);
    await refuses(patch(config), /^credentials cannot be changed/);
    const { sandbox } = await home.create({ ...config, networkPolicy: { mode: 'deny-all' } });
    assert.deepEqual([sandbox.secrets, sandbox.networkPolicy], [['npm'], { mode: 'deny-all' }]);
  });

  it("has no secret in the home's files, and audits their use", async () => {
    const files = fs.readdirSync(home.state).filter((name) => /\.(db|db-wal|log)$/.test(name));
    assert.ok(ON_POSTGRES || (files.includes('sandlot.db') && files.includes('audit.log')));
    const contents = files.map((name) => [name, fs.readFileSync(join(home.state, name))]);
    for (const table of ON_POSTGRES ? ['secrets', 'sandboxes', 'sessions', 'audit'] : []) {
      contents.push([table, await home.sql(`SELECT * FROM ${table}`)]);
    }
    for (const [name, content] of contents) {
      assert.ok(!content.includes(VALUE) && !content.includes('PRIVATE KEY'), name);
    }
    const [set, use] = (await home.call('GET', `${OWN}/audit?limit=1000`)).events.slice(-2);
    assert.deepEqual([set.action, set.target, set.domains], ['secret.set', 'npm', ['npm.test']]);
    assert.deepEqual([use.action, use.secrets], ['sandbox.create', ['npm']]);
  });

  it('lets a project join a private network only while it is granted', async () => {
    const wish = { name: 'office', ranges: ['203.0.113.0/24'], interface: 'tun0' };
    await manage('POST', 'networks', { ...wish, projects: ['strict'] });
    for (const networkId of ['office', 'none']) await refuses(create({ networkId }), /^networkId/);
    const change = { projects: ['strict', 'default', 'default'], interface: null };
    const { network } = await manage('PATCH', 'networks/office', change);
    assert.deepEqual(
      [network.projects, network.ranges, network.interface],
      [['default', 'strict'], wish.ranges, undefined],
    );
    assert.equal((await update({ networkId: 'office' })).sandbox.networkId, 'office');
    assert.deepEqual(await manage('DELETE', 'networks/office'), { network });
    await refuses(patch({ networkId: 'office' }), /^networkId/);
    assert.equal((await update({ networkId: null })).sandbox.networkId, undefined);
  });

  it('refuses a malformed network whole', async () => {
    for (const [change, message] of [
      [{ ranges: ['203.0.113.0/40'] }, /^ranges\[0\]/],
      [{ sourceAddress: 'host.test' }, /^sourceAddress/],
      [{ interface: 'a'.repeat(16) }, /^interface/],
      [{ projects: ['default', 'none'] }, /^projects\[1\]/],
    ]) {
      await refuses(home.admin.api('POST', `${OWN}/networks`, { name: 'bad', ...change }), message);
    }
    assert.deepEqual(await manage('GET', 'networks'), { networks: [] });
  });

  it("deletes a project's secrets and grants with it", async () => {
    const client = await home.addProject('brief');
    await store('key', ['a.test'], client);
    await manage('POST', 'networks', { name: 'lab', projects: ['brief'] });
    await manage('DELETE', 'projects/brief');
    for (const table of ['secrets', 'network_grants']) {
      const count = `SELECT COUNT(*) FROM ${table} WHERE project_id = '${client.project.id}'`;
      assert.equal(await home.sql(count), '0', table);
    }
  });

  it('publishes one signing key, to anyone and across restarts', async () => {
    const anyone = home.as(null);
    const issuer = await anyone.call('GET', '/.well-known/openid-configuration');
    assert.deepEqual([issuer.issuer, issuer.jwks_uri], [home.url, `${home.url}/.well-known/jwks`]);
    const keys = () => anyone.call('GET', '/.well-known/jwks');
    const [first, second] = await Promise.all([keys(), keys()]);
    assert.deepEqual(second, first);
    const key = createPublicKey({ key: first.keys[0], format: 'jwk' });
    assert.equal(key.asymmetricKeyDetails.modulusLength, 2048);
    await home.killDaemon();
    await home.startDaemon();
    assert.deepEqual(await keys(), first);
  });

  // The files are those of a stopped session, written here as a keeper would.
  const record = (own, file, lines, rest = '') => {
    const text = lines.map((line) => `${JSON.stringify(line)}\n`).join('');
    fs.writeFileSync(join(home.state, 'sessions', own.session.id, file), text + rest);
  };

  it('pages through the log, over a rotation and a resume', async () => {
    const own = await home.create();
    const entries = (...numbers) => numbers.map((seq) => ({ seq, name: own.session.id }));
    const read = (query, { name } = own) =>
      home.api('GET', `${OWN}/sandboxes/${name}/network-log?${new URLSearchParams(query)}`);
    await own.stop();
    record(own, 'network.log.old', entries(5, 6));
    record(own, 'network.log', entries(7, 8), '{"seq":9');
    const first = (await read({ limit: 3 })).body;
    assert.deepEqual([first.entries, first.running], [entries(5, 6, 7), false]);

    const missed = entries(8);
    await own.resume();
    assert.deepEqual((await read({})).body.running, true);
    await own.stop();
    record(own, 'network.log', entries(1));
    const second = (await read({ cursor: first.cursor })).body;
    assert.deepEqual(second.entries, [...missed, ...entries(1)]);
    assert.deepEqual((await read({ cursor: second.cursor })).body, { ...second, entries: [] });
    assert.deepEqual((await read({})).body.entries, entries(1));
    await refuses(read({ cursor: first.cursor }, box), /^cursor/);
    await refuses(read({ cursor: '../..' }), /^cursor/);
  });

  it('suggests a policy for all sessions, which is valid however much they used', async () => {
    const own = await home.create({ networkPolicy: sets({ A: VALUE }, '*.b.test') });
    const suggest = () => home.call('GET', `${OWN}/sandboxes/${own.name}/network-suggestion`);
    assert.deepEqual((await suggest()).networkPolicy, { mode: 'deny-all' });
    await own.stop();
    record(own, 'network.used', [{ domain: 'x.b.test' }, { cidr: '203.0.113.10/32' }]);
    await own.resume();
    await own.stop();
    const named = { cidr: '203.0.113.9/32', name: 'a.test' };
    record(own, 'network.used', [named, { domain: 'x.b.test' }]);
    const subnets = { allow: ['203.0.113.9/32', '203.0.113.10/32'] };
    assert.deepEqual(await suggest(), {
      networkPolicy: { allow: ['a.test', 'x.b.test'], subnets },
      complete: true,
      domainsWithRules: ['x.b.test'],
    });
    const many = Array.from({ length: 1100 }, (_, i) => ({ domain: `h${i}.test` }));
    for (const used of [[{ overflow: true }], many]) {
      record(own, 'network.used', used);
      const { networkPolicy, complete } = await suggest();
      assert.equal(complete, false);
      await update({ networkPolicy }, own);
    }
  });

  it('leaves no sandbox when its source cannot be fetched', async () => {
    const earlier = await home.names();
    const source = { type: 'git', url: 'https://git.test/a.git', username: 'u', password: VALUE };
    const reply = await create({ source, networkPolicy: { mode: 'deny-all' } });
    await refuses(reply, /git\.test/);
    assert.ok(!reply.text.includes(VALUE));
    await refuses(create({ source: { type: 'snapshot' } }), /snapshotId is required/);
    await refuses(patch({ source }), /^source cannot be changed/);
    assert.deepEqual(await home.names(), earlier);
  });
});

it('the daemon does not start with a bad network setting', async (t) => {
  const home = await ownHome(t);
  fs.writeFileSync(join(home.dir, 'empty.pem'), 'no certificate\n');
  fs.writeFileSync(join(home.dir, 'cut.pem'), '-----BEGIN CERTIFICATE-----\nAAAA\n');
  for (const [key, value, message] of [
    ['egress-allow', '203.0.113.0/24,office', /egress-allow.*office/],
    ['extra-ca', 'missing.pem', /extra-ca.*missing\.pem/],
    ['extra-ca', 'empty.pem', /extra-ca.*no certificate/],
    ['extra-ca', 'cut.pem', /extra-ca.*damaged/],
    ['upstream-proxy', `socks5://u:${VALUE}@proxy.test:1080`, /upstream-proxy/],
    ['upstream-proxy-exceptions', 'https://a.test', /upstream-proxy-exceptions/],
  ]) {
    const result = await home.cli(['serve', '--detach', `--${key}`, value]);
    assertRefused(result, 1, message);
    assert.ok(!result.stderr.includes(VALUE));
  }
});
