// Drives: their routes, and what sandboxes that mount them see.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, it } from 'node:test';
import {
  DRIVES,
  IN_CONTAINERS,
  MIB,
  ON_POSTGRES,
  OWN,
  SANDBOXES,
  SLOW,
  accepted,
  assertError,
  describeHome,
  killAndWait,
  until,
} from './harness.mjs';

const TIB = 2 ** 40;
const SMALL = { maxSizeBytes: 64 * MIB };

const writing = (drive, path = '/data') => ({ [path]: { drive } });
const reading = (drive, path = '/data') => ({ [path]: { drive, mode: 'snapshot' } });

async function addDrive(client, name, wish = SMALL, prefix = DRIVES) {
  const reply = await client.api('POST', `${prefix}/${name}`, wish);
  assert.equal(reply.status, 201, reply.text);
  return reply.body.drive;
}

describeHome('drives', {}, (home) => {
  beforeEach(() => home.removeAll());

  const get = async (name) => (await home.call('GET', `${DRIVES}/${name}`)).drive;
  const create = (config) => home.api('POST', '/v3/sandboxes', config);
  const fork = (from, name) => home.api('POST', `${DRIVES}/${from}/fork`, { name });
  const layers = () => fs.readdirSync(join(home.state, 'layers')).sort();

  /** A new drive, and a running sandbox that has written "one" to it without a sync. */
  async function startWriter(name, config) {
    await addDrive(home, name);
    const box = await home.create({ mounts: writing(name), ...config });
    await box.sh('echo one >/data/file');
    return box;
  }

  async function contentOf(mounts) {
    const box = await home.create({ mounts, persistent: false });
    const text = await box.sh('cat /data/file');
    await box.remove();
    return text;
  }

  for (const prefix of [DRIVES, `${SANDBOXES}/drives`]) {
    it(`are made, found, listed and deleted under ${prefix}`, async () => {
      const b = await addDrive(home, 'b', {}, prefix);
      const { id, projectId, createdAt, updatedAt, ...rest } = b;
      const inCluster = ON_POSTGRES && { safe: true };
      assert.deepEqual(rest, { name: 'b', region: 'iad1', maxSizeBytes: TIB, ...inCluster });
      assert.match(`${id} ${projectId}`, /^drv_\w+ prj_\w+$/);
      assert.equal(createdAt, updatedAt);
      assert.deepEqual(await home.call('POST', `${prefix}/b`, SMALL), { drive: b });
      for (const key of ['b', id]) {
        assert.deepEqual(await home.call('GET', `${prefix}/${key}`), { drive: b });
      }
      await addDrive(home, 'a2', { region: 'sfo1' }, prefix);
      await addDrive(home, 'a1', SMALL, prefix);

      const list = async (query, cursor = '') => {
        const path = `${prefix}?limit=2&${query}${cursor}`;
        const { drives, pagination } = await home.call('GET', path);
        const later = pagination.next ? await list(query, `&cursor=${pagination.next}`) : [];
        return [...drives, ...later];
      };
      const names = async (query) => (await list(query)).map(({ name }) => name);
      assert.deepEqual(await names('sortBy=name&sortOrder=asc'), ['a1', 'a2', 'b']);
      assert.deepEqual(await names('sortBy=name&namePrefix=a'), ['a2', 'a1']);
      for (const key of ['createdAt', 'updatedAt']) {
        const times = (await list(`sortBy=${key}`)).map((drive) => drive[key]);
        assert.deepEqual(times, times.toSorted().reverse());
      }

      const forked = await home.api('POST', `${prefix}/b/fork`, { name: 'c' });
      assertError(forked, 409, 'drive_not_initialized');
      assert.deepEqual(await home.call('DELETE', `${prefix}/${id}`), { drive: b });
      await home.call('DELETE', `${prefix}/a1`);
      assertError(await home.api('DELETE', `${prefix}/a1`), 404, 'not_found');
      assert.deepEqual(await names(''), ['a2']);
    });
  }

  it('are made once by racing calls', async () => {
    const calls = Array.from({ length: 10 }, () => home.api('POST', `${DRIVES}/raced`));
    const replies = await Promise.all(calls);
    assert.equal(replies.filter(({ status }) => status === 201).length, 1);
    assert.equal(new Set(replies.map(({ body }) => body.drive.id)).size, 1);
  });

  it('refuse bad input', async () => {
    const { id } = await addDrive(home, 'd');
    for (const [method, path, body, message] of [
      ['POST', '/a.b', {}, /letters/],
      ['POST', `/${'a'.repeat(129)}`, {}, /128/],
      ['POST', `/drv_${'0'.repeat(32)}`, {}, /form of a drive's id/],
      ['POST', '/x', { maxSizeBytes: 16 * MIB - 1 }, /maxSizeBytes/],
      ['POST', '/x', { maxSizeBytes: 16 * TIB + 1 }, /drive-size-limit/],
      ['POST', '/x', { size: 1 }, /size/],
      ['POST', `/${id}/fork`, {}, /name is required/],
      ['GET', '?sortBy=size', undefined, /sortBy/],
    ]) {
      assertError(await home.api(method, DRIVES + path, body), 400, 'bad_request', message);
    }
    assertError(await fork('missing', 'x'), 404, 'not_found');
    assertError(await fork('d', 'd'), 409, 'conflict', /already exists/);
  });

  it('belong to one project, and a read token cannot change them', async () => {
    const other = await home.addProject('other');
    const { id } = await addDrive(other, 'theirs');
    for (const key of [id, 'theirs']) {
      assertError(await home.api('GET', `${DRIVES}/${key}`), 404, 'not_found');
      assertError(await home.api('DELETE', `${DRIVES}/${key}`), 404, 'not_found');
      assertError(await fork(key, 'mine'), 404, 'not_found');
      assertError(await create({ mounts: writing(key) }), 404, 'not_found');
    }
    const reader = await home.issue({ name: 'reader', project: 'other', kind: 'read' });
    accepted(await reader.api('GET', `${DRIVES}/theirs`));
    assertError(await reader.api('POST', `${DRIVES}/new`), 403, 'forbidden');
    assertError(await reader.api('DELETE', `${DRIVES}/theirs`), 403, 'forbidden');
    assert.match((await home.admin.api('DELETE', `${OWN}/projects/other`)).text, /error.*drive/);
  });

  it('are not mounted where they cannot be', async () => {
    for (const name of 'abcde') await addDrive(home, name);
    await addDrive(home, 'far', { region: 'sfo1' });
    const five = Object.assign(...[...'abcde'].map((name) => writing(name, `/${name}`)));
    for (const [mounts, message] of [
      [five, /at most 4/],
      [writing('a', 'data'), /absolute/],
      [writing('a', `/${'x'.repeat(256)}`), /256/],
      [writing('a', '/x/../y'), /"\.\."/],
      [writing('a', '//.'), /on \/$/],
      ...['/proc', '/sys/x', '//dev/', '/./run/x'].map((path) => [writing('a', path), /on or in/]),
      [{ ...writing('a', '/x/y'), ...writing('b', '/x/') }, /overlaps/],
      [{ ...writing('a', '/x'), ...writing('b', '//x') }, /overlaps/],
      [{ ...writing('a', '/x'), ...reading('a', '/y') }, /only once/],
      [writing('far'), /region sfo1/],
      [{ '/x': 'a' }, /names a drive/],
      [{ '/x': { drive: 'a', mode: 'append' } }, /mode/],
      [{ '/x': { drive: 'a', size: 1 } }, /size/],
      [{ ...writing('a'), ...writing('b', '/etc/passwd') }, /passwd: Not a directory/],
    ]) {
      assertError(await create({ mounts }), 400, 'bad_request', message);
    }
    const unwritten = await create({ mounts: { ...writing('b', '/b'), ...reading('a') } });
    assertError(unwritten, 409, 'drive_not_initialized');
    assert.deepEqual(await home.names(), []);
    assert.deepEqual(layers(), []);
    for (const name of 'ab') await home.call('DELETE', `${DRIVES}/${name}`);
  });

  it("start empty and the user's, four at once, each with its own size", async () => {
    const sizes = { a: 16 * MIB, b: 100_000_000, c: 64 * MIB, d: TIB };
    for (const [name, maxSizeBytes] of Object.entries(sizes)) {
      await addDrive(home, name, { maxSizeBytes });
    }
    const paths = { a: '//mnt/./a/', b: '/mnt/ab', c: '/running', d: '/new/deep/d' };
    const mounts = Object.assign(...Object.entries(paths).map((pair) => writing(...pair)));
    const box = await home.create({ mounts });
    assert.deepEqual(box.sandbox.mounts['/mnt/a'], { drive: 'a', mode: 'read-write' });
    for (const [name, path] of Object.entries(paths)) {
      const size = await box.sh(`cd ${path}; ls -A; touch x; df -B1 --output=size . | tail -1`);
      assert.ok(size <= sizes[name] && size > sizes[name] / 2, `${name} has ${size}`);
    }
    const full = await box.run(['bash', '-c', 'head -c 20M <(yes) >/mnt/a/big']);
    assert.match(full.stderr, /No space left on device/);
    await box.stop();
    await box.resume();
    assert.equal(await box.sh('rm /mnt/a/big; ls /mnt/a; ls /new/deep/d'), 'x\nx');
  });

  it('can have 16 TiB', SLOW, async () => {
    await addDrive(home, 'huge', { maxSizeBytes: 16 * TIB });
    const box = await home.create({ mounts: writing('huge') });
    assert.ok((await box.sh('df -B1 --output=size /data | tail -1')) > 15.5 * TIB);
    // ext4 spreads the top folders over the whole disk.
    await box.sh('for i in $(seq 20); do mkdir /data/$i; echo $i >/data/$i/n; done');
    await box.sh('cat /data/*/n | wc -l >/data/file');
    await box.remove();
    assert.equal(await contentOf(reading('huge')), '20');
  });

  it('have one writer, also when sandboxes race for it', async () => {
    await addDrive(home, 'd');
    const racing = Array.from({ length: 6 }, () => create({ mounts: writing('d') }));
    const [won, ...lost] = (await Promise.all(racing)).sort((a, b) => a.status - b.status);
    const { sandbox, session } = accepted(won);
    for (const reply of lost) assertError(reply, 409, 'drive_in_use', RegExp(sandbox.name));
    const drive = await get('d');
    assert.equal(drive.currentSessionId, session.id);
    assert.equal(drive.currentSandboxName, sandbox.name);
    assertError(await home.api('DELETE', `${DRIVES}/d`), 409, 'conflict', /attached/);
    await home.remove(sandbox.name);
    const freed = await get('d');
    assert.ok(!('currentSessionId' in freed) && !('currentSandboxName' in freed));
    assert.ok(freed.updatedAt > drive.updatedAt);
  });

  describe('keep what was written', () => {
    const kill = (which) => async (box) => {
      await box.sh('sync /data/file /data');
      await killAndWait(box.processes()[which]);
      await box.untilEnded();
    };
    for (const [when, end, config] of [
      ['at a stop', (box) => box.stop()],
      ['at a delete', (box) => box.remove()],
      ['by a sandbox that is not persistent', (box) => box.stop(), { persistent: false }],
      ['at a timeout', (box) => box.untilEnded(), { timeout: 10_000 }],
      ['and synced, when the VMM is killed', kill('vmm')],
      ['and synced, when the keeper is killed', kill('keeper')],
    ]) {
      it(when, async () => {
        await end(await startWriter('d', config));
        assert.equal(await contentOf(reading('d')), 'one');
        assert.equal(await contentOf(writing('d')), 'one');
      });
    }

    it('across a killed daemon, which still knows the writer', async () => {
      const box = await startWriter('d');
      await home.killDaemon();
      await home.startDaemon();
      assertError(await create({ mounts: writing('d') }), 409, 'drive_in_use');
      await box.sh('echo two >>/data/file');
      await box.stop();
      assert.equal(await contentOf(writing('d')), 'one\ntwo');
    });
  });

  it('show each reader what the writer had written when it was mounted', async () => {
    const writer = await startWriter('d');
    const first = await home.create({ mounts: { '/data': { drive: 'd', mode: 'read-only' } } });
    assert.equal(first.sandbox.mounts['/data'].mode, 'snapshot');
    const { updatedAt } = await get('d');
    assert.equal(await contentOf(reading('d')), 'one');
    assert.equal((await get('d')).updatedAt, updatedAt, 'an unchanged drive got a new layer');

    // In place, so that the file system has next to nothing else to write.
    await writer.sh('echo two 1<>/data/file');
    const second = await home.create({ mounts: reading('d') });
    await writer.sh('echo three >/data/file');
    assert.equal((await get('d')).currentSandboxName, writer.name);
    await writer.remove();
    assert.equal(await first.sh('cat /data/file'), 'one');
    assert.equal(await second.sh('cat /data/file'), 'two');
    assertError(await home.api('DELETE', `${DRIVES}/d`), 409, 'conflict');
    await first.stop();
    await first.resume();
    assert.equal(await first.sh('cat /data/file'), 'three');
  });

  for (const crashed of [false, true]) {
    it(`are read-only for root too${crashed ? ", after their writer's crash" : ''}`, async () => {
      const writer = await startWriter('d');
      await writer.sh('sync /data/file /data');
      await (crashed ? killAndWait(writer.processes().vmm) : writer.stop());
      await writer.untilEnded();
      const box = await home.create({ mounts: reading('d') });
      const device = await box.sh('findmnt -no SOURCE /data');
      for (const script of [
        'touch /data/new',
        `blockdev --setrw ${device}; mount -o remount,rw /data && touch /data/new`,
        `dd if=/dev/zero of=${device} bs=4k count=1 oflag=direct conv=nocreat`,
      ]) {
        assert.notEqual((await box.run(['sh', '-c', script], { sudo: true })).status, 0, script);
      }
      // The slot that a journal is replayed in must lead nowhere by now.
      if (IN_CONTAINERS) assert.equal(await box.sudo('find /dev -type b'), '');
      else await box.sudo('dd if=/dev/zero of=/dev/vdd bs=1M count=16 oflag=direct');
      await box.dropCaches('/data');
      assert.equal(await box.sh('ls /data; cat /data/file'), 'file\none');
    });
  }

  it('are forked as they are now, without a copy, and forks outlive them', async () => {
    const writer = await startWriter('d');
    const source = await get('d');
    const child = accepted(await fork('d', 'child')).drive;
    await writer.sh('echo two >>/data/file');
    await writer.remove();
    const before = layers();
    const grandchild = accepted(await fork(child.id, 'grandchild')).drive;
    assert.deepEqual(layers().filter((name) => !before.includes(name)), []);
    assert.deepEqual(
      [child, grandchild].map((it) => [it.parentDriveId, it.rootDriveId, it.maxSizeBytes]),
      [source.id, child.id].map((parent) => [parent, source.id, SMALL.maxSizeBytes]),
    );
    assert.equal(child.currentSessionId, undefined);

    const box = await home.create({ mounts: writing('child') });
    await box.sh('echo own >>/data/file');
    await box.remove();
    assert.equal(await contentOf(reading('d')), 'one\ntwo');
    await home.call('DELETE', `${DRIVES}/d`);
    assert.equal(await contentOf(reading('child')), 'one\nown');
    await home.call('DELETE', `${DRIVES}/child`);
    assert.equal(await contentOf(reading('grandchild')), 'one');
  });

  it('are forked whole while their writer is being deleted', async () => {
    const writer = await startWriter('d');
    const forks = Array.from({ length: 8 }, (_, i) => fork('d', `fork${i}`));
    await Promise.all([writer.remove(), ...forks.map(async (reply) => accepted(await reply))]);
    for (const name of ['fork0', 'fork7']) assert.equal(await contentOf(reading(name)), 'one');
  });

  it('keep every capture of a long session, while their layers are merged', async () => {
    const writer = await startWriter('d');
    for (let i = 0; i < 24; i++) {
      await writer.sh(`echo ${i} >/data/file`);
      accepted(await fork('d', `at${i}`));
      if (i !== 5) await home.call('DELETE', `${DRIVES}/at${i}`);
    }
    await until('the layers are merged', () => layers().length < 16);
    assert.equal(await contentOf(reading('at5')), '5');
    assert.equal(await writer.sh('echo last >>/data/file; cat /data/file'), '23\nlast');
    await writer.remove();
    assert.equal(await contentOf(writing('d')), '23\nlast');
  });

  it('that are taken or gone fail a resume, which new mounts mend', async () => {
    const box = await startWriter('d');
    const path = `${SANDBOXES}/${box.name}`;
    await box.stop();
    const other = await home.create({ mounts: writing('d') });
    assertError(await home.api('GET', `${path}?resume=true`), 409, 'drive_in_use');
    await other.remove();
    await home.call('DELETE', `${DRIVES}/d`);
    assertError(await home.api('GET', `${path}?resume=true`), 409, 'drive_not_found', /"d"/);

    await addDrive(home, 'e');
    await home.call('PATCH', path, { mounts: writing('e', '/other') });
    await box.resume();
    const { sandbox } = await home.call('PATCH', path, { mounts: {} });
    assert.deepEqual(sandbox.mounts ?? {}, {});
    assert.equal(await box.sh('ls /data; findmnt -no FSTYPE /other'), 'ext4');
    await box.stop();
    await box.resume();
    assert.equal((await box.run(['findmnt', '/other'])).status, 1);
  });

  it("count towards a project's storage", async () => {
    const client = await home.addProject('full', { maxStorageBytes: 16 * MIB });
    await addDrive(client, 'd', {});
    const box = await client.create({ mounts: writing('d'), persistent: false });
    const grow = 'for i in $(seq 64); do head -c 8M <(yes) >/data/$i; sync; sleep 0.1; done';
    await box.start(['bash', '-c', grow]);
    assert.match((await box.untilEnded()).stopDetail, /storage quota/);
    await box.remove();
    assertError(await client.api('POST', `${DRIVES}/more`), 400, 'storage_quota_exceeded');
    await client.call('DELETE', `${DRIVES}/d`);
    await addDrive(client, 'more');
  });

  it('are mounted in machines from the pool', async () => {
    await home.restart({ 'pool-size': 1 });
    await home.untilPoolIsFull();
    const pooled = home.machines().map(({ id }) => id);
    const box = await startWriter('d');
    assert.ok(pooled.includes(box.session.id));
    await box.stop();
    await home.untilPoolIsFull();
    await box.resume();
    assert.equal(await box.sh('cat /data/file'), 'one');
    await home.restart({ 'pool-size': 0 });
  });

  it('have the sizes that the settings allow', async () => {
    await home.restart({ 'drive-size': '4G', 'drive-size-limit': '1G' });
    assert.equal((await addDrive(home, 'd', {})).maxSizeBytes, 1024 * MIB);
    const larger = await home.api('POST', `${DRIVES}/e`, { maxSizeBytes: 1025 * MIB });
    assertError(larger, 400, 'bad_request');
  });
});
