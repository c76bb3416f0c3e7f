// Signs in, and shows the dashboard for as long as that lasts.
import { Api, OWN, hasCode, send } from './api.js';
import { closeDialogs } from './dialog.js';
import { mount } from './dom.js';
import { poll } from './poll.js';
import { keepSecret, readSecret, secretEvents } from './secret.js';
import { shell } from './shell.js';
import { listenForShortcuts } from './shortcuts.js';
import { signedOut, unreachable } from './signed-out.js';
import { applyTheme } from './theme.js';
import { toastFailure, toasts } from './toast.js';
import { explain } from './widgets.js';

const RETRY_MS = 2000;

let showing = new AbortController();

/** @param {import('./dom.js').Child} [reason] why there is no sign-in, if there is none */
function start(reason) {
  showing.abort();
  const { signal } = (showing = new AbortController());
  closeDialogs();
  if (!readSecret()) return mount(document.body, signedOut(reason));

  const reached = new AbortController();
  const api = new Api(undefined, signal);
  async function enter() {
    const [status, { projects }] = await Promise.all([
      api.get(`${OWN}/status`),
      api.get(`${OWN}/projects`),
    ]);
    reached.abort();
    mount(document.body, shell(status, projects, signal), toasts);
  }
  poll(AbortSignal.any([signal, reached.signal]), RETRY_MS, enter, {
    onError: (error) => mount(document.body, unreachable(error)),
  });
}

/** Trades a link's code, if the address has one, for a secret. */
async function followLink() {
  const code = location.hash.match(/^#code=([\w-]*)/)?.[1];
  if (code === undefined) return start();
  history.replaceState(null, '', location.pathname);
  showing.abort();
  try {
    const response = await send('POST', `${OWN}/dashboard/sign-in`, { bearer: code });
    keepSecret((await response.json()).secret);
    start();
  } catch (error) {
    const isSpent = hasCode(error, 'forbidden') && Object(error).status === 401;
    const reason = 'This link was used already, or has expired.';
    if (readSecret()) toastFailure(isSpent ? `${reason} Your earlier sign-in goes on.` : error);
    start(isSpent ? reason : explain(error));
  }
}

applyTheme();
listenForShortcuts();
secretEvents.addEventListener('change', (event) => start(Object(event).detail));
addEventListener('hashchange', () => location.hash.startsWith('#code=') && followLink());
followLink();
