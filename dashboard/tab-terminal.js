// The terminal's tab. A shell starts only when it is asked for.
import { button } from './controls.js';
import { h, patch } from './dom.js';
import { isRunning, notRunning } from './sandbox-actions.js';
import { empty, explain, failure, loading, muted, snippet } from './widgets.js';

/** @param {TabView} view */
export function terminalTab(view) {
  const offer = h('div', {}, loading());
  const bar = h('header');
  const holder = h('div', { class: 'screen' });
  const frame = h('section', { class: 'panel terminal', hidden: true }, bar, holder);
  /** @type {typeof import('./terminal.js') | undefined} */
  let terminal;
  /** @type {{close: AbortController, ending?: import('./dom.js').Child} | undefined} */
  let shell;

  function close() {
    shell?.close.abort();
    shell = undefined;
    draw();
    offer.querySelector('button')?.focus();
  }

  async function open() {
    shell?.close.abort();
    /** @type {typeof shell} */
    const mine = (shell = { close: new AbortController() });
    draw();
    const signal = AbortSignal.any([view.signal, mine.close.signal]);
    const leave = () => bar.querySelector('button')?.focus();
    mine.ending = await terminal?.runShell(view, holder, signal, leave).catch(explain);
    draw();
    if (holder.contains(document.activeElement) && mine === shell) leave();
  }

  function invitation() {
    const { sandbox } = view.now();
    if (!terminal?.hasXterm) {
      const text = [
        'Sandlot was built without xterm.js. Install the package node-xterm, or give Meson ',
        '-Dxterm=FOLDER, and build it again. The command line has a terminal too.',
      ];
      const other = snippet(`sandlot connect ${sandbox.name}`);
      return empty('terminal', 'This build has no terminal', text, other);
    }
    if (!isRunning(sandbox)) return notRunning(view, 'terminal', 'A shell needs it running.');
    const text = 'It runs as the default user, and lasts until you leave this sandbox’s pages.';
    const start = button('Open a shell', open, { class: 'primary', 'data-shortcut': 'c' });
    return empty('terminal', `A shell in ${sandbox.name}`, text, start);
  }

  function draw() {
    if (!terminal) return;
    frame.hidden = !shell;
    patch(offer, !shell && invitation());
    const again = shell?.ending && isRunning(view.now().sandbox) && button('New shell', open);
    const keys = [h('kbd', {}, 'Ctrl'), ' ', h('kbd', {}, '`'), ' leaves the terminal'];
    const buttons = h('div', { class: 'row' }, again, button('Close', close));
    patch(bar, muted(shell?.ending ?? keys), buttons);
  }

  if (!view.mayWrite) {
    return empty('terminal', 'Your token is read-only', 'A terminal needs one that can write.');
  }
  // It is the largest part of the dashboard, and most visits do not need it.
  import('./terminal.js').then(
    (loaded) => {
      terminal = loaded;
      view.watch(draw);
    },
    (error) => patch(offer, failure(error)),
  );
  return h('div', { class: 'stack' }, offer, frame);
}
