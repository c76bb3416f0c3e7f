// kill -9 of each process, at each step of each operation on storage. Without SANDLOT_TEST_FULL
// only a sample is tried. With it, SANDLOT_TEST_STRIDE=N takes every Nth step.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { SLOW, childrenOf, describeHome, isAlive, until } from './harness.mjs';
import { OPERATIONS } from './stores/operations.mjs';
import { Subject, assertAllGoes, assertSound } from './stores/subject.mjs';
import { withTripwire } from './stores/tripwire.mjs';

const otherMachine = ({ home, box }) => home.machines().find(({ id }) => id !== box.session.id);
const diskTool = ({ home }) =>
  childrenOf(home.daemon()).find(({ argv }) => argv[1] === 'disk-tool');

// `find` gives a process id, if there is such a process at this step. `traced` are those whose
// steps count: its own, and those of the one that waits for it. On Firecracker, the VMM that takes
// steps is the disk server.
const VICTIMS = {
  daemon: { traced: ['daemon'], find: ({ home }) => home.daemon() },
  keeper: { traced: ['daemon', 'keeper'], find: ({ box }) => box.processes()?.keeper },
  VMM: { traced: ['keeper', 'vmm'], find: ({ box }) => box.layerWriter() },
  'idle VMM': { traced: ['daemon'], find: ({ box }) => box.processes()?.vmm },
  'new keeper': { traced: ['daemon'], isNew: true, find: (it) => otherMachine(it)?.keeper },
  'new VMM': { traced: ['daemon'], isNew: true, find: (it) => otherMachine(it)?.vmm },
  'disk tool': { traced: ['daemon'], isNew: true, find: (it) => diskTool(it)?.pid },
};

const STRIDE = Number(process.env.SANDLOT_TEST_STRIDE ?? 1);

// For each victim, the step that is always tried; null for none.
const PLAN = [
  ['stop', { isNew: true }, { daemon: 3, keeper: 3, VMM: 1 }],
  ['snapshot', { hasDrive: true }, { daemon: 3, keeper: 3, VMM: 3 }],
  ['live snapshot', {}, { daemon: 5, keeper: 5, VMM: 5 }],
  ['fork', {}, { daemon: 1, 'new keeper': null, 'new VMM': null }],
  ['live fork', { isNew: true }, { daemon: 3, keeper: null, VMM: null }],
  ['fork of a drive in use', { hasDrive: true }, { daemon: 3, keeper: 5, VMM: null }],
  ['merge', { isNew: true }, { daemon: 3, 'disk tool': null, keeper: 3, 'idle VMM': null }],
];

/**
 * Kills the victim before the step with this number, and checks what comes of it. Returns
 * `{ step, killed }`, where `step` is the system call, unless the operation ended before it.
 */
async function crash(home, operation, kind, victim, number) {
  const subject = await Subject.start(home, kind);
  await operation.prepare?.(subject);
  const { keeper, vmm } = subject.box.processes();
  const pids = { daemon: home.daemon(), keeper, vmm: subject.box.layerWriter() };
  const { traced, isNew, find } = VICTIMS[victim];
  let step, killed;
  const reply = await withTripwire(
    home,
    { pids: traced.map((part) => pids[part]), children: isNew, allowed: number - 1 },
    () => operation.run(subject).catch((error) => ({ error })),
    (name) => {
      [step, killed] = [name, find(subject)];
      if (killed) process.kill(killed, 'SIGKILL');
    },
  );
  if (!killed) {
    assert.equal(reply.status, 200, reply.error ?? reply.text);
    return { step };
  }

  await until(`the ${victim} is gone`, () => !isAlive(killed));
  if (victim === 'daemon') await home.startDaemon();
  else assert.ifError(reply.error);
  const isHit = [keeper, vmm, pids.vmm].includes(killed);
  if (isHit) await subject.box.untilEnded();
  else if (!operation.stops) await subject.assertUndisturbed();
  const answer = reply.status === 200 ? reply.body : undefined;
  await operation.check(subject, answer, isHit ? subject.durable : subject.all);
  await assertSound(home);
  return { step, killed };
}

describeHome('a crash', {}, (home) => {
  async function attempt(operation, kind, victim, number) {
    try {
      const outcome = await crash(home, operation, kind, victim, number);
      await assertAllGoes(home);
      return outcome;
    } catch (error) {
      await home.startDaemon();
      await home.removeAll().catch(() => {});
      throw error;
    }
  }

  for (const [name, kind, samples] of PLAN) {
    describe(`in a ${name}${kind.hasDrive ? ', with a drive,' : ''} loses nothing`, () => {
      for (const [victim, sample] of Object.entries(samples)) {
        const at = (number) => attempt(OPERATIONS[name], kind, victim, number);

        if (SLOW.skip && sample) {
          it(`${name}: the ${victim} at step ${sample}`, async () => {
            assert.ok((await at(sample)).killed, 'nothing was killed');
          });
        }

        it(`${name}: the ${victim} at every step`, SLOW, async (t) => {
          let kills = 0;
          for (let number = 1, goesOn = true; goesOn; number += STRIDE) {
            goesOn = false;
            await t.test(`step ${number}`, async (each) => {
              const { step, killed } = await at(number);
              each.diagnostic(killed ? `killed before ${step}` : 'nothing to kill');
              // Until the operation is over, or the victim's part in it is.
              goesOn = killed || (step && kills === 0);
              if (killed) kills++;
            });
          }
          assert.ok(kills > 0, 'nothing was killed');
        });
      }
    });
  }
});
