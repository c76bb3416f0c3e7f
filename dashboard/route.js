// Places in the dashboard, as #/PROJECT/SECTION/NAME/TAB?QUERY. Visiting one changes nothing,
// since any site can link to it.
import { queryText } from './api.js';

/** @typedef {ReturnType<typeof currentRoute>} Route */

export function currentRoute() {
  const [path, ...query] = location.hash.split('?');
  const parts = /^#(\/[\w-]+)+$/.test(path) ? path.split('/') : [];
  const [, project = '', section = 'sandboxes', name = '', tab = ''] = parts;
  return { project, section, name, tab, query: new URLSearchParams(query.join('?')) };
}

/** @param {string[]} parts @param {import('./api.js').Query} query */
export const href = (parts, query = {}) =>
  `#/${parts.map(encodeURIComponent).join('/')}${queryText(query)}`;

/**
 * @param {string} project @param {string} name @param {string} [tab]
 * @param {import('./api.js').Query} [query]
 */
export const sandboxHref = (project, name, tab, query) =>
  href([project, 'sandboxes', name, ...(tab ? [tab] : [])], query);

/**
 * Notes a view's state in the address, for a reload or a link.
 * @param {import('./api.js').Query} query
 */
export const keepQuery = (query) =>
  history.replaceState(null, '', location.hash.split('?')[0] + queryText(query));
