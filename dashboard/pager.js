// Pages of a list.
import { button } from './controls.js';
import { h } from './dom.js';
import { number } from './format.js';
import { muted } from './widgets.js';

/** @param {string} place @param {(() => void) | false} back @param {(() => void) | false} on */
const bar = (place, back, on) =>
  (back || on) &&
  h(
    'nav',
    { class: 'pager', 'aria-label': 'Pages' },
    muted(place),
    button('Previous', back || (() => {}), { disabled: !back, 'data-shortcut': '[' }),
    button('Next', on || (() => {}), { disabled: !on, 'data-shortcut': ']' }),
  );

/** For a list that the API pages. Its cursors only lead on, so the way back is remembered. */
export class CursorPager {
  /** @type {string[]} */
  #trail = [];

  /** @param {() => void} onTurn */
  constructor(onTurn, size = 25) {
    this.onTurn = onTurn;
    this.size = size;
  }

  get query() {
    return { limit: this.size, cursor: this.#trail.at(-1) };
  }

  reset() {
    this.#trail = [];
  }

  /** @param {{next: string | null}} pagination */
  bar({ next }) {
    const trail = this.#trail;
    /** @param {string[]} to */
    const turn = (to) => () => {
      this.#trail = to;
      this.onTurn();
    };
    const back = trail.length > 0 && turn(trail.slice(0, -1));
    return bar(`Page ${trail.length + 1}`, back, !!next && turn([...trail, next]));
  }
}

/** For a list that is here whole, but is too long to draw. */
export class SlicePager {
  #start = 0;

  /** @param {() => void} onTurn */
  constructor(onTurn, size = 50) {
    this.onTurn = onTurn;
    this.size = size;
  }

  reset() {
    this.#start = 0;
  }

  /** @template Item @param {Item[]} all */
  cut(all) {
    if (this.#start >= all.length) this.reset();
    const start = this.#start;
    const end = Math.min(start + this.size, all.length);
    /** @param {number} to */
    const turn = (to) => () => {
      this.#start = to;
      this.onTurn();
    };
    const place = `${number(start + 1)}–${number(end)} of ${number(all.length)}`;
    return {
      items: all.slice(start, end),
      bar: bar(place, start > 0 && turn(start - this.size), end < all.length && turn(end)),
    };
  }
}
