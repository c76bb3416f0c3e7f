// Set-up behind a company's proxy. The stand-in mirror is empty, so each build ends at its door.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import * as http from 'node:http';
import * as net from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { before, beforeEach, it } from 'node:test';
import { startOrigin } from './world/origins.mjs';
import { basic } from './world/packages.mjs';
import { describeWorld } from './world/world.mjs';

const PASSWORD = 'hunter2@:/';
const PROXY = `http://me:${encodeURIComponent(PASSWORD)}@127.0.0.1:3128`;

function commandLines() {
  const pids = fs.readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => {
    try {
      return fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8');
    } catch {
      return [];
    }
  });
}

describeWorld('set-up behind a proxy', {}, (world, home) => {
  let mirror;
  let tunnels;

  before(async () => {
    mirror = await startOrigin(world, 'mirror.corp.test', (_, reply) => reply.writeHead(404).end());
    const proxy = http.createServer().on('connect', ({ url, headers }, socket) => {
      tunnels.push({ url, authorization: headers['proxy-authorization'], seen: commandLines() });
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(socket, net.connect(443, mirror.address), socket, () => {});
    });
    await world.listen(proxy, '127.0.0.1', 3128);
    fs.writeFileSync(join(home.dir, 'apt.conf'), 'Acquire::https::Proxy "DIRECT";\n');
  });
  beforeEach(() => {
    tunnels = [];
    mirror.requests.length = 0;
  });

  async function prepare(settings) {
    const env = {
      SANDLOT_CACHE: join(home.dir, 'empty-cache'),
      SANDLOT_DEBIAN_MIRROR: 'https://mirror.corp.test/debian',
      SANDLOT_UPSTREAM_PROXY: PROXY,
      ...settings,
    };
    const { status, stdout, stderr } = await home.cli(['prepare'], { env });
    assert.equal(status, 1);
    assert.match(stderr, /cannot get Debian stable from https:\/\/mirror\.corp\.test/);
    assert.doesNotMatch(stdout + stderr, /hunter2/);
    return stderr;
  }

  it("uses upstream-proxy and extra-ca, over the host's own settings", async () => {
    await prepare({ APT_CONFIG: join(home.dir, 'apt.conf'), no_proxy: 'corp.test' });
    assert.equal(mirror.requests[0].url, '/debian/dists/stable/InRelease');
    const [{ url, authorization, seen }] = tunnels;
    assert.deepEqual([url, authorization], ['mirror.corp.test:443', basic('me', PASSWORD)]);
    assert.match(seen.join('\n'), /apt-get/);
    assert.doesNotMatch(seen.join('\n'), /hunter2/);
  });

  it('does not trust the mirror without its authority', async () => {
    const said = await prepare({ SANDLOT_EXTRA_CA: world.authorities.unknown.file });
    assert.match(said, /certificate/i);
    assert.notEqual(tunnels.length, 0);
    assert.deepEqual(mirror.requests, []);
  });

  for (const exceptions of ['198.51.100.0/24, corp.test', '*.corp.test']) {
    it(`goes round the proxy for ${exceptions}`, async () => {
      await prepare({ SANDLOT_UPSTREAM_PROXY_EXCEPTIONS: exceptions });
      assert.deepEqual(tunnels, []);
      assert.notEqual(mirror.requests.length, 0);
    });
  }
});
