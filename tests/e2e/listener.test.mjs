// TLS, and listening beyond loopback.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { IS_ROOT, MIB, accepted, assertRefused, ownHome, succeeded } from './harness.mjs';
import { openTerminal, tar, ticketFor } from './wire.mjs';

async function certify(home) {
  const files = { 'tls-cert': join(home.dir, 'cert.pem'), 'tls-key': join(home.dir, 'key.pem') };
  const script = `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
    -subj /CN=sandlot -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem`;
  succeeded(await home.shell(script));
  home.ca = readFileSync(files['tls-cert']);
  return files;
}

it('TLS carries calls, streams, files and terminals, and nothing is served without it', async (t) => {
  const home = await ownHome(t);
  home.configure(await certify(home));
  await home.startDaemon();
  assert.match(home.url, /^https:/);
  const box = await home.create();
  assert.equal(await box.sh('echo streamed'), 'streamed');
  const data = randomBytes(4 * MIB);
  accepted(await box.write(tar({ name: 'file', data })));
  assert.ok((await box.read('file')).bytes.equals(data));

  assert.match((await ticketFor(box)).url, /^wss:/);
  const script = 'stty raw -echo; echo ready; head -c 100000 | wc -c; exit 3';
  const terminal = await openTerminal(box, ['sh', '-c', script]);
  await terminal.says(/ready/);
  terminal.type('x'.repeat(100_000));
  assert.deepEqual(await terminal.done, { status: 3, closeCode: 1000, output: 'ready\n100000\n' });

  const health = (changes) => Object.assign(home.as(null), changes).api('GET', '/health');
  await assert.rejects(health({ url: home.url.replace('https', 'http') }));
  await assert.rejects(health({ ca: undefined }), { code: 'DEPTH_ZERO_SELF_SIGNED_CERT' });
  accepted(await health());
});

it('a certificate without its key is refused', async (t) => {
  const home = await ownHome(t);
  const files = await certify(home);
  home.configure({ 'tls-cert': files['tls-cert'] });
  assertRefused(await home.cli(['serve']), 1, /set together/);
  home.configure({ 'tls-key': files['tls-cert'] });
  assertRefused(await home.cli(['serve']), 1, /cert\.pem/);
});

const EVERYWHERE = { env: { SANDLOT_LISTEN: '0.0.0.0:0' } };
const ROOT_ONLY = { skip: !IS_ROOT && 'needs root, for a network namespace' };

// In a network namespace of its own, so that not even a broken guard exposes the API.
it('listening beyond loopback needs TLS or listen-insecure', ROOT_ONLY, async (t) => {
  const home = await ownHome(t);
  const serve = () => home.launch(['unshare', '-n', home.binary, 'serve'], EVERYWHERE);
  assertRefused(await serve().done, 1, /not on loopback.*listen-insecure/);

  const ways = [
    [{ 'listen-insecure': 'yes' }, /http:\/\/localhost:\d+/],
    [{ 'listen-insecure': 'no', ...(await certify(home)) }, /https:\/\/localhost:\d+/],
  ];
  for (const [settings, url] of ways) {
    home.configure(settings);
    const daemon = serve();
    await daemon.says(url, 'stderr');
    daemon.child.kill();
    assert.equal((await daemon.done).status, 0);
  }
});
