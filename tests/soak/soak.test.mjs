// Many sandboxes' lives at once: first under random kills, and then for long under one daemon, in
// whose life a leak has time to show. round.mjs says what each must see.
//
//   SOAK_CONTAINERS  rounds on containers (10000)
//   SOAK_MICROVMS    rounds on microVMs (1000)
//   SOAK_CLIENTS     rounds at once (32)
//   SOAK_MINUTES     the most that the rounds may take (240)
//   SOAK_SEED        for the kills and the files (a new one)
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { Dice } from '../e2e/dice.mjs';
import { IN_CONTAINERS, ISOLATION, IS_ROOT, MIB, OWN } from '../e2e/harness.mjs';
import { SLOWDOWN, SNAPSHOTS, describeHome, unsanitized, until } from '../e2e/harness.mjs';
import { assertSound } from '../e2e/stores/subject.mjs';
import { takeCensus, takeSizes } from './census.mjs';
import { Killer } from './killer.mjs';
import { keepersOf, noteLoops, partsOf } from './machines.mjs';
import { Round } from './round.mjs';

function setting(name, usual, least) {
  const value = Number(process.env[name] || usual);
  assert.ok(Number.isInteger(value) && value >= least, `${name} must be ${least} or more`);
  return value;
}

const ROUNDS =
  IN_CONTAINERS ? setting('SOAK_CONTAINERS', 10_000, 0) : setting('SOAK_MICROVMS', 1000, 0);
const CLIENTS = setting('SOAK_CLIENTS', 32, 1);
const MINUTES = setting('SOAK_MINUTES', 240, 1);
const SEED = setting('SOAK_SEED', randomInt(2 ** 32), 0);

const STORM = Math.round(ROUNDS * 0.6);
// The allocator's arenas and the store's caches fill in these.
const WARM_UP = Math.round(ROUNDS * 0.2);
const CALM = ROUNDS - STORM - WARM_UP;
const FAILURES_MAX = 10;
const SETTLE_MS = 90_000 * SLOWDOWN;
const REST_MS = 2000 * SLOWDOWN;
// Enough for a few decks of kills.
const ROUNDS_TO_HIT_ALL = 250;
// Over its first size, for pages that are only partly free.
const MEMORY_SLACK = 4 * MIB;
const DISK_SLACK = MIB;
// Its rows of usage, and its deleted snapshots' entries.
const DATABASE_BYTES_PER_ROUND = 2048;

const skip =
  (ROUNDS === 0 && 'no rounds were asked for') ||
  (IN_CONTAINERS && !IS_ROOT && 'containers need root');
const mib = (bytes) => `${(bytes / MIB).toFixed(2)} MiB`;

function define(home) {
  const tally = { hit: 0, cutOff: 0, failedStarts: 0, failedSessions: 0, resumed: 0, filesRead: 0 };
  const deadline = Date.now() + MINUTES * 60_000;
  const sizes = {};
  let killer, first;
  let begun = 0;

  function explain(round, error) {
    const log = readFileSync(join(home.state, 'daemon.log'), 'utf8').split('\n');
    const names = RegExp(`\\b(${[round.name, ...round.sessionIds].join('|')})\\b`);
    const hits = round.sessionIds.map((id) => `${id} lost: ${killer.hits.get(id) ?? 'nothing'}`);
    const lines = log.filter((line) => names.test(line));
    return [`${round.name}: ${error.stack}`, ...hits, ...lines].join('\n');
  }

  async function play(t, count, { kills }) {
    const [end, startedAt, failures] = [begun + count, Date.now(), []];
    async function client() {
      while (begun < end && failures.length < FAILURES_MAX && Date.now() < deadline) {
        const number = ++begun;
        const round = new Round({ home, killer, tally }, `round-${number}`, new Dice(SEED, number));
        if (kills) killer.noteRound();
        if (number % Math.ceil(ROUNDS / 20) === 0) {
          await killer.untilDaemonIsBack();
          console.log(`round ${number}: the daemon has ${mib(takeSizes(home).memory)}`);
        }
        // The last one replaces the pool's machine for resumes, which may have been killed.
        const options = number === end ? { readsBack: true } : {};
        await round.play(options).catch((error) => failures.push(explain(round, error)));
      }
    }
    await Promise.all(Array.from({ length: CLIENTS }, client));
    await killer.untilIdle();
    if (failures.length > 0) assert.fail(failures.join('\n\n'));
    assert.equal(begun, end, `the rounds took over ${MINUTES} minutes`);
    t.diagnostic(`${count} rounds in ${Math.round((Date.now() - startedAt) / 1000)} s`);
  }

  async function census() {
    await home.untilPoolIsFull();
    for (const { pid } of keepersOf(home)) noteLoops(home, pid);
    return takeCensus(home);
  }

  async function assertAsAtFirst() {
    assert.deepEqual(await home.names(), []);
    const { snapshots } = await home.call('GET', `${SNAPSHOTS}?limit=1000`);
    assert.ok(!snapshots.some(({ status }) => status === 'created'), 'a snapshot is left');
    let now;
    const isBack = async () => isDeepStrictEqual((now = await census()), first);
    await until('all is as it was', isBack, SETTLE_MS).catch(() => {});
    assert.deepEqual(now, first);
    // For the daemon to give its spare memory back.
    await sleep(REST_MS);
    return takeSizes(home);
  }

  it('takes stock', async (t) => {
    home.daemonPid = home.daemon();
    await home.untilPoolIsFull();
    const hasDiskServers = keepersOf(home).some(({ pid }) => partsOf(pid).diskServer);
    killer = new Killer(home, new Dice(SEED, 'kills'), { hasDiskServers });
    // The first brings the image into the home, and begins the logs.
    await new Round({ home, killer, tally: { ...tally } }, 'first', new Dice(SEED)).play({
      readsBack: true,
    });
    first = await until('the home is at rest', async () => {
      const earlier = await census();
      await sleep(REST_MS);
      return isDeepStrictEqual(earlier, await census()) && earlier;
    });
    sizes.first = takeSizes(home);
    const counts = Object.entries(first).map(([what, items]) => `${what} ${items.length ?? items}`);
    const { engine } = await home.call('GET', `${OWN}/status`);
    t.diagnostic(`SOAK_SEED=${SEED}, ${CLIENTS} clients, ${engine}; at rest: ${counts.join(', ')}`);
  });

  it('loses no acknowledged write, and no sandbox sticks, whatever is killed', async (t) => {
    await play(t, STORM, { kills: true });
    t.diagnostic(`kills: ${JSON.stringify(killer.kills)}`);
    t.diagnostic(JSON.stringify(tally));
    for (const [role, count] of Object.entries(killer.kills))
      assert.ok(count > 0 || STORM < ROUNDS_TO_HIT_ALL, `no ${role} was killed`);
    assert.ok(tally.filesRead > 0, 'nothing was read back');
  });

  it('is back where it began after the kills, with no restart or gc', async (t) => {
    await play(t, WARM_UP, { kills: false });
    sizes.warm = await assertAsAtFirst();
  });

  it('is back there again after many more rounds under the same daemon', async (t) => {
    await play(t, CALM, { kills: false });
    const last = (sizes.last = await assertAsAtFirst());
    assert.equal(home.daemon(), home.daemonPid);
    await assertSound(home);
    t.diagnostic(`in all: ${JSON.stringify(tally)}; ${home.loopIds.size} loop devices followed`);
    for (const what of Object.keys(last))
      t.diagnostic(`${what}: ${Object.values(sizes).map((each) => mib(each[what])).join(', then ')}`);
    assert.ok(last.disk - sizes.first.disk < DISK_SLACK, 'the home has grown');
    const allowed = DISK_SLACK + ROUNDS * DATABASE_BYTES_PER_ROUND;
    assert.ok(last.database - sizes.first.database < allowed, 'the database has grown too much');
  });

  it("has given that daemon's memory back", unsanitized('holds freed memory back'), () => {
    const growth = sizes.last.memory - sizes.first.memory;
    assert.ok(growth < MEMORY_SLACK, `it grew by ${mib(growth)} in ${WARM_UP + CALM} rounds`);
  });
}

describeHome(`a soak on ${ISOLATION}s`, { 'pool-size': 2, 'pool-idle': '0s' }, define, { skip });
