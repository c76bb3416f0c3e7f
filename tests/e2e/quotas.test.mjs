// A project's defaults and quotas.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { DRIVES, MIB, OWN, SANDBOXES, accepted, assertError, describeHome } from './harness.mjs';
import { ANY_REGION } from './harness.mjs';
import { busyboxEntries, makeImage, ociArchive } from './images.mjs';

const create = (client, config = {}) => client.api('POST', SANDBOXES, config);

function assertLater(reply, code) {
  assertError(reply, 429, code);
  assert.match(reply.headers['retry-after'], /^[1-9]\d*$/);
}

describeHome('a project', {}, (home) => {
  it('gives its defaults to a create that has none of its own', ANY_REGION, async () => {
    const client = await home.addProject('defaults', {
      defaultImage: 'vercel/sandbox/universal',
      defaultRegion: 'fra1',
      defaultNetworkPolicy: { mode: 'deny-all' },
    });
    const settings = ({ session }) => [session.region, session.networkPolicy.mode];
    assert.deepEqual(settings(await client.create()), ['fra1', 'deny-all']);
    assert.equal((await home.create()).session.networkPolicy.mode, 'allow-all');
    const own = { region: 'sfo1', networkPolicy: { mode: 'allow-all' } };
    assert.deepEqual(settings(await client.create(own)), ['sfo1', 'allow-all']);
    await home.removeAll();
  });

  it('runs at most maxSandboxes, in a race, on resume and after a restart', async () => {
    const client = await home.addProject('few', { maxSandboxes: 1 });
    const replies = await Promise.all([1, 2, 3, 4].map(() => create(client)));
    const [winner, ...losers] = replies.sort((a, b) => a.status - b.status);
    for (const reply of losers) assertLater(reply, 'quota_exceeded');
    const { name } = accepted(winner).sandbox;
    assert.deepEqual(await client.names(), [name]);

    await (await client.get(name)).stop();
    const second = await client.create();
    await home.killDaemon();
    await home.startDaemon();
    const resume = () => client.api('GET', `${SANDBOXES}/${name}?resume=true`);
    assertLater(await resume(), 'quota_exceeded');
    await second.remove();
    assert.equal(accepted(await resume()).resumed, true);
    await home.removeAll();
  });

  it('runs at most maxVcpus', async () => {
    const client = await home.addProject('small', { maxVcpus: 3 });
    assertError(await create(client, { resources: { vcpus: 4 } }), 400, 'bad_request', /3 vCPUs/);
    const first = await client.create();
    assertLater(await create(client), 'quota_exceeded');
    accepted(await create(home));
    await first.remove();
    accepted(await create(client));
    await home.removeAll();
  });

  it('past maxStorageBytes has a growing sandbox stopped, and can only resume', async () => {
    const client = await home.addProject('full', { maxStorageBytes: 16 * MIB });
    const box = await client.create();
    const grow =
      'echo kept >file; for i in $(seq 64); do head -c 8M <(yes) >$i; sync; sleep 0.1; done';
    await box.start(['bash', '-c', grow]);
    assert.match((await box.untilEnded()).stopDetail, /storage quota/);
    assertError(await create(client), 400, 'storage_quota_exceeded');
    await box.resume();
    assert.equal((await box.read('file')).text, 'kept\n');
    await box.remove();
    accepted(await create(client));
  });

  it('has the output of commands counted as stored', async () => {
    const client = await home.addProject('loud', { maxStorageBytes: 6 * MIB });
    const box = await client.create({ persistent: false });
    await (await box.start(['head', '-c', '8M', '/dev/zero'])).wait();
    await box.stop();
    const [{ storedBytes }] = (await client.call('GET', `${OWN}/usage`)).usage;
    assert.ok(storedBytes >= 8 * MIB, `${storedBytes} bytes`);
    assertError(await create(client), 400, 'storage_quota_exceeded', /may store 6 MiB/);
    const [df] = (await client.call('GET', `${OWN}/storage`)).projects;
    assert.deepEqual([df.storedBytes, df.maxStorageBytes], [storedBytes, 6 * MIB]);
  });

  it('has its drives and its own images counted, and cannot be deleted before them', async () => {
    const client = await home.addProject('laden');
    const stored = async () => (await client.call('GET', `${OWN}/usage`)).usage[0].storedBytes;
    const remove = () => home.admin.api('DELETE', `${OWN}/projects/laden`);
    await client.api('POST', `${DRIVES}/data`);
    const box = await client.create({ persistent: false, mounts: { '/data': { drive: 'data' } } });
    await box.sh('head -c 4M /dev/urandom >/data/file');
    await box.remove();
    assert.ok((await stored()) >= 4 * MIB);
    assertError(await remove(), 400, 'bad_request', /drives/);
    await client.call('DELETE', `${DRIVES}/data`);
    assert.equal(await stored(), 0);

    const archive = ociArchive({ small: makeImage([busyboxEntries()]) });
    await client.call('POST', `${OWN}/images/import?name=small`, archive);
    const { images } = await client.call('GET', `${OWN}/images`);
    assert.equal(await stored(), images.find(({ shared }) => !shared).sizeBytes);
    await home.admin.call('PATCH', `${OWN}/projects/laden`, { maxStorageBytes: 1 });
    assertError(await create(client), 400, 'storage_quota_exceeded');
    assertError(await remove(), 400, 'bad_request', /images/);
    await client.call('DELETE', `${OWN}/images?reference=small`);
    accepted(await remove());
  });

  it('makes at most maxRequestsPerMinute, over all its tokens but not an admin', async () => {
    const client = await home.addProject('slow', { maxRequestsPerMinute: 2 });
    const second = await home.issue({ project: 'slow' });
    for (const one of [client, second]) await one.names();
    for (const one of [client, second]) assertLater(await create(one), 'rate_limited');
    assert.deepEqual((await home.admin.call('GET', `${SANDBOXES}?project=slow`)).sandboxes, []);
    await home.names();
    await home.admin.call('PATCH', `${OWN}/projects/slow`, { maxRequestsPerMinute: null });
    assert.deepEqual(await client.names(), []);
  });

  // Each refusal adds a line to the audit log.
  it('has refused requests counted too', async () => {
    const client = await home.addProject('stubborn', { maxRequestsPerMinute: 2 });
    const ask = () => client.api('GET', `${OWN}/tokens`);
    for (let i = 0; i < 2; i++) assertError(await ask(), 403, 'forbidden');
    assertLater(await ask(), 'rate_limited');
  });
});
