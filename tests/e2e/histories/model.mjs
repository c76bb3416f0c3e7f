// What docs/storage.md says that each sandbox and snapshot holds. It makes no call.
//
// Files are a Map from a path to its bytes, to null if it is absent, or to UNKNOWN.

/** What a crash left of a change that was not synced. Once it has been seen, it must stay so. */
export const UNKNOWN = Symbol('unknown');

export class Model {
  /** By name: `{ name, persistent, current, session }`. A running one has a session. */
  sandboxes = new Map();
  /** By id, those that are not deleted: `{ owner, files, mayGo }`. */
  snapshots = new Map();

  constructor(imageFiles) {
    this.imageFiles = imageFiles;
  }

  add(name, persistent, current) {
    const sandbox = { name, persistent, current };
    this.sandboxes.set(name, sandbox);
    return sandbox;
  }

  /** What a start from this snapshot finds, or from the image if there is no id. */
  filesOf(id) {
    return id ? this.snapshots.get(id)?.files : this.imageFiles;
  }

  start(sandbox) {
    sandbox.session = { files: new Map(this.filesOf(sandbox.current)), unsynced: new Set() };
  }

  write({ session }, path, content) {
    session.files.set(path, content);
    session.unsynced.add(path);
  }

  sync({ session }) {
    session.unsynced.clear();
  }

  #save(sandbox, id) {
    this.snapshots.set(id, { owner: sandbox, files: new Map(sandbox.session.files) });
    this.sync(sandbox);
  }

  /** One that was asked for, live or not. */
  snapshot(sandbox, id) {
    this.#save(sandbox, id);
    sandbox.current = id;
    sandbox.session.isRolledBack = false;
  }

  snapshotForFork(sandbox, id) {
    this.#save(sandbox, id);
    this.snapshots.get(id).mayGo = true;
  }

  /** `id` is of the snapshot that the end made, if it made one. */
  end(sandbox, id) {
    if (id) this.#save(sandbox, id);
    if (id && !sandbox.session.isRolledBack) sandbox.current = id;
    sandbox.session = undefined;
  }

  crash(sandbox, id) {
    for (const path of sandbox.session.unsynced) sandbox.session.files.set(path, UNKNOWN);
    this.end(sandbox, id);
  }

  rollBack(sandbox, id) {
    sandbox.current = id;
    if (sandbox.session) sandbox.session.isRolledBack = true;
  }

  remove(sandbox) {
    this.sandboxes.delete(sandbox.name);
  }

  /** One that was spared, or taken for a fork, may go later. `remaining` says whether it has. */
  removeOrphans(sandbox, remaining) {
    const current = [...this.sandboxes.values()].map((other) => other.current);
    for (const [id, snapshot] of this.snapshots) {
      const isOwn = snapshot.owner === sandbox;
      snapshot.mayGo ||= isOwn;
      const goes = isOwn || (snapshot.mayGo && !remaining.includes(id));
      if (goes && !current.includes(id)) this.snapshots.delete(id);
    }
  }
}
