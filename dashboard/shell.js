// The frame around the pages, which follows the address.
import { Api, OWN, daemon } from './api.js';
import { banners } from './banners.js';
import { closeDialogs } from './dialog.js';
import { h, mount, patch } from './dom.js';
import { poll } from './poll.js';
import { currentRoute, href } from './route.js';
import { sectionsFor } from './sections.js';
import { sidebar } from './sidebar.js';
import { empty } from './widgets.js';

const APPROVALS_MS = 3000;
const SERVER_MS = 15_000;

/** @typedef {{status: Status, projects: Project[], approvals: Approval[]}} Server */

/** @param {string} home @returns {Page} */
const notFound = (home) => ({
  title: 'Not found',
  node: empty(
    'search',
    'There is no such page',
    'The address names a page or a project that does not exist, or that your token does not reach.',
    h('a', { href: href([home, 'sandboxes']) }, 'Go to the sandboxes'),
  ),
});

/** @param {Status} status @param {Project[]} projects @param {AbortSignal} signal */
export function shell(status, projects, signal) {
  /** @type {Server} */
  const server = { status, projects, approvals: [] };
  const side = h('aside', { class: 'sidebar' });
  const top = h('div', { class: 'banners', role: 'status' });
  const main = h('main', { tabindex: -1 });
  /** @type {{place: string, page: Page, leave: AbortController} | undefined} */
  let shown;

  /** @param {string} name */
  const reaches = (name) => server.projects.some((project) => project.name === name);

  function drawFrame() {
    const route = currentRoute();
    if (!reaches(route.project)) route.project = status.project;
    patch(side, sidebar(server, route));
    patch(top, banners(server, route));
    const waiting = server.approvals.length;
    document.title = `${waiting ? `(${waiting}) ` : ''}${shown?.page.title} · Sandlot`;
  }

  /** @param {import('./route.js').Route} route */
  function open(route) {
    shown?.leave.abort();
    const leave = new AbortController();
    const life = AbortSignal.any([signal, leave.signal]);
    const section = sectionsFor(status).find(({ id }) => id === route.section);
    const view = {
      route,
      status,
      project: route.project,
      projects: server.projects,
      api: new Api(route.project, life),
      signal: life,
      mayWrite: status.token.kind !== 'read',
    };
    const page = section && reaches(route.project) ? section.open(view) : notFound(status.project);
    mount(main, page.node);
    if (shown) main.focus({ preventScroll: true });
    scrollTo(0, 0);
    return { page, leave };
  }

  function follow() {
    if (!currentRoute().project) {
      history.replaceState(null, '', href([status.project, 'sandboxes']));
    }
    const route = currentRoute();
    const place = `${route.project}/${route.section}/${route.name}`;
    closeDialogs();
    if (shown?.place === place && shown.page.move) shown.page.move(route);
    else shown = { place, ...open(route) };
    drawFrame();
  }

  const api = new Api(undefined, signal);
  async function pollApprovals() {
    server.approvals = (await api.get(`${OWN}/approvals`)).approvals;
    drawFrame();
  }
  async function pollServer() {
    server.status = await api.get(`${OWN}/status`);
    server.projects = (await api.get(`${OWN}/projects`)).projects;
    drawFrame();
  }

  follow();
  addEventListener('hashchange', follow, { signal });
  daemon.addEventListener('change', drawFrame, { signal });
  // The title counts them, for someone who works in another tab.
  poll(signal, APPROVALS_MS, pollApprovals, { evenHidden: true });
  poll(signal, SERVER_MS, pollServer);

  const skip = h('button', { class: 'skip', onclick: () => main.focus() }, 'Skip to the content');
  return h('div', { class: 'shell' }, skip, side, h('div', { class: 'content' }, top, main));
}
