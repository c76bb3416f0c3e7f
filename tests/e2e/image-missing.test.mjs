// A home that has lost an image's file, as one does that is restored from a backup with warnings.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { assertError, describeHome, succeeded } from './harness.mjs';
import { ociArchive } from './images.mjs';
import { SAMPLE } from './sample-image.mjs';

describeHome("an image's missing file", {}, (home) => {
  const files = () => {
    const folder = join(home.state, 'images');
    return fs.readdirSync(folder).map((name) => join(folder, name));
  };

  it("comes from the cache again, if it is the default image's", async () => {
    const box = await home.create();
    await box.sh('echo kept >note');
    await box.stop();
    const [file] = files();
    fs.unlinkSync(file);
    await box.resume();
    assert.equal(await box.sh('cat note'), 'kept');
    assert.deepEqual(files(), [file]);
    await box.remove();
  });

  it('is named with its remedy, which works', async () => {
    const earlier = files();
    const input = ociArchive({ any: SAMPLE });
    const load = async () =>
      succeeded(await home.cli(['image', 'import', '-', 'sample'], { input }));
    await load();
    fs.unlinkSync(files().find((file) => !earlier.includes(file)));
    const reply = await home.api('POST', '/v3/sandboxes', { image: 'sample' });
    assertError(reply, 500, 'internal', /\.sqfs is missing; pull or import the image again/);
    await load();
    await (await home.create({ image: 'sample' })).remove();
  });
});
