// Takes each step on a real home and on the model, and asserts that they agree.
import assert from 'node:assert/strict';
import { SANDBOXES, SNAPSHOTS, assertError, killAndWait } from '../harness.mjs';
import { createFrom, dropSnapshot, gc } from '../layers.mjs';
import { snapshot, tryResume, update } from '../snapshot-calls.mjs';
import { anyChange, assertFiles, unknownFiles } from './files.mjs';
import { Model } from './model.mjs';

export class History {
  model = new Model(unknownFiles());
  #boxes = new Map();
  #named = 0;

  constructor(home, chance) {
    Object.assign(this, { home, chance });
  }

  #boxOf({ name }) {
    return this.#boxes.get(name);
  }

  #newName() {
    return `box-${++this.#named}`;
  }

  async #begin(sandbox, box) {
    this.#boxes.set(sandbox.name, box);
    assert.equal(box.session.sourceSnapshotId, sandbox.current);
    await assertFiles(box, this.model.filesOf(sandbox.current));
    this.model.start(sandbox);
  }

  async #snapshotIds() {
    const ids = [];
    for (let cursor = ''; cursor !== null; ) {
      const page = await this.home.call('GET', `${SNAPSHOTS}?limit=1000${cursor && `&cursor=${cursor}`}`);
      ids.push(...page.snapshots.filter(({ status }) => status === 'created').map(({ id }) => id));
      cursor = page.pagination.next;
    }
    return ids.sort();
  }

  /** The snapshot that a session's end has left. Only a persistent sandbox's leaves one. */
  async #leftBy({ persistent }) {
    const ids = (await this.#snapshotIds()).filter((id) => !this.model.snapshots.has(id));
    assert.equal(ids.length, persistent ? 1 : 0);
    return ids[0];
  }

  /** From the image, if there is no id. */
  async create(id) {
    const config = { name: this.#newName(), persistent: !this.chance.oneIn(5) };
    const box = await (id ? createFrom(this.home, id, config) : this.home.create(config));
    await this.#begin(this.model.add(config.name, config.persistent, id), box);
  }

  async resume(sandbox) {
    const box = this.#boxOf(sandbox);
    if (!this.model.snapshots.has(sandbox.current)) {
      return assertError(await tryResume(box), 410, 'snapshot_not_found');
    }
    await box.resume();
    await this.#begin(sandbox, box);
  }

  async fork(source, live) {
    const name = this.#newName();
    const reply = await this.home.api('POST', `${SANDBOXES}/${source.name}/fork`, { name, live });
    if (!live && !this.model.filesOf(source.current)) {
      return assertError(reply, 410, 'snapshot_not_found');
    }
    assert.equal(reply.status, 200, reply.text);
    const id = live ? reply.body.session.sourceSnapshotId : source.current;
    if (live) this.model.snapshotForFork(source, id);
    await this.#begin(this.model.add(name, source.persistent, id), await this.home.get(name));
  }

  async write(sandbox) {
    const lines = [];
    for (let count = 1 + this.chance.below(4); count > 0; count--) {
      const { script, leaves } = anyChange(this.chance, sandbox.session.files);
      lines.push(script);
      for (const entry of Object.entries(leaves)) this.model.write(sandbox, ...entry);
      if (!this.chance.oneIn(3)) continue;
      lines.push('sync -f /srv');
      this.model.sync(sandbox);
    }
    await assertFiles(this.#boxOf(sandbox), sandbox.session.files, lines.join('\n'));
  }

  async stop(sandbox) {
    await this.#boxOf(sandbox).stop();
    this.model.end(sandbox, await this.#leftBy(sandbox));
  }

  async snapshot(sandbox, live) {
    this.model.snapshot(sandbox, (await snapshot(this.#boxOf(sandbox), { live })).id);
    if (!live) this.model.end(sandbox);
  }

  async rollBack(sandbox, id) {
    await update(this.#boxOf(sandbox), { currentSnapshotId: id });
    this.model.rollBack(sandbox, id);
  }

  async dropSnapshot(id) {
    await dropSnapshot(this.home, id);
    this.model.snapshots.delete(id);
  }

  async remove(sandbox) {
    const withOrphans = this.chance.oneIn(2);
    await this.home.call('DELETE', `${SANDBOXES}/${sandbox.name}?deleteOrphanSnapshots=${withOrphans}`);
    this.model.remove(sandbox);
    if (withOrphans) this.model.removeOrphans(sandbox, await this.#snapshotIds());
  }

  async merge() {
    assert.equal((await gc(this.home)).warning, undefined);
    for (const sandbox of this.model.sandboxes.values()) {
      if (!sandbox.session) continue;
      await this.#boxOf(sandbox).dropCaches('/srv');
      await assertFiles(this.#boxOf(sandbox), sandbox.session.files);
    }
  }

  /** `part` is 'keeper', 'vmm' or 'diskServer'. A machine without the last has the VMM for it. */
  async crash(sandbox, part) {
    const box = this.#boxOf(sandbox);
    const processes = box.processes();
    await killAndWait(processes[part] ?? processes.vmm);
    assert.equal((await box.untilEnded()).status, 'failed');
    this.model.crash(sandbox, await this.#leftBy(sandbox));
  }

  async crashDaemon() {
    await this.home.killDaemon();
    await this.home.startDaemon();
  }

  async assertListed() {
    const { sandboxes } = await this.home.call('GET', `${SANDBOXES}?limit=1000`);
    const found = sandboxes.map((it) => [it.name, [it.status === 'running', it.currentSnapshotId]]);
    const wanted = [...this.model.sandboxes].map(([name, it]) => [name, [!!it.session, it.current]]);
    assert.deepEqual(new Map(found), new Map(wanted));
    assert.deepEqual(await this.#snapshotIds(), [...this.model.snapshots.keys()].sort());
  }

  async assertSnapshotsRestore() {
    for (const [id, { files }] of this.model.snapshots) {
      const probe = await createFrom(this.home, id, { persistent: false });
      await assertFiles(probe, files);
      await this.home.call('DELETE', `${SANDBOXES}/${probe.name}`);
    }
  }
}
