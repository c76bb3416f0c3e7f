// Keeps what is shown up to date. A tab that nobody sees asks for nothing.
import { ApiError, hasCode } from './api.js';
import { h, patch } from './dom.js';
import { failure, loading } from './widgets.js';

const AWAY_MS = 2000;
const everything = new EventTarget();

/** Makes every poll go again now. */
export const refresh = () => void everything.dispatchEvent(new Event('wake'));

document.addEventListener('visibilitychange', () => document.hidden || refresh());

/**
 * Runs `step` now, and `everyMs` after each run. Returns a function that hurries the next.
 * @param {AbortSignal} signal @param {number} everyMs @param {() => Promise<unknown>} step
 * @param {{onError?: (error: unknown) => void, evenHidden?: boolean}} options
 */
export function poll(signal, everyMs, step, { onError, evenHidden } = {}) {
  let timer = 0;
  let isRunning = false;
  let isStale = false;

  async function run() {
    clearTimeout(timer);
    isStale = isRunning;
    if (isRunning || signal.aborted) return;
    isRunning = true;
    let waitMs = everyMs;
    try {
      await step();
    } catch (error) {
      if (signal.aborted) return;
      if (hasCode(error, 'away')) waitMs = AWAY_MS;
      else if (error instanceof ApiError) waitMs = Math.max(waitMs, error.retryAfterMs);
      else reportError(error);
      onError?.(error);
    }
    isRunning = false;
    timer = setTimeout(() => (evenHidden || !document.hidden) && run(), isStale ? 0 : waitMs);
  }

  everything.addEventListener('wake', run, { signal });
  signal.addEventListener('abort', () => clearTimeout(timer));
  run();
  return () => void run();
}

/**
 * A region that shows what `render` returns, again and again, or why it cannot.
 * @param {AbortSignal} signal @param {number} everyMs
 * @param {() => Promise<import('./dom.js').Child>} render
 */
export function live(signal, everyMs, render) {
  const node = h('div', { class: 'stack' }, loading());
  let hasContent = false;
  async function step() {
    patch(node, await render());
    hasContent = true;
  }
  /** @param {unknown} error */
  function onError(error) {
    const passes = hasCode(error, 'away') || hasCode(error, 'rate_limited');
    if (!hasContent || !passes) patch(node, failure(error));
  }
  return { node, reload: poll(signal, everyMs, step, { onError }) };
}
