// A session's commands, and the live output of one.
import { hasCode, messageOf, recordsOf, sessionPath } from './api.js';
import { action, button, input } from './controls.js';
import { h, mount, patch } from './dom.js';
import { clock, dateTime, duration, shortId } from './format.js';
import { Output } from './output.js';
import { SlicePager } from './pager.js';
import { poll, refresh } from './poll.js';
import { keepQuery, sandboxHref } from './route.js';
import { isRunning } from './sandbox-actions.js';
import { commandLine, untrusted } from './untrusted.js';
import { badge, empty, failure, loading, mono, muted, snippet } from './widgets.js';

const RECONNECT_MS = 2000;

/** @param {Command} command @param {boolean} sessionRuns */
const outcome = ({ exitCode }, sessionRuns) =>
  exitCode !== null ? badge(`exit ${exitCode}`, exitCode === 0 ? 'good' : 'bad')
  : sessionRuns ? badge('running', 'info')
  : badge('cut off');

/**
 * Shows a command's output in `into`, from its start again if the stream breaks.
 * @param {TabView} view @param {string} path @param {HTMLElement} into @param {AbortSignal} left
 */
function follow(view, path, into, left) {
  const ended = new AbortController();
  const signal = AbortSignal.any([view.signal, left, ended.signal]);
  let output = new Output();
  mount(into, output.node);
  /** A browser has six connections to a server for all its tabs, so a hidden one lets go. */
  let seen = new AbortController();
  document.addEventListener('visibilitychange', () => document.hidden && seen.abort(), { signal });

  async function read() {
    seen = new AbortController();
    const options = { signal: AbortSignal.any([signal, seen.signal]) };
    try {
      const response = await view.api.open('GET', `${path}/logs`, options);
      mount(into, (output = new Output()).node);
      for await (const { stream, data } of recordsOf(response)) {
        if (stream === 'error') output.add('note', `\n${data.message}\n`);
        else output.add(stream, data);
      }
      output.node.classList.add('ended');
      ended.abort();
      refresh();
    } catch (error) {
      if (!hasCode(error, 'not_found') && !hasCode(error, 'logs_expired')) return;
      output.add('note', messageOf(error));
      ended.abort();
    }
  }
  poll(signal, RECONNECT_MS, read);
}

/** @param {TabView} view @param {string} path @param {(id: string) => void} onStart */
function runForm(view, path, onStart) {
  const line = input({
    class: 'mono',
    placeholder: 'A command for sh',
    'aria-label': 'Command',
    'data-shortcut': '/',
  });
  async function run() {
    if (!line.value.trim()) return;
    const wish = { command: 'sh', args: ['-c', line.value] };
    const { command } = await view.api.change('POST', `${path}/cmd`, wish);
    line.value = '';
    onStart(command.id);
  }
  const onsubmit = (/** @type {Event} */ event) => event.preventDefault();
  return h('form', { class: 'toolbar', onsubmit }, line, action('Run', run, { type: 'submit' }));
}

/** @param {TabView} view */
export function commandsTab(view) {
  const { sandbox, session } = view.now();
  const { query } = view.route;
  const earlier = query.get('session')?.match(/^[\w-]+$/)?.[0];
  const isCurrent = !earlier || earlier === session.id;
  const runs = isCurrent && isRunning(sandbox);
  const path = sessionPath(earlier ?? session.id);

  const state = h('div', {}, loading());
  const list = h('div', { class: 'stack' });
  const caption = h('header');
  const screen = h('div');
  const detail = h('section', { class: 'panel' }, caption, screen);
  const split = h('div', { class: 'commands', hidden: true }, list, detail);
  const pager = new SlicePager(draw, 12);
  /** @type {Command[]} newest first */
  let commands = [];
  let chosen = query.get('command');
  let followed = { id: '', leave: new AbortController() };

  /** @param {string} id */
  function choose(id) {
    chosen = id;
    keepQuery({ session: earlier, command: id });
    draw();
  }

  /** @param {Command} command */
  function row(command) {
    const took = command.durationMs !== undefined && ` · ${duration(command.durationMs)}`;
    const label = [
      mono(untrusted(commandLine(command.name, command.args), 200)),
      muted(clock(command.startedAt), took),
      outcome(command, runs),
    ];
    const props = { 'aria-current': command.id === followed.id && 'true' };
    const item = button(label, () => choose(command.id), props);
    return h('li', { 'data-key': command.id, 'data-row': true }, item);
  }

  /** @param {Command} command */
  function describe({ id, name, args, cwd, startedAt, exitCode }) {
    /** @param {string} label @param {number} signal */
    const kill = (label, signal) =>
      action(label, () => view.api.change('POST', `${path}/cmd/${id}/kill`, { signal }));
    const isKillable = runs && view.mayWrite && exitCode === null;
    return [
      h(
        'div',
        { class: 'command' },
        mono(untrusted(commandLine(name, args), 20_000)),
        muted('In ', untrusted(cwd), ` · ${dateTime(startedAt)}`),
      ),
      isKillable && h('div', { class: 'row' }, kill('Terminate', 15), kill('Kill', 9)),
    ];
  }

  function draw() {
    const command = commands.find(({ id }) => id === chosen) ?? commands[0];
    const hint = snippet(`sandlot exec ${sandbox.name} -- uname -a`);
    const text = 'What programs and agents run in this session is listed here, with its output.';
    patch(state, !command && empty('terminal', 'No commands in this session', text, hint));
    split.hidden = !command;
    if (!command) return;
    if (command.id !== followed.id) {
      followed.leave.abort();
      followed = { id: command.id, leave: new AbortController() };
      follow(view, `${path}/cmd/${command.id}`, screen, followed.leave.signal);
    }
    const { items, bar } = pager.cut(commands);
    patch(list, h('ul', { class: 'panel' }, items.map(row)), bar);
    patch(caption, describe(command));
  }

  async function step() {
    commands = (await view.api.get(`${path}/cmd`)).commands.reverse();
    draw();
  }
  poll(view.signal, runs ? 2000 : 30_000, step, {
    onError: (error) => commands.length || patch(state, failure(error)),
  });

  const back = h('a', { href: sandboxHref(view.project, sandbox.name, 'commands') }, 'the latest');
  return h(
    'div',
    { class: 'stack' },
    !isCurrent && h('p', {}, 'This is the session ', mono(shortId(earlier)), '. See ', back, '.'),
    runs && view.mayWrite && runForm(view, path, choose),
    state,
    split,
  );
}
