// Calls to the daemon.
import { dropSecret, readSecret } from './secret.js';

export const OWN = '/sandlot/v1';
export const SANDBOXES = '/v2/sandboxes';
export const SNAPSHOTS = `${SANDBOXES}/snapshots`;
export const DRIVES = '/v1/drives';

/** @param {string} id */
export const sessionPath = (id) => `${SANDBOXES}/sessions/${encodeURIComponent(id)}`;

/** @typedef {Record<string, string | number | boolean | undefined>} Query */
/**
 * @typedef {object} Options
 * @property {Query} [query]
 * @property {object} [body] sent as JSON, unless it is a Blob
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {string} [bearer] in place of the sign-in's secret
 */

export class ApiError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message, status = 0, retryAfterMs = 0) {
    super(message);
    this.code = code;
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

/** @param {unknown} error @param {string} code */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : `${error}`);

/** Gets a `change` event when the daemon stops answering, and when it is back. */
export const daemon = Object.assign(new EventTarget(), { isAway: false });

/** @param {boolean} isAway */
function noteAway(isAway) {
  if (daemon.isAway === isAway) return;
  daemon.isAway = isAway;
  daemon.dispatchEvent(new Event('change'));
}

function awayError() {
  noteAway(true);
  return new ApiError('away', 'the daemon does not answer');
}

/** @param {Query} query */
export function queryText(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const text = `${new URLSearchParams(given.map(([name, value]) => [name, `${value}`]))}`;
  return text && `?${text}`;
}

/**
 * Returns a successful response, unread.
 * @param {string} method @param {string} path @param {Options} options
 */
export async function send(method, path, { query = {}, body, headers, signal, bearer } = {}) {
  const secret = bearer ?? readSecret();
  const response = await fetch(path + queryText(query), {
    method,
    signal,
    body: body instanceof Blob ? body : JSON.stringify(body),
    headers: { ...headers, authorization: `Bearer ${secret}` },
    redirect: 'error',
  }).catch((error) => Promise.reject(signal?.aborted ? error : awayError()));
  const { error } = response.ok ? {} : await response.json().catch(() => ({}));
  // Only a proxy fails in another shape than the API's.
  if (!response.ok && !error?.code && response.status >= 500) throw awayError();
  noteAway(false);
  if (response.ok) return response;
  if (response.status === 401) {
    dropSecret(secret, 'Your sign-in has ended. One lasts 12 hours, or until the daemon restarts.');
  }
  const retryAfterMs = Number(response.headers.get('retry-after')) * 1000 || 0;
  const message = error?.message ?? `the server answered ${response.status}`;
  throw new ApiError(error?.code ?? 'unknown', message, response.status, retryAfterMs);
}

/** @param {Response} response */
export async function* chunksOf(response) {
  const reader = /** @type {ReadableStream<Uint8Array<ArrayBuffer>>} */ (response.body).getReader();
  try {
    for (let step; !(step = await reader.read()).done;) yield step.value;
  } finally {
    reader.cancel().catch(() => {});
  }
}

/**
 * The records of an NDJSON response.
 * @param {Response} response @returns {AsyncGenerator<any>}
 */
export async function* recordsOf(response) {
  const decoder = new TextDecoder();
  let partial = '';
  for await (const chunk of chunksOf(response)) {
    const lines = (partial + decoder.decode(chunk, { stream: true })).split('\n');
    partial = lines.pop() ?? '';
    for (const line of lines) if (line) yield JSON.parse(line);
  }
}

/** The API, within one project or none, for a view that ends with `signal`. */
export class Api {
  /** @param {string | undefined} project @param {AbortSignal} signal */
  constructor(project, signal) {
    this.project = project;
    this.signal = signal;
  }

  /** @param {string} method @param {string} path @param {Options} options */
  open(method, path, options = {}) {
    const query = { project: this.project, ...options.query };
    return send(method, path, { signal: this.signal, ...options, query });
  }

  /** @param {string} path @param {Query} [query] */
  async get(path, query) {
    return (await this.open('GET', path, { query })).json();
  }

  /**
   * Goes on when the view ends, so that a failure is still reported.
   * @param {string} method @param {string} path @param {object} [body] @param {Query} [query]
   */
  async change(method, path, body, query) {
    return (await this.open(method, path, { body, query, signal: undefined })).json();
  }
}
