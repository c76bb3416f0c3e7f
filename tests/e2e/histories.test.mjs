// Random steps on real sandboxes, against a model of what each must hold.
import { it } from 'node:test';
import { Chance } from './chance.mjs';
import { SLOW, describeHome } from './harness.mjs';
import { History } from './histories/history.mjs';
import { assertAllGoes, assertSound } from './stores/subject.mjs';

const [SANDBOXES_MAX, SNAPSHOTS_MAX] = [4, 12];

/** By name: how often it comes in a round, what it can be done to now, and how. */
function stepsOf(history, chance) {
  const { sandboxes, snapshots } = history.model;
  const all = () => [...sandboxes.values()];
  const running = () => all().filter(({ session }) => session);
  const stopped = () => all().filter(({ session }) => !session);
  const ids = () => [...snapshots.keys()];
  const once = () => [undefined];
  const given = (holds, targets) => () => (holds() ? targets() : []);
  const hasRoom = () => sandboxes.size < SANDBOXES_MAX;
  const mayKeep = () => snapshots.size < SNAPSHOTS_MAX;
  return {
    create: [1, given(() => sandboxes.size < 2, once), () => history.create()],
    'create from a snapshot': [1, given(hasRoom, ids), (id) => history.create(id)],
    write: [10, running, (it) => history.write(it)],
    stop: [3, given(mayKeep, running), (it) => history.stop(it)],
    resume: [7, stopped, (it) => history.resume(it)],
    snapshot: [1, given(mayKeep, running), (it) => history.snapshot(it, false)],
    'live snapshot': [2, given(mayKeep, running), (it) => history.snapshot(it, true)],
    fork: [1, given(hasRoom, all), (it) => history.fork(it, false)],
    'live fork': [1, given(hasRoom, running), (it) => history.fork(it, true)],
    'roll back': [1, given(() => snapshots.size > 0, all), (it) => history.rollBack(it, chance.pick(ids()))],
    'delete a snapshot': [5, given(() => snapshots.size > 4, ids), (id) => history.dropSnapshot(id)],
    'delete a sandbox': [2, given(() => sandboxes.size > 1, all), (it) => history.remove(it)],
    merge: [1, once, () => history.merge()],
    'crash a machine': [2, running, (it) => history.crash(it, chance.pick(['keeper', 'vmm', 'diskServer']))],
    'crash the daemon': [1, once, () => history.crashDaemon()],
  };
}

/** Deals the steps in shuffled rounds, so that a short run has most kinds too. */
function* deal(steps, chance) {
  const round = Object.entries(steps).flatMap(([name, [times]]) => Array(times).fill(name));
  for (let hand = []; ; ) {
    const place = hand.findIndex((name) => steps[name][1]().length > 0);
    if (place < 0) hand = chance.shuffled(round);
    else yield hand.splice(place, 1)[0];
  }
}

describeHome('a random history', {}, (home) => {
  it('leaves each sandbox and snapshot with the files of the model', async (t) => {
    const chance = new Chance(SLOW.skip ? 40 : 600);
    t.diagnostic(`${chance}`);
    const history = new History(home, chance);
    const steps = stepsOf(history, chance);
    const [taken, counts] = [[], {}];
    try {
      for (const name of deal(steps, chance)) {
        const [, targets, take] = steps[name];
        const target = chance.pick(targets());
        taken.push(`${taken.length + 1}. ${name} ${target?.name ?? target ?? ''}`);
        counts[name] = (counts[name] ?? 0) + 1;
        await take(target);
        await history.assertListed();
        if (taken.length === chance.count) break;
      }
      await history.assertSnapshotsRestore();
    } catch (error) {
      t.diagnostic(`The last steps were:\n${taken.slice(-40).join('\n')}`);
      throw error;
    }
    t.diagnostic(JSON.stringify(counts));
    await assertSound(home);
    await assertAllGoes(home);
  });
});
