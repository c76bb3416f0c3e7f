// The dashboard's pages for sandboxes, used as a person would.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { before, it } from 'node:test';
import { describeDashboard } from './dashboard.mjs';
import { IDLE, IN_CONTAINERS, OWN, SANDBOXES, SLOW, SNAPSHOTS, until } from './harness.mjs';

describeDashboard('the dashboard, for sandboxes', {}, (home, { enter, resume }) => {
  const stored = async (name) => (await home.get(name)).sandbox;
  let box, user;
  before(async () => (box = await home.create({ name: 'work', tags: { team: 'red' } })));

  it('creates, stops, resumes, forks and deletes', async (t) => {
    user = await resume(t);
    await user.press('New sandbox');
    await user.submit('Create', { Name: 'work' });
    await user.sees(/work/, user.dialog.getByRole('alert'));
    const wish = { Name: 'made', Tags: 'a:b\nc: d e', Network: 'Deny all', Published: '80, 81' };
    await user.complete('Create', wish);
    await user.sees(IN_CONTAINERS ? "Shares the host's kernel" : 'Has its own kernel', user.main);
    const made = await home.get('made');
    assert.deepEqual(made.sandbox.tags, { a: 'b', c: 'd e' });
    assert.deepEqual(made.sandbox.networkPolicy, { mode: 'deny-all' });

    await made.sh('echo kept >note');
    await user.press('Fork');
    await user.complete('Fork', { Name: 'copy' });
    assert.equal(await (await home.get('copy')).sh('cat note'), 'kept');

    await user.go('default/sandboxes');
    await user.press('Stop', user.row('made'));
    await user.sees('stopped', user.row('made'));
    await user.press('Resume', user.row('made'));
    await user.sees('running', user.row('made'));
    assert.notEqual((await stored('made')).currentSessionId, made.session.id);

    await user.press('Delete', user.row('copy'));
    await user.complete('Delete');
    await user.row('copy').waitFor({ state: 'detached' });
    assert.deepEqual(await home.names(), ['made', 'work']);
  });

  it('follows a status, searches, and never resumes by looking', async (t) => {
    user = await resume(t);
    const made = await home.get('made');
    await user.sees('running', user.row('made'));
    await made.stop();
    await user.sees('stopped', user.row('made'));

    for (const [search, shown, gone] of [
      ['ma', 'made', 'work'],
      ['team:red', 'work', 'made'],
    ]) {
      await user.main.getByRole('searchbox').fill(search);
      await user.row(gone).waitFor({ state: 'detached' });
      await user.row(shown).waitFor();
    }
    await user.page.reload();
    assert.equal(await user.main.getByRole('searchbox').inputValue(), 'team:red');

    for (const [tab, text] of Object.entries({
      '': 'Last session',
      '/commands': 'No commands in this session',
      '/terminal': 'A shell needs it running',
      '/files': 'Its files are read through it',
      '/ports': 'only while the sandbox runs',
      '/network': 'No traffic yet',
      '/snapshots': 'current of made',
      '/sessions': 'On request',
    })) {
      await user.go(`default/sandboxes/made${tab}`);
      await user.sees(text);
    }
    const { status, currentSessionId } = await stored('made');
    assert.deepEqual([status, currentSessionId], ['stopped', made.session.id]);

    await user.row('On request').last().getByRole('link').click();
    await user.row('echo kept').waitFor();
    await made.remove();
    await user.sees('There is no such sandbox');
  });

  it('charts what a sandbox uses, and extends its session', async (t) => {
    user = await resume(t);
    const busy = await box.start(['sh', '-c', 'while :; do :; done']);
    await user.go('default/sandboxes/work');
    const reading = (title) => user.page.locator('.chart', { hasText: title }).locator('.reading');
    await user.sees(/^[1-9][\d.]*%$/, reading('CPU'));
    await busy.kill(9);
    // Not every host lets it be measured.
    const { samples } = await home.call('GET', `${OWN}/sandboxes/work/stats`);
    const memory = samples.some((it) => it.memoryBytes) ? /^[1-9][\d.]* [KMG]iB$/ : '–';
    await user.sees(memory, reading('Memory'));
    await user.sees(/B\/s$/, reading('Network'));

    const { expiresAt } = await stored('work');
    await user.press('Add 30 min');
    await until('it lasts longer', async () => (await stored('work')).expiresAt > expiresAt);
  });

  it('runs a command, shows its output as it comes, and ends it', async (t) => {
    user = await resume(t);
    await user.go('default/sandboxes/work/commands');
    const waits = 'until [ -e /tmp/go ]; do sleep 0.1; done';
    await user.main
      .getByLabel('Command')
      .fill(`echo one-$((1+1)); ${waits}; echo two >&2; ${IDLE}`);
    await user.page.keyboard.press('Enter');
    const output = user.page.getByRole('log');
    await user.sees('one-2', output);
    assert.doesNotMatch(await output.textContent(), /two/);
    await box.sh('touch /tmp/go');
    await user.sees('two', output.locator('.stderr'));
    await user.press('Terminate');
    await user.sees('exit 143', user.row('one-'));
  });

  it('keeps only the end of a huge output', async (t) => {
    user = await resume(t);
    const { id } = await box.start(['seq', '1000000']);
    await user.go(`default/sandboxes/work/commands?command=${id}`);
    const output = user.page.getByRole('log');
    await user.sees(/999999\s1000000/, output);
    await user.sees('The first 6,688,896 characters are left out', output);
    assert.equal((await output.locator('pre').textContent()).length, 200_000);
  });

  it('has a terminal that resizes, outlasts a change of tab, and can be left', async (t) => {
    user = await resume(t);
    await user.openShell('work');
    await user.type('kept=é$((6*7)); echo first $(stty size).');
    const [, rows, columns] = await user.untilScreen(/first\s(\d+)\s(\d+)\./);
    const lines = user.page.locator('.xterm-rows > div');
    assert.equal(await lines.count(), Number(rows));
    const room = await user.page.locator('.screen').evaluate((it) => it.clientWidth);
    const spare = room - (await lines.first().evaluate((it) => it.offsetWidth));
    assert.ok(spare >= 0 && spare < 40, `${spare} px are unused`);

    await user.page.setViewportSize({ width: 1000, height: 900 });
    await user.type(`while [ "$(stty size)" = '${rows} ${columns}' ]; do sleep 0.1; done`);
    await user.type('echo then $(stty size).');
    const [, taller, narrower] = await user.untilScreen(/then\s(\d+)\s(\d+)\./);
    assert.ok(+taller > +rows && +narrower < +columns, `${taller} by ${narrower}`);

    await user.page.keyboard.press('Control+Backquote');
    await user.page.keyboard.press('1');
    await user.sees('This session');
    await user.page.keyboard.press('3');
    await user.page.locator('.screen').click();
    await user.type('echo $kept; exit 3');
    await user.untilScreen(/é42/);
    await user.sees('The shell exited with 3.');
  });

  it('browses, shows, downloads and uploads files', async (t) => {
    user = await resume(t);
    await box.sh(`mkdir -p 'a dir/many'; cd 'a dir'; echo hello >'100% é.txt'; ln -s many link
      printf '\\0\\1' >blob; cd many; seq -w 150 | xargs touch`);
    await user.go('default/sandboxes/work/files');
    const follow = (name) => user.main.getByRole('link', { name, exact: true }).click();
    await follow('a dir');
    await follow('100% é.txt');
    await user.sees('hello', user.page.locator('.preview'));
    await user.page.goBack();
    await follow('blob');
    await user.sees('This file is not text');
    const [saved] = await Promise.all([user.page.waitForEvent('download'), user.press('Download')]);
    assert.deepEqual([...readFileSync(await saved.path())], [0, 1]);
    await follow('a dir');

    const name = `${'long é '.repeat(20)}.bin`;
    const send = (text) =>
      user.page.setInputFiles('[type=file]', { name, mimeType: 'a/b', buffer: Buffer.from(text) });
    await user.row('blob').waitFor();
    await send('first');
    await user.row(name).waitFor();
    await send('second');
    await user.sees('Replace 1 file?');
    assert.equal(await box.sh(`cat 'a dir/${name}'`), 'first');
    await user.complete('Replace');
    assert.equal(await box.sh(`cat 'a dir/${name}'`), 'second');

    await box.sh(`echo unseen >'a dir/late\\'`);
    const late = { name: 'late\\', mimeType: 'a/b', buffer: Buffer.from('other') };
    await user.page.setInputFiles('[type=file]', late);
    await user.sees('already has late', user.dialog);
    await user.press('Cancel', user.dialog);
    const [tar] = await Promise.all([
      user.page.waitForEvent('download'),
      user.press('Download as tar'),
    ]);
    assert.equal(tar.suggestedFilename(), 'a dir.tar');
    const unpack = ['-xOf', await tar.path(), '--wildcards', 'late*'];
    assert.equal(`${execFileSync('tar', unpack)}`, 'unseen\n');

    await follow('link');
    await user.sees('1–100 of 150');
    await user.press('Next');
    await user.main.getByRole('link', { name: '150' }).waitFor();
  });

  it('shows decisions, and edits the policy beside them', async (t) => {
    user = await resume(t);
    const policy = async () => (await stored('work')).networkPolicy;
    const saved = () => user.page.getByText('Not saved').waitFor({ state: 'detached' });
    await user.go('default/sandboxes/work/network');
    await user.main.getByText('Deny all').click();
    await user.press('Save');
    await saved();
    assert.deepEqual(await policy(), { mode: 'deny-all' });

    await box.run(['getent', 'hosts', 'wanted.test']);
    await user.sees('denied', user.row('wanted.test'));
    await user.press('Allow wanted.test', user.row('wanted.test').first());
    await user.main.getByLabel('Denied ranges').fill('nonsense');
    await user.press('Save');
    await user.sees(/subnets\.deny/);
    assert.deepEqual(await policy(), { mode: 'deny-all' });
    await user.main.getByLabel('Denied ranges').fill('');
    await user.press('Save');
    await saved();
    assert.deepEqual((await policy()).allowedDomains, ['wanted.test']);

    const rules = { allow: { 'api.test': [{ transform: [{ headers: { 'x-key': 'k' } }] }] } };
    await user.press('JSON');
    await user.complete('Save', { Policy: JSON.stringify(rules) });
    await user.sees('api.test sets x-key');
    await user.press('JSON');
    await user.sees('api.test sets x-key', user.dialog);
    await user.submit('Save');
    await user.dialog.locator('[type=checkbox]:invalid:focus').waitFor();
    await user.submit('Save', { Policy: 'null', 'Replace it anyway': true });
    await user.sees('not a policy', user.dialog);
    await user.press('Cancel', user.dialog);
    await user.main.getByLabel('Domains').fill('api.test\nmore.test');
    await user.press('Save');
    await user.sees('api.test sets x-key', user.dialog);
    assert.equal((await policy()).injectionRules.length, 1);
    await user.complete('Replace');
    assert.deepEqual((await policy()).allowedDomains, ['api.test', 'more.test']);

    // It has reached nothing, so it needs nothing.
    await user.press('Suggest');
    await user.main.getByRole('radio', { name: 'Deny all', checked: true }).waitFor();
    await user.press('Revert');
    assert.equal(await user.main.getByLabel('Domains').inputValue(), 'api.test\nmore.test');

    await user.main.getByLabel('Domains').fill('wider.test');
    await home.call('PATCH', `${SANDBOXES}/work`, { networkPolicy: { mode: 'deny-all' } });
    await user.press('Save');
    await user.sees('changed elsewhere, to “Deny all”', user.dialog);
    await user.press('Cancel', user.dialog);
    assert.deepEqual(await policy(), { mode: 'deny-all' });
  });

  it('publishes and unpublishes a port', async (t) => {
    user = await resume(t);
    const routes = async () => (await home.call('GET', `${SANDBOXES}/work`)).routes;
    await user.go('default/sandboxes/work/ports');
    await user.press('Publish a port');
    await user.complete('Publish', { Port: '3000' });
    const [{ url }] = await routes();
    assert.equal(await user.row('3000').getByRole('link').getAttribute('href'), url);
    await user.press('Unpublish');
    await user.complete('Unpublish');
    assert.deepEqual(await routes(), []);
  });

  it('draws the snapshot tree, and compares, forks, rolls back and deletes there', async (t) => {
    user = await resume(t);
    const newest = async () => (await home.call('GET', `${SNAPSHOTS}?limit=1`)).snapshots[0];
    const rowOf = ({ id }) => user.page.locator(`[data-key="${id}"]`);
    const dotOf = async (it) => (await rowOf(it).locator('.dot').getAttribute('d')).split(' ')[0];
    await user.go('default/sandboxes/work/snapshots');
    await user.press('Take a snapshot');
    await user.sees('current of work');
    const root = await newest();
    await box.sh('echo later >later');

    await user.press('Diff', rowOf(root));
    await user.sees('added', user.row('/later'));
    await user.press('Close', user.dialog);

    await user.press('Fork', rowOf(root));
    await user.complete('Fork', { Name: 'branch' });
    assert.deepEqual((await stored('branch')).networkPolicy, { mode: 'deny-all' });
    const { snapshot: side } = await (await home.get('branch')).stop();
    await user.go('default/sandboxes/work/snapshots');
    await user.press('Roll back', rowOf(root));
    await user.complete('Roll back');
    await user.sees('current of work', rowOf(root));
    const trunk = await newest();
    await rowOf(trunk).waitFor();
    assert.deepEqual([side.parentId, trunk.parentId], [root.id, root.id]);
    assert.equal(await dotOf(trunk), await dotOf(root));
    assert.notEqual(await dotOf(side), await dotOf(root));
    await box.resume();
    assert.equal((await box.run(['test', '-e', 'later'])).status, 1);

    await user.go('default/snapshots');
    await user.sees('current of branch', rowOf(side));
    await user.press('Delete', rowOf(trunk));
    await user.complete('Delete');
    await rowOf(trunk).waitFor({ state: 'detached' });
  });

  it('shows usage, and what was done in the audit log', async (t) => {
    user = await resume(t);
    const [{ sessions }] = (await home.call('GET', `${OWN}/usage`)).usage;
    await user.go('default/usage');
    await user.row('branch').waitFor();
    assert.equal(await user.page.locator('.figure strong').first().textContent(), `${sessions}`);
    const bars = user.page.locator('.chart').first().locator('.bar');
    assert.equal(await bars.count(), 30);
    assert.ok(await bars.evaluateAll((all) => all.some((bar) => bar.height.baseVal.value > 0)));

    await user.go('default/audit');
    await user.main.getByRole('searchbox').fill('seq 1000000');
    await user.sees('command.run', user.row('seq 1000000'));
    assert.equal(await user.row('').count(), 1);
  });

  it('asks before a roll back that loses files', async (t) => {
    user = await resume(t);
    const fleeting = await home.create({ name: 'long-'.repeat(20), persistent: false });
    await home.call('POST', `${fleeting.path}/snapshot`, { live: true });
    await user.go(`default/sandboxes/${fleeting.name}/snapshots`);
    await user.press('Roll back');
    await user.complete('Roll back');
    await user.sees('will be lost', user.dialog);
    assert.equal((await stored(fleeting.name)).status, 'running');
    await user.complete('Stop');
    await fleeting.untilEnded();
  });

  it('keeps all columns in sight beside a long name', async (t) => {
    user = await resume(t);
    for (const place of ['sandboxes', 'audit']) {
      await user.go(`default/${place}`);
      await user.row('long-long').first().waitFor();
      for (const width of [420, 1440]) {
        await user.page.setViewportSize({ width, height: 900 });
        const hidden = (it) => it.scrollWidth - it.clientWidth;
        assert.equal(await user.page.locator('.table').evaluate(hidden), 0, `${place} ${width}`);
      }
    }
  });

  it('fits a narrow screen', async (t) => {
    user = await enter(t, home.admin, { viewport: { width: 360, height: 700 } });
    const tabs = ['', '/commands', '/terminal', '/files', '/network', '/snapshots', '/sessions'];
    const pages = ['sandboxes', 'snapshots', 'usage', 'audit', 'tokens'];
    for (const place of [...pages, ...tabs.map((tab) => `sandboxes/work${tab}`)]) {
      await user.go(`default/${place}`);
      await user.page.waitForFunction(() => !document.querySelector('.loading'));
      const width = await user.page.evaluate(() => document.documentElement.scrollWidth);
      assert.equal(width, 360, place);
    }
  });

  it('asks before a stop that loses files, and pages many sandboxes', SLOW, async (t) => {
    user = await resume(t);
    const fleeting = await home.create({ name: 'fleeting', persistent: false });
    await user.press('Stop', user.row('fleeting'));
    await user.sees('will be lost', user.dialog);
    await user.complete('Stop');
    await fleeting.untilEnded();

    for (let i = 0; i < 25; i++) await (await home.create({ persistent: false })).stop();
    await user.row('fleeting').waitFor({ state: 'detached' });
    await user.press('Next');
    await user.row('fleeting').waitFor();
    await user.main.getByLabel('Status').selectOption('Running');
    await user.row('fleeting').waitFor({ state: 'detached' });
    await user.row('work').waitFor();
  });
});
