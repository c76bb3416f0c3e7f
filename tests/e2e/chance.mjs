// The dice of a property test. SANDLOT_TEST_SEED and SANDLOT_TEST_COUNT set up a run.
import assert from 'node:assert/strict';
import { Dice } from './dice.mjs';

function numberFromEnv(name, fallback) {
  const text = process.env[name] || `${fallback}`;
  assert.match(text, /^[1-9]\d*$/, `${name} must be a number above 0`);
  return Number(text);
}

export class Chance extends Dice {
  constructor(usualCount) {
    super(numberFromEnv('SANDLOT_TEST_SEED', 1));
    this.count = numberFromEnv('SANDLOT_TEST_COUNT', usualCount);
  }

  toString() {
    return `SANDLOT_TEST_SEED=${this.seed} SANDLOT_TEST_COUNT=${this.count}`;
  }
}
