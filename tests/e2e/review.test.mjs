// diff and image commit, and the throwaway sandbox that both run in.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import {
  IN_CONTAINERS,
  OWN,
  SLOW,
  SNAPSHOTS,
  assertError,
  assertRefused,
  describeHome,
  succeeded,
  until,
} from './harness.mjs';
import { busyboxEntries, dockerArchive, file, folder, hardLink, makeImage } from './images.mjs';

/** `{ path: "change differences" }`, to be compared whole. */
const summary = ({ changes }) =>
  Object.fromEntries(
    changes.map(({ path, change, differences = [] }) => [path, [change, ...differences].join(' ')]),
  );

// Root in a container can make no device, so there it is a pipe.
const makeNode = (args) => (IN_CONTAINERS ? `mkfifo ${args.split(' ')[0]}` : `mknod ${args}`);
const HIGH_UID = IN_CONTAINERS ? 65535 : 70000;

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
    // Only a microVM keeps Docker's folder beside its root.
    const [dataFile, shown] = IN_CONTAINERS
      ? ['/var/lib/file', '/var/lib/file']
      : ['/var/lib/docker/file', '/run/sandlot/data/docker/file'];
    await box.sudo(`cd /etc
      cp -p passwd /dev/shm; printf X | dd of=passwd conv=notrunc,nocreat status=none bs=1 seek=7
      touch -r /dev/shm/passwd passwd
      touch group; chmod u+w shells; chmod 4755 /usr/bin/yes; chown 7 issue; rm issue.net
      ln -sfn /nowhere os-release; rm debian_version; mkdir debian_version
      ${python('os.setxattr("profile", "user.note", b"x")')}
      ${makeNode('/opt/node c 1 3')}; mkfifo /opt/fifo; echo data >${dataFile}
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
      [shown]: 'added',
      '/usr/bin/yes': 'changed mode',
    });
    assert.deepEqual(found.changes.at(-1), {
      path: shown,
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
      printf x | dd of=sparse bs=1 seek=900G conv=notrunc status=none
      touch -d @1000 edited sparse`);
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
      python(`os.chdir("/w")
for name in ["${top}"] + ["d" * 200] * ${levels}: os.mkdir(name); os.chdir(name)
open("end", "w")`);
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
    await only.resume();
    await only.remove();
  });

  it('leaves no machine when the client or the daemon goes away', async () => {
    await box.sudo('truncate -s 1T /w/endless');
    const snapshotId = await mark();
    const others = () => home.machines().filter(({ id }) => id !== box.session.id);
    const isGone = (id) => others().length === 0 && !JSON.stringify(home.traces()).includes(id);
    /** A commit, since that says when it is under way, and cannot finish. */
    async function begin() {
      const client = home.spawn(['image', 'commit', snapshotId, 'never:1']);
      await client.says(/reading/, 'stderr');
      return { client, id: others()[0].id };
    }

    const left = await begin();
    left.client.child.kill('SIGKILL');
    await until('it is gone', () => isGone(left.id));

    const orphaned = await begin();
    await home.killDaemon();
    await home.startDaemon();
    assert.ok(isGone(orphaned.id));
    assert.equal(await box.sh('cat /w/same'), 'same');

    const cutShort = await begin();
    await home.shutdown();
    assert.ok(isGone(cutShort.id));
    assert.equal((await cutShort.client.done).status, 1);
    await home.startDaemon();
  });
});

describeHome('image commit', { 'image-size-limit': '16M' }, (home) => {
  const cli = async (line) => succeeded(await home.cli(line.split(' ')));
  const root = async (box, script) =>
    succeeded(await box.run(['sh', '-ec', script], { sudo: true }));
  const idOf = async (wanted) =>
    JSON.parse(await cli('image ls --json')).find(({ name }) => name === wanted)?.id;
  const DESCRIBE = `find /app /bin | sort | xargs stat -c '%N %F %a %u:%g %Y %t,%T'
    find /app -type f | sort | xargs sha256sum; find /app -type f -links +1 | sort`;
  let source, snapshot, expected;
  before(async () => {
    const entries = [
      ...busyboxEntries(),
      folder('app', { uid: 5, gid: 6 }),
      file('app/noted', 'x', { xattrs: { 'user.note': 'kept' } }),
      ...['gone', 'twin', 'old/inside'].map((name) => file(`app/${name}`, name)),
      hardLink('app/twin2', 'app/twin'),
      hardLink('app/twin3', 'app/twin'),
    ];
    const image = makeImage([entries], { Env: ['FROM=image'], User: '5:6', WorkingDir: '/app' });
    const input = dockerArchive({ 'small:1': image });
    succeeded(await home.cli(['image', 'import', '-', 'small:1'], { input }));
    source = await home.create({ name: 'source', image: 'small:1' });
    await root(
      source,
      `rm gone; mv old new; echo more >>twin; echo a >one; ln one two; touch .wh.one
      head -c 1000001 /dev/urandom >large; chown ${HIGH_UID}:8 large; chmod 4750 large
      ${makeNode('node c 1 300')}; mkfifo fifo; ln -s /no/where link; touch -d @1000 one; rm /bin/vi
      ${IN_CONTAINERS ? '' : 'echo secret >/var/lib/docker/data'}
      echo 192.0.2.1 mine.test >>/etc/hosts
      cd /etc/ssl/certs; echo '# ours' >>ca-certificates.crt
      ln -s /usr/local/share/ca-certificates/vercel-proxy-ca.crt vercel-proxy-ca.pem`,
    );
    expected = await root(source, DESCRIBE);
    snapshot = await cli('snapshot source --live');
  });

  it("keeps the files and the config, but not the sandbox's identity", async () => {
    const result = await home.cli(['image', 'commit', snapshot, 'made:1']);
    assert.match(succeeded(result), /made@sha256:\w{64}$/);
    assert.match(result.stderr, /^sandlot: reading/m);
    const made = await home.create({ image: 'made:1' });
    assert.equal(await root(made, DESCRIBE), expected);
    const config = await made.run(['sh', '-c', 'echo $FROM $PWD $(id -u)']);
    assert.equal(succeeded(config), 'image /app 5');

    const image = join(home.state, `images/${await idOf('made:1')}.sqfs`);
    const read = (...args) => execFileSync('rdsquashfs', [...args, image], { encoding: 'utf8' });
    assert.match(read('--xattr', '/app/noted'), /user.note=kept/);
    assert.doesNotMatch(read('--describe'), /proxy-ca|etc\/(host|machine-id|resolv)|docker/);
    const authority = await root(source, 'sed -n 2p /usr/local/share/ca-certificates/*ca.crt');
    const bundle = (box) => root(box, 'cat /etc/ssl/certs/ca-certificates.crt');
    assert.ok((await bundle(source)).includes(authority));
    assert.ok(!(await bundle(made)).includes(authority));
    assert.match(await bundle(made), /END CERTIFICATE[^]*# ours/);
    await made.remove();
  });

  it('refuses a snapshot that is too large, or is not ours', async () => {
    const commit = (as, snapshotId, name = 'no:1') =>
      as.api('POST', `${OWN}/images/commit`, { snapshotId, name });
    assertError(await commit(await home.addProject('other'), snapshot), 404, 'not_found');
    assertError(await commit(home, snapshot, 'Not a name'), 400, 'bad_request');
    assertRefused(await home.cli(['image', 'commit', 'source', 'no:1']), 1, /source is running/);
    const unlike = await home.create({ image: 'made:1' });
    assertRefused(await home.cli(['diff', unlike.name, snapshot]), 1, /another image/);
    await unlike.remove();

    await root(source, 'truncate -s 1G hole');
    await source.stop();
    const large = await home.cli(['image', 'commit', '--silent', 'source', 'no:1']);
    assertRefused(large, 1, /image-size-limit/);
    assert.equal(await idOf('no:1'), undefined);
    assert.equal(home.machines().length, 0);
  });

  it('exports to a file or a pipe, and imports from either', async () => {
    const { bytes } = JSON.parse(await cli(`export ${snapshot} saved --json`));
    assert.equal(statSync(join(home.dir, 'saved')).size, bytes);
    await cli('image rm made:1 small:1');
    assert.equal(await idOf('small:1'), undefined);
    const piped = succeeded(await home.shell(`sandlot export ${snapshot} | sandlot import`));
    const restore = (snapshotId) => home.create({ source: { type: 'snapshot', snapshotId } });
    await home.moveToMicroVms(() => restore(piped));
    for (const snapshotId of [piped, await cli('import saved')]) {
      const copy = await restore(snapshotId);
      assert.equal(await root(copy, DESCRIBE), expected);
    }
    assertRefused(await home.cli(['import', 'missing']), 1, /read missing: No such file/);
  });
});

describeHome('image commit, of the default image', {}, (home) => {
  it('keeps its programs working', SLOW, async () => {
    const box = await home.create({ name: 'large' });
    await box.sudo('echo kept >/opt/note; update-ca-certificates');
    const authority = await box.sh('sed -n 2p /usr/local/share/ca-certificates/*proxy-ca.crt');
    await box.stop();
    succeeded(await home.cli(['image', 'commit', 'large', 'large:1'], { timeout: 3.6e6 }));
    const made = await home.create({ image: 'large:1' });
    assert.equal(await made.sh(`sudo ${python('print(open("/opt/note").read())')}`), 'kept');
    const search = await made.run(['grep', '-RlF', '--', authority, '/etc/ssl'], { sudo: true });
    assert.deepEqual([search.status, search.stdout], [1, '']);
  });
});
