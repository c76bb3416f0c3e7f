// What a project has used, by day and by sandbox.
import { OWN } from './api.js';
import { Chart, roundTop } from './chart.js';
import { select } from './controls.js';
import { h, patch } from './dom.js';
import { DAY, HOUR, MIB, MINUTE, SECOND, bytes, duration, number, utcDay } from './format.js';
import { SlicePager } from './pager.js';
import { live } from './poll.js';
import { keepQuery } from './route.js';
import { empty, figure, heading, muted, table } from './widgets.js';

/** @type {[number, string][]} */
const PERIODS = [7, 30, 90].map((days) => [days, `Last ${days} days`]);
const TIME_UNITS = [SECOND, MINUTE, HOUR];

/** @param {number} value */
const gibHours = (value) =>
  `${value.toLocaleString('en', { maximumFractionDigits: value < 100 ? 2 : 0 })} GiB·h`;

/**
 * @typedef {object} Measure
 * @property {string} title
 * @property {(row: Usage) => number} of
 * @property {(value: number) => string} format
 * @property {number[]} units of its chart's scale
 */

/** @type {Measure[]} */
const MEASURES = [
  { title: 'Sessions', of: (row) => row.sessions, format: number, units: [2, 10] },
  {
    title: 'Active CPU',
    of: (row) => row.activeCpuDurationMs,
    format: duration,
    units: TIME_UNITS,
  },
  {
    title: 'Memory × time',
    of: (row) => row.memoryMbMs / 1024 / HOUR,
    format: gibHours,
    units: [0.1],
  },
  {
    title: 'Traffic',
    of: (row) => row.ingressBytes + row.egressBytes,
    format: bytes,
    units: [1024, MIB, 1024 * MIB],
  },
];

/** @param {Usage[]} rows @param {(row: Usage) => number} of */
const sum = (rows, of) => rows.reduce((total, row) => total + of(row), 0);

/** @type {import('./widgets.js').Column<Usage>[]} */
const COLUMNS = [
  [
    'Sandbox',
    ({ group }) =>
      group ? h('span', { class: 'name' }, group) : muted('Drives, images and other snapshots'),
    'wide',
  ],
  ...MEASURES.map(
    ({ title, of, format }, index) =>
      /** @type {import('./widgets.js').Column<Usage>} */ ([
        title,
        (row) => format(of(row)),
        index === 1 ? 'number' : 'number minor',
      ]),
  ),
  ['Stored now', ({ storedBytes }) => bytes(storedBytes), 'number'],
];

/**
 * @param {Usage[]} rows by day @param {number} since @param {number} days
 * @param {(row: Usage) => number} of
 */
const daily = (rows, since, days, of) =>
  Array.from({ length: days }, (_, index) => {
    const time = since + index * DAY;
    const date = new Date(time).toISOString().slice(0, 10);
    const ofDay = rows.filter(({ group }) => group === date);
    return { time, values: [sum(ofDay, of)] };
  });

/** @param {View} view @returns {Page} */
export function usagePage(view) {
  let days = PERIODS.find(([it]) => `${it}` === view.route.query.get('days'))?.[0] ?? 30;
  const totals = h('div', { class: 'figures' });
  const charts = MEASURES.map(() => new Chart());
  const pager = new SlicePager(() => list.reload(), 25);

  const list = live(view.signal, 30_000, async () => {
    const period = days;
    const since = (Math.floor(Date.now() / DAY) - period + 1) * DAY;
    /** @param {string} by @returns {Promise<Usage[]>} */
    const load = async (by) => (await view.api.get(`${OWN}/usage`, { since, by })).usage;
    const [byDay, bySandbox] = await Promise.all([load('day'), load('sandbox')]);

    const stored = sum(bySandbox, (row) => row.storedBytes);
    patch(
      totals,
      MEASURES.map(({ title, of, format }) => figure(title, format(sum(bySandbox, of)))),
      figure('Stored now', bytes(stored)),
    );
    MEASURES.forEach(({ title, of, format, units }, index) => {
      const points = daily(byDay, since, period, of);
      const scale = { top: roundTop(points, units), formatValue: format, formatTime: utcDay };
      charts[index].show({ title, series: [title], points, bars: true, ...scale });
    });
    bySandbox.sort((a, b) => b.activeCpuDurationMs - a.activeCpuDurationMs);
    const { items, bar } = pager.cut(bySandbox);
    if (items.length > 0) return [table(COLUMNS, items), bar];
    return empty('usage', 'Nothing was used', 'No sandbox of this project ran in this period.');
  });

  const choice = select(PERIODS, days, {
    'aria-label': 'Period',
    onchange(event) {
      days = Number(event.target.value);
      keepQuery({ days });
      list.reload();
    },
  });
  const title = 'Usage';
  const top = heading(title, 'A session counts on the UTC day on which it started.', choice);
  const pictures = charts.map(({ node }) => node);
  const grid = h('div', { class: 'halves' }, pictures);
  return { title, node: h('div', { class: 'stack' }, top, totals, grid, list.node) };
}
