// A brokered secret goes to its own origin, and nowhere else.
import assert from 'node:assert/strict';
import { X509Certificate, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { before, describe, it } from 'node:test';
import { OWN, SANDBOXES, findInMemory, succeeded, until, walk } from './harness.mjs';
import { inject } from './world/checks.mjs';
import { connectH2, requestH2 } from './world/http2.mjs';
import { site, startOrigin } from './world/origins.mjs';
import { OWN_CA } from './world/probe.mjs';
import { startSdk } from './world/sdk.mjs';
import { HOST, describeWorld } from './world/world.mjs';

const [SECRET, STORED, MARKER] = [1, 2, 3].map(() => randomBytes(12).toString('hex'));
const AUTHORISE = inject({ 'x-key': SECRET });

describeWorld('a secret', {}, (world, home) => {
  let create, guest, probe, api;
  before(async () => {
    api = await startOrigin(world, ['api.test', 'other.test']);
    create = startSdk(world, home);
    guest = await create({ networkPolicy: { allow: { 'api.test': [AUTHORISE] } } });
    probe = await guest.probe();
  });

  async function assertSent(url, key = SECRET, options = {}) {
    const [request] = await world.during(() => probe.fetch(url, options), 'request');
    assert.equal(request.headers['x-key'], key ?? undefined);
    return request;
  }

  /** Asserts that the attempt fails, one way or another, before any origin has a request. */
  async function assertWithheld(attempt, label) {
    const requests = await world.during(async () => {
      const { status } = await attempt().catch(() => ({ status: 'cut' }));
      assert.ok(status === 'cut' || status >= 400, `${label}: ${status}`);
    }, 'request');
    assert.deepEqual(requests, [], label);
  }

  it('goes only to an origin whose certificate is trusted for the domain', async () => {
    const origins = {
      system: { authority: 'system' },
      company: { authority: 'company' },
      untrusted: { authority: 'unknown' },
      misnamed: { certified: ['api.test'] },
      plain: { authority: null, port: 443 },
    };
    await guest.allow({ allow: { '*.trust.test': [AUTHORISE] } });
    for (const [label, options] of Object.entries(origins)) {
      const name = `${label}.trust.test`;
      const { address } = await startOrigin(world, name, site, options);
      if (['system', 'company'].includes(label)) await assertSent(`https://${name}`);
      else await assertWithheld(() => probe.fetch(`https://${name}`), label);
      assert.ok(
        world.seen.some(({ at }) => at === address),
        `${label} was not dialled`,
      );
    }
  });

  it("goes to the domain's own address, whatever address the guest chose", async () => {
    await guest.allow({ allow: { 'api.test': [AUTHORISE], '*': [] } });
    const { address } = await startOrigin(world, [], site, { certified: ['api.test'] });
    assert.equal((await assertSent('https://api.test', SECRET, { address })).at, api.address);
  });

  it('goes only with a request whose authority agrees with the SNI', async (t) => {
    await guest.allow({ allow: { 'api.test': [AUTHORISE], 'other.test': [] } });
    await assertSent('https://api.test', SECRET, { headers: { host: 'API.test:443' } });
    async function raw(head) {
      const secure = await probe.tls('api.test');
      secure.write(`${head}\r\n\r\n`);
      const [reply] = await Promise.race([once(secure, 'data'), once(secure, 'end')]);
      secure.destroy();
      return { status: reply ? Number(`${reply}`.split(' ')[1]) : 'cut' };
    }
    assert.equal((await raw('GET / HTTP/1.1\r\nHost: api.test')).status, 200);
    for (const head of [
      'GET / HTTP/1.1\r\nHost: other.test',
      'GET / HTTP/1.1\r\nHost: api.test@other.test',
      'GET / HTTP/1.1\r\nHost: api.test\r\nHost: other.test',
      'GET / HTTP/1.1\r\nHost: api.test\nHost: other.test',
      'GET https://other.test/ HTTP/1.1\r\nHost: api.test',
      'CONNECT other.test:443 HTTP/1.1\r\nHost: api.test',
      'POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 5\r\nTransfer-Encoding: chunked',
    ]) {
      await assertWithheld(() => raw(head), head);
    }
    for (const headers of [{}, { host: 'other.test', ':authority': 'api.test' }]) {
      const session = await connectH2(t, probe, 'api.test');
      const request = { ':path': '/', ':authority': 'other.test', ...headers };
      await assertWithheld(() => requestH2(session, request), JSON.stringify(request));
    }
  });

  it('does not follow a redirect, which goes back to the guest', async () => {
    const url = 'https://api.test/redirect?to=https://other.test/';
    const [request, ...more] = await world.during(async () => {
      const { status, headers } = await probe.fetch(url);
      assert.deepEqual([status, headers.location], [302, 'https://other.test/']);
    }, 'request');
    assert.deepEqual([request.headers['x-key'], more], [SECRET, []]);

    const followed = await world.during(() => guest.sh(`curl -fsSLv '${url}'`), 'request');
    assert.deepEqual(
      followed.map(({ name, headers }) => [name, headers['x-key']]),
      [
        ['api.test', SECRET],
        ['other.test', undefined],
      ],
    );
  });

  it('is matched on the path that the origin will act on', async () => {
    const match = { path: { startsWith: '/public/' } };
    await guest.allow({ allow: { 'api.test': [inject({ 'x-key': SECRET }, match)] } });
    await assertSent('https://api.test/public/file');
    const ways = ['../', '%2e%2e/', '.%2E/', '..%2f', '..\\', '..;/', 'a/../../', '/../'];
    const requests = await world.during(async () => {
      for (const way of ways) await probe.fetch(`https://api.test/public/${way}admin`);
    }, 'request');
    assert.deepEqual(
      requests.filter(({ headers }) => headers['x-key']),
      [],
    );
  });

  it('is no longer sent once an update has returned, even on an open connection', async (t) => {
    for (const [rules, key] of [
      [[inject({ 'x-key': 'new' })], 'new'],
      [[], undefined],
    ]) {
      await guest.allow({ allow: { 'api.test': [AUTHORISE] } });
      const session = await connectH2(t, probe, 'api.test');
      await requestH2(session, { ':path': '/' });
      assert.equal(api.requests.at(-1).headers['x-key'], SECRET);
      await guest.allow({ allow: { 'api.test': rules } });
      const requests = await world.during(async () => {
        await requestH2(session, { ':path': '/' }).catch(() => {});
        await probe.fetch('https://api.test');
      }, 'request');
      assert.deepEqual(new Set(requests.map(({ headers }) => headers['x-key'])), new Set([key]));
    }
  });

  describe('that the project stores', () => {
    const store = (value) =>
      home.call('PUT', `${OWN}/secrets/stored`, { value, domains: ['api.test'] });
    const referring = (domain) => ({
      allow: { [domain]: [inject({ 'x-key': '{{secret:stored}}' })] },
    });

    it('is referred to by a policy, for its own domains alone, and follows changes', async () => {
      await store('first');
      await guest.allow(referring('api.test'));
      await assertSent('https://api.test', 'first');
      await assert.rejects(guest.allow(referring('other.test')), /^Error: 400/);
      await assert.rejects(guest.allow(referring('*.test')), /^Error: 400/);
      await store('second');
      await assertSent('https://api.test', 'second');
      await home.call('DELETE', `${OWN}/secrets/stored`);
      await assertSent('https://api.test', null);
    });

    it("is not another project's to use", async () => {
      await store('first');
      const stranger = startSdk(world, await home.addProject('strangers'));
      await assert.rejects(stranger({ networkPolicy: referring('api.test') }), /^Error: 400/);
    });

    it('is set and used from the command line', async () => {
      succeeded(
        await home.cli(['secret', 'set', 'stored', '--domain', 'api.test'], { input: STORED }),
      );
      const run = [
        'run',
        '--secret',
        'stored',
        '--',
        'curl',
        '-fsS',
        'https://api.test',
        'https://other.test',
      ];
      const requests = await world.during(async () => succeeded(await home.cli(run)), 'request');
      assert.deepEqual(
        requests.map(({ headers }) => headers.authorization),
        [`Bearer ${STORED}`, undefined],
      );
    });
  });

  it('is in no guest file, environment or memory, API response, log or stored byte', async () => {
    const both = inject({ 'x-key': SECRET, 'x-stored': '{{secret:stored}}' });
    const readBack = await guest.allow({ allow: { 'api.test': [both] } });
    assert.deepEqual(readBack, {
      allow: { 'api.test': [inject({ 'x-key': '<redacted>', 'x-stored': '<redacted>' })] },
    });
    await guest.sh(
      `curl -fsS --trace-ascii trace https://api.test/${MARKER}; env >environment; sync`,
    );
    const { headers, from } = api.requests.at(-1);
    assert.deepEqual([headers['x-key'], headers['x-stored'], from], [SECRET, STORED, HOST.open]);

    // The marker, which the guest does have, shows that each search can find something.
    const sought = [SECRET, STORED, MARKER];
    const within = (bytes) => sought.filter((text) => bytes.includes(text));
    // The last line of the authority's private key, in PEM, is the end of its public one.
    const { publicKey } = new X509Certificate((await guest.box.read(OWN_CA)).text);
    const publicTail = publicKey.export({ type: 'spki', format: 'der' }).subarray(-42);
    const keyTail = `${publicTail.toString('base64')}\n-----END PRIVATE KEY`;
    const { vmm, gateway } = guest.box.processes();
    assert.deepEqual(findInMemory(vmm, [...sought, keyTail]), [MARKER]);
    assert.deepEqual(findInMemory(gateway, [SECRET, keyTail]), [SECRET, keyTail]);
    assert.deepEqual(within(readFileSync(guest.box.layer)), [MARKER]);

    await until('the request is in the log', async () => (await guest.log()).entries.length > 0);
    const own = `${OWN}/sandboxes/${guest.name}`;
    const paths = [
      SANDBOXES,
      `${SANDBOXES}/${guest.name}`,
      `${SANDBOXES}/sessions`,
      guest.box.path,
    ];
    paths.push(`${guest.box.path}/cmd`, `${own}/network-suggestion`, `${OWN}/secrets`);
    const replies = [
      await guest.log(),
      ...(await Promise.all(paths.map((path) => home.call('GET', path)))),
    ];
    assert.deepEqual(within(JSON.stringify(replies)), [MARKER]);

    // The database, the daemon's log, the audit log and the session's records are all there.
    const files = walk(home.state).filter(
      ({ path, entry }) => entry.isFile() && !path.endsWith('.sqfs'),
    );
    assert.deepEqual(
      new Set(files.flatMap(({ path }) => within(readFileSync(path)))),
      new Set([MARKER]),
    );
    for (const { pid } of home.processes()) {
      for (const name of ['cmdline', 'environ'])
        assert.deepEqual(within(readFileSync(`/proc/${pid}/${name}`)), []);
    }
  });
});
