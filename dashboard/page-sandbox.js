// One sandbox: its heading, and its tabs.
import { Api, SANDBOXES, hasCode } from './api.js';
import { h, mount, patch } from './dom.js';
import { isolationBadge } from './isolation.js';
import { poll } from './poll.js';
import { currentRoute, href, sandboxHref } from './route.js';
import { isRunning, sandboxButtons } from './sandbox-actions.js';
import { commandsTab } from './tab-commands.js';
import { filesTab } from './tab-files.js';
import { networkTab } from './tab-network.js';
import { overviewTab } from './tab-overview.js';
import { portsTab } from './tab-ports.js';
import { sessionsTab } from './tab-sessions.js';
import { snapshotsTab } from './tab-snapshots.js';
import { terminalTab } from './tab-terminal.js';
import { empty, failure, loading, statusDot } from './widgets.js';

/**
 * @typedef {object} Tab
 * @property {string} id
 * @property {string} label
 * @property {(view: TabView) => HTMLElement} open
 * @property {boolean} [perSession] it is made again when a session starts or ends
 * @property {boolean} [stays] it lives on behind the other tabs
 */

/** @type {Tab[]} */
const TABS = [
  { id: '', label: 'Overview', open: overviewTab, perSession: true },
  { id: 'commands', label: 'Commands', open: commandsTab, perSession: true },
  { id: 'terminal', label: 'Terminal', open: terminalTab, stays: true },
  { id: 'files', label: 'Files', open: filesTab, perSession: true },
  { id: 'ports', label: 'Ports', open: portsTab },
  { id: 'network', label: 'Network', open: networkTab, stays: true },
  { id: 'snapshots', label: 'Snapshots', open: snapshotsTab },
  { id: 'sessions', label: 'Sessions', open: sessionsTab },
];

/** @param {View} view @param {SandboxReply} reply @param {Tab} current */
function head(view, { sandbox, session }, current) {
  const links = TABS.map((tab, index) => {
    const target = sandboxHref(view.project, sandbox.name, tab.id);
    const state = { 'aria-current': tab === current && 'page', 'data-shortcut': index + 1 };
    return h('a', { href: target, ...state }, tab.label);
  });
  return [
    h('a', { class: 'crumb', href: href([view.project, 'sandboxes']) }, '← Sandboxes'),
    h(
      'header',
      { class: 'heading' },
      h(
        'div',
        { class: 'row title' },
        h('h1', {}, sandbox.name),
        statusDot(sandbox.status),
        isolationBadge(session.isolation, session.engine),
      ),
      h('div', { class: 'row' }, sandboxButtons(view, sandbox)),
    ),
    h('nav', { class: 'tabs', 'aria-label': 'Sandbox' }, links),
  ];
}

/** @param {SandboxReply} reply */
const phaseOf = ({ sandbox, session }) => `${session.id} ${isRunning(sandbox)}`;

/** @param {View} view @returns {Page} */
export function sandboxPage(view) {
  const { name } = view.route;
  const top = h('div', {}, loading());
  const body = h('div', { class: 'tab', tabindex: -1 });
  const polls = new EventTarget();
  /** @type {Map<Tab, {node: HTMLElement, leave: AbortController}>} */
  const opened = new Map();
  /** @type {SandboxReply | undefined} */
  let latest;

  const currentTab = () => TABS.find(({ id }) => id === currentRoute().tab) ?? TABS[0];

  /** @param {(tab: Tab) => unknown} goes */
  function closeTabs(goes) {
    for (const [tab, { node, leave }] of opened) {
      if (!goes(tab)) continue;
      leave.abort();
      node.remove();
      opened.delete(tab);
    }
  }

  /** @param {Tab} tab @param {SandboxReply} first */
  function openTab(tab, first) {
    const leave = new AbortController();
    const signal = AbortSignal.any([view.signal, leave.signal]);
    const now = () => latest ?? first;
    const node = tab.open({
      ...view,
      signal,
      now,
      route: currentRoute(),
      api: new Api(view.project, signal),
      watch(listener) {
        polls.addEventListener('poll', () => listener(now()), { signal });
        listener(now());
      },
    });
    body.append(node);
    opened.set(tab, { node, leave });
  }

  function draw() {
    if (!latest) return;
    const current = currentTab();
    patch(top, head(view, latest, current));
    if (!opened.has(current)) openTab(current, latest);
    for (const [tab, { node }] of opened) node.hidden = tab !== current;
  }

  async function step() {
    /** @type {SandboxReply} */
    const reply = await view.api.get(`${SANDBOXES}/${name}`);
    if (latest && phaseOf(latest) !== phaseOf(reply)) closeTabs((tab) => tab.perSession);
    latest = reply;
    polls.dispatchEvent(new Event('poll'));
    draw();
  }

  /** @param {unknown} error */
  function onError(error) {
    const isGone = hasCode(error, 'not_found');
    if (latest && !isGone) return;
    latest = undefined;
    closeTabs(() => true);
    const back = h('a', { href: href([view.project, 'sandboxes']) }, 'See all sandboxes');
    const text = `The project ${view.project} has no sandbox named ${name}.`;
    mount(top, isGone ? empty('search', 'There is no such sandbox', text, back) : failure(error));
  }

  poll(view.signal, 2000, step, { onError });
  return {
    title: name,
    node: h('div', { class: 'stack' }, top, body),
    move() {
      const hadFocus = body.contains(document.activeElement);
      closeTabs((tab) => !tab.stays);
      draw();
      if (hadFocus) body.focus({ preventScroll: true });
    },
  };
}
