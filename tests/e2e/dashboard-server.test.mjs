// The dashboard's sign-in, and its pages for projects and the server.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { describeDashboard, linkFromCli } from './dashboard.mjs';
import { DRIVES, OWN, SANDBOXES, SLOW, assertError } from './harness.mjs';
import { Puppet, freeAddress, useImageCache } from './registries.mjs';
import { SAMPLE } from './sample-image.mjs';

describeDashboard('the dashboard, for a server', {}, (home, { visit, enter, resume }) => {
  const secretOf = ({ page }) => page.evaluate(() => localStorage.getItem('sandlot.signIn'));
  const focused = ({ page }) => page.evaluate(() => document.activeElement.textContent);

  /** An approval lasts only while its asker waits. `outcome` gives its last status. */
  async function ask(wish) {
    const { approval } = await home.call('POST', `${OWN}/approvals`, { sandbox: 'work', ...wish });
    const path = `${OWN}/approvals/${approval.id}`;
    return {
      path,
      outcome: home.call('GET', `${path}?wait=true`).then((it) => it.approval.status),
    };
  }

  it('signs in with a link, once, and signs out', async (t) => {
    const [user, other] = [await visit(t), await visit(t)];
    await user.page.goto(`${home.url}/dashboard`);
    await user.sees('You are signed out');

    const link = await linkFromCli(home);
    await user.page.goto(link);
    await user.sees('No sandboxes yet');
    assert.doesNotMatch(user.page.url(), /code/);
    assert.deepEqual(await user.context.cookies(), []);
    await other.page.goto(link);
    await other.sees('This link was used already');
    assert.equal(await secretOf(other), null);

    await user.page.reload();
    await user.sees('No sandboxes yet');
    const secret = await secretOf(user);
    await user.press('Sign out', user.page);
    await user.sees('You are signed out');
    assertError(await home.as(secret).api('GET', SANDBOXES), 401, 'forbidden');
  });

  it('leads a browser to itself from / and /dashboard/, and no program', async (t) => {
    for (const path of ['/', '/dashboard/']) {
      const user = await visit(t);
      await user.page.goto((await linkFromCli(home)).replace('/dashboard', path));
      await user.sees('No sandboxes yet');
      assert.equal(new URL(user.page.url()).pathname, '/dashboard');
      assertError(await home.as(null).api('GET', path), 401, 'forbidden');
    }
  });

  it('creates, pages, forks and deletes drives, by the keyboard too', async (t) => {
    const user = await resume(t);
    const { keyboard } = user.page;
    await keyboard.type('gd');
    await user.sees('No drives yet');
    await keyboard.press('c');
    await keyboard.type('oldest\n');
    await user.row('oldest').waitFor();
    // Only a drive that was written can be forked.
    await (await home.create({ mounts: { '/data': { drive: 'oldest' } } })).remove();
    for (let i = 0; i < 25; i++) await home.api('POST', `${DRIVES}/more-${i}`, {});
    await user.row('oldest').waitFor({ state: 'detached' });
    await keyboard.press(']');
    await user.row('oldest').waitFor();
    await keyboard.press('j');
    assert.equal(await focused(user), 'Fork');
    await keyboard.press('Enter');
    await user.complete('Fork', { Name: 'twin' });

    await keyboard.type('/tw');
    await user.press('Delete', user.row('twin'));
    await user.dialog.waitFor();
    assert.equal(await focused(user), 'Cancel');
    await user.complete('Delete');
    await user.sees('No drive matches');
    assertError(await home.api('GET', `${DRIVES}/twin`), 404, 'not_found');
  });

  it('has a light and a dark theme, and remembers a choice', async (t) => {
    const user = await enter(t, home, { colorScheme: 'dark' });
    const red = () =>
      user.page.evaluate(() => +getComputedStyle(document.body).backgroundColor.match(/\d+/));
    assert.ok((await red()) < 50);
    await user.page.keyboard.press('t');
    await user.page.reload();
    await user.sees('No sandboxes yet');
    assert.ok((await red()) > 200);
  });

  it('switches between the projects that the token reaches', async (t) => {
    const tenant = await home.addProject('other');
    await tenant.api('POST', `${DRIVES}/theirs`, {});
    const admin = await enter(t, home.admin);
    await admin.go('default/drives');
    await admin.row('more-24').waitFor();
    await admin.page.getByLabel('Project').selectOption('other');
    await admin.row('theirs').waitFor();
    assert.equal(await admin.row('').count(), 1);

    const user = await enter(t, tenant);
    assert.deepEqual(await user.page.getByLabel('Project').locator('option').allTextContents(), [
      'other',
    ]);
    await user.go('default/drives');
    await user.sees('There is no such page');
    await user.go('other/tokens');
    await user.sees('Only an admin manages tokens');
  });

  it('makes a token, whose sign-in ends when it is revoked', async (t) => {
    const admin = await enter(t, home.admin);
    await admin.go('default/tokens');
    await admin.press('New token');
    await admin.complete('Create', { Name: 'viewer', Kind: 'Read only' });
    const holder = home.as(await admin.dialog.locator('.snippet').textContent());
    await admin.press('Close', admin.dialog);
    const { token } = await holder.call('GET', `${OWN}/status`);
    assert.deepEqual([token.name, token.kind, token.project], ['viewer', 'read', 'default']);

    const viewer = await enter(t, holder);
    await admin.press('Revoke', admin.row('viewer'));
    await admin.complete('Revoke');
    await viewer.sees('Your sign-in has ended');

    await admin.press('New token');
    await admin.complete('Create', { Name: 'scraper', Kind: 'Metrics only', Expires: 'Never' });
    await admin.sees('metrics', admin.row('scraper'));
  });

  it('lists images, and says why a pull failed', async (t) => {
    await home.create({ name: 'work' });
    const user = await resume(t);
    await user.go('default/images');
    for (const { name } of (await home.call('GET', `${OWN}/images`)).images) await user.sees(name);
    await user.press('Pull an image');
    await user.submit('Pull', { Reference: 'Not A Reference' });
    await user.sees(/reference/i, user.dialog.getByRole('alert'));
  });

  it('shows approvals on every page, whole, and answers them', async (t) => {
    const user = await resume(t);
    await user.go('default/usage');
    const long = `${'x'.repeat(5000)}END`;
    const sly = await ask({
      command: 'sh',
      args: ['-c', "ls\u202e 'a b'\nrm $x\u200b", "it's", long],
      env: { PATH: '/tmp\u00a0' },
      stdin: '<b>input</b>',
      sudo: true,
    });
    const plain = await ask({ command: 'LANG=C/x', args: ['uname'] });
    await user.sees('2 commands wait for approval');
    assert.match(await user.page.title(), /^\(2\)/);
    await user.page.getByRole('link', { name: 'Review' }).click();

    const card = user.row('END');
    await user.sees('Runs as root', card);
    assert.deepEqual(await card.locator('pre').allTextContents(), [
      `sh -c 'ls‹U+202E› '\\''a b'\\''↵\nrm $x‹U+200B›' "it's" ${long}`,
      "PATH='/tmp‹U+00A0›'",
      '<b>input</b>',
    ]);
    await user.sees("'LANG=C/x' uname");
    const placeOf = () => user.row('uname').evaluate((it) => it.offsetTop);
    const place = await placeOf();
    await user.press('Deny', card);
    assert.equal(await sly.outcome, 'denied');
    await user.sees('denied', card);
    assert.equal(await placeOf(), place);
    await user.press('Approve');
    assert.equal(await plain.outcome, 'approved');
  });

  it('offers a read-only token nothing that would be refused', async (t) => {
    const reader = await home.issue({ name: 'reader', kind: 'read' });
    const box = await home.get('work');
    await box.sh('echo seen >file');
    await home.call('POST', `${box.path}/snapshot`, { live: true });
    const asked = await ask({ command: 'true' });
    const user = await enter(t, reader);
    const changes =
      /^(New|Stop|Fork|Delete|Run|Upload|Publish|Save|Roll|Diff|Approve|Pull|Open|Add)/;
    for (const [place, text] of Object.entries({
      sandboxes: 'work',
      'sandboxes/work': 'This session',
      'sandboxes/work/commands': 'echo seen',
      'sandboxes/work/terminal': 'Your token is read-only',
      'sandboxes/work/files': 'Modified',
      'sandboxes/work/ports': 'No published ports',
      'sandboxes/work/network': 'No traffic yet',
      'sandboxes/work/snapshots': 'while running',
      drives: 'more-24',
      approvals: 'cannot answer',
      tokens: 'Only an admin',
    })) {
      await user.go(`default/${place}`);
      await user.sees(text, user.main);
      assert.equal(await user.main.getByRole('button', { name: changes }).count(), 0, place);
    }
    const { events } = await reader.call('GET', `${OWN}/audit?limit=1000`);
    const refusals = events.filter(({ action }) => action === 'refused');
    assert.deepEqual(refusals, []);
    await home.call('DELETE', asked.path);
    assert.equal(await asked.outcome, 'withdrawn');
  });

  it('says when the daemon is away, goes on after it, and warns of a low disk', async (t) => {
    home.env.SANDLOT_LISTEN = await freeAddress();
    await home.restart();
    const user = await enter(t);
    await user.go('default/drives');
    await user.row('more-24').waitFor();

    await user.context.setOffline(true);
    await user.sees('The daemon does not answer');
    await user.sees('more-24');
    await home.api('POST', `${DRIVES}/meanwhile`, {});
    await user.context.setOffline(false);
    await user.row('meanwhile').waitFor();
    await user.page.getByText('does not answer').waitFor({ state: 'detached' });

    await home.restart({ 'disk-warning': '1000000G' });
    await user.sees('Your sign-in has ended');
    await (await user.context.newPage()).goto(await linkFromCli(home));
    await user.row('meanwhile').waitFor();
    await user.sees("The host's disk is nearly full");
  });

  it('pulls an image, starts a sandbox from it, and deletes it', SLOW, async (t) => {
    useImageCache(home);
    await home.restart({ 'disk-warning': undefined });
    const name = `${(await new Puppet(SAMPLE).start(t)).host}/app`;
    const user = await enter(t, home.admin);
    await user.go('default/images');
    await user.press('Pull an image');
    await user.complete('Pull', { Reference: name });
    await user.press('New sandbox', user.row(name));
    await user.complete('Create', { Name: 'pulled' });
    assert.equal((await (await home.get('pulled')).run(['cat', '/data/twin'])).stdout, 'twins');

    await user.go('default/images');
    await user.press('Delete', user.row(name));
    await user.complete('Delete');
    await user.row(name).waitFor({ state: 'detached' });
  });
});
