// The jailed pipeline from layers and archives to SquashFS, read back by other people's tools.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { after, describe, it } from 'node:test';
import { ROOT } from '../clients/harness.mjs';
import { IS_ROOT, MIB, SCRATCH, describeHome, fixture, succeeded } from './harness.mjs';
import {
  busyboxEntries,
  compress,
  device,
  dockerArchive,
  dockerLayout,
  fifo,
  file,
  folder,
  hardLink,
  makeImage,
  makeIndex,
  ociArchive,
  ociLayout,
  opaque,
  sha256,
  symlink,
  tar,
  whiteout,
} from './images.mjs';

const DEFAULT_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';
const NET_RAW = Buffer.from('0100000200200000000000000000000000000000', 'hex');
const UNUSED_UID = 61234;
execFileSync('ninja', ['-C', join(ROOT, 'build'), 'tests/image_builder']);
const scratch = fs.mkdtempSync(join(SCRATCH, 'sandlot-images-'));
after(() => fs.rmSync(scratch, { recursive: true }));

const run = (program, args, options) =>
  execFileSync(program, args, { maxBuffer: Infinity, timeout: 600_000, ...options });

/** Returns the builder's answer, with `list()` and `read(name)` for the file that it made. */
function build(request, inputs, { uid, outputs } = {}) {
  const dir = fs.mkdtempSync(join(scratch, 'build-'));
  const limits = { limit: 64 * MIB, uidBase: 0x7000_0000 };
  const paths = [JSON.stringify({ ...limits, ...request }), ...inputs].map((bytes, i) => {
    fs.writeFileSync(join(dir, `input${i}`), bytes);
    return join(dir, `input${i}`);
  });
  let program = join(ROOT, 'build/tests/image_builder');
  if (uid) {
    fs.copyFileSync(program, (program = join(scratch, 'builder')));
    for (const path of [scratch, dir]) fs.chownSync(path, uid, uid);
  }
  const output = join(outputs ?? dir, 'root.sqfs');
  const answer = JSON.parse(run(program, [paths[0], output, ...paths.slice(1)], { uid, gid: uid }));
  for (const path of paths) fs.rmSync(path);
  assert.deepEqual(fs.readdirSync(outputs ?? dir), answer.error ? [] : ['root.sqfs']);
  return {
    ...answer,
    output,
    list() {
      assert.equal(answer.error, undefined);
      const input = run('sqfs2tar', ['--no-skip', output]);
      return JSON.parse(run('python3', [fixture('list-tar.py')], { input }));
    },
    read: (name) => run('rdsquashfs', ['--cat', name, output]).toString(),
  };
}

const fromImage = ({ config, layers }, request, options) =>
  build(
    { kind: 'layers', config: JSON.parse(config.bytes), ...request },
    layers.map(({ bytes }) => bytes),
    options,
  );
const fromArchive = (bytes, request) => build({ kind: 'archive', ...request }, [bytes]);

function assertBad({ error }, message) {
  assert.equal(error?.status, 400, error?.message);
  assert.match(error.message, message);
}

/** What list-tar.py must say of an entry that has one name. */
function listed({ type, mode = 0o644, uid = 0, gid = 0, mtime = 1_700_000_000, ...rest }) {
  const xattrs = Object.entries(rest.xattrs ?? {}).map(([key, value]) => [
    key,
    Buffer.from(value).toString('hex'),
  ]);
  const detail = { 0: () => sha256(rest.content), 2: () => rest.link };
  detail[3] = detail[4] = () => `${rest.major}:${rest.minor}`;
  const metadata = { type, mode, uid, gid, mtime, xattrs: Object.fromEntries(xattrs) };
  return { ...metadata, detail: detail[type]?.() ?? '', names: [rest.name] };
}
const listing = (entries) => Object.fromEntries(entries.map((it) => [it.name, listed(it)]));

describe('layers', () => {
  const deep = ['a', 'b', 'c'].map((letter) => letter.repeat(255));
  const varied = [
    folder('bin', { mtime: 1, xattrs: { 'user.folder': 'yes' } }),
    file('bin/su', 'su', { mode: 0o4755 }),
    file('bin/ping', 'ping', { xattrs: { 'security.capability': NET_RAW, 'user.empty': '' } }),
    file('bin/large', randomBytes(3 * MIB + 1), { mode: 0o2711, gid: 42, mtime: 4_000_000_000 }),
    file('bin/zeros', Buffer.alloc(MIB), { uid: 4_000_000_000, gid: 3_000_000 }),
    file('bin/empty', '', { mode: 0, xattrs: { 'trusted.x': randomBytes(30_000) } }),
    file('bin/ odd\n\\näme=', 'odd', { xattrs: { 'user.a b%3D': 'x\n\0y' } }),
    symlink('bin/far', `..//./${'x/'.repeat(1000)}`, { uid: 7, xattrs: { 'trusted.y': 'link' } }),
    folder('tmp', { mode: 0o1777 }),
    device('tmp/null', 'c', 1, 3, { mode: 0o666 }),
    device('tmp/disk', 'b', 4095, 1_048_575, { gid: 6 }),
    fifo('tmp/pipe', { mode: 0o600, uid: 9 }),
    ...deep.map((_, i) => folder(deep.slice(0, i + 1).join('/'))),
    file('x'.repeat(100), 'fills the field'),
  ];

  for (const compression of ['gzip', 'zstd', 'plain']) {
    it(`keeps every file and its metadata, from ${compression}`, () => {
      const layers = [varied.slice(0, 4), varied.slice(4)];
      const built = fromImage(makeImage(layers, {}, { compression }));
      assert.deepEqual(built.list(), listing(varied));
      assert.equal(fs.statSync(built.output).mode & 0o777, 0o600);
      const [step, done, total] = built.progress.at(-1);
      assert.deepEqual([step, done], ['packing', total]);
      assert.ok(total > 4 * MIB);
    });
  }

  it('works without root', { skip: !IS_ROOT && 'every case does' }, () => {
    const built = fromImage(makeImage([varied]), {}, { uid: UNUSED_UID });
    assert.deepEqual(built.list(), listing(varied));
  });

  it('applies whiteouts, and keeps hard links whose first name is gone', () => {
    const kept = [folder('d', { mode: 0o700 }), file('d/new', 'new'), file('a', 'second')];
    const first = file('a', 'first', { uid: 5, xattrs: { 'user.k': 'v' } });
    const link = symlink('l', 'a');
    const built = fromImage(
      makeImage([
        [first, hardLink('b', 'a'), file('d/old'), file('gone/deep/file'), link],
        [hardLink('c', 'a'), hardLink('z', 'b'), hardLink('m', 'l'), whiteout('gone')],
        [...kept, opaque('d'), whiteout('z')],
      ]),
    );
    const shared = { ...listed(first), names: ['b', 'c'] };
    const links = { ...listed(link), names: ['l', 'm'] };
    assert.deepEqual(built.list(), { ...listing(kept), b: shared, c: shared, l: links, m: links });
    assert.match(run('rdsquashfs', ['--stat', 'b', built.output]).toString(), /link count: 2\n/);
  });

  it('keeps many hard links apart, across folders', () => {
    const ids = [...Array(300).keys()];
    const entries = ids.flatMap((i) => [
      file(`m${i % 7}/f${i}`, `${i}`),
      hardLink(`a${i % 5}/deep/f${i}`, `m${i % 7}/f${i}`),
      hardLink(`z${i}`, `m${i % 7}/f${i}`),
    ]);
    const found = fromImage(makeImage([entries])).list();
    for (const i of ids) {
      const names = [`a${i % 5}/deep/f${i}`, `m${i % 7}/f${i}`, `z${i}`];
      assert.deepEqual(found[`z${i}`], { ...listed(file('', `${i}`)), names });
    }
  });

  it("reads GNU tar's long names and every sparse format", () => {
    const dir = fs.mkdtempSync(join(scratch, 'sparse-'));
    const name = 's'.repeat(150);
    const fd = fs.openSync(join(dir, name), 'w');
    for (let i = 1; i <= 60; i++) fs.writeSync(fd, `piece ${i}`, i * 65536);
    fs.ftruncateSync(fd, 5 * MIB);
    fs.closeSync(fd);
    fs.symlinkSync(name, join(dir, 'link'));
    const formats = ['0.0', '0.1', '1.0'].map((it) => ['--format=pax', `--sparse-version=${it}`]);
    for (const flags of [['--format=gnu'], ...formats]) {
      const layer = run('tar', ['-cS', ...flags, '-C', dir, name, 'link']);
      assert.ok(layer.length < MIB);
      const found = fromImage(makeImage([layer])).list();
      assert.deepEqual(Object.keys(found), ['link', name]);
      assert.equal(found[name].detail, sha256(fs.readFileSync(join(dir, name))));
      assert.equal(found.link.detail, name);
      assertBad(fromImage(makeImage([layer]), { limit: 2 * MIB }), /image-size-limit, 2 MiB/);
    }
  });

  it('disarms what overlayfs would act on, and drops what SquashFS cannot hold', () => {
    const xattrs = { 'trusted.overlay.opaque': 'y', 'system.posix_acl_access': 'acl' };
    const layer = [folder('d', { xattrs, pax: { mtime: '12.75' } }), device('w', 'c', 0, 0)];
    assert.deepEqual(
      fromImage(makeImage([layer])).list(),
      listing([folder('d', { mtime: 12, xattrs: { 'trusted.overlay.overlay.opaque': 'y' } })]),
    );
  });

  it('takes no layers, and as many as are allowed', () => {
    assert.deepEqual(fromImage(makeImage([])).list(), {});
    const files = [...Array(256).keys()].map((i) => file(`f${i}`, `${i}`));
    assert.deepEqual(fromImage(makeImage(files.map((it) => [it]))).list(), listing(files));
  });

  it('refuses a bad image, and leaves nothing behind', () => {
    const image = makeImage([[file('a')], [file('b')]]);
    image.layers.reverse();
    assertBad(fromImage(image), /^layer 1 \(\w{12}\): .* not its diff_id/);
    const bomb = makeImage([[], [file('bomb', Buffer.alloc(9 * MIB))]]);
    assertBad(fromImage(bomb, { limit: 8 * MIB }), /^layer 2 .*bomb: .*image-size-limit/);
    assertBad(fromImage(makeImage([], {}, { architecture: 'arm64' })), /linux\/arm64/);
    const owners = [...Array(33_000).keys()].map((i) =>
      file(`${i % 100}/${i}`, '', { uid: 2 * i, gid: 2 * i + 1 }),
    );
    assertBad(fromImage(makeImage([owners])), /more than 65535 user and group ids/);
  });

  it('says so when the disk is full, for either program', (t) => {
    const outputs = fs.mkdtempSync(join(scratch, 'small-'));
    run('mount', ['-t', 'tmpfs', '-o', 'size=16m', 'tmpfs', outputs]);
    t.after(() => run('umount', [outputs]));
    for (const [count, culprit] of [
      [180, /scratch file: No space left/],
      [160, /^pack the image: .*(disk may be full|No space left)/],
    ]) {
      const files = [...Array(count).keys()].map((i) => file(`${i}`, randomBytes(100_000)));
      const { error } = fromImage(makeImage([files]), {}, { outputs });
      assert.equal(error.status, 500);
      assert.match(error.message, culprit);
    }
  });

  it('stops when the caller says so', () => {
    assert.equal(fromImage(makeImage([varied]), { cancel: true }).error.status, 409);
  });
});

describe('the config', () => {
  const passwd = 'root:x:0:0::/root:/bin/sh\nnode:x:1000:1001::/home/node:/bin/sh\n';
  const base = [file('etc/passwd', passwd), file('etc/group', 'root:x:0:\nnode:x:1000:\n')];

  it('has ENV, USER and WORKDIR', () => {
    const settings = { Env: ['A=1=2'], User: 'node', WorkingDir: '/srv/app/', Cmd: ['false'] };
    const built = fromImage(makeImage([base], settings));
    assert.deepEqual(built.config, {
      ...{ user: 'node', uid: 1000, gid: 1001, home: '/home/node', cwd: '/srv/app' },
      env: { PATH: DEFAULT_PATH, A: '1=2' },
    });
    assert.deepEqual(
      built.list()['srv/app'],
      listed(folder('srv/app', { uid: 1000, gid: 1001, mtime: 0 })),
    );
  });

  it("gives a managed name Vercel's user and folders", () => {
    const marker = 'usr/lib/python3.14/EXTERNALLY-MANAGED';
    const shadow = file('etc/shadow', 'node:!:1::::::', { mode: 0o640, gid: 42 });
    const image = makeImage([[...base, shadow, file(marker), file('bin/bash')]], {
      Env: ["PATH=/it's:/bin", 'HOME=/root'],
      User: 'absent',
    });
    const wish = { managedUser: 'vercel-sandbox', managedCwd: '/vercel/sandbox' };
    const built = fromImage(image, wish);
    const { env, ...user } = built.config;
    const home = { home: '/vercel', cwd: '/vercel/sandbox' };
    assert.deepEqual(user, { user: 'vercel-sandbox', uid: 1000, gid: 1000, ...home });
    assert.match(env.PATH, /^\/vercel\/.local\/bin:\/vercel\/.global\/npm\/bin:.*:\/it's:\/bin$/);
    assert.deepEqual([env.LANG, env.NPM_CONFIG_PREFIX], ['C.UTF-8', '/vercel/.global/npm']);

    const ours = 'vercel-sandbox:x:1000:1000::/vercel:/bin/bash\n';
    assert.equal(built.read('etc/passwd'), passwd.replace('node', `${ours}node`));
    assert.equal(built.read('etc/group'), 'root:x:0:\nvercel-sandbox:x:1000:\nnode:x:1000:\n');
    assert.equal(built.read('etc/shadow'), 'node:!:1::::::\nvercel-sandbox:!:::::::\n');
    assert.match(built.read('etc/sudoers.d/sandlot'), /^vercel-sandbox ALL=.* NOPASSWD: ALL$/m);
    const login = `${built.read('etc/profile.d/00-sandlot.sh')} echo "$PATH"`;
    assert.equal(run('/bin/sh', ['-c', login], { env: {} }).toString(), `${env.PATH}\n`);
    const found = built.list();
    assert.equal(found[marker], undefined);
    assert.deepEqual([found['etc/shadow'].mode, found['etc/shadow'].gid], [0o640, 42]);
    assert.equal(found['etc/sudoers.d/sandlot'].mode, 0o440);
    assert.ok(found['vercel/sandbox'] && found['vercel/.global/npm/lib']);
    for (const [name, { uid }] of Object.entries(found)) {
      assert.equal(uid, name.startsWith('vercel') ? 1000 : 0, name);
    }
  });
});

describe('archives', () => {
  const named = (text, options) => makeImage([[file('is', text)], [], []], {}, options);
  const [one, two, arm] = [named('one'), named('two'), named('arm', { architecture: 'arm64' })];

  for (const [kind, archive] of Object.entries({ ociArchive, dockerArchive })) {
    it(`reads ${kind}, compressed or not`, () => {
      for (const compression of ['plain', 'gzip', 'zstd']) {
        const built = fromArchive(compress(archive({ 'app:1': one }), compression));
        assert.deepEqual(built.list(), listing([file('is', 'one')]));
        assert.equal(built.name, 'app:1');
        assert.equal(`sha256:${built.digest}`, (archive === ociArchive ? one : one.config).digest);
      }
    });

    it(`chooses from ${kind} by name`, () => {
      const both = archive({ 'docker.io/library/one:latest': one, 'r.test:5/two:2': two });
      assert.equal(fromArchive(both, { wanted: 'one' }).read('is'), 'one');
      assert.equal(fromArchive(both, { wanted: 'r.test:5/two:2' }).read('is'), 'two');
      assertBad(fromArchive(both, { wanted: 'three' }), /several images.*one:latest, r.test/);
      assertBad(fromArchive(both), /several images/);
      assert.equal(fromArchive(archive({ a: one, b: one }), { wanted: 'c' }).read('is'), 'one');
      assertBad(fromArchive(archive({ arm })), /linux\/arm64/);
    });
  }

  it('follows indexes to linux/amd64, even if other platforms were left out', () => {
    const index = makeIndex([makeIndex([{ ...arm, blobs: [] }, two])]);
    const built = fromArchive(ociArchive({ v1: one, v2: index }), { wanted: 'app:v2' });
    assert.equal(built.read('is'), 'two');
    assert.equal(`sha256:${built.digest}`, two.digest);
    assertBad(fromArchive(ociArchive({ v1: makeIndex([arm]) })), /only for linux\/arm64/);
  });

  it('notices any blob that is changed or missing', () => {
    for (const entries of [ociLayout({ one }), dockerLayout({ one })]) {
      for (const victim of entries.filter(({ content }) => Buffer.isBuffer(content))) {
        const same = (it) => it.name === victim.name;
        const content = Buffer.concat([victim.content, Buffer.from(' ')]);
        const changed = entries.map((it) => (same(it) ? { ...it, content } : it));
        assertBad(fromArchive(tar(changed)), /digest/);
        assertBad(fromArchive(tar(entries.filter((it) => !same(it)))), /lacks/);
      }
    }
  });

  it('refuses what is no image archive', () => {
    assertBad(fromArchive(tar([file('etc/passwd')])), /lists no image/);
    assertBad(fromArchive(Buffer.alloc(2000, 'x')), /not a tar file/);
    assertBad(fromArchive(tar([file('index.json', '{')])), /not JSON/);
    assertBad(fromArchive(ociArchive({ one }).subarray(0, -1024)), /cut short/);
  });
});

describe('a whole root', () => {
  const config = { user: 'u', uid: 1, gid: 2, home: '/h', cwd: '/', env: {} };

  it('has no whiteouts, and must be complete', () => {
    const entries = [file('a', 'a'), file('.wh.a', 'plain'), file('.wh..wh..opq')];
    const built = build({ kind: 'root', config }, [tar(entries)]);
    assert.deepEqual(built.list(), listing(entries));
    assert.deepEqual(built.config, config);
    assertBad(build({ kind: 'root', config }, [tar(entries).subarray(0, -1024)]), /cut short/);
  });
});

describeHome('an image in a guest', {}, (home) => {
  it('has working capabilities, and no say in the overlay', async () => {
    const overlay = (name, value) => ({ xattrs: { [`trusted.overlay.${name}`]: value } });
    const capable = { mode: 0o755, xattrs: { 'security.capability': NET_RAW } };
    const layer = [
      file('opt/grep', fs.readFileSync('/bin/busybox'), capable),
      folder('d', overlay('opaque', 'x')),
      file('d/hidden', '', overlay('whiteout', 'y')),
      file('d/meta', 'own', overlay('metacopy', '')),
      folder('d/moved', overlay('redirect', '/bin')),
      device('d/zero', 'c', 0, 0),
    ];
    const image = makeImage([busyboxEntries(), layer], { User: '1234' });
    fs.writeFileSync(join(scratch, 'image.tar'), ociArchive({ odd: image }));
    succeeded(await home.cli(['image', 'import', join(scratch, 'image.tar'), 'odd']));
    const box = await home.create({ image: 'odd', persistent: false });
    const sh = async (script) => (await box.run(['sh', '-c', script])).stdout;
    assert.match(await sh('/opt/grep CapEff /proc/self/status'), /\s0+2000\n$/);
    assert.equal(
      await sh('find /d | sort; cat /d/hidden /d/meta'),
      '/d\n/d/hidden\n/d/meta\n/d/moved\nown',
    );
  });
});
