// vercel-sandbox from PyPI, unmodified.
import { it } from 'node:test';
import { PYTHON } from '../clients/harness.mjs';
import { here, launchClient, reportChecks } from './clients/run.mjs';
import { describeHome } from './harness.mjs';

describeHome('vercel-sandbox for Python', {}, (home) => {
  for (const mode of ['sync', 'async']) {
    it(mode, async (t) => {
      await reportChecks(t, await launchClient(home, [PYTHON, here('sdk.py'), mode]).done);
    });
  }
});
