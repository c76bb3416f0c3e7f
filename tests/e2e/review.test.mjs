// diff and image commit, and the throwaway sandbox that both run in.
import assert from 'node:assert/strict';
import { before, it } from 'node:test';
import {
  OWN,
  SNAPSHOTS,
  assertError,
  assertRefused,
  describeHome,
  openFiles,
  succeeded,
  until,
} from './harness.mjs';

/** `{ path: "change differences" }`, to be compared whole. */
const summary = ({ changes }) =>
  Object.fromEntries(changes.map((it) => [it.path, [it.change, it.differences ?? []].flat().join(' ')]));

const python = (code) => `python3 -c 'import os; ${code}'`;

describeHome('diff', {}, (home) => {
  let box;
  const route = (name, query = {}) => `${OWN}/sandboxes/${name}/diff?${new URLSearchParams(query)}`;
  const diff = (query, name = box.name) => home.call('GET', route(name, query));
  const mark = async (of = box) =>
    (await home.call('POST', `${of.path}/snapshot`, { live: true })).snapshot.id;
  /** What `script` changes, as a diff against the moment before it. */
  async function effectOf(script) {
    const snapshotId = await mark();
    await box.sudo(script);
    return diff({ snapshotId });
  }
  before(async () => {
    box = await home.create({ name: 'box' });
  });

  it('finds nothing in a new sandbox, and leaves nothing behind', async () => {
    assert.deepEqual(await diff(), { changes: [], complete: true });
    assert.deepEqual((await home.call('GET', SNAPSHOTS)).snapshots, []);
    assert.deepEqual(
      home.machines().map(({ id }) => id),
      [box.session.id],
    );
  });

  it('sees every kind of change to the image, and no mere copy', async () => {
    await box.sudo(`cd /etc
      cp -p passwd /dev/shm; printf X | dd of=passwd conv=notrunc,nocreat status=none bs=1 seek=7
      touch -r /dev/shm/passwd passwd
      touch group; chmod u+w shells; chmod 4755 /usr/bin/yes; chown 7 issue; rm issue.net
      ln -sfn /nowhere os-release; rm debian_version; mkdir debian_version
      ${python('os.setxattr("profile", "user.note", b"x")')}
      mknod /opt/node c 1 3; mkfifo /opt/fifo; echo data >/var/lib/docker/file
      echo 192.0.2.1 bank.test >>hosts`);
    const found = await diff();
    assert.deepEqual(summary(found), {
      '/etc/debian_version': 'changed type',
      '/etc/hosts': 'changed content',
      '/etc/issue': 'changed owner',
      '/etc/issue.net': 'removed',
      '/etc/os-release': 'changed target',
      '/etc/passwd': 'changed content',
      '/etc/profile': 'changed xattrs',
      '/opt/fifo': 'added',
      '/opt/node': 'added',
      '/run/sandlot/data/docker/file': 'added',
      '/usr/bin/yes': 'changed mode',
    });
    assert.deepEqual(found.changes.at(-1), {
      path: '/run/sandlot/data/docker/file',
      ...{ change: 'added', type: 'file', size: 5, mode: '0644', uid: 0, gid: 0 },
    });
    assert.equal(found.complete, true);
    assert.equal(
      succeeded(await home.cli(['diff', 'box', '--path', '/usr/'])),
      'changed  mode,set-id /usr/bin/yes',
    );
  });

  it('follows renamed, swapped and emptied folders of the image', async () => {
    const names = async (folder) => (await box.sh(`cd ${folder}; find . -mindepth 1`)).split('\n');
    const all = (folder, list, change) => list.map((name) => [folder + name.slice(1), change]);
    const [skel, apt, pam] = await Promise.all(['/etc/skel', '/etc/apt', '/etc/pam.d'].map(names));
    const found = await effectOf(`cd /etc; mv skel swap; mv apt skel; mv swap apt
      rm -r pam.d; mkdir pam.d; mv default there; mv there default`);
    assert.deepEqual(
      summary(found),
      Object.fromEntries([
        ...all('/etc/skel', skel, 'removed'),
        ...all('/etc/skel', apt, 'added'),
        ...all('/etc/apt', apt, 'removed'),
        ...all('/etc/apt', skel, 'added'),
        ...all('/etc/pam.d', pam, 'removed'),
      ]),
    );
  });

  it('compares two workspaces by content, past any holes', async () => {
    await box.sudo(`mkdir /w; cd /w; echo same >same; echo aaaa >edited; echo gone >gone
      truncate -s 1T sparse hollow; touch -d @1000 edited sparse`);
    const found = await effectOf(`cd /w; echo same >same; echo aaab >edited; rm gone
      printf x | dd of=sparse bs=1 seek=900G conv=notrunc status=none; touch -d @1000 edited sparse`);
    assert.deepEqual(summary(found), {
      '/w/edited': 'changed content',
      '/w/gone': 'removed',
      '/w/sparse': 'changed content',
    });
  });

  it('spells odd names so that none hides or steers a terminal', async () => {
    const found = await effectOf(String.raw`cd /w
      touch $'a\nb' 'a\x0ab' $'\e[2K' $'cut\xe2\x82' $'\xe2\x80\xaegnp.exe' é; ln -s $'\r' link`);
    const names = String.raw`\x1b[2K a\x0ab a\\x0ab cut\xe2\x82 link é \xe2\x80\xaegnp.exe`;
    assert.deepEqual(
      found.changes.map(({ path }) => path),
      names.split(' ').map((name) => `/w/${name}`),
    );
    assert.equal(found.changes[4].target, '\\x0d');
  });

  it('goes deeper than PATH_MAX, and says where it gives up', async () => {
    const dig = (top, levels) =>
      python(`os.chdir("/w"); [(os.mkdir(n), os.chdir(n)) for n in ["${top}"] + ["d" * 200] * ${levels}]; open("end", "w")`);
    const deep = await effectOf(dig('deep', 30));
    assert.equal(deep.changes.at(-1).path, `/w/deep${`/${'d'.repeat(200)}`.repeat(30)}/end`);
    assert.equal(deep.complete, true);

    await box.sudo(dig('deeper', 50));
    const result = await home.cli(['diff', 'box', '--path', '/w/deeper']);
    assert.equal(result.status, 3);
    assert.match(result.stdout, /^unreadable +\/w\/deeper\/d/m);
    assert.match(result.stderr, /the list is incomplete/);
  });

  it("runs none of the disk's programs", async () => {
    const rigged = await home.create({ name: 'rigged' });
    const programs = ['ls', 'find', 'dash', 'bash', 'diff', 'stat', 'mount'];
    await rigged.sudo(`cd /usr/bin; printf '#!/usr/bin/sleep 1d\n' >/tmp/trap; chmod 755 /tmp/trap
      for name in ${programs.join(' ')}; do cp --remove-destination /tmp/trap $name; done
      rm /tmp/trap; echo /nowhere.so >/etc/ld.so.preload`);
    await rigged.stop();
    assert.deepEqual(
      Object.keys(summary(await diff({}, 'rigged'))),
      ['/etc/ld.so.preload', ...programs.sort().map((name) => `/usr/bin/${name}`)],
    );
    const { sandbox } = await home.get('rigged');
    assert.equal(sandbox.status, 'stopped');
    assert.deepEqual((await diff({ snapshotId: sandbox.currentSnapshotId }, 'rigged')).changes, []);
    await rigged.remove();
  });

  it('refuses what it cannot compare, and those who may not look', async () => {
    const ask = (name, query, as = home) => as.api('GET', route(name, query));
    assertError(await ask('nobody'), 404, 'not_found');
    assertError(await ask('box', { snapshotId: 'snap_x' }), 404, 'not_found');
    assertError(await ask('box', { path: 'etc' }), 400, 'bad_request', /absolute/);
    assertRefused(await home.cli(['diff', 'box', '--path', '/bin']), 1, /no folder \/bin;/);
    assertError(await ask('box', {}, await home.addProject('other')), 404, 'not_found');
    const passing = await home.create({ persistent: false });
    await passing.stop();
    assertError(await ask(passing.name), 400, 'bad_request', /has no snapshot/);
  });

  it('counts against quotas', async () => {
    const tenant = await home.addProject('small', { maxSandboxes: 1 });
    const only = await tenant.create();
    assertError(await tenant.api('GET', route(only.name)), 429, 'quota_exceeded');
    await only.stop();
    assert.equal((await tenant.call('GET', route(only.name))).complete, true);
    await (await only.resume()).remove();
  });

  it('leaves no machine when the client or the daemon goes away', async () => {
    const others = () => home.machines().filter(({ id }) => id !== box.session.id);
    /** Begins a diff and returns once its machine has been claimed. */
    async function begin() {
      const request = home.begin('GET', route('box')).on('error', () => {});
      request.end();
      const { vmm, id } = await until('it has a machine', () => others().find((it) => it.vmm));
      await until('its disk is attached', () => openFiles(vmm).some(({ path }) => /scratch/.test(path)));
      return { request, id };
    }
    const isGone = (id) => others().length === 0 && !JSON.stringify(home.traces()).includes(id);

    const first = await begin();
    first.request.destroy();
    await until('it is gone', () => isGone(first.id));

    const second = await begin();
    await home.killDaemon();
    await home.startDaemon();
    assert.ok(isGone(second.id));
    assert.equal(await box.sh('cat /w/same'), 'same');
  });
});
