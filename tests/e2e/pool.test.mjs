// The pool keeps as many machines ready as were needed of late.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { IN_CONTAINERS, IS_ROOT, SLOWDOWN, describeHome, until } from './harness.mjs';

const [OURS, OTHER] = IN_CONTAINERS ? ['container', 'microvm'] : ['microvm', 'container'];
// Of pool-size 2: that many for creates, and one for resumes.
const FULL = 3;

const machineIds = (home) => home.machines().map(({ id }) => id);

describeHome('the pool', { 'pool-size': 2, 'pool-idle': '0s' }, (home) => {
  /** Waits until it wants that many, and has them, beside the machines of `boxes`. */
  const untilItHas = (count, boxes = []) =>
    until(`the pool has ${count} machines`, async () => {
      const { ready, wanted } = await home.pool();
      return ready === count && wanted === count && home.machines().length === count + boxes.length;
    });

  /** Creates a sandbox, and says whether its machine was waiting. */
  async function take(owner) {
    const waiting = machineIds(home);
    const box = await owner.create({ persistent: false });
    return Object.assign(box, { wasPooled: waiting.includes(box.session.id) });
  }

  it('starts full, and with a pool-idle of 0s stays so', async () => {
    await untilItHas(FULL);
    const box = await take(home);
    assert.deepEqual([box.wasPooled, box.session.isolation], [true, OURS]);
    await untilItHas(FULL, [box]);
    await box.remove();
  });

  const mixed = { skip: !IS_ROOT && 'containers need root' };
  it('keeps the machines of each isolation apart', mixed, async () => {
    const project = await home.addProject('other', { isolation: OTHER });
    const isContainer = async (box) => (await box.run(['test', '-b', '/dev/vda'])).status !== 0;
    const boxes = [];
    async function assertTakes(owner, isolation, wasPooled) {
      const box = await take(owner);
      boxes.push(box);
      assert.deepEqual(
        [box.wasPooled, box.session.isolation, await isContainer(box)],
        [wasPooled, isolation, isolation === 'container'],
      );
    }
    await assertTakes(project, OTHER, false);
    await untilItHas(FULL + 1, boxes);
    await assertTakes(project, OTHER, true);
    await assertTakes(home, OURS, true);
    await home.removeAll();
  });

  it('drains after pool-idle, and grows again with demand, up to pool-size', async () => {
    await home.restart({ 'pool-idle': `${3 * SLOWDOWN}s` });
    await untilItHas(0);
    assert.equal((await home.pool()).hits, 0);
    // On a slow host, demand may be forgotten before it is met. So each round renews it.
    await until('the pool serves a create again', async () => {
      await Promise.all([1, 2, 3].map(() => home.create({ persistent: false })));
      const { wanted, hits } = await home.pool();
      assert.ok(wanted <= 2, `it wants ${wanted}`);
      await home.removeAll();
      await until('demand is met or forgotten', async () => {
        const pool = await home.pool();
        return pool.ready > 0 || pool.wanted === 0;
      });
      return wanted === 2 && hits > 0;
    });
    await untilItHas(0);
  });
});
