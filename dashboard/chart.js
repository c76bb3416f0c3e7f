// A chart of lines or bars, whose values can be read with the pointer or the arrow keys.
import { h, patch, svg } from './dom.js';

// The picture is stretched to its place, so its labels are outside it.
const WIDTH = 1000;
const HEIGHT = 100;

/** @typedef {{time: number, values: number[]}} Point */
/**
 * @typedef {object} Plot
 * @property {string} title
 * @property {string[]} series
 * @property {Point[]} points oldest first
 * @property {(value: number) => string} formatValue
 * @property {(time: number) => string} formatTime
 * @property {number} top of the scale
 * @property {boolean} [bars]
 */

/**
 * The least round number that no value exceeds.
 * @param {Point[]} points @param {number[]} units in rising order, from the least top
 */
export function roundTop(points, units) {
  const most = points.reduce((top, { values }) => Math.max(top, ...values), 0);
  const unit = units.findLast((it) => it <= most) ?? units[0];
  const power = 10 ** Math.floor(Math.log10(Math.max(most / unit, 1)));
  return unit * power * ([1, 2, 4, 6, 8].find((it) => unit * power * it >= most) ?? 10);
}

/** @param {Plot} plot */
function scalesOf({ points, top, bars }) {
  const [first, last] = [points[0]?.time, points.at(-1)?.time ?? 0];
  return {
    /** @param {number} index */
    x: (index) =>
      WIDTH *
      (bars ? (index + 0.5) / points.length : (points[index].time - first) / (last - first || 1)),
    /** @param {number} value */
    y: (value) => HEIGHT * (1 - Math.min(value / top, 1)),
  };
}

/** @param {Plot} plot */
function marks(plot) {
  const { points } = plot;
  const { x, y } = scalesOf(plot);
  if (plot.bars) {
    const width = (0.7 * WIDTH) / points.length;
    return points.map(({ values: [value] }, index) => {
      const box = { x: x(index) - width / 2, y: y(value), width, height: HEIGHT - y(value) };
      return svg('rect', { class: 'bar series-0', ...box });
    });
  }
  return plot.series.map((_, which) => {
    const line = points.map(({ values }, index) => `${x(index)},${y(values[which])}`).join(' ');
    const area = points.length > 1 ? `0,${HEIGHT} ${line} ${WIDTH},${HEIGHT}` : '';
    return [
      svg('polygon', { class: `area series-${which}`, points: area }),
      svg('polyline', { class: `line series-${which}`, points: line }),
    ];
  });
}

/** @param {Plot} plot @param {number | undefined} picked */
function draw(plot, picked) {
  const { points, series, formatValue, formatTime } = plot;
  const last = points.at(-1);
  const point = picked === undefined ? last : points[picked];
  const readings = series.map((name, which) =>
    h(
      'span',
      { class: `reading series-${which}` },
      series.length > 1 && h('small', {}, name),
      point ? formatValue(point.values[which]) : '–',
    ),
  );
  const grid = [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join('');
  const cursor = picked === undefined ? '' : `M${scalesOf(plot).x(picked)} 0V${HEIGHT}`;
  const time = point && (picked !== undefined || plot.bars) && formatTime(point.time);
  return [
    h('figcaption', {}, h('h2', {}, plot.title, time && ` · ${time}`), h('p', {}, readings)),
    h(
      'div',
      { class: 'scale' },
      [plot.top, plot.top / 2, 0].map((value) => h('span', {}, value ? formatValue(value) : '0')),
    ),
    svg(
      'svg',
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' },
      svg('path', { class: 'grid', d: grid }),
      marks(plot),
      svg('path', { class: 'cursor', d: cursor }),
    ),
    h(
      'div',
      { class: 'times' },
      [points[0], last].map((end) => h('span', {}, end && formatTime(end.time))),
    ),
  ];
}

export class Chart {
  /** @type {Plot | undefined} */
  #plot;
  /** @type {number | undefined} */
  #picked;

  node = h('figure', {
    class: 'chart',
    tabindex: 0,
    onpointermove: (event) => this.#point(event),
    onpointerleave: () => this.#pick(undefined),
    onblur: () => this.#pick(undefined),
    onkeydown: (event) => this.#step(event),
  });

  /** @param {Plot} plot */
  show(plot) {
    this.#plot = plot;
    this.#pick(this.#picked);
  }

  /** @param {number | undefined} index */
  #pick(index) {
    if (!this.#plot) return;
    const last = this.#plot.points.length - 1;
    this.#picked = index === undefined || last < 0 ? undefined : Math.max(0, Math.min(index, last));
    patch(this.node, draw(this.#plot, this.#picked));
  }

  /** @param {PointerEvent} event */
  #point({ clientX }) {
    const box = this.node.querySelector('svg')?.getBoundingClientRect();
    if (!this.#plot || !box) return;
    const { x } = scalesOf(this.#plot);
    const at = (WIDTH * (clientX - box.left)) / box.width;
    const gaps = this.#plot.points.map((_, index) => Math.abs(x(index) - at));
    this.#pick(gaps.indexOf(Math.min(...gaps)));
  }

  /** @param {KeyboardEvent} event */
  #step({ key }) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step && this.#plot) this.#pick((this.#picked ?? this.#plot.points.length - 1) + step);
  }
}
