// Reads what the daemon tells those who watch it: its metrics and its log.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { accepted } from './harness.mjs';

const SERIES = /^([a-z_]+)(?:\{((?:[a-z]+="[^"\n]*",?)+)\})? (\d[\d.e+-]*)$/;

/** Scrapes, and checks the format. `sum(name, labels)` adds up the series with those labels. */
export async function scrape(client) {
  const reply = await client.api('GET', '/metrics');
  accepted(reply);
  assert.match(reply.headers['content-type'], /^text\/plain; version=0\.0\.4/);
  const series = new Map();
  let family, type;
  for (const line of reply.text.split('\n').slice(0, -1)) {
    if (line.startsWith('# TYPE ')) [family, type] = line.split(' ').slice(2);
    if (line.startsWith('# ')) continue;
    const [, name, pairs = '', value] = line.match(SERIES) ?? assert.fail(line);
    assert.equal(type === 'histogram' ? name.replace(/_(bucket|sum|count)$/, '') : name, family);
    const labels = Object.fromEntries([...pairs.matchAll(/(\w+)="(.*?)"/g)].map((m) => m.slice(1)));
    const key = `${name}{${pairs}}`;
    assert.ok(!series.has(key), `${key} comes twice`);
    series.set(key, { name, family, type, labels, value: Number(value) });
  }
  const sum = (name, wanted = {}) => {
    const matches = ({ labels }) => Object.entries(wanted).every(([k, v]) => labels[k] === v);
    const found = [...series.values()].filter((one) => one.name === `sandlot_${name}`);
    return found.filter(matches).reduce((total, { value }) => total + value, 0);
  };
  return { text: reply.text, series, sum };
}

export function assertNoCounterFell(earlier, later) {
  for (const [key, { type, value }] of earlier.series) {
    if (type !== 'gauge') assert.ok(later.series.get(key)?.value >= value, `${key} fell`);
  }
}

export const logOf = (home) => readFileSync(join(home.state, 'daemon.log'), 'utf8');
