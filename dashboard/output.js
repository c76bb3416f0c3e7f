// The end of a command's output, as text.
import { h, patch } from './dom.js';
import { number } from './format.js';
import { reveal } from './untrusted.js';

const KEPT_MAX = 200_000;
const PIECES_MAX = 2000;
const PIECE_SIZE = 8000;
const DRAW_MS = 100;

// Colours, movements, titles and links. Any other control is shown.
// eslint-disable-next-line no-control-regex
const SEQUENCE = /\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\(B)/g;

/**
 * Of a line that was written over, as by a progress bar, the last form stays.
 * @param {string} text
 */
const plain = (text) =>
  text
    .replace(SEQUENCE, '')
    .split('\n')
    .map((line) => line.split('\r').findLast(Boolean) ?? '')
    .join('\n');

export class Output {
  /** @type {{stream: string, text: string, node?: HTMLElement, isDrawn?: boolean}[]} */
  #pieces = [];
  #kept = 0;
  #dropped = 0;
  #isDue = false;
  #cut = h('p', { class: 'cut' });
  #text = h('pre');

  node = h(
    'div',
    { class: 'output', tabindex: 0, role: 'log', 'aria-label': 'Output', 'aria-live': 'off' },
    this.#cut,
    this.#text,
  );

  /** @param {string} stream @param {string} text */
  add(stream, text) {
    const last = this.#pieces.at(-1);
    if (last?.stream === stream && (last.text.length < PIECE_SIZE || !last.text.endsWith('\n'))) {
      Object.assign(last, { text: last.text + text, isDrawn: false });
    } else this.#pieces.push({ stream, text });
    this.#kept += text.length;
    this.#trim();
    if (!this.#isDue) setTimeout(() => this.#draw(), DRAW_MS);
    this.#isDue = true;
  }

  #trim() {
    while (this.#kept > KEPT_MAX || this.#pieces.length > PIECES_MAX) {
      const [first] = this.#pieces;
      const excess = this.#pieces.length > PIECES_MAX ? Infinity : this.#kept - KEPT_MAX;
      const size = Math.min(excess, first.text.length);
      Object.assign(first, { text: first.text.slice(size), isDrawn: false });
      this.#kept -= size;
      this.#dropped += size;
      if (!first.text) this.#pieces.shift()?.node?.remove();
    }
  }

  #draw() {
    this.#isDue = false;
    const { node } = this;
    const follows = node.scrollHeight - node.scrollTop - node.clientHeight < 40;
    for (const piece of this.#pieces.filter(({ isDrawn }) => !isDrawn)) {
      piece.node ??= this.#text.appendChild(h('span', { class: piece.stream }));
      patch(piece.node, reveal(plain(piece.text), '\n\t'));
      piece.isDrawn = true;
    }
    const note = `The first ${number(this.#dropped)} characters are left out; see sandlot logs.`;
    patch(this.#cut, this.#dropped > 0 && note);
    if (follows) node.scrollTop = node.scrollHeight;
  }
}
