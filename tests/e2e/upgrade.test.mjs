// A home that an earlier release wrote.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { OWN, SANDBOXES, describeHome, fixture, launch, succeeded } from './harness.mjs';

// Both were made for the fixture, and open nothing else.
const KEY = 'c55792a8ddf280cc1b4da680f7ac3c1b0245d20c22534bf0bc85273dd3a07b07';
const TOKEN =
  'eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJpc3MiOiJzYW5kbG90IiwianRpIjoidG9rXzM3OWY1MWQ3YjZiZDI5NjA3ZTc2NWRjOTEzZTY1OWNiIiwib3duZXJfaWQiOiJ0ZWFtXzcyZjQ5ODYzYWI5OWQ4MGJlMWVkNzBkZjU5ODlkZTNjIiwicHJvamVjdF9pZCI6InByal9mNGJmZmVmYTNkYTQ4MmM5NjcxMDJjNzg0M2Y4NmVmZCIsImlhdCI6MTc5ODE4Nzc2NCwiZXhwIjo0OTUxNzg3NzY1fQ.e6BxrXW2UiHR7aCoG8UZAfHOkn7XNyO8JNwqv0OlgFE';
const CA = '/usr/local/share/ca-certificates/vercel-proxy-ca.pem';
const TOP = 'ses_f25d14fd23682c6f13e3b1ba2abb04dd';
const CHAIN = [...[...'abcd'].map((digit) => `ses_${digit.repeat(32)}`), TOP];
const IMAGE = '4603d2b86b01e566d005b0e74cc2a6370558d605d39a008dba81037afd8b0eee';
const LOAD = 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())';

/** Lays the rest of CHAIN under the fixture's one layer. */
const DEEPEN = CHAIN.slice(0, -1)
  .map(
    (id, i) => `INSERT INTO layers SELECT '${id}', '', project_id, sandbox_id, size_bytes
      FROM layers WHERE id = '${TOP}';
      UPDATE layers SET parent_id = '${id}' WHERE id = '${CHAIN[i + 1]}';`,
  )
  .join('');

describeHome('a store of version 1', {}, (home) => {
  const ci = home.as(TOKEN);

  // The fixture has no disks, so it gets those of a sandbox made here.
  before(async () => {
    const donor = await home.create();
    const layers = [];
    for (const id of CHAIN) {
      await donor.resume();
      await donor.sh(`echo ${id} >>history`);
      // Opened now, since a merge may replace the file.
      layers.push(await open(donor.layer));
      await donor.stop();
    }
    await home.shutdown();
    const at = (name) => join(home.state, name);
    for (const name of fs.readdirSync(at('layers'))) fs.rmSync(at(`layers/${name}`));
    for (const [i, layer] of layers.entries()) {
      fs.writeFileSync(at(`layers/${CHAIN[i]}.qcow2`), await layer.readFile(), { mode: 0o400 });
      await layer.close();
    }
    for (const name of fs.readdirSync(home.state)) {
      if (/^sandlot\.db|token$/.test(name)) fs.rmSync(at(name));
    }
    fs.writeFileSync(at('secret.key'), Buffer.from(KEY, 'hex'));
    const digest = donor.sandbox.image.split(':')[1];
    const dump = fs.readFileSync(fixture('store-1.sql'), 'utf8');
    const input = dump.replaceAll(IMAGE, digest) + DEEPEN;
    succeeded(await launch(['python3', '-c', LOAD, at('sandlot.db')], { input }).done);
    await home.startDaemon();
  });

  it('keeps its projects, tokens, sandboxes and usage', async () => {
    const { project } = await ci.call('GET', `${OWN}/projects/ci`);
    assert.deepEqual(
      [project.team, project.maxSandboxes, project.defaultNetworkPolicy],
      ['acme', 5, { mode: 'deny-all' }],
    );
    const { sandboxes } = await ci.call('GET', `${SANDBOXES}?sortOrder=asc`);
    assert.deepEqual(
      sandboxes.map((one) => [one.name, one.networkPolicy.mode, one.tags, one.totalEgressBytes]),
      [
        ['kept', 'deny-all', { stage: 'test' }, 0],
        ['open', 'allow-all', undefined, 0],
      ],
    );
    assert.deepEqual(sandboxes.map((one) => one.isolation), ['microvm', 'microvm']);
    assert.equal((await ci.call('GET', `${SANDBOXES}?tags=stage:test`)).sandboxes.length, 1);
    const [usage] = (await ci.call('GET', `${OWN}/usage`)).usage;
    assert.deepEqual([usage.sessions, usage.activeCpuDurationMs, usage.ingressBytes], [2, 437, 0]);
  });

  it('has its chain of layers merged, and found sound', async () => {
    await home.admin.call('POST', `${OWN}/storage/gc`, {});
    assert.equal(fs.readdirSync(join(home.state, 'layers')).length, 1);
    assert.deepEqual((await home.admin.call('POST', `${OWN}/storage/fsck`, {})).faults, []);
  });

  it('resumes a sandbox with its variables and policy, and gives it an authority', async () => {
    const box = await ci.get('kept');
    await ci.moveToMicroVms(() => box.resume());
    const { session, routes } = await box.resume();
    assert.deepEqual([session.networkPolicy, routes], [{ mode: 'deny-all' }, []]);
    assert.equal(await box.sh('echo $GREETING'), 'hello');
    assert.equal(await box.sh('cat history'), CHAIN.join('\n'));
    const authority = await box.sh(`cat ${CA}`);
    await box.stop();
    await box.resume();
    assert.equal(await box.sh(`cat ${CA}`), authority);
  });

  it('lets nothing expire that it stored, nor the later snapshots of its sandboxes', async () => {
    const { snapshots } = await ci.call('GET', `${SANDBOXES}/snapshots?name=kept`);
    assert.deepEqual(
      snapshots.map(({ status, expiresAt }) => [status, expiresAt]),
      Array(2).fill(['created', undefined]),
    );
  });

  it("gives a new sandbox the project's default policy", async () => {
    assert.deepEqual((await ci.create()).session.networkPolicy, { mode: 'deny-all' });
  });
});
