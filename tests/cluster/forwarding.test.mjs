// Requests that come to node a, for sandboxes that run on node b.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash, createPrivateKey, hkdfSync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import * as net from 'node:net';
import { join } from 'node:path';
import { before, it } from 'node:test';
import * as tls from 'node:tls';
import { logOf } from '../e2e/monitoring.mjs';
import * as visitor from '../e2e/visitor.mjs';
import { TAR_END, connectTerminal, openTerminal, tarHeader, ticketFor } from '../e2e/wire.mjs';
import { API_PORT, EAST, HUB, MIB, NODE_PORT, OWN, SANDBOXES, WEST } from './harness.mjs';
import { accepted, assertError, describeCluster, readReply, rejectsWith } from './harness.mjs';
import { sh, until } from './harness.mjs';

const TICKING = { command: 'sh', args: ['-c', 'while :; do echo tick; sleep 0.1; done'] };
const SILENT = { command: 'sh', args: ['-c', 'echo tick; exec sleep 600'] };
const md5 = () => createHash('md5');

/** The same sandbox, through another node or to another token. */
const through = (home, box) => Object.assign(Object.create(box), { home });

/** Options that lead a visitor to that node. */
const at = ({ address }) => ({
  lookup: (name, { all }, done) =>
    all ? done(null, [{ address, family: 4 }]) : done(null, address, 4),
});

async function follow(box, command) {
  const body = { ...command, wait: true, logs: true };
  const response = await box.home.send('POST', `${box.path}/cmd`, body);
  const stream = Object.assign(visitor.watch(response), { response });
  await stream.says(/"data":"tick/);
  return stream;
}

/** A certificate as a node's, from the authority that `clusterKey` gives. */
function certify(dir, clusterKey) {
  const seed = Buffer.from(hkdfSync('sha256', clusterKey, '', 'sandlot node authority', 32));
  const der = Buffer.concat([Buffer.from('302e020100300506032b657004220420', 'hex'), seed]);
  const authority = createPrivateKey({ key: der, format: 'der', type: 'pkcs8' });
  fs.writeFileSync(join(dir, 'ca.key'), authority.export({ format: 'pem', type: 'pkcs8' }));
  const request = (...args) =>
    execFileSync('openssl', ['req', '-x509', '-config', '/dev/null', ...args], {
      cwd: dir,
      stdio: 'pipe',
    });
  request('-key', 'ca.key', '-subj', '/CN=Sandlot cluster', '-out', 'ca.pem');
  const leaf = ['-newkey', 'ed25519', '-noenc', '-keyout', 'node.key', '-subj', '/CN=node_test'];
  const cert = request(...leaf, '-CA', 'ca.pem', '-CAkey', 'ca.key');
  return { cert, key: fs.readFileSync(join(dir, 'node.key')) };
}

const plan = { regions: [EAST, WEST], settings: { 'log-requests': 'all' } };

describeCluster('a request for a sandbox on another node', plan, (cluster) => {
  let a, b, box, url, literalUrl;
  const visit = (path, options) => visitor.visit(url + path, { ...at(a), ...options });
  const onOwner = () => through(b, box);
  const audited = async (client, wanted) => {
    const { events } = await client.call('GET', `${OWN}/audit?limit=1000`);
    return events.filter((event) => JSON.stringify(event).includes(wanted));
  };

  /** Drops what passes between the two, while both still reach the database. */
  function separate(t) {
    const chain = (hook, side) =>
      `chain ${hook} { type filter hook ${hook} priority 0; ip ${side} ${a.address} drop; }`;
    const chains = `${chain('input', 'saddr')}\n${chain('output', 'daddr')}`;
    b.inside(['nft', '-f', '-'], `table inet apart {\n${chains}\n}\n`);
    const rejoin = () => b.inside(['nft', 'flush', 'table', 'inet', 'apart']);
    t.after(rejoin);
    return rejoin;
  }

  before(async () => {
    ({ a, b } = cluster);
    box = await a.create({ region: WEST, ports: [3000, 3001] });
    assert.equal(box.session.node, b.id);
    ({ 3000: url, 3001: literalUrl } = await visitor.urlsOf(box));
    await visitor.startPortServer(box);
  });

  it("serves all of the SDK's calls on a session", async () => {
    const sandbox = await a.sdk.Sandbox.create({ region: WEST, timeout: 600_000 });
    assert.equal(await cluster.ownerOf(sandbox), b);
    assert.deepEqual(a.machines(), []);
    await sandbox.mkDir('made');
    await sandbox.writeFiles([{ path: 'made/file', content: Buffer.from('written') }]);
    assert.equal(await sh(sandbox, 'cat made/file; echo back >reply'), 'written');
    assert.equal(`${await sandbox.readFileToBuffer({ path: 'reply' })}`, 'back\n');
    assert.equal(await sandbox.readFileToBuffer({ path: 'missing' }), null);

    const command = await sandbox.runCommand({
      cmd: SILENT.command,
      args: SILENT.args,
      detached: true,
    });
    for await (const { data } of command.logs()) if (data === 'tick\n') break;
    await command.kill();
    assert.equal((await command.wait()).exitCode, 143);

    await sandbox.extendTimeout(60_000);
    assert.equal(sandbox.currentSession().timeout, 660_000);
    await sandbox.updateNetworkPolicy('deny-all');
    assert.equal((await sandbox.snapshot()).status, 'created');
    assert.equal(await sh(sandbox, 'cat reply'), 'back');
    assert.equal((await sandbox.stop()).status, 'stopped');
  });

  it('takes stdin, and gives stats and a diff', async () => {
    const command = await box.start(['tee', 'typed'], { attachStdin: true });
    await a.call('POST', `${command.path}/stdin`, { data: btoa('keys'), close: true });
    assert.equal((await command.logs()).stdout, 'keys');
    const stats = await a.call('GET', `${OWN}/sandboxes/${box.name}/stats`);
    assert.ok(stats.running && stats.samples.length > 0);
    assert.match((await a.api('GET', `${OWN}/sandboxes/${box.name}/diff`)).text, /\/typed"/);
  });

  it('moves 64 MiB each way in flat memory, and waits for a reader that pauses', async () => {
    const data = randomBytes(64 * MIB);
    const digest = md5().update(data).digest('hex');
    const measured = Object.assign(through(a, box), { processes: () => onOwner().processes() });
    await measured.inFlatMemory(async () => {
      const headers = { 'content-type': 'application/x-tar', expect: '100-continue' };
      const { request, response } = a.begin('POST', `${box.path}/fs/write`, { headers });
      await once(request, 'continue');
      request.write(tarHeader({ name: 'large', size: data.length }));
      request.write(data);
      request.end(TAR_END);
      accepted(await readReply(await response));

      const unread = await a.send('POST', `${box.path}/fs/read`, { path: 'large' });
      assert.equal(await box.sh('md5sum <large'), `${digest}  -`);
      assert.ok((await readReply(unread)).bytes.equals(data));
    });
    await box.sh('rm large');
  });

  it('is checked, counted, logged and audited once, by the owner', async () => {
    assertError(await through(a.as('wrong'), box).read('typed'), 401, 'forbidden');
    const client = await a.addProject('limited');
    assertError(await through(client, box).read('typed'), 404, 'not_found');

    const own = await client.create({ region: WEST });
    await a.admin.call('PATCH', `${OWN}/projects/limited`, { maxRequestsPerMinute: 1 });
    // Each node has its own count, and of these two only the second is the owner's.
    await client.call('GET', `${OWN}/sandboxes/${own.name}/stats`);
    const headers = { 'x-request-id': 'trace-me' };
    const run = (options) =>
      client.api('POST', `${own.path}/cmd`, { command: 'echo', args: ['audit-me'] }, options);
    const reply = await run({ headers });
    accepted(reply);
    assertError(await run(), 429, 'rate_limited');
    await a.admin.call('PATCH', `${OWN}/projects/limited`, { maxRequestsPerMinute: null });

    assert.equal(reply.headers['x-request-id'], 'trace-me');
    const lines = (node) => logOf(node).match(/^.*trace-me.*$/gm) ?? [];
    assert.deepEqual([lines(a).length, lines(b).length], [0, 1]);
    assert.ok(lines(b)[0].includes(HUB) && !lines(b)[0].includes(a.address), lines(b)[0]);
    await own.stop();
    await until('the stop is audited', async () => (await audited(client, 'session.stop')).length);
    const nodes = (await audited(client, 'audit-me')).map(({ node }) => node);
    assert.deepEqual(nodes, [b.id]);
  });

  it('holds a sign-in to the origin of the node that the browser talks to', async () => {
    const code = (await a.call('POST', `${OWN}/dashboard/links`)).url.split('#code=')[1];
    const user = a.as((await a.as(code).call('POST', `${OWN}/dashboard/sign-in`)).secret);
    const list = (headers) => user.api('GET', `${box.path}/cmd`, undefined, { headers });
    accepted(await list({ origin: a.url }));
    for (const origin of [b.url, a.url.replace('http', 'https')]) {
      assertError(await list({ origin }), 403, 'forbidden', /own page/);
    }
    assertError(await list({ host: 'other.test' }), 403, 'forbidden', /only at an address/);
  });

  it('opens a terminal through one node with a ticket from another', async () => {
    assert.ok((await ticketFor(box)).url.startsWith(`ws://${a.address}:${API_PORT}/`));
    const ticket = await ticketFor(onOwner());
    const elsewhere = { ...ticket, url: ticket.url.replace(b.address, a.address) };
    assertError(await connectTerminal({ ...elsewhere, token: 'wrong' }), 401, 'forbidden');
    const giver = { call: () => elsewhere };
    const script = 'read line; echo "got $line"; seq 100000; exit 42';
    const terminal = await openTerminal(through(giver, box), ['sh', '-c', script]);
    terminal.type('keys\r');
    const { status, closeCode, output } = await terminal.done;
    assert.deepEqual([status, closeCode], [42, 1000]);
    assert.match(output, /got keys\r\n1\r\n[^]*\n100000\r\n$/);
  });

  it("tells a published port's server who the visitor is", async () => {
    const headers = { 'x-forwarded-for': '198.51.100.9', 'sandlot-envelope': '{"tls":true}' };
    const { host } = new URL(url);
    assert.deepEqual(JSON.parse((await visit('/a?b', { headers })).text).headers, {
      host,
      'sandlot-envelope': '{"tls":true}',
      'x-forwarded-for': HUB,
      'x-forwarded-host': host,
      'x-forwarded-port': `${API_PORT}`,
      'x-forwarded-proto': 'http',
      connection: 'close',
    });
  });

  it("carries a port's bodies, WebSockets and half-closed tunnels", async () => {
    const body = randomBytes(8 * MIB);
    assert.ok((await visit('/echo', { body })).bytes.equals(body));

    const socket = await visitor.openSocket(url, [], at(a));
    socket.send('hello');
    assert.equal(`${await socket.next()}`, 'hello');
    socket.close(1000);
    assert.equal(await socket.closed, 1000);

    const upgrade = `Host: ${new URL(url).host}\r\nConnection: Upgrade\r\nUpgrade: count`;
    const tunnel = visitor.speak(url, `GET /count HTTP/1.1\r\n${upgrade}\r\n\r\n`, a.address);
    await tunnel.says(/ready$/);
    tunnel.socket.end('12345');
    assert.equal(await tunnel.done, 'end');
    assert.match(tunnel.text, /ready5$/);

    const cut = Buffer.from('HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf').toString('hex');
    await assert.rejects(visitor.visit(`${literalUrl}/${cut}/`, at(a)), { code: 'ECONNRESET' });
  });

  it('ends when its client leaves', async () => {
    const listeners = async () => Number((await visit('/announce')).text);
    const events = await visitor.send(`${url}/events`, at(a));
    await visitor.watch(events).says(/first/);
    assert.equal(await listeners(), 1);
    events.destroy();
    await until('the server has lost its listener', async () => (await listeners()) === 0);

    const streams = () => logOf(b).match(/"?method"?[=:]"?POST.*\/cmd\b/g).length;
    const stream = await follow(box, TICKING);
    const earlier = streams();
    stream.response.destroy();
    await until('the owner has ended the request', () => streams() > earlier);
    const [, id] = stream.text.match(/"id":"(cmd_\w+)"/);
    await a.call('POST', `${box.path}/cmd/${id}/kill`);
  });

  it('cannot be passed off as forwarded on a public listener', async () => {
    const envelope = 'Sandlot-Envelope: {"address":"198.51.100.9"}';
    const ask = async (line, more = '') => {
      const head = `${line} HTTP/1.1\r\n${more}Authorization: Bearer ${a.admin.token}\r\n`;
      const call = visitor.speak(a.url, `${head}Connection: close\r\n\r\n`, a.address);
      await call.done;
      call.socket.destroy();
      return call.text;
    };
    assert.match(await ask(`GET ${box.path}/cmd`, `${envelope}\r\n`), /^HTTP\/1.1 200 /);
    assert.doesNotMatch(logOf(a) + logOf(b), /198\.51\.100\.9/);
    assert.match(await ask('POST /operations/status'), /^HTTP\/1.1 404 [^]*no_such_route/);
  });

  it("is refused on the nodes' port without a certificate of this cluster", async () => {
    const ping = async (options) => {
      const target = { host: b.address, port: NODE_PORT, rejectUnauthorized: false };
      const socket = tls.connect({ ...target, ...options });
      const call = visitor.watch(socket);
      socket.write('GET /ping HTTP/1.1\r\nConnection: close\r\n\r\n');
      await call.done;
      socket.destroy();
      return call.text;
    };
    const member = certify(b.dir, fs.readFileSync(join(b.state, 'secret.key')));
    assert.match(await ping(member), /^HTTP\/1.1 200 /);
    assert.equal(await ping({}), '');
    assert.equal(await ping(certify(b.dir, randomBytes(32))), '');
    assert.equal(await ping({ ...member, maxVersion: 'TLSv1.2' }), '');
  });

  it("gets through while strangers crowd the nodes' port", async (t) => {
    const strangers = Array.from({ length: 400 }, () => net.connect(NODE_PORT, b.address));
    t.after(() => strangers.forEach((socket) => socket.destroy()));
    await Promise.any(strangers.map((socket) => once(socket, 'error')));
    strangers.forEach((socket) => socket.on('error', () => {}));
    // None is answered until all wait, so most need a new connection.
    const crowd = Array.from({ length: 40 }, (_, i) => visit('/crowd/40', { body: `${i}` }));
    (await Promise.all(crowd)).forEach(({ text }, i) => assert.equal(text, `${i}`));
  });

  it('breaks off if the owner vanishes, and never runs a command twice', async (t) => {
    const sandbox = await a.sdk.Sandbox.get({ name: box.name });
    const stream = await follow(box, SILENT);
    const terminal = await openTerminal(box, [SILENT.command, ...SILENT.args]);
    await terminal.says(/tick/);

    const { keeper } = onOwner().processes();
    process.kill(keeper, 'SIGSTOP');
    let unknown, rejoin;
    try {
      const args = ['-c', 'echo once >>runs'];
      const running = sandbox.runCommand({ cmd: 'sh', args, detached: true });
      unknown = rejectsWith(running, 409, 'outcome_unknown');
      await until('the owner has the command', async () => (await audited(b, '>>runs')).length);
      rejoin = separate(t);
    } finally {
      process.kill(keeper, 'SIGCONT');
    }
    // What this types is never acknowledged, so the kernel sends no keepalives there.
    terminal.type('lost');
    await unknown;
    assert.equal(await stream.done, 'ECONNRESET');
    const { status, closeCode } = await terminal.done;
    assert.deepEqual([status, closeCode], [undefined, 1006]);

    const [refused, stranger, stats, port] = await Promise.all([
      a.api('POST', `${box.path}/cmd`, { command: 'true' }),
      through(a.as('wrong'), box).read('runs'),
      a.api('GET', `${OWN}/sandboxes/${box.name}/stats`),
      visit('/'),
    ]);
    assertError(stranger, 401, 'forbidden');
    for (const reply of [refused, stats, port]) {
      assertError(reply, 503, 'node_unreachable');
      assert.ok(reply.headers['retry-after'] > 0);
      assert.ok(!reply.text.includes(b.address), reply.text);
    }
    rejoin();
    assert.equal(await box.sh('cat runs'), 'once');
  });

  it("ends a port's connections when it is unpublished", async () => {
    const events = visitor.watch(await visitor.send(`${url}/events`, at(a)));
    await events.says(/first/);
    await a.call('PATCH', `${SANDBOXES}/${box.name}`, { ports: [] });
    assert.equal(await events.done, 'ECONNRESET');
    assertError(await visit('/'), 404, 'not_found');
  });

  it('is answered here once the owner is lost, so that the SDK resumes', async () => {
    const sandbox = await a.sdk.Sandbox.create({ region: WEST, failoverRegions: [EAST] });
    await sh(sandbox, 'echo kept >file');
    await a.untilSafe((await sandbox.snapshot()).snapshotId);
    await sh(sandbox, 'true');
    const doomed = await a.get(sandbox.name);
    assert.equal(doomed.session.node, b.id);
    const stream = await follow(doomed, SILENT);
    await b.killDaemon();
    assert.equal(await stream.done, 'ECONNRESET');
    await b.kill();

    await a.untilSees(b, 'lost');
    assertError(await a.api('GET', `${doomed.path}/cmd`), 503, 'node_unreachable', /only on node/);
    assertError(await doomed.read('file'), 410, 'sandbox_stopped');
    assert.equal(await sh(sandbox, 'cat file'), 'kept');
    assert.equal(await cluster.ownerOf(sandbox), a);
  });

  it('finds the commands of a node that has left', async () => {
    await cluster.repair();
    await cluster.untilAllReady();
    const left = await a.create({ region: WEST });
    const command = await left.start(['echo', 'said']);
    await command.wait();
    await b.shutdown();
    assert.equal((await command.logs()).stdout, 'said\n');
    assert.equal((await a.call('GET', `${left.path}/cmd`)).commands.length, 1);
  });

  it('needs an address that the others can dial', async () => {
    const refusal = async (settings) => {
      b.configure(settings);
      const { status, stderr } = await b.cli(['env']);
      assert.notEqual(status, 0);
      return stderr;
    };
    assert.match(await refusal({ 'node-listen': '0.0.0.0:0' }), /node-address must say/);
    assert.match(await refusal({ 'node-address': b.address }), /node-address must be a HOST:PORT/);
    b.configure({ 'node-listen': `${b.address}:0`, 'node-address': undefined });
    await b.startDaemon();
    const { address } = await a.untilSees(b, 'ready');
    assert.notEqual(address, `${b.address}:${NODE_PORT}`);
    assert.equal(await (await a.create({ region: WEST })).sh('echo there'), 'there');
  });
});
