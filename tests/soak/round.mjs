// One sandbox's life: create, run, stop and delete. An error passes only if a kill explains it.
//
// A write is acknowledged, as docs/storage.md promises, when
//   - the command that wrote and synced it has exited with 0, or
//   - its call has returned, and then the session has ended as `stopped`, and not as `failed`.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { SANDBOXES, accepted, readStream, until } from '../e2e/harness.mjs';
import { file, tar } from '../e2e/images.mjs';
import { keepersOf, noteLoops } from './machines.mjs';

const TRIES_MAX = 20;
const READ_BACK_ONE_IN = 10;
const FILE_BYTES_MAX = 200_000;
const CUT_OFF = ['ECONNREFUSED', 'ECONNRESET', 'EPIPE'];

const md5 = (content) => createHash('md5').update(content).digest('hex');
const pathOf = (session) => `${SANDBOXES}/sessions/${session.id}`;

export class Round {
  /** The sum of each file that must be there after a resume. */
  acknowledged = new Map();
  /** Likewise, should the session stop in order. */
  unsynced = new Map();
  sessionIds = [];

  constructor({ home, killer, tally }, name, dice) {
    Object.assign(this, { home, killer, tally, name, dice, path: `${SANDBOXES}/${name}` });
  }

  async play({ readsBack = this.dice.oneIn(READ_BACK_ONE_IN) } = {}) {
    const { killer, tally } = this;
    const daemonChanges = killer.daemonChanges;
    const session = await this.#create();
    const isWhole = (await this.#writeAndSync(session)) && (await this.#upload(session));
    // Half of those that were killed must end unasked.
    const ended = await (!isWhole && killer.hasDoomed(session.id) && this.dice.oneIn(2) ?
      this.#untilEnded(session)
    : this.#stop(session));
    if (ended.status === 'stopped')
      this.acknowledged = new Map([...this.acknowledged, ...this.unsynced]);
    const wasHit = killer.hits.has(session.id) || killer.daemonChanges !== daemonChanges;
    if (wasHit) tally.hit++;
    if (wasHit || readsBack) await this.#readBack();
    await this.#delete();
  }

  /** A reply, or nothing if the daemon was killed before it was whole. */
  async #ask(method, path, body, options) {
    const { home, killer } = this;
    await killer.untilDaemonIsBack();
    const changes = killer.daemonChanges;
    try {
      return await home.api(method, path, body, options);
    } catch (error) {
      const wasKilled = changes % 2 === 1 || killer.daemonChanges !== changes;
      if (!wasKilled || !CUT_OFF.includes(error.code))
        throw new Error(`${method} ${path}: ${error.message}`, { cause: error });
      this.tally.cutOff++;
    }
  }

  /** Repeats `attempt` until it gives something. */
  async #persist(what, attempt) {
    for (let tries = 0; tries < TRIES_MAX; tries++) {
      const result = await attempt(tries > 0);
      if (result) return result;
    }
    assert.fail(`${what} came to nothing in ${TRIES_MAX} tries`);
  }

  #askUntilAnswered(method, path) {
    return this.#persist(`${method} ${path}`, () => this.#ask(method, path));
  }

  /** A create or a resume. Its session has no known id until it succeeds, so any kill excuses it. */
  async #start(method, path, body) {
    const kills = this.killer.machineKills;
    const reply = await this.#ask(method, path, body);
    if (reply?.status === 500 && this.killer.machineKills !== kills) this.tally.failedStarts++;
    else if (reply) return this.#note(accepted(reply).session);
  }

  #note(session) {
    this.sessionIds.push(session.id);
    const keeper = keepersOf(this.home).find(({ id }) => id === session.id);
    if (keeper) noteLoops(this.home, keeper.pid);
    return session;
  }

  #create() {
    return this.#persist('the create', async (isRepeat) => {
      const found = isRepeat && (await this.#askUntilAnswered('GET', this.path));
      if (found && found.status !== 404) return this.#note(accepted(found).session);
      return this.#start('POST', '/v3/sandboxes', { name: this.name, timeout: 3.6e6 });
    });
  }

  #assertDoomed(session, what) {
    assert.ok(this.killer.hasDoomed(session.id), `${session.id} was not killed, and yet ${what}`);
  }

  /** Returns the script's output, or nothing if a kill cut it short. */
  async #run(session, script, ...args) {
    const body = { command: 'sh', args: ['-ec', script, '-', ...args], wait: true, logs: true };
    const reply = await this.#ask('POST', `${pathOf(session)}/cmd`, body);
    if (!reply) return;
    const result = reply.status === 200 && readStream(reply);
    if (result?.status === 0) return result;
    this.#assertDoomed(session, `a command gave ${reply.status} ${reply.text}`);
  }

  async #writeAndSync(session) {
    const line = this.dice.bytes(16).toString('hex');
    const size = 1 + this.dice.below(FILE_BYTES_MAX);
    // Only that file and its folder, since in a container a plain sync is the whole host's.
    const script = 'yes "$1" | head -c "$2" >synced; sync synced .';
    if (!(await this.#run(session, script, line, `${size}`))) return false;
    this.acknowledged.set('synced', md5(Buffer.alloc(size, `${line}\n`)));
    return true;
  }

  async #upload(session) {
    const content = this.dice.bytes(1 + this.dice.below(FILE_BYTES_MAX));
    const options = { headers: { 'content-type': 'application/x-tar' } };
    const archive = tar([file('unsynced', content)]);
    const reply = await this.#ask('POST', `${pathOf(session)}/fs/write`, archive, options);
    if (reply?.status === 200) this.unsynced.set('unsynced', md5(content));
    else if (reply) this.#assertDoomed(session, `an upload gave ${reply.status} ${reply.text}`);
    return reply?.status === 200;
  }

  #judgeEnd(session) {
    const { status, stoppedAt, stopReason, stopDetail } = session;
    assert.ok(stoppedAt && ['stopped', 'failed'].includes(status), `${session.id} is ${status}`);
    if (status === 'failed' || stopReason !== 'requested')
      this.#assertDoomed(session, `it has ${status}, for ${stopReason}: ${stopDetail}`);
    if (status === 'failed') this.tally.failedSessions++;
    return session;
  }

  async #stop(session) {
    const reply = await this.#askUntilAnswered('POST', `${pathOf(session)}/stop`);
    return this.#judgeEnd(accepted(reply).session);
  }

  async #untilEnded(session) {
    const ended = await until(`${session.id} has ended`, async () => {
      const now = accepted(await this.#askUntilAnswered('GET', pathOf(session))).session;
      return now.stoppedAt && now;
    });
    return this.#judgeEnd(ended);
  }

  async #readBack() {
    const names = [...this.acknowledged.keys()];
    const { stdout } = await this.#persist('reading back', async () => {
      const session = await this.#start('GET', `${this.path}?resume=true`);
      if (!session) return;
      // A missing file is a finding, and must not pass for the work of a kill.
      const script = 'for name; do md5sum "$name" 2>&1 || :; done';
      const result = await this.#run(session, script, ...names);
      // Nor can a dying disk be believed.
      if (result && !this.killer.hasDoomed(session.id)) return result;
      if (this.killer.hasDoomed(session.id)) await this.#untilEnded(session);
    });
    const expected = [...this.acknowledged].map(([name, sum]) => `${sum}  ${name}\n`).join('');
    assert.equal(stdout, expected, `an acknowledged write is lost:\n${stdout}is not\n${expected}`);
    this.tally.resumed++;
    this.tally.filesRead += names.length;
  }

  async #delete() {
    await this.#persist('the delete', async (isRepeat) => {
      const reply = await this.#ask('DELETE', `${this.path}?deleteOrphanSnapshots=true`);
      return reply && ((isRepeat && reply.status === 404) || accepted(reply));
    });
    assert.equal((await this.#askUntilAnswered('GET', this.path)).status, 404);
  }
}
