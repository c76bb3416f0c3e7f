// Pulls from registries that lie, stall, break off, or lead elsewhere.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after, before, describe, it } from 'node:test';
import { assertError, Home, MIB, succeeded, until } from './harness.mjs';
import { file, makeImage, makeIndex, ociArchive } from './images.mjs';
import {
  BASIC,
  freeAddress,
  IMAGES,
  LOGIN,
  pull,
  Puppet,
  tryImport,
  tryPull,
  useImageCache,
} from './registries.mjs';
import { SAMPLE } from './sample-image.mjs';
import { startProxy } from './world/services.mjs';
import { RANGES, World } from './world/world.mjs';

const [LAYER] = SAMPLE.layers;

describe('pulls', () => {
  const world = new World();
  const home = new Home({
    'default-image': 'unused',
    'image-wait': '1s',
    'image-size-limit': '16M',
    'egress-allow': RANGES.open,
  });
  let tenant, id;

  const imageFiles = () => fs.readdirSync(join(home.state, 'images'));
  const tryCreate = (image) =>
    home.api('POST', '/v3/sandboxes', { image, resources: { vcpus: 1 }, persistent: false });

  async function serve(t, meddle, image = SAMPLE) {
    const puppet = await new Puppet(image).start(t);
    return Object.assign(puppet, { name: `${puppet.host}/app` }, meddle && { meddle });
  }

  /** Holds back the second half of the first layer until `release` is called, or `ruin`. */
  async function serveSlowly(t) {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const puppet = await serve(t, async ({ blob }, response) => {
      if (blob !== LAYER) return false;
      const half = LAYER.size >> 1;
      response.write(LAYER.bytes.subarray(0, half));
      const rest = Buffer.from(LAYER.bytes.subarray(half));
      return response.end((await released) ? rest : rest.reverse());
    });
    return Object.assign(puppet, { release: () => release(true), ruin: () => release(false) });
  }

  /** With TLS, among the stand-ins. */
  async function serveAs(host, range, authority = 'company') {
    const puppet = new Puppet(SAMPLE, world.authorities[authority].issue([host]));
    puppet.address = world.address(range);
    world.names.set(host, [puppet.address]);
    await world.listen(puppet.server, puppet.address, 443);
    return puppet;
  }

  async function assertFails(name, message, { as = home, code = 'image_pull_failed' } = {}) {
    const { error } = await tryPull(as, name);
    assert.match(error?.message ?? 'it succeeded', message);
    assert.equal(error.code, code);
    assert.deepEqual(imageFiles(), [`${id}.sqfs`]);
  }

  before(async () => {
    await world.open();
    await home.open();
    useImageCache(home);
    home.configure({ 'extra-ca': world.authorities.company.file });
    home.env.SSL_CERT_FILE = world.authorities.system.file;
    await home.startDaemon();
    tenant = await home.addProject('tenant');
    ({ id } = (await tryImport(home, 'sample', ociArchive({ sample: SAMPLE }))).image);
  });
  after(() => home.close().finally(() => world.close()));

  describe('from a registry that lies', () => {
    const altered = (bytes) => Buffer.concat([bytes.subarray(0, -1), Buffer.from('?')]);
    const index = makeIndex([SAMPLE]);
    const lies = {
      'a changed layer': [LAYER, altered, /layer .* does not match its digest/],
      'a longer layer': [LAYER, (bytes) => Buffer.concat([bytes, bytes]), /longer than/],
      'a shorter layer': [LAYER, (bytes) => bytes.subarray(1), /shorter than/],
      'a changed config': [SAMPLE.config, altered, /does not match its digest/],
      'a changed manifest': [SAMPLE, (bytes) => `${bytes} `, /does not match its digest/],
      'an index that is no JSON': [index, () => '<html>', /not a JSON object/],
      'an endless index': [index, () => Buffer.alloc(5 * MIB, ' '), /is over \d+ bytes/],
    };
    for (const [name, [victim, change, message]] of Object.entries(lies)) {
      it(`refuses ${name}`, async (t) => {
        const meddle = ({ blob }, response) => blob === victim && response.end(change(blob.bytes));
        await assertFails((await serve(t, meddle, index)).name, message);
      });
    }

    it('refuses another manifest than the digest names', async (t) => {
      const { name } = await serve(t);
      await assertFails(`${name}@sha256:${'0'.repeat(64)}`, /does not match its digest/);
    });

    it('stops a bomb, and fetches no layer that is too large', async (t) => {
      const layers = [[file('zeros', Buffer.alloc(17 * MIB))]];
      await assertFails((await serve(t, null, makeImage(layers))).name, /limit/);
      const large = await serve(t, null, makeImage(layers, {}, { compression: 'plain' }));
      await assertFails(large.name, /image-size-limit/);
      assert.equal(large.count(large.image.layers[0]), 0);
      const upload = await home.api('POST', `${IMAGES}/import?name=big`, Buffer.alloc(17 * MIB));
      assertError(upload, 413, 'payload_too_large');
    });

    it('gives up on redirects in a circle', async (t) => {
      const circle = ({ url }, response) => response.writeHead(307, { location: url }).end();
      await assertFails((await serve(t, circle)).name, /redirects over/);
    });

    it('lets no token add a header', async (t) => {
      const { name } = await serve(t, ({ url }, response) =>
        url.startsWith('/token')
          ? response.end(JSON.stringify({ token: 'a\r\nX-Evil: 1' }))
          : response.writeHead(401, { 'www-authenticate': 'Bearer realm="/token"' }).end(),
      );
      await assertFails(name, /no usable token/);
    });
  });

  describe('from an unsteady registry', () => {
    it('goes on where a layer broke off, and after a 503', async (t) => {
      const puppet = await serve(t, ({ blob }, response) => {
        const count = blob === LAYER && puppet.count(LAYER);
        if (count === 2) return response.writeHead(503).end();
        if (count !== 1) return false;
        response.write(LAYER.bytes.subarray(0, 100_000), () => response.socket.end());
        return true;
      });
      assert.equal((await pull(home, puppet.name)).id, id);
      const asked = puppet.seen.filter(({ url }) => url.includes(LAYER.digest));
      const ranges = asked.map(({ headers }) => headers.range);
      assert.deepEqual(ranges, [undefined, 'bytes=100000-', 'bytes=100000-']);

      await pull(home, puppet.name);
      assert.equal(puppet.count(LAYER), 3, 'what is current is not fetched again');
    });

    it('renews a token that has run out', async (t) => {
      let issued = 0;
      const { name } = await serve(t, ({ url, headers, blob }, response) => {
        if (url.startsWith('/token')) return response.end(`{"token":"t${++issued}"}`);
        const isStale = !headers.authorization || (blob === LAYER && issued === 1);
        const challenge = 'Bearer error="a,realm=b", realm="/token?x=1",service=s';
        return isStale && response.writeHead(401, { 'www-authenticate': challenge }).end();
      });
      await pull(home, name);
      assert.equal(issued, 2);
    });

    it('finds the challenge for a token among others, and asks to pull what it names', async (t) => {
      const scope = 'repository:mirror/app:pull,push repository:app:* registry:catalog:*';
      const offers = ['Basic realm="x"', `Negotiate, Bearer realm="/token",scope="${scope}"`];
      const puppet = await serve(t, ({ url, headers }, response) => {
        if (url.startsWith('/token')) return response.end('{"token":"t"}');
        const isKnown = headers.authorization === 'Bearer t';
        return !isKnown && response.writeHead(401, { 'www-authenticate': offers }).end();
      });
      await pull(home, puppet.name);
      const scopes = new URLSearchParams(puppet.seen[1].url.split('?')[1]).getAll('scope');
      assert.deepEqual(scopes, ['repository:app:pull', 'repository:mirror/app:pull']);
      assert.ok(puppet.seen.every(({ headers }) => headers['accept-encoding'] === 'identity'));
    });

    it('pauses as Retry-After asks, and does not ask again if that is long', async (t) => {
      const refuse = (response, wait) => response.writeHead(429, { 'retry-after': wait }).end();
      let opensAt;
      const busy = await serve(t, (_, response) => {
        opensAt ??= Date.now() + 2000;
        return Date.now() < opensAt && refuse(response, 2);
      });
      await pull(home, busy.name);
      const closed = await serve(t, (_, response) => refuse(response, 3600));
      await assertFails(closed.name, /answered 429/);
      assert.equal(closed.seen.length, 1);
    });

    it('says why there is no connection', async () => {
      await assertFails(`${await freeAddress()}/app`, /Connection refused/);
    });

    it('has racing creates share one pull, which goes on without them', async (t) => {
      const puppet = await serveSlowly(t);
      for (const reply of await Promise.all([1, 2, 3, 4].map(() => tryCreate(puppet.name)))) {
        assertError(reply, 400, 'image_not_ready', /still being pulled/);
      }
      const isHalfway = async () => /downloading, \d\d%/.test((await tryCreate(puppet.name)).text);
      await until('half has come', isHalfway);
      const following = { reference: puppet.name, join: true };
      const watching = await home.send('POST', `${IMAGES}/pull`, following);
      const [line] = await once(createInterface(watching), 'line');
      assert.ok(JSON.parse(line).progress.doneBytes > 0);
      watching.destroy();
      puppet.release();
      const created = await until('it is ready', async () => {
        const reply = await tryCreate(puppet.name);
        return reply.body.error?.code !== 'image_not_ready' && reply;
      });
      assert.equal(created.body.sandbox.image, `${puppet.name}@${SAMPLE.digest}`);
      assert.equal(puppet.count(LAYER), 1);
    });

    it('tells the next create why a pull failed after the last had left', async (t) => {
      const puppet = await serveSlowly(t);
      assertError(await tryCreate(puppet.name), 400, 'image_not_ready');
      puppet.ruin();
      const log = () => fs.readFileSync(join(home.state, 'daemon.log'), 'utf8');
      await until('it has failed', () => log().includes(`pull ${puppet.name}`));
      const asked = puppet.seen.length;
      assertError(await tryCreate(puppet.name), 400, 'image_pull_failed', /layer/);
      assert.equal(puppet.seen.length, asked);
    });

    it("queues a project's third pull, and lets another project's pass", async (t) => {
      const puppet = await serveSlowly(t);
      const pulls = ['a', 'b'].map((tag) => pull(home, `${puppet.name}:${tag}`));
      await until('both have begun', () => puppet.count(LAYER) === 2);
      assertError(await tryCreate(`${puppet.name}:c`), 400, 'image_not_ready', /queued/);
      assert.ok((await tryImport(tenant, 'own', ociArchive({ SAMPLE }))).image);
      puppet.release();
      await Promise.all([...pulls, pull(home, `${puppet.name}:c`)]);
    });

    it('leaves no file when the daemon is killed', async (t) => {
      const puppet = await serveSlowly(t);
      assertError(await tryCreate(puppet.name), 400, 'image_not_ready');
      await until('it is downloading', () => puppet.count(LAYER));
      await home.killDaemon();
      assert.deepEqual(imageFiles(), [`${id}.sqfs`]);
      fs.writeFileSync(join(home.state, 'images/draft_of_a_build'), 'half');
      await home.startDaemon();
      assert.deepEqual(imageFiles(), [`${id}.sqfs`]);
    });
  });

  describe('that lead to other hosts', () => {
    const refused = () => ({ as: tenant, code: 'forbidden' });
    const redirectTo = (origin) => (question, response) =>
      question.blob === LAYER && response.writeHead(307, { location: origin + question.url }).end();
    let outer, inner;
    before(async () => {
      outer = await serveAs('outer.test', 'open', 'system');
      inner = await serveAs('inner.test', 'closed');
    });

    it('take no credentials along, however long the URL is', async (t) => {
      const store = await serve(t);
      const { name } = await serve(t, (question, response) =>
        question.headers.authorization === BASIC
          ? redirectTo(`http://${store.host}/${'signed'.repeat(500)}`)(question, response)
          : response.writeHead(401, { 'www-authenticate': 'Basic realm="x"' }).end(),
      );
      await pull(home, name, { credentials: LOGIN });
      const sent = store.seen.map(({ headers }) => headers.authorization);
      assert.deepEqual(sent, [undefined]);
    });

    it('do not fall to plain HTTP', async (t) => {
      const store = await serve(t);
      outer.meddle = redirectTo(`http://${store.host}`);
      await assertFails('outer.test/plain', /plain HTTP/);
      assert.deepEqual(store.seen, []);
    });

    it("reach no closed address for a project's token", async (t) => {
      const local = await serve(t);
      const connections = await world.during(async () => {
        for (const name of [local.name, 'inner.test/app', `${inner.address}/app`]) {
          await assertFails(name, /closed address/, refused());
        }
        outer.meddle = redirectTo('https://inner.test');
        await assertFails('outer.test/app', /inner.test is at a closed address/, refused());
        const headers = { 'www-authenticate': 'Bearer realm="https://inner.test/token"' };
        outer.meddle = (_, response) => response.writeHead(401, headers).end();
        await assertFails('outer.test/app', /inner.test is at a closed address/, refused());
      }, 'connection');
      assert.deepEqual([...new Set(connections.map(({ at }) => at))], [outer.address]);
      assert.deepEqual(local.seen, []);

      outer.meddle = () => false;
      await pull(tenant, 'outer.test/app');
      await pull(home.admin, 'inner.test/app');
    });

    it("take the home's token for a project's once others can reach the daemon", async () => {
      await home.shutdown();
      const address = await freeAddress();
      const env = { SANDLOT_LISTEN: address, SANDLOT_PUBLIC_URL: 'https://sandlot.test' };
      succeeded(await home.cli(['image', 'ls'], { env }));
      home.url = `http://${address}`;
      await assertFails('inner.test/app', /closed address/, { code: 'forbidden' });
    });

    it('go through the proxy, also to a registry that the operator trusts', async () => {
      await home.restart({
        'upstream-proxy': `http://a:b@${await startProxy(world, `Basic ${btoa('a:b')}`)}:3128`,
        'trusted-registries': 'inner.test',
      });
      for (const host of ['outer.test', 'inner.test']) {
        const tunnels = await world.during(() => pull(tenant, `${host}/proxied`), 'tunnel');
        assert.deepEqual([...new Set(tunnels.map(({ target }) => target))], [`${host}:443`]);
      }
    });
  });

  it('leaves nothing behind', () => home.close());
});
