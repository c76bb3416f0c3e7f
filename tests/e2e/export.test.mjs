// A snapshot's way to another home, and files that must not get in.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { it } from 'node:test';
import {
  FLAT_MEMORY,
  MIB,
  OWN,
  SNAPSHOTS,
  accepted,
  assertError,
  describeHome,
  ownHome,
  readFields,
  readReply,
  until,
} from './harness.mjs';
import { createFrom, flipBit, fsck, gc, layerFiles, positionOf, seal } from './layers.mjs';

const IMPORT = `${OWN}/snapshots/import`;
const CLUSTER = 65536;
const exportOf = (id) => `${OWN}/snapshots/${id}/export`;
const images = (home) => fs.readdirSync(join(home.state, 'images')).sort();
const peak = (home) => parseInt(readFields(`/proc/${home.daemon()}/status`).VmHWM) * 1024;

const CONFIG = { user: 'root', uid: 0, gid: 0, home: '/root', cwd: '/', env: {} };
const MANIFEST = {
  cwd: '/',
  overlayOptions: 'redirect_dir=on,index=off,metacopy=off,xino=on',
  clean: true,
  runtime: '',
  image: { name: 'made-up', reference: '', config: CONFIG },
};

/** Writes the format as docs/storage.md has it. The image only begins like one. */
function archive({
  magic = 'SANDLOT-SNAPSHOT',
  version = 1,
  manifest,
  config,
  disk = 1024 * MIB,
  image = Buffer.from('hsqs'),
  clusters = [0],
  fill = () => Buffer.alloc(CLUSTER, 1),
  digest,
} = {}) {
  const number = (width, value) => Buffer.from(value.toString(16).padStart(2 * width, '0'), 'hex');
  const text = JSON.stringify({
    ...MANIFEST,
    image: { ...MANIFEST.image, config: { ...CONFIG, ...config } },
    ...manifest,
  });
  const content = Buffer.concat([
    ...[Buffer.from(magic), number(4, version), number(4, text.length), Buffer.from(text)],
    ...[number(8, disk), number(8, image.length), image],
    ...clusters.flatMap((index) => [number(8, index), fill()]),
    Buffer.alloc(8, 0xff),
  ]);
  const sum = digest ?? createHash('sha256').update(content).digest('hex');
  const input = Buffer.concat([content, Buffer.from(sum)]);
  return execFileSync('zstd', ['-c'], { input, maxBuffer: 64 * MIB });
}

describeHome('export', {}, (home) => {
  const MARK = 'written in the second session';
  let box, snapshot, layer;

  it('moves a snapshot to another home, in flat memory', async (t) => {
    box = await home.create();
    await box.sh('head -c 20M /dev/urandom > large; echo soon gone > gone');
    await box.stop();
    await box.resume();
    const sum = await box.sh(`rm gone; echo ${MARK} > mark; md5sum large mark`);
    layer = box.layer;
    snapshot = await seal(box);

    const other = await ownHome(t);
    await other.startDaemon();
    const [peaks, before] = [[home, other].map(peak), images(other)];
    const download = await home.send('GET', exportOf(snapshot), undefined, { patience: 600_000 });
    assert.equal(download.headers['content-type'], 'application/zstd');
    const { request, response } = other.begin('POST', IMPORT, { patience: 600_000 });
    await pipeline(download, request);
    const imported = accepted(await readReply(await response)).snapshot;
    for (const [i, it] of [home, other].entries()) assert.ok(peak(it) - peaks[i] < FLAT_MEMORY);

    assert.equal(imported.status, 'created');
    assert.deepEqual(images(other), before, 'an image that it has is stored once');
    await other.moveToMicroVms(() => createFrom(other, imported.id));
    const copy = await createFrom(other, imported.id);
    assert.equal(await copy.sh('test ! -e gone; md5sum large mark'), sum);
    await copy.stop();
    await copy.resume();
    assert.equal((await fsck(other)).ok, true);

    fs.unlinkSync(join(other.state, 'images', before[0]));
    assert.equal((await fsck(other)).ok, false);
    const again = other.begin('POST', IMPORT, { patience: 600_000 });
    await pipeline(await home.send('GET', exportOf(snapshot)), again.request);
    accepted(await readReply(await again.response));
    assert.equal((await fsck(other)).ok, true, 'the export has put its image back');
  });

  it('is only for those who may write in the project', async () => {
    const stranger = await home.addProject('stranger');
    assertError(await stranger.api('GET', exportOf(snapshot)), 404, 'not_found');
    const reader = await home.issue({ name: 'reader', kind: 'read' });
    assertError(await reader.api('GET', exportOf(snapshot)), 403, 'forbidden');
    assertError(await reader.api('POST', IMPORT, archive()), 403, 'forbidden');
  });

  it('does not let a stream that was cut pass for whole', async () => {
    const download = await home.send('GET', exportOf(snapshot));
    assert.equal(download.statusCode, 200);
    const tool = home.processes().find(({ argv }) => argv[1] === 'disk-tool');
    process.kill(tool.pid, 'SIGKILL');
    await assert.rejects(readReply(download), /aborted/);
  });

  it('refuses a layer that has rotted', async () => {
    flipBit(layer, positionOf(layer, MARK), { hide: true });
    assertError(await home.api('GET', exportOf(snapshot)), 409, 'layer_damaged', /checksum/);
  });
});

describeHome('import', { 'image-size-limit': '2M' }, (home) => {
  async function assertLeavesNothing(action) {
    const state = async () => ({
      files: [layerFiles(home), images(home)],
      snapshots: await home.call('GET', SNAPSHOTS),
    });
    const before = await state();
    await action();
    assert.deepEqual(await state(), before);
  }

  it('refuses what is cut, altered, too large or malformed', () =>
    assertLeavesNothing(async () => {
      const good = archive({ fill: () => randomBytes(CLUSTER) });
      const altered = Buffer.from(good);
      altered[good.length >> 1] ^= 1;
      const cases = [
        [Buffer.alloc(0), /cut short/],
        [Buffer.from('something else entirely'), /no export/],
        [good.subarray(0, -1), /cut short/],
        [good.subarray(0, 1000), /cut short/],
        [altered, /damaged|checksum/],
        [Buffer.concat([good, good]), /follows its end/],
        [archive({ digest: '0'.repeat(64) }), /checksum is wrong/],
        [archive({ magic: 'x'.repeat(16) }), /not an export/],
        [archive({ version: 2 }), /version 2/],
        [archive({ image: Buffer.alloc(3 * MIB) }), /image-size-limit/],
        [archive({ image: Buffer.from('text') }), /SquashFS/],
        [archive({ disk: 2 ** 42 }), /disk-size/],
        [archive({ disk: 513 }), /no disk/],
        [archive({ disk: MIB }), /size/],
        [archive({ clusters: [1, 1] }), /out of order/],
        [archive({ clusters: [16384] }), /past its end/],
        [archive({ manifest: { overlayOptions: 'lowerdir=/' } }), /overlay options/],
        [archive({ manifest: { cwd: 'relative' } }), /manifest/],
        [archive({ manifest: { runtime: '\x1b[2J' } }), /manifest/],
        [archive({ manifest: { image: null } }), /manifest/],
        [archive({ manifest: { padding: ' '.repeat(2 * MIB) } }), /manifest is too long/],
        [archive({ config: { uid: -1 } }), /uid/],
      ];
      for (const [file, words] of cases) {
        assertError(await home.api('POST', IMPORT, file), 400, 'bad_request', words);
      }
    }));

  it('drops an upload that is broken off', () =>
    assertLeavesNothing(async () => {
      const toolRuns = () => home.processes().some(({ argv }) => argv[1] === 'disk-tool');
      const { request, response } = home.begin('POST', IMPORT);
      request.write(archive().subarray(0, -8));
      await until('it is being read', toolRuns);
      request.destroy();
      await assert.rejects(response);
      await until('it is given up', () => !toolRuns());
    }));

  it('stops a bomb at the quota', () =>
    assertLeavesNothing(async () => {
      const small = await home.addProject('small', { maxStorageBytes: 4 * MIB });
      const bomb = archive({ clusters: [...Array(512).keys()] });
      assertError(await small.api('POST', IMPORT, bomb), 400, 'storage_quota_exceeded');
      const image = Buffer.concat([Buffer.from('hsqs'), Buffer.alloc(1.9 * MIB)]);
      const both = archive({ image, clusters: [...Array(48).keys()] });
      assertError(await small.api('POST', IMPORT, both), 400, 'storage_quota_exceeded');
    }));

  it("cannot set the config of another's image, or become the default", async () => {
    const before = images(home);
    const stranger = await home.addProject('stranger');
    const image = { ...MANIFEST.image, name: 'sandlot/default' };
    const poisoned = { ...image, config: { ...CONFIG, env: { LD_PRELOAD: '/evil' } } };
    const theirs = await stranger.call('POST', IMPORT, archive({ manifest: { image: poisoned } }));
    const ours = await home.call('POST', IMPORT, archive({ manifest: { image } }));
    await home.call('POST', IMPORT, archive({ manifest: { image } }));
    assert.equal(images(home).length, before.length + 2);

    const { bytes } = await home.api('GET', exportOf(ours.snapshot.id));
    const content = execFileSync('zstd', ['-dc'], { input: bytes });
    const manifest = JSON.parse(content.subarray(24, 24 + content.readUInt32BE(20)));
    assert.deepEqual(manifest, { ...MANIFEST, image });
    const box = await home.create();
    assert.equal(await box.sh('echo "${LD_PRELOAD-clean}"'), 'clean');

    await stranger.call('DELETE', `${SNAPSHOTS}/${theirs.snapshot.id}`);
    await gc(home);
    assert.equal(images(home).length, before.length + 1);
  });

  it('leaves disk-reserve alone', async () => {
    await home.restart({ 'disk-reserve': '1000T' });
    await assertLeavesNothing(async () => {
      assertError(await home.api('POST', IMPORT, archive()), 507, 'no_capacity', /disk-reserve/);
    });
  });
});
