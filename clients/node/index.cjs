// The glue for bundled programs. A bundle has its own copy of undici, which the preload cannot
// find, so the SDK is told to use the global fetch, which the preload wraps.
//
// The caller passes the SDK in, since only its import is sure to name the copy that it uses.
'use strict';

require('./preload.cjs');
const { useRouteUrls } = require('./domain.cjs');

const CLASSES = /** @type {const} */ (['Sandbox', 'Snapshot', 'Drive']);

/** @type {typeof fetch} */
const globalFetch = (input, init) => globalThis.fetch(input, init);

/**
 * Each static method takes one object of options, and what it returns keeps their `fetch`.
 * @param {any} owner
 */
function defaultToGlobalFetch(owner) {
  for (const name of Object.getOwnPropertyNames(owner)) {
    const original = owner[name];
    if (typeof original !== 'function') continue;
    /** @param {{fetch?: unknown}} [options] */
    owner[name] = function (options) {
      return original.call(this, { ...options, fetch: options?.fetch ?? globalFetch });
    };
  }
}

/** @type {typeof import('./index.cjs').install} */
function install(sdk) {
  const classes = CLASSES.map((name) => sdk?.[name]).filter(Boolean);
  if (classes.length === 0) {
    throw new TypeError("sandlot: install() takes the SDK: import * as sdk from '@vercel/sandbox'");
  }
  classes.forEach(defaultToGlobalFetch);
  [sdk.Sandbox, sdk.Session].forEach(useRouteUrls);
}

exports.install = install;
