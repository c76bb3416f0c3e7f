// A shell in a sandbox, on an xterm.js screen.
import { OWN, sessionPath } from './api.js';
import './xterm-policy.js';
import { Terminal } from './xterm.js';

const SHELL = { command: 'sh', args: ['-c', 'command -v bash >/dev/null && exec bash; exec sh'] };
// A page cannot make a WebSocket's sender wait, so output that is this far ahead is skipped.
const BACKLOG_MAX = 2 ** 21;
const LAG_MAX_MS = 2000;
const SLICE = 2 ** 15;
const MESSAGE_MAX = 2 ** 16;

const THEME = {
  background: '#0f0e0d',
  foreground: '#e9e5dc',
  cursor: '#e3a23b',
  selection: 'rgba(255, 255, 255, 0.25)',
  selectionBackground: 'rgba(255, 255, 255, 0.25)',
  red: '#f0857a',
  green: '#7cc98f',
  yellow: '#e3b85f',
  blue: '#7fb0ee',
  magenta: '#cf9be8',
  cyan: '#6cc9c4',
};

export const hasXterm = Boolean(Terminal);

/** @param {import('./xterm.js').Xterm} xterm @param {AbortSignal} signal */
function pacedWriter(xterm, signal) {
  let backlog = '';
  let timer = 0;
  let levelAt = 0;
  function skip() {
    // CAN ends a sequence that was cut.
    backlog = `\x18\r\n[sandlot: output was skipped]\r\n${backlog.slice(-SLICE)}`;
    levelAt = performance.now();
  }
  function drain() {
    if (signal.aborted) return;
    if (backlog.length > 4 * SLICE && performance.now() - levelAt > LAG_MAX_MS) skip();
    // A slice does not end within a surrogate pair.
    const size = SLICE + Number((backlog.codePointAt(SLICE - 1) ?? 0) > 0xffff);
    xterm.write(backlog.slice(0, size));
    backlog = backlog.slice(size);
    timer = backlog ? setTimeout(drain, 8) : 0;
  }
  return (/** @type {string} */ text) => {
    if (!backlog) levelAt = performance.now();
    backlog += text;
    if (backlog.length > BACKLOG_MAX) skip();
    timer ||= setTimeout(drain);
  };
}

/**
 * Returns whether the size changed.
 * @param {import('./xterm.js').Xterm} xterm @param {HTMLElement} holder
 */
function fit(xterm, holder) {
  const row = holder.querySelector('.xterm-rows > div')?.getBoundingClientRect();
  if (!row?.width || !row.height) return false;
  const scrollBar = 16;
  const cols = Math.floor(((holder.clientWidth - scrollBar) * xterm.cols) / row.width);
  const rows = Math.floor(holder.clientHeight / row.height);
  if (cols < 2 || rows < 2 || (cols === xterm.cols && rows === xterm.rows)) return false;
  xterm.resize(cols, rows);
  return true;
}

/** @param {HTMLElement} holder @param {() => void} onLeave */
function openScreen(holder, onLeave) {
  if (!Terminal) throw new Error('this build has no xterm.js');
  const xterm = new Terminal({
    fontFamily: getComputedStyle(holder).fontFamily,
    fontSize: 13,
    scrollback: 5000,
    theme: THEME,
    rendererType: 'dom',
    // A guest's link leads nowhere. Nor is anybody told of its titles.
    linkHandler: { activate() {} },
  });
  xterm.open(holder);
  xterm.attachCustomKeyEventHandler((event) => {
    const leaves = event.ctrlKey && event.code === 'Backquote';
    if (leaves) onLeave();
    return !leaves;
  });
  fit(xterm, holder);
  return xterm;
}

/**
 * Runs a shell in `holder`, and returns how it ended. The screen stays until `signal` is aborted.
 * @param {TabView} view @param {HTMLElement} holder @param {AbortSignal} signal
 * @param {() => void} onLeave is to take the focus away
 * @returns {Promise<string>}
 */
export async function runShell(view, holder, signal, onLeave) {
  const { id } = view.now().session;
  const { token } = await view.api.change('POST', `${sessionPath(id)}/interactive`);
  signal.throwIfAborted();
  const xterm = openScreen(holder, onLeave);
  const write = pacedWriter(xterm, signal);
  // Not at the ticket's URL: the daemon may not know of a tunnel.
  const origin = location.origin.replace(/^http/, 'ws');
  const socket = new WebSocket(`${origin}${OWN}/terminals/${id}?token=${token}`);
  socket.binaryType = 'arraybuffer';

  /** @param {string | Uint8Array} message */
  const send = (message) => socket.readyState === WebSocket.OPEN && socket.send(message);
  /** @param {object} message */
  const sendSized = (message) =>
    send(JSON.stringify({ ...message, cols: xterm.cols, rows: xterm.rows }));
  /** @param {string} text */
  function type(text) {
    const data = new TextEncoder().encode(text);
    for (let at = 0; at < data.length; at += MESSAGE_MAX) send(data.subarray(at, at + MESSAGE_MAX));
  }
  if (xterm.onData) xterm.onData(type);
  else xterm.on?.('data', type);

  const sizes = new ResizeObserver(() => fit(xterm, holder) && sendSized({ type: 'resize' }));
  sizes.observe(holder);
  signal.addEventListener('abort', () => {
    sizes.disconnect();
    socket.close();
    xterm.dispose();
    holder.replaceChildren();
  });

  const decoder = new TextDecoder();
  let ending = 'The connection was lost.';
  socket.onopen = () => {
    sendSized({ type: 'start', ...SHELL });
    xterm.focus();
  };
  socket.onmessage = ({ data }) => {
    if (typeof data === 'string') ending = `The shell exited with ${JSON.parse(data).code}.`;
    else write(decoder.decode(data, { stream: true }));
  };
  return new Promise((resolve) => (socket.onclose = () => resolve(ending)));
}
