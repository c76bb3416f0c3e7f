// Sends SIGKILL to one home's processes, and keeps the books by which a round judges its errors.
import { setTimeout as sleep } from 'node:timers/promises';
import { killAndWait, unlessGone } from '../e2e/host.mjs';
import { keepersOf, noteLoops, partsOf } from './machines.mjs';

const ROUNDS_PER_KILL = 8;
const DELAY_MAX_MS = 300;

export class Killer {
  /** How many of each role it has killed. */
  kills = {};
  /** The roles that it has killed in each session. */
  hits = new Map();
  /** Counted up as a daemon is killed, and again when the next one answers. */
  daemonChanges = 0;
  /** Of all roles but the daemon. */
  machineKills = 0;

  #deck = [];
  #due = 0;
  #turn = Promise.resolve();

  constructor(home, dice, { hasDiskServers }) {
    Object.assign(this, { home, dice });
    this.parts = ['keeper', 'vmm', 'gateway', ...(hasDiskServers ? ['diskServer'] : [])];
    for (const role of ['daemon', ...this.parts]) this.kills[role] = 0;
  }

  /** Call it as each round begins. Kills follow the rounds, so a slow host gets no more of them. */
  noteRound() {
    if (this.#due-- > 0) return;
    this.#due = this.dice.below(2 * ROUNDS_PER_KILL - 1);
    this.#turn = this.#turn.then(() => this.#strike());
    this.#turn.catch(() => {});
  }

  /** Resolves once the kills that are due have been made. Rejects if a daemon did not start. */
  untilIdle() {
    return this.#turn;
  }

  async untilDaemonIsBack() {
    await this.restart;
  }

  /** Whether a session has lost a process that it cannot do without. */
  hasDoomed(sessionId) {
    return this.hits.get(sessionId)?.some((role) => role !== 'gateway') ?? false;
  }

  async #strike() {
    // From a deck, so that every role gets its share.
    if (this.#deck.length === 0)
      this.#deck = this.dice.shuffled(['daemon', ...this.parts, ...this.parts, 'keeper']);
    const role = this.#deck.pop();
    await sleep(this.dice.below(DELAY_MAX_MS));
    await (role === 'daemon' ? (this.restart = this.#killDaemon()) : this.#killPart(role));
  }

  async #killDaemon() {
    const { home, dice } = this;
    this.daemonChanges++;
    this.kills.daemon++;
    await killAndWait(home.daemonPid);
    // An end that no daemon sees.
    if (dice.oneIn(2)) this.#killPart(dice.pick(this.parts));
    await home.startDaemon();
    home.daemonPid = home.daemon();
    this.daemonChanges++;
  }

  #killPart(role) {
    for (const { id, pid: keeper } of this.dice.shuffled(keepersOf(this.home))) {
      const pid = partsOf(keeper)[role];
      if (!pid) continue;
      noteLoops(this.home, keeper);
      if (!unlessGone(() => process.kill(pid, 'SIGKILL'))) continue;
      this.hits.set(id, [...(this.hits.get(id) ?? []), role]);
      this.kills[role]++;
      this.machineKills++;
      return;
    }
  }
}
