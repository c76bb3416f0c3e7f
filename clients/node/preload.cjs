// Sends the API calls of Vercel's Sandbox SDKs to SANDLOT_URL, and lets none reach Vercel.
// `sandlot env` loads it into every Node process with NODE_OPTIONS=--require.
//
// The SDKs have no setting for their base URL. Version 3 calls the global fetch and version 5 the
// undici package's, so both are wrapped. A copy that escapes both is stopped at the socket.
'use strict';

const dns = require('node:dns');
const Module = require('node:module');
const { Socket } = require('node:net');
const { fixCallingSdk } = require('./domain.cjs');

const VERCEL_HOST = /(?:^|\.)vercel\.(?:com|run)\.?$/i;
const API_HOST = /^(?:api\.)?vercel\.com\.?$/i;
const AI_GATEWAY_HOST = /^ai-gateway\.vercel\.sh\.?$/i;
const UNDER_LOCALHOST = /\.localhost\.?$/i;
const SANDBOX_ROUTE = /^(?:\/api)?(\/v\d+\/(?:sandboxes|drives)(?:\/.*)?)$/;

// Until then, a request for /health is the program's own.
let terminalRequested = false;

/** @typedef {(input: unknown, ...rest: [init?: RequestInit]) => Promise<unknown>} Fetch */

/** @param {string} message */
function refusal(message) {
  return Object.assign(new Error(`sandlot: ${message}`), { code: 'ERR_SANDLOT_REFUSED' });
}

/** @param {unknown} text */
function parseUrl(text) {
  try {
    return new URL(String(text));
  } catch {
    return undefined;
  }
}

/** Read on each call, so that a program may set it after start-up, as dotenv does. */
function serverBase() {
  const text = process.env.SANDLOT_URL;
  if (!text) throw refusal('SANDLOT_URL is not set; run eval "$(sandlot env)"');
  const url = parseUrl(text);
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== url.origin + url.pathname) {
    throw refusal('SANDLOT_URL must be an http or https URL with no user, query or fragment');
  }
  if (VERCEL_HOST.test(url.hostname)) throw refusal('SANDLOT_URL must not point at Vercel');
  return url.href.replace(/\/+$/, '');
}

/**
 * Where a request for one of Vercel's hosts goes instead. Throws if Sandlot does not serve it.
 * @param {URL} url
 */
function reroute(url) {
  const route = SANDBOX_ROUTE.exec(url.pathname);
  if (!route || !API_HOST.test(url.hostname)) {
    throw refusal(
      `refused a request to ${url.origin}${url.pathname}, which is not part of the Sandbox API. ` +
        'If the SDK was looking for a token, run eval "$(sandlot env)" again',
    );
  }
  const target = serverBase() + route[1] + url.search;
  terminalRequested ||= url.pathname.endsWith('/interactive');
  return target;
}

/**
 * Before it opens a terminal, the CLI probes the server's host on port 443, whatever its real port.
 * @param {URL} url
 */
function isTerminalProbe(url) {
  if (!terminalRequested) return false;
  return url.href === `https://${parseUrl(process.env.SANDLOT_URL)?.hostname}/health`;
}

/**
 * By shape, since each copy of undici has a Request class of its own.
 * @param {unknown} input
 * @returns {input is Request}
 */
function isRequest(input) {
  return typeof input === 'object' && input !== null && 'url' in input && 'method' in input;
}

/**
 * Without a key of its own, the AI SDK offers VERCEL_OIDC_TOKEN to Vercel's AI Gateway.
 * @param {RequestInit['headers']} headers
 */
function withholdToken(headers) {
  const [, claims = ''] = new Headers(headers).get('authorization')?.split('.') ?? [];
  if (!Buffer.from(claims, 'base64url').includes('"iss":"sandlot"')) return;
  throw refusal("refused to send a Sandlot token to Vercel's AI Gateway; set AI_GATEWAY_API_KEY");
}

/**
 * @param {unknown} input fetch's first argument
 * @param {RequestInit} [init] its second
 * @returns {unknown} the same `input`, unless it has to go to Sandlot
 */
function rerouteInput(input, init) {
  const url = parseUrl(isRequest(input) ? input.url : input);
  if (!url) return input;
  if (AI_GATEWAY_HOST.test(url.hostname)) {
    withholdToken(init?.headers ?? (isRequest(input) ? input.headers : undefined));
  }
  if (isTerminalProbe(url)) return `${serverBase()}/health`;
  if (!VERCEL_HOST.test(url.hostname)) return input;
  if (!isRequest(input)) return reroute(url);
  return Reflect.construct(input.constructor, [reroute(url), input]);
}

/** @param {{fetch: Fetch}} owner */
function wrapFetch(owner) {
  const original = owner.fetch;
  owner.fetch = function fetch(input, ...rest) {
    let target;
    try {
      target = rerouteInput(input, rest[0]);
    } catch (error) {
      return Promise.reject(error);
    }
    const send = () => original.call(this, target, ...rest);
    return target === input ? send() : fixCallingSdk().then(send);
  };
}

/**
 * By shape too, so that aliases and every layout of node_modules are covered. Runs no getters.
 * @param {unknown} exported
 * @returns {exported is {fetch: Fetch}}
 */
function isUndici(exported) {
  if (typeof exported !== 'object' || exported === null) return false;
  return ['fetch', 'Agent', 'setGlobalDispatcher'].every((name) => {
    const property = Object.getOwnPropertyDescriptor(exported, name);
    return property?.writable && typeof property.value === 'function';
  });
}

/** undici is CommonJS, so `import` loads it this way too and reads its exports only afterwards. */
function wrapUndiciOnLoad() {
  const prototype = /** @type {Module & {load(filename: string): void}} */ (Module.prototype);
  const original = prototype.load;
  prototype.load = function load(filename) {
    original.call(this, filename);
    if (filename.endsWith('index.js') && isUndici(this.exports)) wrapFetch(this.exports);
  };
}

/**
 * @param {any[]} args of Socket#connect: (options), (port, host), or Node's own ([options])
 * @returns {unknown}
 */
function hostOf(args) {
  const first = Array.isArray(args[0]) ? args[0][0] : args[0];
  return typeof first === 'object' ? first?.host : args[1];
}

/** Every TCP and TLS client in Node connects through here, before any name is looked up. */
function guardSockets() {
  const original = Socket.prototype.connect;
  /** @param {any[]} args */
  Socket.prototype.connect = function connect(...args) {
    const host = hostOf(args);
    if (typeof host !== 'string' || !VERCEL_HOST.test(host)) {
      return Reflect.apply(original, this, args);
    }
    const error = refusal(
      `refused a connection to ${host}. If the Sandbox SDK is bundled into this program, ` +
        'pass it to install() of the sandlot package, or mark it as external',
    );
    // Fail as a lookup would: later, with writes held back until then.
    setImmediate(() => this.destroy(error));
    return Object.assign(this, { connecting: true });
  };
}

/** Published ports are under localhost by default, and not every resolver knows such names. */
function resolveUnderLocalhost() {
  for (const owner of [dns, dns.promises]) {
    /** @type {ProxyHandler<any>} */
    const handler = {
      apply: (lookup, self, [host, ...rest]) =>
        lookup.call(self, UNDER_LOCALHOST.test(host) ? 'localhost' : host, ...rest),
    };
    owner.lookup = new Proxy(owner.lookup, handler);
  }
}

if (typeof globalThis.fetch === 'function') wrapFetch(/** @type {{fetch: Fetch}} */ (globalThis));
wrapUndiciOnLoad();
guardSockets();
resolveUnderLocalhost();
