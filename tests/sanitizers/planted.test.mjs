// Has each kind of process commit the faults of faults.c. These tests pass if the reports arrive,
// and scripts/test-sanitizers.sh checks that it would fail the run for them all the same.
import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { IN_CONTAINERS, SANITIZER, describeHome } from '../e2e/harness.mjs';
import { killAndWait, succeeded, until } from '../e2e/host.mjs';

const REPORTS = process.env.SANDLOT_TEST_REPORTS;
const LEAK = { signal: 62, report: /LeakSanitizer: detected memory leaks[^]* faults_listen / };
const FAULTS = {
  asan: {
    'a use after free': { signal: 60, report: /Sanitizer: heap-use-after-free[^]* commit_fault / },
    'an overflow': { signal: 61, report: /faults\.c.* runtime error: signed integer overflow/ },
  },
  tsan: { 'a race': { signal: 63, report: /ThreadSanitizer: data race[^]* write_number / } },
}[SANITIZER];
const PARTS = {
  keeper: 'keeper',
  gateway: 'gateway',
  // It has one thread.
  ...(SANITIZER === 'asan' && { 'block-server': 'diskServer' }),
};

async function assertReported(verb, pid, { signal, report }, then) {
  const earlier = statSync(REPORTS).size;
  process.kill(pid, signal);
  await then?.();
  await until(`sandlot ${verb} reports ${report}`, () => {
    const text = `${readFileSync(REPORTS).subarray(earlier)}`;
    return text.includes(`From sandlot ${verb}:`) && report.test(text);
  });
}

describeHome('a sanitized program', {}, (home) => {
  it('says what it is', async () => {
    const notice = /built with .*San, for tests only/;
    assert.match(succeeded(await home.cli(['--version'])), notice);
    assert.match(readFileSync(join(home.state, 'daemon.log'), 'utf8'), notice);
  });

  for (const [name, fault] of Object.entries(FAULTS)) {
    it(`reports ${name} in the daemon`, async () => {
      const pid = home.daemon();
      await assertReported('serve', pid, fault);
      await killAndWait(pid);
      await home.startDaemon();
    });

    for (const [verb, part] of Object.entries(PARTS)) {
      const skip = part === 'diskServer' && !IN_CONTAINERS && 'only containers have one';
      it(`reports ${name} in a ${verb}`, { skip }, async () => {
        const box = await home.create();
        // TSan holds a signal back until the process next calls the C library.
        const rouse = () => box.run(['getent', 'hosts', 'a.test']).catch(() => {});
        await assertReported(verb, box.processes()[part], fault, rouse);
        await box.remove();
      });
    }
  }

  if (SANITIZER === 'asan') {
    it('reports a leak when a keeper or the daemon ends', async () => {
      const box = await home.create();
      await assertReported('keeper', box.processes().keeper, LEAK, () => box.remove());
      await assertReported('serve', home.daemon(), LEAK, () => home.restart());
    });
  }
});
