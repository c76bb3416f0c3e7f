// Published ports under a domain of their own: with TLS, on their own listener, behind a proxy.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { MIB, accepted, assertError, assertRefused, describeHome } from './harness.mjs';
import { openSocket, startPortServer, urlsOf, visit } from './visitor.mjs';
import { Authority } from './world/authority.mjs';

// This file has a network namespace to itself, so these are free.
const [API, PORTS] = [7263, 8443];

describeHome('ports under a wildcard domain', {}, (home) => {
  let box, authority, subdomain, ca;

  function certificate(prefix, names) {
    const entries = Object.entries(authority.issue(names)).map(([part, content]) => {
      const file = join(home.dir, `${prefix}${part}.pem`);
      writeFileSync(file, content);
      return [`${prefix}tls-${part}`, file];
    });
    return Object.fromEntries(entries);
  }
  const wildcard = () => certificate('ports-', ['*.ports.test']);

  async function configure(settings) {
    if (home.daemon()) await home.killDaemon();
    home.settings = { 'pool-size': 0, 'ports-domain': 'ports.test' };
    home.configure(settings);
  }

  /** Starts a daemon with these settings, and returns the port's URL. The sandbox runs on. */
  async function serveWith(settings) {
    await configure(settings);
    await home.startDaemon();
    return (await urlsOf(box))[3000];
  }

  const headersSeen = async (url, options) => JSON.parse((await visit(url, options)).text).headers;

  before(async () => {
    authority = new Authority(home.dir, 'ports');
    ca = home.ca = authority.pem;
    Object.assign(home.env, { SANDLOT_LISTEN: `127.0.0.1:${API}`, SSL_CERT_FILE: authority.file });
    box = await home.create({ ports: [3000] });
    [subdomain] = new URL((await urlsOf(box))[3000]).hostname.split('.');
    await startPortServer(box);
  });

  it('are served with TLS on a listener that has no API', async () => {
    const url = await serveWith({ 'ports-listen': `127.0.0.1:${PORTS}`, ...wildcard() });
    assert.equal(url, `https://${subdomain}.ports.test:${PORTS}`);
    const seen = await headersSeen(url, { ca, headers: { 'x-forwarded-for': '198.51.100.9' } });
    assert.deepEqual([seen['x-forwarded-proto'], seen['x-forwarded-for']], ['https', '127.0.0.1']);

    const body = randomBytes(8 * MIB);
    assert.ok((await visit(`${url}/echo`, { ca, body })).bytes.equals(body));
    const socket = await openSocket(url, [], { ca });
    socket.send('secure');
    assert.equal(`${await socket.next()}`, 'secure');
    socket.close(1000);
    assert.equal(await socket.closed, 1000);

    const asApi = { ca, servername: new URL(url).hostname, headers: { host: `127.0.0.1:${API}` } };
    assertError(await visit(`${url}/health`, asApi), 404, 'not_found');
    assertError(await visit(`http://${subdomain}.ports.test:${API}/health`), 404, 'not_found');
  });

  it("share the API's TLS listener, each with its own certificate", async () => {
    const url = await serveWith({ ...certificate('', ['127.0.0.1']), ...wildcard() });
    assert.equal(url, `https://${subdomain}.ports.test:${API}`);
    assert.equal((await headersSeen(url, { ca })).host, new URL(url).host);
    accepted(await home.api('GET', '/health'));
  });

  it('believe a proxy that has ended TLS about its visitor', async () => {
    const url = await serveWith({ 'ports-url-scheme': 'https', 'ports-url-port': 443 });
    assert.equal(url, `https://${subdomain}.ports.test`);
    const headers = { host: new URL(url).host, 'x-forwarded-for': '198.51.100.9' };
    const seen = await headersSeen(`http://127.0.0.1:${API}/`, { headers });
    assert.deepEqual(
      ['for', 'proto', 'port'].map((part) => seen[`x-forwarded-${part}`]),
      ['198.51.100.9, 127.0.0.1', 'https', '443'],
    );
  });

  it('follow public-url, and leave the API its name', async () => {
    await configure({ 'public-url': 'https://api.ports.test' });
    await home.json('env');
    assert.equal((await urlsOf(box))[3000], `https://${subdomain}.ports.test`);
    accepted(await visit(`http://api.ports.test:${API}/health`));
  });

  it('are not served with settings that cannot work', async () => {
    const files = wildcard();
    for (const [settings, message] of [
      [{ 'ports-domain': '*.ports.test' }, /ports-domain/],
      [{ 'ports-listen': 'nonsense' }, /ports-listen/],
      [{ 'ports-tls-key': files['ports-tls-key'] }, /ports-tls-cert and ports-tls-key/],
      [{ ...files, 'ports-tls-key': files['ports-tls-cert'] }, /ports-tls-key .*cert\.pem/],
      [files, /needs ports-listen/],
    ]) {
      await configure(settings);
      assertRefused(await home.cli(['serve']), 1, message);
    }
  });

  it('are back under localhost with the defaults', async () => {
    const url = await serveWith({ 'ports-domain': undefined });
    assert.equal((await headersSeen(url)).host, `${subdomain}.localhost:${API}`);
  });
});
