import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { HIDDEN } from '../../dashboard/untrusted.js';

test('the dashboard and the server take the same characters for invisible', () => {
  const source = readFileSync(new URL('../../src/base/encoding.c', import.meta.url), 'utf8');
  const [, table] = source.match(/character_is_invisible\(.*?= \{(.*?)\};/s);
  const listed = new Uint8Array(0x110000);
  for (const [, first, last] of table.matchAll(/\{(\w+), (\w+)\}/g))
    listed.fill(1, Number(first), Number(last) + 1);

  const differing = [];
  for (const [code, isListed] of listed.entries()) {
    const character = String.fromCodePoint(code);
    // The dashboard also marks what its browser's version of Unicode has not assigned.
    if (!isListed && /\p{Cn}/u.test(character)) continue;
    if ((character.search(HIDDEN) === 0) !== Boolean(isListed)) differing.push(code.toString(16));
  }
  assert.deepEqual(differing, []);
});
