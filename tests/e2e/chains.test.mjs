// Damaged layers, merges, and df, gc and fsck.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { it } from 'node:test';
import {
  DRIVES,
  MIB,
  OWN,
  SANDBOXES,
  SLOW,
  assertError,
  describeHome,
  until,
} from './harness.mjs';
import {
  createFrom,
  dropSnapshot,
  flipBit,
  fsck,
  gc,
  layerBytes,
  layerFiles,
  positionOf,
  seal,
  sealedLayers,
} from './layers.mjs';

const noise = (path, mib) => `head -c ${mib}M /dev/urandom > ${path}; sync`;

describeHome('damaged layers', {}, (home) => {
  const MARK = 'written in the second session';
  let box, first, second, path;
  const resume = () => home.api('GET', `${SANDBOXES}/${box.name}?resume=true`);
  const assertDamaged = async (words) => {
    const reply = await resume();
    assertError(reply, 409, 'layer_damaged', words);
    assert.ok(reply.text.includes(basename(path)), reply.text);
    assert.ok(reply.text.includes(first) && !reply.text.includes(second), reply.text);
    assert.deepEqual(home.machines(), []);
  };
  /** Without a new layer, so that the tests go on with the same chain. */
  const assertWhole = async () => {
    const probe = await createFrom(home, second, { persistent: false });
    assert.equal(await probe.sh('cat mark'), MARK);
    await probe.remove();
  };

  it('finds no fault in what two sessions left', async () => {
    box = await home.create();
    first = await seal(box);
    await box.resume();
    await box.sh(`echo ${MARK} > mark`);
    path = box.layer;
    second = await seal(box);
    const report = await fsck(home);
    assert.deepEqual(report, { ok: true, checked: { layers: 2, images: 1 }, faults: [] });
  });

  it('names a layer that is changed, cut or missing, and the snapshot that is whole', async () => {
    const [position, backup] = [positionOf(path, MARK), join(home.dir, 'backup')];
    fs.copyFileSync(path, backup);
    flipBit(path, position);
    await assertDamaged(/checksum/);
    fs.chmodSync(path, 0o600);
    fs.truncateSync(path, position);
    await assertDamaged(/should have/);
    fs.unlinkSync(path);
    await assertDamaged(/missing/);
    await (await createFrom(home, first, { persistent: false })).remove();

    // Without its holes and its times.
    fs.writeFileSync(path, fs.readFileSync(backup));
    await assertWhole();
    assert.equal((await fsck(home)).ok, true);
  });

  it('finds rot with fsck, and does not boot it from then on', async () => {
    const position = positionOf(path, MARK);
    flipBit(path, position, { hide: true });
    const { ok, faults } = await fsck(home);
    assert.equal(ok, false);
    assert.deepEqual(faults, [
      {
        kind: 'layer',
        name: `layers/${basename(path)}`,
        problem: 'its checksum is wrong',
        affects: { snapshots: [second], sandboxes: [box.name], drives: [] },
      },
    ]);
    await assertDamaged(/checksum/);
    flipBit(path, position, { hide: true });
    await assertWhole();
  });

  it('does not merge rot into a layer with a checksum of its own', async () => {
    const position = positionOf(path, MARK);
    flipBit(path, position, { hide: true });
    await dropSnapshot(home, first);
    await gc(home);
    assertError(await resume(), 409, 'layer_damaged', /checksum.*every snapshot/);
    assert.equal(layerFiles(home).length, 2);

    flipBit(path, position);
    await assertWhole();
    await gc(home);
    assert.equal(layerFiles(home).length, 1);
    await assertWhole();
  });

  it('gives a large layer its checksum later', async () => {
    await box.resume();
    await box.sh(`echo a later ${MARK} > mark; ${noise('large', 12)}`);
    const large = box.layer;
    await box.stop();
    const position = positionOf(large, `a later ${MARK}`);
    await until('it has one', () => home.sql('SELECT MIN(checksum) FROM layers'));
    flipBit(large, position);
    assertError(await resume(), 409, 'layer_damaged', /checksum/);
  });
});

describeHome('merges', {}, (home) => {
  /** A round writes about 1 MiB. Merges copy it more often, the more rounds follow. */
  async function playRounds(rounds, roomForEach) {
    const box = await home.create();
    await box.sh(noise('base', 24));
    const [base, sum, snapshots] = [box.layer, await box.sh('md5sum base'), [await seal(box)]];
    for (let round = 1; round <= rounds; round++) {
      await box.resume();
      await box.sh(`echo ${round} >> rounds`);
      snapshots.push(await seal(box));
    }
    await until('the chain is shallow', async () => {
      const probe = await createFrom(home, snapshots.at(-1), { persistent: false });
      const sealed = sealedLayers(probe);
      await probe.remove();
      assert.ok(sealed.includes(base), 'the base was copied');
      return sealed.length <= 4;
    });
    for (const round of [1, 3, 4, rounds - 1, rounds]) {
      const old = await createFrom(home, snapshots[round], { persistent: false });
      assert.equal(await old.sh('wc -l < rounds; md5sum base'), `${round}\n${sum}`);
      await old.remove();
    }
    assert.ok(layerBytes(home) < 28 * MIB + rounds * roomForEach, `${layerBytes(home)} bytes`);
    assert.equal((await fsck(home)).ok, true);
    await box.remove();
    await until('the layers are gone', () => layerFiles(home).length === 0);
  }

  it('keeps a chain shallow, and every snapshot restorable', () => playRounds(9, 2 * MIB));
  it('does so for 200 rounds', SLOW, () => playRounds(200, 3 * MIB));

  it('gives back the room of a deleted snapshot, under a running sandbox', async () => {
    const box = await home.create();
    await box.sh(`${noise('large', 32)}; echo kept > small`);
    const full = await seal(box);
    // Enough for the chain to branch: the merged layer and the first of these both lie on `full`.
    for (const script of ['rm large', 'true', 'true']) {
      await box.resume();
      await box.sh(script);
      await box.stop();
    }
    await box.resume();
    await gc(home);
    const before = layerBytes(home);
    await dropSnapshot(home, full);
    await until('the room is back', () => layerBytes(home) < before - 24 * MIB);
    await box.dropCaches('.');
    assert.equal(await box.sudo('cat small'), 'kept');
    await box.stop();
    await box.resume();
    assert.equal(await box.sh('cat small; test ! -e large'), 'kept');
    await box.remove();
  });

  it('copies nothing for forks, and df says what they share', async () => {
    const source = await home.create({ name: 'source' });
    await source.sh(noise('base', 24));
    const [base, snapshot] = [source.layer, await seal(source)];
    const before = layerBytes(home);
    for (const name of ['one', 'two']) {
      const fork = await createFrom(home, snapshot, { name });
      for (let stops = 0; stops < 3; stops++) {
        await fork.resume();
        await fork.sh('date >> log');
        await fork.stop();
      }
    }
    await gc(home);
    assert.ok(layerBytes(home) - before < 2 * 5 * MIB, `${layerBytes(home) - before} bytes`);

    const report = await home.call('GET', `${OWN}/storage`);
    const [project] = report.projects;
    const shared = fs.statSync(base).blocks * 512;
    assert.equal(report.host, undefined);
    assert.equal(project.sharedBytes, shared);
    assert.deepEqual(
      project.sandboxes.map((it) => [it.name, it.snapshots, it.sharedBytes, it.ownBytes > 0]),
      [
        ['one', 3, shared, true],
        ['source', 1, shared, false],
        ['two', 3, shared, true],
      ],
    );
    assert.equal(project.workspaceBytes, layerBytes(home));

    await source.remove();
    await gc(home);
    assert.ok(fs.existsSync(base));
    for (const name of ['one', 'two']) await home.remove(name);
  });

  it("merges a drive's chain", async () => {
    assert.equal((await home.api('POST', `${DRIVES}/notes`, {})).status, 201);
    for (let round = 1; round <= 5; round++) {
      const writer = await home.create({
        persistent: false,
        mounts: { '/notes': { drive: 'notes' } },
      });
      assert.equal(await writer.sh('echo >> /notes/n; wc -l < /notes/n'), `${round}`);
      await writer.stop();
      await writer.remove();
    }
    await until('few layers are left', () => layerFiles(home).length <= 3);
    const [project] = (await home.call('GET', `${OWN}/storage`)).projects;
    assert.ok(project.driveBytes > 0 && project.drives[0].name === 'notes');
    await home.call('DELETE', `${DRIVES}/notes`);
  });

  it('gives way on a full disk, and catches up after a restart', async () => {
    const box = await home.create();
    await box.sh(`${noise('large', 16)}; echo kept > small`);
    const full = await seal(box);
    await box.resume();
    await box.sh('rm large');
    await box.stop();
    await home.restart({ 'disk-reserve': '1000T' });
    await dropSnapshot(home, full);
    assert.match((await gc(home)).warning, /disk-reserve/);
    assert.equal(layerFiles(home).length, 2);
    await home.restart({ 'disk-reserve': undefined });
    await until('they are folded', () => layerFiles(home).length === 1);
    assert.ok(layerBytes(home) < 8 * MIB);
    await box.resume();
    assert.equal(await box.sh('cat small'), 'kept');
    await box.remove();
  });
});

describeHome('upkeep', { 'pool-size': 1 }, (home) => {
  it('removes strays, and nothing that is in use or is not its own', async () => {
    const box = await home.create();
    await home.untilPoolIsFull();
    const [stray, fresh, foreign] = [`lay_${'0'.repeat(32)}`, `lay_${'1'.repeat(32)}`, 'mine'].map(
      (name) => join(home.state, 'layers', `${name}.qcow2`),
    );
    for (const path of [stray, foreign]) fs.writeFileSync(path, Buffer.alloc(MIB, 1));
    const files = layerFiles(home);
    for (const path of files) fs.utimesSync(path, 1, 1);
    fs.writeFileSync(fresh, 'x');

    const { faults } = await fsck(home);
    assert.deepEqual(
      faults.map(({ kind, name }) => [kind, name]),
      [['stray', `layers/${basename(stray)}`]],
    );
    const { freedBytes, freed } = await gc(home);
    assert.deepEqual([freedBytes, freed.strayFiles], [MIB, 1]);
    assert.deepEqual(
      files.filter((path) => !fs.existsSync(path)),
      [stray],
    );
    for (const path of [fresh, foreign]) fs.unlinkSync(path);
    assert.equal(await box.sh('echo alive'), 'alive');
  });

  it('shows a project only its own, and keeps gc and fsck for admins', async () => {
    const other = await home.addProject('other');
    const { projects, totalBytes } = await other.call('GET', `${OWN}/storage`);
    assert.deepEqual([projects.map(({ name }) => name), totalBytes], [['other'], 0]);
    const all = await home.admin.call('GET', `${OWN}/storage`);
    assert.equal(all.projects.length, 2);
    assert.ok(all.host.imageBytes > 0 && all.host.cacheBytes > 0 && all.host.databaseBytes > 0);
    for (const verb of ['gc', 'fsck']) {
      assertError(await home.api('POST', `${OWN}/storage/${verb}`), 403, 'forbidden');
    }
  });

  it('names a missing image and a lost row', async () => {
    // A pool that refills would take the image from the cache again.
    await home.removeAll();
    await home.restart({ 'pool-size': 0 });
    const box = await home.create();
    const snapshot = await seal(box);
    const [name] = fs.readdirSync(join(home.state, 'images'));
    const [image, aside] = [join(home.state, 'images', name), join(home.dir, name)];
    const setParents = (id) => home.sql(`UPDATE layers SET parent_id = '${id}'`);
    fs.renameSync(image, aside);
    await setParents('lost');
    const { faults } = await fsck(home);
    fs.renameSync(aside, image);
    await setParents('');
    assert.deepEqual(
      faults.map(({ kind, name, affects }) => [kind, name, affects.snapshots]),
      [
        ['row', 'lost', [snapshot]],
        ['image', `images/${name}`, [snapshot]],
      ],
    );
  });
});
