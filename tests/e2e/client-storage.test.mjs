// Snapshots, forks and drives through the published clients, unmodified.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { NODE20, PYTHON, ROOT } from '../clients/harness.mjs';
import { here, launchClient, makeProject, reportChecks } from './clients/run.mjs';
import { DRIVES, SDKS, SLOW, SNAPSHOTS, describeHome, needs, succeeded } from './harness.mjs';

const CLI = [NODE20, join(ROOT, 'node_modules/sandbox/bin/sandbox.mjs')];

describeHome('storage in the clients', {}, (home) => {
  for (const sdk of SDKS) {
    it(sdk.label, needs(sdk.node), async (t) => {
      const cwd = makeProject(home, sdk, 'storage.mjs');
      const argv = [sdk.node, 'storage.mjs', sdk.package.at(-1)];
      await reportChecks(t, await launchClient(home, argv, { cwd }).done);
    });
  }

  for (const [mode, options] of Object.entries({ sync: {}, async: SLOW })) {
    it(`Python, ${mode}`, options, async (t) => {
      await reportChecks(t, await launchClient(home, [PYTHON, here('storage.py'), mode]).done);
    });
  }

  describe('the sandbox CLI', needs(NODE20), () => {
    /** `words` is split at spaces, and `args` follow as they are. */
    const cli = (words, ...args) => launchClient(home, [...CLI, ...words.split(' '), ...args]).done;
    const output = async (...args) => succeeded(await cli(...args));
    const sh = (name, script) => output(`exec ${name} -- sh -c`, script);
    const current = async (name) => (await home.get(name)).sandbox.currentSnapshotId;
    let first, second;

    it('takes, lists and shows snapshots', async () => {
      await (await home.create({ name: 'work' })).sh('echo first >note');
      const taken = await cli('snapshot --stop --expiration 2d work');
      first = await current('work');
      assert.ok(`${succeeded(taken)}${taken.stderr}`.includes(first));
      await sh('work', 'echo second >note');
      await output('stop work');
      second = await current('work');

      const ids = (text) => [...new Set(text.match(/snap_\w+/g))];
      assert.deepEqual(ids(await output('snapshots list --name work')), [second, first]);
      assert.deepEqual(ids(await output('snapshots tree work')).sort(), [first, second].sort());
      assert.match(await output('snapshots get', first), /created/);
    });

    it('forks, creates from a snapshot, and rolls back', async () => {
      await output('fork work --name forked');
      await output('create --name restored --snapshot', first);
      await output('config current-snapshot work', first);
      const notes = [];
      for (const name of ['forked', 'restored', 'work']) notes.push(await sh(name, 'cat note'));
      assert.deepEqual(notes, ['second', 'first', 'first']);
    });

    it('sets retention, and deletes a snapshot', async () => {
      await output('config snapshot-expiration work 3d');
      await output('config keep-last-snapshots work 5');
      const { snapshotExpiration, keepLastSnapshots } = (await home.get('work')).sandbox;
      assert.deepEqual([snapshotExpiration, keepLastSnapshots.count], [3 * 86_400_000, 5]);
      await output('snapshots delete', second);
      assert.equal((await home.call('GET', `${SNAPSHOTS}/${second}`)).snapshot.status, 'deleted');
    });

    it('makes, mounts, lists and deletes a drive', async () => {
      await output(`drives get-or-create shared --max-size ${2 ** 30}`);
      await output('run --rm --mount shared:/data -- sh -c', 'echo kept >/data/note');
      const note = await output('run --rm --mount shared:/data:snapshot -- cat /data/note');
      assert.match(note, /kept$/);
      assert.match(await output('drives list'), /^shared\b/m);
      await output('drives delete shared');
      assert.deepEqual((await home.call('GET', DRIVES)).drives, []);
    });
  });
});
