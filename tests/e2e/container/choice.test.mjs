// Only the operator chooses containers, and everyone can see what a sandbox got.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { OWN, SANDBOXES, assertError, assertRefused, ownHome, succeeded } from '../harness.mjs';
import { describeContainers } from './containers.mjs';

// It needs no account.
const UNUSED_UID = 61234;
// Every kernel gives it this number.
const FIRST_USER_NAMESPACE = 'user:[4026531837]';

/** Asserts what the API says of a sandbox, and that its kernel bears that out. */
async function assertIs(box, isolation) {
  const { sandbox, session } = await box.home.get(box.name);
  assert.deepEqual([sandbox.isolation, session.isolation], [isolation, isolation]);
  const isContainer = isolation === 'container';
  assert.equal(session.engine === 'container', isContainer);
  const ownsKernel = (await box.sh('readlink /proc/self/ns/user')) === FIRST_USER_NAMESPACE;
  assert.equal(ownsKernel, !isContainer);
}

const findings = async (home, name) =>
  JSON.parse((await home.cli(['doctor', '--json'])).stdout)
    .checks.filter((check) => check.name === name)
    .map(({ status, finding }) => `${status}: ${finding}`);

describeContainers('a server of microVMs', { isolation: 'microvm' }, (home) => {
  const LIGHT = `${OWN}/projects/light`;
  let light, heavy;
  before(async () => {
    light = await home.addProject('light');
    heavy = await home.create({ name: 'heavy' });
  });

  it('lets no request for a sandbox lower its isolation', async () => {
    const requests = [
      ['POST', '/v3/sandboxes'],
      ['PATCH', `${SANDBOXES}/heavy`],
      ['POST', `${SANDBOXES}/heavy/fork`],
    ];
    for (const request of requests) {
      const reply = await home.admin.api(...request, { isolation: 'container' });
      assertError(reply, 400, 'bad_request', /unknown field "isolation"/);
    }
    await assertIs(heavy, 'microvm');
  });

  it("lets only an admin's token give containers to a project", async () => {
    const wish = { isolation: 'container' };
    assertError(await light.api('PATCH', LIGHT, wish), 403, 'forbidden');
    const own = await light.api('POST', `${OWN}/projects`, { name: 'own', ...wish });
    assertError(own, 403, 'forbidden');
    const unknown = await home.admin.api('PATCH', LIGHT, { isolation: 'chroot' });
    assertError(unknown, 400, 'bad_request', /microvm or container/);
    assert.equal((await light.call('GET', LIGHT)).project.isolation, undefined);

    succeeded(await home.cli(['project', 'set', 'light', '--isolation', 'container']));
    assert.equal((await light.call('GET', LIGHT)).project.isolation, 'container');
    await assertIs(await light.create({ name: 'feather' }), 'container');
    assert.equal((await home.call('GET', `${OWN}/status`)).isolation, 'microvm');
  });

  it('shows each kind in ls, project ls and doctor', async () => {
    const printed = async (...args) => succeeded(await home.cli(args));
    assert.match(await printed('ls'), /ISOLATION\n+heavy .* microvm$/);
    const theirs = await home.cli(['ls', '--project', 'light']);
    assert.match(succeeded(theirs), /ISOLATION\n+feather .* container$/);
    assert.match(await printed('project', 'ls'), /^light .* container$/m);
    assert.match(`${await findings(home, 'isolation')}`, /^ok: microvm/);
    assert.deepEqual(await findings(home, 'project'), ['warning: light has isolation = container']);
    assert.deepEqual(await findings(home, 'sandboxes'), [
      'ok: 1 running as microvm: heavy',
      'warning: 1 running as container: feather',
    ]);
  });

  it("gives the next session the server's kind, once the project's is taken back", async () => {
    const box = await light.get('feather');
    await home.admin.call('PATCH', LIGHT, { isolation: null });
    await assertIs(box, 'container');
    await box.stop();
    await box.resume();
    await assertIs(box, 'microvm');
  });

  it('says that containers need root, if it is not', async (t) => {
    const NEEDS_ROOT = /isolation = container needs a daemon that runs as root/;
    const user = await ownHome(t, { isolation: 'microvm' });
    // It starts no machine, so an empty cache will do.
    user.env.SANDLOT_CACHE = join(user.dir, 'cache');
    user.configure({ engine: 'qemu-emulated', 'default-image': 'absent:1' });
    await user.handTo(UNUSED_UID);
    assert.match(`${await findings(user, 'isolation')}`, NEEDS_ROOT);
    await user.startDaemon();
    const added = await user.cli(['project', 'create', 'light', '--isolation', 'container']);
    assertRefused(added, 1, NEEDS_ROOT);
    await user.shutdown();

    const env = { SANDLOT_ISOLATION: 'container' };
    for (const verb of ['serve', 'env', 'doctor']) {
      const { status, stdout, stderr } = await user.cli([verb], { env });
      assert.match(stdout + stderr, NEEDS_ROOT, verb);
      assert.equal(status, 1, verb);
    }
  });
});

describeContainers('a server of containers', {}, (home) => {
  it('says so, and what that risks', async () => {
    const { isolation, engine } = await home.call('GET', `${OWN}/status`);
    assert.deepEqual([isolation, engine], ['container', 'container']);
    await assertIs(await home.create(), 'container');
    const RISK = /container: containers share the host's kernel/;
    assert.match(`${await findings(home, 'isolation')}`, new RegExp(`^warning: ${RISK.source}`));
    assert.match(fs.readFileSync(join(home.state, 'daemon.log'), 'utf8'), RISK);
  });

  it('gives microVMs to a project that is set to them, which cannot undo that', async () => {
    const wary = await home.addProject('wary', { isolation: 'microvm' });
    await assertIs(await wary.create(), 'microvm');
    const undone = await wary.api('PATCH', `${OWN}/projects/wary`, { isolation: null });
    assertError(undone, 403, 'forbidden');
  });

  it("starts none whose ids could be a jail's", async () => {
    const JAILS = 1879048192;
    await home.restart({ 'jail-uid-base': JAILS, 'container-uid-base': JAILS - 2 ** 29 + 1 });
    assertError(await home.api('POST', '/v3/sandboxes', {}), 500, 'internal', /overlap/);
    await home.restart({ 'container-uid-base': JAILS - 2 ** 29 });
    await assertIs(await home.create(), 'container');
  });
});
