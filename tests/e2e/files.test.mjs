// Writing, reading and making folders.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { pipeline } from 'node:stream/promises';
import { before, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import {
  MIB,
  SLOW,
  accepted,
  assertError,
  describeHome,
  killAndWait,
  launch,
  readReply,
  succeeded,
  until,
} from './harness.mjs';
import { TAR_END, tar, tarHeader } from './wire.mjs';

const GZIP = { 'content-type': 'application/gzip' };
const PLAIN = { 'content-type': 'application/x-tar' };

const sha256 = (data) => createHash('sha256').update(data).digest('hex');

async function contentOf(box, path, options) {
  const reply = await box.read(path, options);
  accepted(reply);
  assert.equal(reply.headers['content-type'], 'application/octet-stream');
  return reply.text;
}

describeHome('files', {}, (home) => {
  let box;
  const mkdir = (path, options) => home.api('POST', `${box.path}/fs/mkdir`, { path, ...options });
  before(async () => {
    box = await home.create();
  });

  it('of sizes around the blocks and buffers are equal by hash', async () => {
    const sizes = [0, 1, 511, 512, 513, 65535, 65536, 65537, MIB + 1];
    const entries = sizes.map((size) => ({ name: `sizes/${size}`, data: randomBytes(size) }));
    assert.deepEqual(accepted(await box.write(gzipSync(tar(...entries)), GZIP)), {});
    const sums = entries.map(({ name, data }) => `${sha256(data)}  ${name}`);
    assert.equal(await box.sh(`sha256sum sizes/{${sizes}}`), sums.join('\n'));
    for (const { name, data } of entries) {
      assert.equal(sha256((await box.read(name)).bytes), sha256(data), name);
    }
  });

  for (const [mebibytes, options] of [
    [32, {}],
    [2048, SLOW],
  ]) {
    it(`of ${mebibytes} MiB stream both ways in flat memory`, options, async () => {
      const [sent, received] = [createHash('sha256'), createHash('sha256')];
      const patience = 3_600_000;
      function* archive() {
        yield tarHeader({ name: 'large', size: mebibytes * MIB });
        for (let i = 0; i < mebibytes; i++) {
          const piece = randomBytes(MIB);
          sent.update(piece);
          yield piece;
        }
        yield TAR_END;
      }
      await box.inFlatMemory(async () => {
        const upload = home.begin('POST', `${box.path}/fs/write`, { headers: PLAIN, patience });
        await pipeline(archive(), upload.request);
        accepted(await readReply(await upload.response));
        const file = await home.send(
          'POST',
          `${box.path}/fs/read`,
          { path: 'large' },
          { patience },
        );
        for await (const chunk of file) received.update(chunk);
      });
      assert.equal(received.digest('hex'), sent.digest('hex'));
      await box.sh('rm large');
    });
  }

  it('that compress a thousandfold unpack in flat memory', async () => {
    const archive = gzipSync(tar({ name: 'zeros', data: Buffer.alloc(32 * MIB) }));
    await box.inFlatMemory(async () => accepted(await box.write(archive, GZIP)));
    assert.equal(await box.sh('stat -c %s zeros; rm zeros'), `${32 * MIB}`);
  });

  it("keep their modes, also when replaced, and are the default user's", async () => {
    const modes = ['755', '600', '444', '666', '777'];
    const entries = modes.map((mode) => ({ name: `modes/${mode}`, mode: parseInt(mode, 8) }));
    accepted(await box.write(tar(...entries.map(({ name }) => ({ name, mode: 0o400 })))));
    accepted(await box.write(tar(...entries)));
    const user = await box.sh('id -u');
    const expected = modes.map((mode) => `${mode} ${user}`).join('\n');
    assert.equal(await box.sh(`stat -c '%a %u' modes/{${modes}}`), expected);
  });

  it('may be very many in one upload, and the last of a name wins', async () => {
    const entries = Array.from({ length: 1100 }, (_, i) => ({ name: `many/${i}`, data: 'first' }));
    accepted(await box.write(tar(...entries, { name: 'many/0', data: 'last' })));
    assert.equal(await box.sh('ls -A many | wc -l; cat many/0'), '1100\nlast');
  });

  it('keep long, non-ASCII and odd names', async () => {
    const deep = `${'folder/'.repeat(100)}file`;
    const names = ['n'.repeat(255), deep, 'grüße/日本語 😀.txt', '-rf', 'a\nb', `$(x) '"\\*`];
    accepted(await box.write(tar(...names.map((name) => ({ name, data: name })))));
    for (const name of names) {
      assert.equal(await contentOf(box, name), name);
      assert.equal((await box.run(['cat', '--', name])).stdout, name);
    }
    assertError(await box.write(tar({ name: 'n'.repeat(256) })), 400, 'bad_request', /too long/);
  });

  it('go where x-cwd and cwd say', async () => {
    accepted(await box.write(tar({ name: 'tmp/a', data: 'root' }), { 'x-cwd': '/' }));
    accepted(await box.write(tar({ name: 'b', data: 'relative' }), { 'x-cwd': 'new/place' }));
    assert.equal(await box.sh('cat /tmp/a new/place/b'), 'rootrelative');
    assert.equal(await contentOf(box, 'a', { cwd: '/tmp' }), 'root');
    assert.equal(await contentOf(box, '/tmp/a', { cwd: '/etc' }), 'root');
    assert.equal(await contentOf(box, 'place/b', { cwd: 'new' }), 'relative');
  });

  it('may be links and folders, and reads follow links', async () => {
    const entries = [
      { name: 'links/empty/', type: '5', mode: 0o750 },
      { name: 'links/file', data: 'content' },
      { name: 'links/soft', type: '2', target: 'file' },
      { name: 'links/hard', type: '1', target: 'links/file' },
      { name: 'links/dangling', type: '2', target: 'nowhere' },
    ];
    accepted(await box.write(tar(...entries)));
    const facts = 'cd links; stat -c %A empty; readlink soft; stat -c %h hard';
    assert.equal(await box.sh(facts), 'drwxr-x---\nfile\n2');
    assert.equal(await contentOf(box, 'links/soft'), 'content');
    assertError(await box.read('links/dangling'), 404, 'not_found');
  });

  it('come as an archive that tar reads, and that can be written back', async () => {
    const long = 'ü'.repeat(100);
    await box.sh(`mkdir -p tree/{empty,sub}; cd tree; echo a >sub/${long}; ln -s /etc link
      echo b >run; chmod 750 run`);
    const list = async ({ bytes }) =>
      succeeded(await launch(['tar', '-t', '--quoting-style=literal'], { input: bytes }).done);
    const reply = await box.read('tree', { archive: true });
    assert.equal(reply.headers['content-type'], 'application/x-tar');
    const names = (await list(reply)).split('\n').map((name) => name.replace(/\/$/, ''));
    assert.deepEqual(names, ['.', 'empty', 'link', 'run', 'sub', `sub/${long}`]);
    assert.equal(await list(await box.read('tree/run', { archive: true })), '.');
    assertError(await box.read('no-tree', { archive: true }), 404, 'not_found');

    accepted(await box.write(reply.bytes, { 'x-cwd': 'copy' }));
    assert.equal(await box.sh('diff -r --no-dereference tree copy; stat -c %a copy/run'), '750');
  });

  it('unpack from each format of tar', async () => {
    const name = `${'d'.repeat(90)}/${'é'.repeat(40)}`;
    await box.sh(`mkdir -p source/${name}; echo deep >source/${name}/f`);
    for (const format of ['gnu', 'pax', 'ustar']) {
      await box.sh(`tar -c --format=${format} -f packed -C source ${name}/f`);
      accepted(await box.write((await box.read('packed')).bytes, { 'x-cwd': format }));
      assert.equal(await contentOf(box, `${format}/${name}/f`), 'deep\n');
    }
  });

  it('that are missing, closed or no files give errors that say so', async () => {
    await box.sudo('echo secret >closed; chmod 600 closed; mkfifo fifo');
    assertError(await box.read('absent'), 404, 'not_found', /absent/);
    assertError(await box.read('closed'), 400, 'bad_request', /Permission denied/);
    assertError(await box.read('/tmp'), 400, 'bad_request', /Is a directory/);
    assertError(await box.read('fifo'), 400, 'bad_request', /Not a regular file/);
    assertError(await box.read(undefined), 400, 'bad_request', /path is required/);
    const write = (name) => box.write(tar({ name }), { 'x-cwd': '/' });
    assertError(await write('etc/new'), 400, 'bad_request', /Permission denied/);
    assertError(await write('etc/passwd/below'), 400, 'bad_request');
    assertError(await mkdir('/etc/new'), 400, 'bad_request', /Permission denied/);
    assert.match(await contentOf(box, '/proc/version'), /^Linux/);
  });

  it('get folders from mkdir, with parents unless told otherwise', async () => {
    assertError(await mkdir('x/y', { recursive: false }), 404, 'not_found');
    for (let i = 0; i < 2; i++) assert.deepEqual(accepted(await mkdir('x/y')), {});
    accepted(await mkdir('z', { cwd: 'x/y', recursive: false }));
    assertError(await mkdir('x', { recursive: false }), 400, 'bad_request', /exists/);
    assertError(await mkdir('/etc/passwd'), 400, 'bad_request');
    assert.equal(await box.sh('find x -type d -user $USER'), 'x\nx/y\nx/y/z');
  });

  it('are listed by name, with odd names escaped', async () => {
    const list = (body) => home.api('POST', `${box.path}/fs/list`, body);
    await box.sh(`mkdir -p listed/a listed/many; cd listed; printf 123 >b; chmod 640 b
      touch -d @1000000000.5 b; ln -s $'\\e' c; touch $'d\\n\\xff\\\\'`);
    const { path, entries, complete } = accepted(await list({ path: 'listed' }));
    assert.deepEqual([path, complete], [`${box.session.cwd}/listed`, true]);
    assert.deepEqual(
      entries.map(({ name, type, target }) => [name, type, target]),
      [
        ['a', 'directory', undefined],
        ['b', 'file', undefined],
        ['c', 'symlink', '\\x1b'],
        ['d\\x0a\\xff\\\\', 'file', undefined],
        ['many', 'directory', undefined],
      ],
    );
    const { size, mode, modifiedAt } = entries[1];
    assert.deepEqual([size, mode, modifiedAt], [3, '0640', 1_000_000_000_500]);
    assert.equal(accepted(await list({})).path, box.session.cwd);
    assertError(await list({ path: 'none' }), 404, 'not_found');
    assertError(await list({ path: '/root' }), 400, 'bad_request', /Permission denied/);

    await box.sh(`cd listed/many; perl -e 'open F, ">0"; link 0, $_ for 1..10000'`);
    const many = accepted(await list({ cwd: 'listed', path: 'many' }));
    assert.deepEqual([many.entries.length, many.complete], [10_000, false]);
  });

  it('break off a read if the guest is lost, and answer 410 afterwards', async () => {
    const doomed = await home.create();
    await doomed.sh('truncate -s 1G sparse');
    const response = await home.send('POST', `${doomed.path}/fs/read`, { path: 'sparse' });
    await killAndWait(doomed.processes().vmm);
    await assert.rejects(readReply(response), { code: 'ECONNRESET' });
    await doomed.untilEnded();
    assertError(await doomed.read('sparse'), 410, 'sandbox_stopped');
    assertError(
      await doomed.write(tar({ name: 'a', data: randomBytes(4 * MIB) })),
      410,
      'sandbox_stopped',
    );
  });
});

describeHome('a failed upload', { 'disk-size': '64M' }, (home) => {
  let box;
  const replacement = (size) => tar({ name: 'kept/file', data: randomBytes(size) });
  const state = () => box.sh('ls -A kept; head -c 10 kept/file | tr -c a-z .');
  const assertUntouched = async () => assert.equal(await state(), 'file\nold');
  before(async () => {
    box = await home.create();
  });
  const reset = async () => accepted(await box.write(tar({ name: 'kept/file', data: 'old' })));

  it('on a full disk leaves the old file, and the space free', async () => {
    await reset();
    assertError(await box.write(replacement(70 * MIB)), 400, 'bad_request', /No space left/);
    await assertUntouched();
    accepted(await box.write(replacement(8 * MIB)));
  });

  const twoFiles = () =>
    tar(...['kept/file', 'other'].map((name) => ({ name, data: randomBytes(MIB) })));
  const flipped = (bytes, at) => bytes.fill(bytes.at(at) ^ 1, at, at + 1);
  const damages = [
    ['a cut-off tar', () => replacement(MIB).subarray(0, MIB / 2), PLAIN],
    ['a damaged tar header', () => flipped(replacement(MIB), 3), PLAIN],
    ['a cut-off gzip', () => gzipSync(replacement(MIB)).subarray(0, MIB / 2), GZIP],
    ['a gzip with a flipped bit', () => flipped(gzipSync(replacement(MIB)), MIB / 2), GZIP],
    [
      'a gzip with a flipped bit in its first file',
      () => flipped(gzipSync(twoFiles()), MIB / 2),
      GZIP,
    ],
    ['a tar that is said to be gzip', () => replacement(MIB), GZIP],
  ];
  for (const [what, damaged, headers] of damages) {
    it(`of ${what} leaves the old file and no draft`, async () => {
      await reset();
      assertError(await box.write(damaged(), headers), 400, 'bad_request');
      await assertUntouched();
    });
  }

  it('of a gzip whose checksum comes late and is wrong leaves the old file', async () => {
    await reset();
    const damaged = flipped(gzipSync(replacement(MIB)), MIB / 2);
    const { request, response } = home.begin('POST', `${box.path}/fs/write`, { headers: GZIP });
    request.write(damaged.subarray(0, -8));
    await sleep(1000);
    request.end(damaged.subarray(-8));
    assertError(await readReply(await response), 400, 'bad_request', /gzip/);
    await assertUntouched();
  });

  async function beginHalf() {
    await reset();
    const upload = home.begin('POST', `${box.path}/fs/write`, { headers: PLAIN });
    upload.request.write(replacement(MIB).subarray(0, MIB / 2));
    const drafting = async () => (await box.sudo('ls -l /proc/[0-9]*/fd/ || :')).includes('/kept/');
    await until('the draft is open', drafting);
    return { ...upload, drafting };
  }

  it('that is broken off leaves the old file and no draft', async () => {
    const { request, response, drafting } = await beginHalf();
    request.destroy();
    await assert.rejects(response);
    await until('the draft is closed', async () => !(await drafting()));
    await assertUntouched();
  });

  it('that a stop interrupts leaves the old file and no draft', async () => {
    const { request, response } = await beginHalf();
    await box.stop();
    request.end();
    const { status, text } = await readReply(await response);
    assert.ok([410, 422].includes(status), text);
    await box.resume();
    await assertUntouched();
  });

  it('that pauses for a minute is ended, and leaves the old file', SLOW, async () => {
    const { request, response } = await beginHalf();
    assertError(await readReply(await response), 408, 'request_timeout');
    request.destroy();
    await assertUntouched();
  });
});
