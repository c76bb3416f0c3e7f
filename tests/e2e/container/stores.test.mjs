// Which disks of the homes in ../stores a container may use.
import assert from 'node:assert/strict';
import { before, it } from 'node:test';
import { assertError } from '../harness.mjs';
import { from } from '../snapshot-calls.mjs';
import { ARCHIVES, moveInto } from '../stores/archives.mjs';
import { describeContainers } from './containers.mjs';

for (const archive of ARCHIVES) {
  describeContainers(`a container in the home of ${archive}`, {}, (home) => {
    let facts, owner;
    const assertRefuses = async (config) =>
      assertError(await owner.api('POST', '/v3/sandboxes', config), 400, 'disk_needs_microvm');

    before(async () => {
      facts = await moveInto(home, archive);
      owner = home.as(facts.token);
    });

    async function assertNewHas(config, files) {
      const box = await owner.create({ persistent: false, ...config });
      assert.equal(box.session.isolation, 'container');
      for (const [path, text] of Object.entries(files)) {
        const reply = await box.read(path);
        assert.equal(reply.status === 404 ? null : reply.text, text, path);
      }
    }

    it('starts from its image', () => assertNewHas({ image: facts.image.name }, facts.image.files));

    it('restores only the snapshots that a container wrote, and gets no drive', async () => {
      for (const [id, files] of Object.entries(facts.snapshots)) {
        if (facts.byContainer?.includes(id)) await assertNewHas(from({ id }), files);
        else await assertRefuses(from({ id }));
      }
      for (const drive of Object.keys(facts.drives)) {
        const mounts = { '/data': { drive, mode: 'snapshot' } };
        await assertRefuses({ image: facts.image.name, mounts });
      }
    });
  });
}
