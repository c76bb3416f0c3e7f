// What goes with time or with newer snapshots, and what must not.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { OWN, SNAPSHOTS, assertError, describeHome, until } from './harness.mjs';
import {
  DAY,
  editStore,
  from,
  layerFiles,
  reread,
  snapshot,
  snapshotsOf,
  tryResume,
  update,
} from './snapshot-calls.mjs';

const daysOf = ({ expiresAt, lastUsedAt }) => expiresAt && (expiresAt - lastUsedAt) / DAY;
const live = (box, body) => snapshot(box, { live: true, ...body });

describeHome('retention', {}, (home) => {
  const statuses = async (box) => (await snapshotsOf(box)).map(({ status }) => status);
  const passDays = (days, settings) =>
    editStore(
      home,
      `UPDATE snapshots SET expires_at = expires_at - ${days * DAY} WHERE expires_at > 0;
       UPDATE snapshots SET updated_at = updated_at - ${days * DAY};
       UPDATE sandboxes SET updated_at = updated_at - ${days * DAY};
       UPDATE sessions SET stopped_at = stopped_at - ${days * DAY};`,
      settings,
    );

  it("takes a lifetime from the call, then keepLastSnapshots, then the sandbox's", async () => {
    const box = await home.create({ snapshotExpiration: 2 * DAY });
    const days = [await live(box), await live(box, { expiration: 0 })];
    const keep = { count: 2, expiration: 9 * DAY, deleteEvicted: false };
    assert.deepEqual((await update(box, { keepLastSnapshots: keep })).keepLastSnapshots, keep);
    days.push(await live(box), await live(box, { expiration: 5 * DAY }));
    assert.deepEqual(days.map(daysOf), [2, undefined, 9, 5]);

    await live(box);
    assert.deepEqual((await snapshotsOf(box)).map(daysOf), [2, undefined, 2, 5, 9]);
    assert.deepEqual(await statuses(box), Array(5).fill('created'));
    const cleared = await update(box, { keepLastSnapshots: null });
    assert.deepEqual([cleared.keepLastSnapshots, cleared.snapshotExpiration], [undefined, 2 * DAY]);
    await box.remove();
  });

  it('deletes evicted snapshots, but none that a sandbox would resume from', async () => {
    const box = await home.create({ keepLastSnapshots: { count: 1 } });
    assert.deepEqual(box.sandbox.keepLastSnapshots, { count: 1, deleteEvicted: true });
    await box.sh('echo first >file');
    const borrower = await home.create({ ...from(await live(box)), persistent: false });
    await box.sh('echo second >file');
    await live(box);
    const chosen = await live(box);
    await update(box, { currentSnapshotId: chosen.id });
    await box.stop();
    assert.deepEqual(await statuses(box), ['created', 'deleted', 'created', 'created']);

    await borrower.remove();
    await box.resume();
    await box.stop();
    assert.deepEqual(await statuses(box), [...Array(4).fill('deleted'), 'created']);
    await box.resume();
    assert.equal(await box.sh('cat file'), 'second');
    await box.remove();
  });

  it('expires snapshots, and two weeks later the sandboxes that needed them', async () => {
    const brief = await home.create({ name: 'brief', snapshotExpiration: DAY });
    const lasting = await home.create({ name: 'lasting', snapshotExpiration: 0 });
    await home.create({ name: 'fleeting', persistent: false });
    const { snapshot: doomed } = await brief.stop();
    await passDays(13);
    await until('it expires', async () => (await reread(home, doomed)).status === 'deleted');
    assertError(await tryResume(brief), 410, 'snapshot_not_found', /expired/);
    await until('its layer is gone', () => layerFiles(home).length === 1);
    assert.deepEqual(await home.names(), ['brief', 'fleeting', 'lasting']);

    await passDays(2);
    await until('one goes', async () => !(await home.names()).includes('fleeting'));
    assert.deepEqual(await home.names(), ['brief', 'lasting']);
    await passDays(13);
    await until('the other goes', async () => !(await home.names()).includes('brief'));
    assert.equal((await lasting.resume()).resumed, true);
    await lasting.remove();
  });

  it('removes logs and the records of deleted snapshots after log-retention', async () => {
    const box = await home.create({ snapshotExpiration: 0 });
    const command = await box.start(['echo', 'said']);
    await command.wait();
    const [root, middle, last] = [await live(box), await live(box), await snapshot(box)];
    await home.call('DELETE', `${SNAPSHOTS}/${middle.id}`);
    await passDays(400, { 'log-retention': '0s' });
    assert.equal((await command.logs()).stdout, 'said\n');

    await home.restart({ 'log-retention': '7d' });
    const listing = () => home.api('GET', `${box.path}/cmd`);
    await until('the logs go', async () => (await listing()).status !== 200);
    const network = `${OWN}/sandboxes/${box.name}/network-log`;
    for (const path of [`${box.path}/cmd`, command.path, `${command.path}/logs`, network]) {
      assertError(await home.api('GET', path), 404, 'logs_expired', /log-retention/);
    }
    assert.equal(existsSync(join(home.state, 'sessions', box.session.id)), false);
    await until('the record goes', async () => (await snapshotsOf(box)).length === 2);
    assert.equal((await reread(home, last)).parentId, root.id);
    await box.resume();
    assert.equal(await box.sh('echo again'), 'again');
  });
});
