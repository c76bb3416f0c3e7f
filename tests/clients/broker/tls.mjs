// Who the broker says it is, and whom it believes.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { promisify } from 'node:util';

import { Authority } from '../../e2e/world/authority.mjs';
import { NAME, SECRET, mirror, openSite, rig, startOrigin } from './rig.mjs';

const run = promisify(execFile);
const NOWHERE = { port: 0 };

export function describeTls() {
  it('serves curl in both versions', async (t) => {
    const origin = await startOrigin(t, 'h1');
    const { port } = await openSite(t, origin);
    const route = ['--noproxy', '*', '--connect-to', `::127.0.0.1:${port}`, '--cacert', rig.caFile];
    for (const version of ['1.1', '2']) {
      const args = [
        '-qsS',
        `--http${version}`,
        '-dhi',
        '-w',
        ' %{http_version}',
        `https://${NAME}`,
      ];
      assert.equal((await run('curl', [...args, ...route])).stdout, `hi ${version}`);
      assert.equal(origin.requests.at(-1).headers.authorization, SECRET);
    }
  });

  it('chooses HTTP/2 only with a cipher that it allows', async (t) => {
    const site = await openSite(t, NOWHERE);
    const options = { maxVersion: 'TLSv1.2', ALPNProtocols: ['h2', 'http/1.1'] };
    for (const [cipher, protocol] of [
      ['AES128-GCM-SHA256', 'h2'],
      ['AES128-SHA', 'http/1.1'],
    ]) {
      const socket = site.connect({ ...options, ciphers: `ECDHE-ECDSA-${cipher}` });
      await once(socket, 'secureConnect');
      assert.equal(socket.alpnProtocol, protocol);
    }
  });

  it('makes a chain that passes strict checks, also for the longest name', async (t) => {
    for (const name of [NAME, `${`${'a'.repeat(61)}.`.repeat(4)}test`]) {
      const socket = (await openSite(t, NOWHERE, undefined, name)).connect();
      await once(socket, 'secureConnect');
      const leaf = join(rig.dir, 'leaf.pem');
      writeFileSync(leaf, socket.getPeerX509Certificate().toString());
      const checks = ['-x509_strict', '-purpose', 'sslserver', '-verify_hostname', name];
      await run('openssl', ['verify', ...checks, '-CAfile', rig.caFile, leaf]);
    }
  });

  it("refuses an SNI that is not the flow's", async (t) => {
    for (const servername of ['other.test', '']) {
      const site = await openSite(t, NOWHERE);
      const [error] = await once(site.connect({ servername }), 'error');
      assert.match(error.message, /unrecognized name/);
      assert.match((await site.problem()).problem, /TLS with the guest/);
    }
  });

  it('reports a guest that does not trust it', async (t) => {
    const site = await openSite(t, NOWHERE);
    const route = ['--noproxy', '*', '--connect-to', `::127.0.0.1:${site.port}`];
    await assert.rejects(
      run('curl', ['-q', ...route, '--cacert', rig.trusted.file, `https://${NAME}`]),
    );
    assert.match((await site.problem()).problem, /unknown ca/);
  });

  for (const maxVersion of ['TLSv1.2', 'TLSv1.3']) {
    it(`resumes a guest's ${maxVersion} session only under its own name`, async (t) => {
      const own = await openSite(t, NOWHERE);
      const other = await openSite(t, NOWHERE, undefined, 'other.test');
      const [session] = await once(own.connect({ maxVersion }), 'session');
      for (const site of [own, other]) {
        const socket = site.connect({ maxVersion, session });
        await once(socket, 'secureConnect');
        assert.equal(socket.isSessionReused(), site === own);
      }
    });

    it(`resumes ${maxVersion} sessions with an origin, but not for another name`, async (t) => {
      const reused = [];
      const handler = (request, response) => {
        reused.push(request.socket.isSessionReused());
        response.writeHead(200, { connection: 'close' }).end();
      };
      const origin = await startOrigin(t, 'h1', handler, { maxVersion });
      const site = await openSite(t, origin);
      for (let i = 0; i < 3; i++) await site.ask('h1');
      assert.equal(
        (await (await openSite(t, origin, undefined, 'other.test')).ask('h1')).status,
        502,
      );
      assert.deepEqual(reused, [false, true, true]);
    });
  }

  for (const guest of ['h1', 'h2']) {
    it(`sends nothing of ${guest} to an upstream that does not verify`, async (t) => {
      const stranger = new Authority(rig.dir, `stranger-${guest}`);
      for (const [identity, forwards, cause] of [
        [stranger.issue([NAME]), false, /not trusted: .*issuer/],
        [rig.trusted.issue(['other.test']), false, /not trusted: hostname mismatch/],
        [rig.identity, true, /proxy.test.*hostname mismatch/],
      ]) {
        const origin = await startOrigin(t, forwards ? 'h1' : guest, mirror, identity);
        const forwardURL = `https://proxy.test:${origin.port}`;
        const site = await openSite(t, origin, forwards ? [{ forwardURL }] : undefined);
        for (const { status, body } of await Promise.all([site.ask(guest), site.ask(guest)])) {
          assert.equal(status, 502);
          assert.match(body, cause);
        }
        assert.match((await site.problem()).problem, cause);
        assert.equal(origin.requests.length, 0);
      }
    });
  }
}
