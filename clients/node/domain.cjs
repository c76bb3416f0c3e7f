// Makes `sandbox.domain(port)` return the URL that the server gave, and not one under vercel.run.
'use strict';

const { createRequire } = require('node:module');
const { pathToFileURL } = require('node:url');

const SDK_CLIENT = /[\\/]dist[\\/]api-client[\\/][\w-]+\.(c?js)(\?.*)?$/;

/** @type {Map<string, Promise<void>>} by the URL of a copy's session module */
const fixes = new Map();

/** @param {any} owner the SDK's Sandbox or Session class */
function useRouteUrls(owner) {
  const original = owner?.prototype?.domain;
  if (typeof original !== 'function') return;
  /** @this {{routes: {port: number, url: string}[]}} @param {number} port */
  owner.prototype.domain = function domain(port) {
    const route = this.routes.find((candidate) => candidate.port === Number(port));
    // Without a route, the SDK throws its own error.
    return route ? route.url : original.call(this, port);
  };
}

/** @returns {string[]} */
function callingFiles() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.stackTraceLimit = 50;
    Error.prepareStackTrace = (_, sites) => sites.map((site) => site.getFileName() ?? '');
    const { stack } = new Error();
    return Array.isArray(stack) ? stack : [];
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/** @param {URL} url @param {boolean} isCommonJs */
async function fixCopy(url, isCommonJs) {
  const exported = isCommonJs ? createRequire(url)('./session.cjs') : await import(url.href);
  useRouteUrls(exported.Session);
}

/**
 * Fixes the copy of the SDK that is calling fetch now. Node 20 shows no ES module to a preload,
 * short of a loader thread in every process. But a sandbox exists only after such a call, and its
 * stack names the copy.
 */
async function fixCallingSdk() {
  for (const file of callingFiles()) {
    const [, extension, query = ''] = SDK_CLIENT.exec(file) ?? [];
    if (!extension) continue;
    const base = file.startsWith('file:') ? file : pathToFileURL(file);
    const url = new URL(`../session.${extension}${query}`, base);
    // @vercel/drives has the same layout, and no sessions.
    const fix = fixes.get(url.href) ?? fixCopy(url, extension === 'cjs').catch(() => {});
    fixes.set(url.href, fix);
    return fix;
  }
}

module.exports = { fixCallingSdk, useRouteUrls };
