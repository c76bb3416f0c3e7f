/**
 * Sends the calls of a bundled `@vercel/sandbox` or `@vercel/drives` to `SANDLOT_URL`.
 * Call it once, before the SDK's first use.
 *
 * @example
 * import * as sdk from '@vercel/sandbox';
 * install(sdk);
 */
export function install(sdk: {
  Sandbox?: object;
  Session?: object;
  Snapshot?: object;
  Drive?: object;
}): void;
