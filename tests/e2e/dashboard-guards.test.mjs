// In the browser: a guest's text stays text, and no other page can use a sign-in.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { before, it } from 'node:test';
import { REBOUND, describeDashboard } from './dashboard.mjs';
import { DRIVES, OWN, SANDBOXES, until } from './harness.mjs';

const MARKUP = '<img src=x class=planted onerror=alert(1)>';
const PAGE = `<!doctype html>${MARKUP}<script>alert(2)</script>`;

describeDashboard("the dashboard's guards", {}, (home, { resume }) => {
  let box;
  before(async () => {
    box = await home.create({ name: 'work', ports: [3000], tags: { [MARKUP]: 'a\u202eb' } });
  });

  async function assertOnlyText(user, text = MARKUP, within = undefined) {
    await user.sees(text, within);
    assert.equal(await user.page.locator('.planted').count(), 0);
    assert.doesNotMatch(await user.page.locator('body').textContent(), /\u202e/);
  }

  it('refuses markup, inline scripts and styles, and other hosts', async (t) => {
    const user = await resume(t);
    await user.openShell('work');
    const outcomes = await user.page.evaluate(
      async (elsewhere) => {
        const attempts = [
          () => (document.body.innerHTML = '<b>'),
          () => (document.createElement('script').text = '1'),
          () => fetch(elsewhere, { mode: 'no-cors' }),
        ];
        document.body.setAttribute('style', 'display: none');
        const results = await Promise.allSettled(attempts.map(async (attempt) => attempt()));
        return [getComputedStyle(document.body).display, ...results.map(({ status }) => status)];
      },
      `${home.url.replace('127.0.0.1', 'localhost')}/health`,
    );
    assert.deepEqual(outcomes, ['block', 'rejected', 'rejected', 'rejected']);
    await user.page.evaluate(() => document.body.removeAttribute('style'));
    // This is also how every other test would learn of a violation.
    await until('all are reported', () => user.faults.length === 4);
    user.faults.length = 0;
  });

  it('shows tags, commands, output and log entries as text', async (t) => {
    const user = await resume(t);
    await assertOnlyText(user, `${MARKUP}:a‹U+202E›b`);

    await box.run(['printf', `${MARKUP}\u202e\\033]0;title\\007\\033[31mred\\033[0m\\b\\n`]);
    await user.go('default/sandboxes/work/commands');
    await assertOnlyText(user, `${MARKUP}‹U+202E›red‹U+0008›`, user.page.getByRole('log'));
    await user.go('default/audit');
    await assertOnlyText(user, `printf '${MARKUP}`);

    await home.call('PATCH', `${SANDBOXES}/work`, { networkPolicy: { mode: 'deny-all' } });
    const lookUp = `import socket, sys
resolver = open('/etc/resolv.conf').read().split('nameserver')[1].split()[0]
for label in sys.argv[1:]:
    link = socket.socket(type=socket.SOCK_DGRAM)
    name = bytes([len(label)]) + label.encode() + b'\\4test\\0'
    link.sendto(b'\\0\\1\\1\\0\\0\\1' + bytes(6) + name + b'\\0\\1\\0\\1', (resolver, 53))
    link.recv(512)`;
    await box.run(['python3', '-c', lookUp, MARKUP, '*']);
    await user.go('default/sandboxes/work/network');
    // The gateway logs no such name at all.
    await assertOnlyText(user, 'not a valid host name', user.row('dns').nth(1));
    assert.equal(await user.main.getByRole('button', { name: 'Allow' }).count(), 0);
  });

  it('shows names and content of files as text, and only ever downloads them', async (t) => {
    const user = await resume(t);
    await home.call('POST', `${box.path}/snapshot`, { live: true });
    const env = { MARKUP, PAGE };
    await box.sh(`echo "$PAGE" >"$MARKUP.html"; touch 'a\u202eb' $'\\xff'; ln -s "$MARKUP" l`, {
      env,
    });
    await user.go('default/sandboxes/work/files');
    await assertOnlyText(user, 'a\\xe2\\x80\\xaeb');
    assert.equal(await user.row('\\xff').getByRole('link').count(), 0);
    await user.main.getByRole('link', { name: `${MARKUP}.html` }).click();
    await assertOnlyText(user, PAGE);

    const [saved] = await Promise.all([user.page.waitForEvent('download'), user.press('Download')]);
    const second = await user.context.newPage();
    await assert.rejects(second.goto(saved.url()), /Download is starting|ERR_FILE_NOT_FOUND/);
    await second.close();

    await user.go('default/sandboxes/work/snapshots');
    await user.press('Diff');
    await assertOnlyText(user, `${MARKUP}.html`, user.dialog);
  });

  it("gives a terminal's titles and links no effect", async (t) => {
    const user = await resume(t);
    await user.openShell('work');
    const title = await user.page.title();
    const link = `\\033]8;;${home.url}/health\\007click-%s\\033]8;;\\007`;
    await user.type(`printf '\\033]0;taken\\007${link} \\033[38;2;1;2;3m${MARKUP}\\033[0m\\n' me`);
    await user.untilScreen(/^click-me\s<img/);
    const row = user.page.locator('.xterm-rows > div').filter({ hasText: /^click-me/ });
    const { x, y } = await row.boundingBox();
    await user.page.mouse.move(x + 10, y + 5);
    await user.page.mouse.click(x + 20, y + 5);
    await user.type('echo done-$?');
    await user.untilScreen(/done-0/);
    assert.equal(await user.page.title(), title);
    assert.equal(user.context.pages().length, 1);
    assert.equal(await user.page.locator('.planted').count(), 0);
  });

  /** From a page at `url`, in the browser that is signed in. It is even told the secret. */
  async function assertPowerless(t, url) {
    const user = await resume(t);
    const secret = await user.page.evaluate(() => localStorage.getItem('sandlot.signIn'));
    const page = await user.context.newPage();
    t.after(() => page.close());
    await page.goto(url);
    const targets = [`${home.url}${DRIVES}/planted`, `${DRIVES}/planted`];
    const kept = await page.evaluate(
      async ([targets, secret]) => {
        const authorization = `Bearer ${secret}`;
        for (const target of targets) {
          for (const how of [{ mode: 'no-cors' }, { headers: { authorization } }]) {
            const wish = { method: 'POST', body: '{}', credentials: 'include', ...how };
            await fetch(target, wish).catch(() => {});
          }
        }
        return localStorage.length;
      },
      [targets, secret],
    );
    assert.equal(kept, 0);
    assert.deepEqual((await home.call('GET', DRIVES)).drives, []);

    const refused = page.waitForEvent('requestfailed', (it) => it.url().endsWith('/dashboard'));
    await page.evaluate((src) => {
      document.body.append(Object.assign(document.createElement('iframe'), { src }));
    }, `${home.url}/dashboard`);
    assert.match((await refused).failure().errorText, /BLOCKED_BY_RESPONSE/);

    // A link from there opens the dashboard, but does nothing, and gives no hold on it.
    const { events: earlier } = await home.call('GET', `${OWN}/audit?limit=1000`);
    const [opened] = await Promise.all([
      user.context.waitForEvent('page'),
      page.evaluate(
        (to) => void (window.held = window.open(to)),
        `${home.url}/dashboard#/default/sandboxes/work/terminal`,
      ),
    ]);
    await opened.getByRole('button', { name: 'Open a shell' }).waitFor();
    assert.equal(await opened.evaluate(() => window.opener), null);
    const { events } = await home.call('GET', `${OWN}/audit?limit=1000`);
    assert.deepEqual(events, earlier);
    await opened.close();
    return page;
  }

  it('is of no use to a page on a published port', async (t) => {
    const server = await box.start(['python3', '-um', 'http.server', '3000']);
    await server.untilSaid(/Serving/);
    await assertPowerless(t, (await home.call('GET', `${SANDBOXES}/work`)).routes[0].url);
  });

  it('is of no use to a page on another port of its host', async (t) => {
    const server = createServer((_, response) => response.end('<!doctype html><body>'));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    t.after(() => server.close().closeAllConnections());
    await assertPowerless(t, `http://127.0.0.1:${server.address().port}`);
  });

  it('is of no use under a host name that was pointed at the daemon', async (t) => {
    const origin = home.url.replace('127.0.0.1', REBOUND);
    const page = await assertPowerless(t, `${origin}/health`);
    const code = (await home.call('POST', `${OWN}/dashboard/links`)).url.split('#code=')[1];
    const status = await page.evaluate(
      async ([path, code]) =>
        (await fetch(path, { method: 'POST', headers: { authorization: `Bearer ${code}` } }))
          .status,
      [`${OWN}/dashboard/sign-in`, code],
    );
    assert.equal(status, 403);
    assert.equal((await page.goto(`${origin}/dashboard`)).status(), 403);
  });
});
