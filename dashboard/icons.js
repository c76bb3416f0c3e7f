import { svg } from './dom.js';

// Strokes on a square of 16.
const PATHS = {
  sandboxes: 'M8 1.8 13.8 5v6L8 14.2 2.2 11V5ZM2.2 5 8 8.2 13.8 5M8 8.2v6',
  snapshots:
    'M4.5 5v6M6.3 3.2a1.8 1.8 0 1 1-3.6 0 1.8 1.8 0 0 1 3.6 0M6.3 12.8a1.8 1.8 0 1 1-3.6 0 1.8 1.8 0 0 1 3.6 0M13.3 4.7a1.8 1.8 0 1 1-3.6 0 1.8 1.8 0 0 1 3.6 0M11.5 6.5c0 3-7 1.5-7 4.5',
  drives: 'M2 9.5 3.8 3h8.4L14 9.5V13H2ZM2 9.5h12M11 11.3h.5',
  images: 'M8 2 14.2 5.2 8 8.4 1.8 5.2ZM1.8 8.2 8 11.4l6.2-3.2M1.8 11 8 14.2 14.2 11',
  usage: 'M3 13.5V9M6.3 13.5v-11M9.7 13.5V6.5M13 13.5V4.5',
  audit: 'M3.5 2h9v12h-9ZM6 5.3h4M6 8h4M6 10.7h2',
  tokens: 'M8 10.5a3 3 0 1 1-6 0 3 3 0 0 1 6 0M7.2 8.3 13.5 2M11 4.5l2 2',
  approvals: 'M8 1.8 13.2 3.6V8c0 3-2.2 5-5.2 6.2C5 13 2.8 11 2.8 8V3.6ZM5.8 8l1.6 1.6 2.9-3.2',
  nodes: 'M2.2 2.5h11.6V7H2.2ZM2.2 9h11.6v4.5H2.2ZM4.7 4.8h.1M4.7 11.3h.1',
  terminal: 'M1.8 3h12.4v10H1.8ZM4.5 6.2 6.5 8l-2 1.8M8.5 10h3',
  network: 'M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0M2 8h12M8 2c3 3 3 9 0 12C5 11 5 5 8 2',
  folder: 'M1.8 3.2h4.4l1.5 1.8h6.5v8H1.8Z',
  file: 'M3.5 1.8H9l3.5 3.5v8.9h-9ZM9 1.8v3.5h3.5',
  link: 'M6.5 3.5H3V13h9.5V9.5M9.5 2.5h4v4M13.5 2.5l-6 6',
  search: 'M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0M10.3 10.3 14 14',
  warning: 'M8 2.2 14.5 13.5h-13ZM8 6.5v3.2M8 11.6v.1',
  plus: 'M8 3v10M3 8h10',
  theme: 'M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0M8 2v12M8 5.5l2.8-2.7M8 9l4.8-4.5M8 12.5l5.9-5.4',
  keyboard: 'M1.5 4h13v8h-13ZM4.3 6.7h.1M6.8 6.7h.1M9.2 6.7h.1M11.7 6.7h.1M5.5 9.5h5',
  leave: 'M6.5 2.5H3v11h3.5M6.5 8H14M11 5l3 3-3 3',
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  svg(
    'svg',
    { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': 'true' },
    svg('path', { d: PATHS[name] }),
  );
