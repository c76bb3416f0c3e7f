// Signing in to the dashboard, without a browser.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { OWN, SANDBOXES, accepted, assertError, describeHome, succeeded, until } from './harness.mjs';
import { openTerminal } from './wire.mjs';

const LINKS = `${OWN}/dashboard/links`;
const SIGN_IN = `${OWN}/dashboard/sign-in`;

describeHome('a sign-in', {}, (home) => {
  const codeOf = (url) => url.match(/\/dashboard#code=(\w+)$/)[1];
  const newCode = async (client) => codeOf((await client.call('POST', LINKS)).url);
  const redeem = (code, headers) => home.as(code).api('POST', SIGN_IN, undefined, { headers });
  const signIn = async (client) => home.as(accepted(await redeem(await newCode(client))).secret);
  const status = (client, headers) => client.api('GET', `${OWN}/status`, undefined, { headers });

  it('comes from a link that works once, and is no cookie', async () => {
    const { url, expiresAt } = await home.json('dashboard');
    assert.ok(url.startsWith(`${home.url}/dashboard#`) && expiresAt <= Date.now() + 300_000);
    assertError(await status(home.as(codeOf(url))), 401, 'forbidden');
    const replies = await Promise.all(Array.from({ length: 8 }, () => redeem(codeOf(url))));
    assert.deepEqual(replies.map((one) => one.status).sort(), [200, ...Array(7).fill(401)]);
    const { body, headers } = replies.find((one) => one.status === 200);
    assert.equal(headers['set-cookie'], undefined);
    assert.equal(accepted(await status(home.as(body.secret))).token.kind, 'admin');
    for (const secret of [body.secret, home.token]) assertError(await redeem(secret), 401, 'forbidden');
  });

  it('is opened without the link in any arguments', async () => {
    const [browser, seen] = [join(home.dir, 'browser'), join(home.dir, 'seen')];
    fs.writeFileSync(browser, `#!/bin/sh\necho "$@" >${seen}.new; mv ${seen}.new ${seen}\n`, {
      mode: 0o755,
    });
    const url = succeeded(await home.cli(['dashboard'], { env: { BROWSER: browser } }));
    await until('the browser has run', () => fs.existsSync(seen));
    const page = fs.readFileSync(seen, 'utf8').trim();
    assert.equal(fs.statSync(page).mode & 0o777, 0o600);
    assert.ok(fs.readFileSync(page, 'utf8').includes(`url=${url}"`));
  });

  it('can do what its token can, and ends with it', async () => {
    const reader = await home.issue({ kind: 'read' });
    const [browser, unused] = [await signIn(reader), await newCode(reader)];
    await browser.call('GET', SANDBOXES);
    assertError(await browser.api('POST', SANDBOXES, {}), 403, 'forbidden', /read-only/);
    assertError(await browser.api('POST', LINKS), 403, 'forbidden', /prolong/);
    await home.admin.call('DELETE', `${OWN}/tokens/${reader.grant.id}`);
    assertError(await status(browser), 401, 'forbidden', /revoked/);
    assertError(await redeem(unused), 401, 'forbidden', /revoked/);
  });

  it('is refused from another origin, and under another name', async () => {
    const { port, host } = new URL(home.url);
    const browser = await signIn(home);
    const foreign = [
      { origin: 'http://other.test' },
      { origin: 'null' },
      { origin: 'http://127.0.0.1:1' },
      { origin: `https://${host}` },
      { origin: `http://port.localhost:${port}` },
      { 'sec-fetch-site': 'cross-site' },
      { 'sec-fetch-site': 'same-site' },
      { host: `rebound.test:${port}`, origin: `http://rebound.test:${port}` },
      { host: `127.0.0.1.rebound.test:${port}` },
    ];
    const code = await newCode(home);
    for (const headers of foreign) {
      assertError(await status(browser, headers), 403, 'forbidden');
      assertError(await redeem(code, headers), 403, 'forbidden');
    }
    const page = await home.api('GET', '/dashboard', undefined, { headers: foreign.at(-1) });
    assertError(page, 403, 'forbidden', /public-url/);
    accepted(await redeem(code, { origin: home.url, 'sec-fetch-site': 'same-origin' }));
    // As through a tunnel.
    accepted(await status(browser, { host: 'localhost:8000', origin: 'http://localhost:8000' }));
  });

  it('is audited, and so is what it does, up to its sign-out', async () => {
    const writer = await home.addProject('audited');
    const browser = await signIn(writer);
    await browser.call('PUT', `${OWN}/secrets/key`, { value: 'a', domains: ['a.test'] });
    await (await openTerminal(await browser.create(), ['true'])).done;
    assertError(await writer.api('DELETE', SIGN_IN), 400, 'bad_request');
    await browser.call('DELETE', SIGN_IN);
    assertError(await status(browser), 401, 'forbidden', /sandlot dashboard/);
    const { events } = await writer.call('GET', `${OWN}/audit`);
    assert.deepEqual(
      events.filter(({ token }) => token === 'audited').map(({ action, via }) => [action, via]),
      [
        ['dashboard.signin', undefined],
        ['secret.set', 'dashboard'],
        ['sandbox.create', 'dashboard'],
        ['terminal.open', 'dashboard'],
        ['dashboard.signout', 'dashboard'],
      ],
    );
  });

  it("gives way to its own token's newer ones, but to no other's", async () => {
    const greedy = await home.issue({ kind: 'read' });
    const [first, bystander] = [await signIn(greedy), await signIn(home)];
    for (let i = 0; i < 64; i++) await newCode(greedy);
    assertError(await status(first), 401, 'forbidden');
    accepted(await status(bystander));
  });

  it('ends with the daemon', async () => {
    const { token } = await signIn(home);
    await home.restart({});
    assertError(await status(home.as(token)), 401, 'forbidden');
  });
});
