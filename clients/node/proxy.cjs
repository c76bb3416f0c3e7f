// Verifies the requests that a policy's forwardURL sends. The SDK's verifier trusts only Vercel.
//
// Nothing in a token chooses how it is checked: the issuer and the algorithm are ours to name.
'use strict';

const { createPublicKey, verify } = require('node:crypto');

const TOKEN_HEADER = 'vercel-sandbox-oidc-token';
// None may spill into the next, and so name another host.
const URL_PARTS = { scheme: /^https?$/, host: /^[\w.-]+$/, port: /^\d+$/, path: /^\// };
const CLOCK_SLACK_S = 60;
const KEYS_FRESH_MS = 600_000;
// So often at most may a token that names an unknown key make us fetch the keys again.
const KEYS_RETRY_MS = 30_000;
const FETCH_MS = 10_000;

/** @typedef {import('./proxy.cjs').ProxyMeta} ProxyMeta */
/** @typedef {Map<unknown, import('node:crypto').KeyObject>} Keys */

/** @type {Map<string, {at: number, keys: Promise<Keys>}>} by issuer */
const cache = new Map();

/** @param {string} url */
const withoutSlash = (url) => new URL(url).href.replace(/\/+$/, '');

/** @param {string | undefined} part @returns {Record<string, unknown>} */
function decodePart(part) {
  try {
    return Object(JSON.parse(Buffer.from(part ?? '', 'base64url').toString()));
  } catch {
    return {};
  }
}

/** @param {string} issuer @returns {Promise<Keys>} */
async function fetchKeys(issuer) {
  const url = `${issuer}/.well-known/jwks`;
  const response = await fetch(url, { redirect: 'error', signal: AbortSignal.timeout(FETCH_MS) });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  const { keys } = /** @type {{keys: import('node:crypto').JsonWebKey[]}} */ (
    await response.json()
  );
  const usable = keys.filter((key) => key.kty === 'RSA');
  return new Map(usable.map((key) => [key.kid, createPublicKey({ key, format: 'jwk' })]));
}

/** @param {string} issuer @param {number} maxAgeMs */
function keysOf(issuer, maxAgeMs) {
  let entry = cache.get(issuer);
  if (!entry || Date.now() - entry.at >= maxAgeMs) {
    entry = { at: Date.now(), keys: fetchKeys(issuer) };
    cache.set(issuer, entry);
    entry.keys.catch(() => cache.delete(issuer));
  }
  return entry.keys;
}

/**
 * Returns the claims of a token that the issuer signed, and that is in date.
 * @param {string} token @param {string} issuer
 */
async function verifyToken(token, issuer) {
  if (!/^[\w-]+\.[\w-]+\.[\w-]+$/.test(token)) throw new Error('the token is malformed');
  const [head, body, signature] = token.split('.');
  const { alg, kid } = decodePart(head);
  if (alg !== 'RS256') throw new Error('the token is not signed with RS256');
  const key =
    (await keysOf(issuer, KEYS_FRESH_MS)).get(kid) ??
    (await keysOf(issuer, KEYS_RETRY_MS)).get(kid);
  const signed = Buffer.from(`${head}.${body}`);
  if (!key || !verify('sha256', signed, key, Buffer.from(signature, 'base64url'))) {
    throw new Error(`the token is not signed by ${issuer}`);
  }
  const claims = decodePart(body);
  if (typeof claims.iss !== 'string' || withoutSlash(claims.iss) !== issuer) {
    throw new Error(`the token's issuer is ${claims.iss}, and not ${issuer}`);
  }
  if (typeof claims.exp !== 'number' || claims.exp + CLOCK_SLACK_S <= Date.now() / 1000) {
    throw new Error('the token has expired');
  }
  return claims;
}

/**
 * A request comes to the forwardURL with the sandbox's own path added.
 * @param {unknown} audience @param {URL} received @param {string | undefined} forwardURL
 */
function isForUs(audience, received, forwardURL) {
  if (typeof audience !== 'string') return false;
  if (forwardURL) return withoutSlash(audience) === withoutSlash(forwardURL);
  return `${received.origin}${received.pathname}/`.startsWith(`${withoutSlash(audience)}/`);
}

/** @param {Record<string, unknown>} claims @param {string} host @returns {ProxyMeta} */
function describeSender(claims, host) {
  /** @param {string} name */
  const text = (name) => {
    const value = claims[name];
    if (typeof value !== 'string' || !value) throw new Error(`the token has no ${name}`);
    return value;
  };
  return {
    host,
    teamId: text('team_id'),
    projectId: text('project_id'),
    sandboxId: text('sandbox_id'),
    sandboxName: text(claims.sandbox_name ? 'sandbox_name' : 'sandbox_id'),
  };
}

/**
 * The request as the sandbox sent it.
 * @param {Request} request
 */
function restore(request) {
  const headers = new Headers(request.headers);
  const [scheme, host, port, path] = Object.entries(URL_PARTS).map(([part, form]) => {
    const name = `vercel-forwarded-${part}`;
    const value = headers.get(name) ?? '';
    if (!form.test(value)) throw new Error(`${name} is missing or malformed`);
    headers.delete(name);
    return value;
  });
  headers.delete(TOKEN_HEADER);
  headers.delete('x-vercel-oidc-token');
  headers.set('host', host);
  const { method, body, signal } = request;
  const url = `${scheme}://${host}:${port}${path}`;
  return new Request(url, { method, headers, body, signal, duplex: 'half' });
}

/** @param {ProxyMeta} sandbox */
function isOfOwnProject(sandbox) {
  const { VERCEL_PROJECT_ID, VERCEL_OIDC_TOKEN } = process.env;
  const own = VERCEL_PROJECT_ID || decodePart(VERCEL_OIDC_TOKEN?.split('.')[1]).project_id;
  if (!own) throw new Error('set VERCEL_PROJECT_ID, or pass `allow`');
  return sandbox.projectId === own;
}

/** @type {import('./proxy.cjs').InvalidRequestProxyHandler} */
function forbid(_, error) {
  console.error(`sandlot: refused a forwarded request: ${error.message}`);
  return new Response('Forbidden', { status: 403 });
}

/** @param {Request} request @param {import('./proxy.cjs').SandboxProxyOptions} options */
async function identify(request, options) {
  const { issuer = process.env.SANDLOT_URL, forwardURL, allow = isOfOwnProject } = options;
  if (!issuer) throw new Error('set SANDLOT_URL, or pass `issuer`');
  const claims = await verifyToken(request.headers.get(TOKEN_HEADER) ?? '', withoutSlash(issuer));
  const received = new URL(request.url);
  if (!isForUs(claims.aud, received, forwardURL)) {
    throw new Error(`the token is for ${claims.aud}; if that is this proxy, pass it as forwardURL`);
  }
  const meta = describeSender(claims, received.host);
  if (!(await allow(meta))) throw new Error(`the sandbox ${meta.sandboxId} is not allowed here`);
  return meta;
}

/** @type {typeof import('./proxy.cjs').defineSandboxProxy} */
function defineSandboxProxy(handler, given = {}) {
  // SDK 3 takes a function, and SDK 5 options.
  const options = typeof given === 'function' ? { onInvalidRequest: given } : given;
  return async (request) => {
    let original = request;
    let meta;
    try {
      original = restore(request);
      meta = await identify(request, options);
    } catch (error) {
      const reason = error instanceof Error ? error : new Error(String(error));
      return (options.onInvalidRequest ?? forbid)(original, reason);
    }
    return handler(original, meta);
  };
}

exports.defineSandboxProxy = defineSandboxProxy;
