// What the tests of containers share. They need root, and some start microVMs too.
import { describe } from 'node:test';
import { IS_ROOT, describeHome } from '../harness.mjs';

/** A `describeHome` that is skipped without root. It runs containers unless `settings` differ. */
export function describeContainers(name, settings, define) {
  if (IS_ROOT) describeHome(name, { isolation: 'container', ...settings }, define);
  else describe(name, { skip: 'containers need root' }, () => {});
}

/** Runs Python as guest root, and returns its trimmed output. */
export const python = (box, script) => box.sudo(`python3 - <<'END'\n${script}\nEND`);
