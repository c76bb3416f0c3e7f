// Every release must open the homes in stores/, as they are. stores/make.mjs says what is in them.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { OWN, SNAPSHOTS, accepted, describeHome, readStream } from './harness.mjs';
import { ARCHIVES, moveInto } from './stores/archives.mjs';
import { assertSound, fromSnapshot } from './stores/subject.mjs';

assert.ok(ARCHIVES.length > 0);

/** `files` maps paths to their text, or to null if they must be missing. */
async function assertFiles(box, files) {
  for (const [path, text] of Object.entries(files)) {
    const reply = await box.read(path);
    if (text === null) assert.equal(reply.status, 404, path);
    else assert.ok(reply.text === text, `${path} of ${box.name} is ${reply.text.slice(0, 200)}`);
  }
}

for (const archive of ARCHIVES) {
  describeHome(`the home in ${archive}`, { 'log-retention': '0s' }, (home) => {
    let facts, owner;

    async function assertNewHas(config, files) {
      const box = await owner.create({ persistent: false, ...config });
      await assertFiles(box, files);
      await box.stop();
    }

    before(async () => {
      facts = await moveInto(home, archive);
      owner = home.as(facts.token);
    });

    it('passes fsck', () => assertSound(home));

    it('has its command records', async () => {
      for (const { path, status, stdout } of facts.commands) {
        assert.equal((await owner.call('GET', path)).command.exitCode, status);
        assert.equal(readStream(await owner.api('GET', `${path}/logs`)).stdout, stdout);
      }
    });

    it('restores its snapshots, and not the deleted ones', async () => {
      await owner.moveToMicroVms(() => owner.create(fromSnapshot(Object.keys(facts.snapshots)[0])));
      for (const [id, files] of Object.entries(facts.snapshots)) {
        await assertNewHas(fromSnapshot(id), files);
      }
      for (const id of facts.deletedSnapshots) {
        assert.equal((await owner.call('GET', `${SNAPSHOTS}/${id}`)).snapshot.status, 'deleted');
      }
    });

    it('resumes its sandboxes with their files, mounts and variables, twice', async () => {
      for (const [name, files] of Object.entries(facts.sandboxes)) {
        const box = await owner.get(name);
        for (let round = 0; round < 2; round++) {
          await box.resume();
          await assertFiles(box, files);
          const lines = (await box.run(['/tiny', 'env'])).stdout.split('\n');
          for (const pair of Object.entries(facts.variables)) {
            assert.ok(lines.includes(pair.join('=')), pair[0]);
          }
          await box.stop();
        }
      }
    });

    it('has its image under its name, and its drives', async () => {
      for (const [drive, files] of Object.entries(facts.drives)) {
        const mounts = { '/data': { drive, mode: 'snapshot' } };
        await assertNewHas({ image: facts.image.name, mounts }, { ...facts.image.files, ...files });
      }
    });

    it('imports its export file, once all else is gone', async () => {
      await home.removeAll();
      await home.admin.call('POST', `${OWN}/storage/gc`, {});
      const file = fs.readFileSync(join(home.dir, 'export'));
      const { snapshot } = accepted(await owner.api('POST', `${OWN}/snapshots/import`, file));
      await assertNewHas(fromSnapshot(snapshot.id), facts.exported);
      await assertSound(home);
    });
  });
}
