// Commands that wait for a person's yes, in all projects that the token reaches.
import { Api, OWN, hasCode } from './api.js';
import { action } from './controls.js';
import { h } from './dom.js';
import { count } from './format.js';
import { live } from './poll.js';
import { sandboxHref } from './route.js';
import { commandLine, quote, reveal, untrusted } from './untrusted.js';
import { badge, empty, heading, muted, snippet, when } from './widgets.js';

const APPROVALS = `${OWN}/approvals`;
const SETTLED_MAX = 50;
const TONES = { pending: 'warn', approved: 'good', denied: 'bad', withdrawn: '' };

/**
 * Whole, with nothing to scroll to, and in the order of its characters.
 * @param {string} label @param {string} [text]
 */
const part = (label, text) =>
  text && h('div', {}, h('h3', {}, label), h('pre', { class: 'verbatim' }, reveal(text)));

/** @param {Approval} approval @param {import('./dom.js').Child} buttons */
function card(approval, buttons) {
  const { id, status, project, sandbox, cwd, stdin } = approval;
  const line = commandLine(approval.command, approval.args);
  const pairs = Object.entries(approval.env ?? {});
  const env = pairs.map(([name, value]) => `${quote(name)}=${quote(value)}`).join(' ');
  const isOdd = /[^\t\n -~]/.test([line, env, cwd, stdin].join(''));
  const size = `${count(line.split('\n').length, 'line')}, ${count(line.length, 'character')}`;
  const place = h(
    'a',
    { href: sandboxHref(project, sandbox) },
    untrusted(`${project} / ${sandbox}`),
  );
  return h(
    'article',
    { class: `panel approval ${status}`, 'data-key': id, 'data-row': true },
    h(
      'header',
      {},
      h('h2', {}, untrusted(approval.requester), muted(' asks to run this in '), place),
      muted(when(approval.createdAt)),
    ),
    h(
      'div',
      { class: 'stack padded' },
      part('Command', line),
      part('In the folder', cwd),
      part('With the variables', env),
      part('With the input', stdin),
    ),
    h(
      'footer',
      {},
      h(
        'div',
        { class: 'row' },
        approval.sudo && badge('Runs as root', 'bad'),
        isOdd && badge('Has hidden or non-ASCII characters', 'warn'),
        muted(size),
      ),
      h(
        'div',
        { class: 'row answer' },
        status === 'pending' ? buttons : badge(status, TONES[status]),
      ),
    ),
  );
}

/** @param {View} view @returns {Page} */
export function approvalsPage(view) {
  const api = new Api(undefined, view.signal);
  /**
   * One that is settled keeps its place, so that no other slides under a pointer on its way.
   * @type {Map<string, Approval>}
   */
  const shown = new Map();

  /** @param {Approval} approval */
  function buttons({ id }) {
    if (!view.mayWrite)
      return muted('A read-only token cannot answer, or see variables and input.');
    /** @param {boolean} approved */
    const answer = (approved) => () =>
      api.change('POST', `${APPROVALS}/${id}/answer`, { approved });
    return [action('Deny', answer(false)), action('Approve', answer(true), { class: 'primary' })];
  }

  /** @param {Approval} approval */
  async function learnOutcome(approval) {
    try {
      approval.status = (await api.get(`${APPROVALS}/${approval.id}`)).approval.status;
    } catch (error) {
      if (!hasCode(error, 'not_found')) throw error;
      approval.status = 'withdrawn';
    }
  }

  const list = live(view.signal, 2000, async () => {
    /** @type {{approvals: Approval[]}} */
    const { approvals } = await api.get(APPROVALS);
    const waiting = new Set(approvals.map(({ id }) => id));
    const settled = [...shown.values()].filter(({ id }) => !waiting.has(id));
    // All at once, and so seldom.
    if (settled.length > SETTLED_MAX) for (const { id } of settled.splice(0)) shown.delete(id);
    await Promise.all(settled.filter(({ status }) => status === 'pending').map(learnOutcome));
    for (const approval of approvals) shown.set(approval.id, approval);
    if (shown.size > 0) return [...shown.values()].map((it) => card(it, buttons(it)));
    const text = 'An agent that is started like this waits for a yes before each command.';
    return empty('approvals', 'Nothing waits for you', text, snippet('sandlot mcp --approve'));
  });
  const title = 'Approvals';
  const top = heading(title, 'Commands that wait for a yes, in all your projects. Oldest first.');
  return { title, node: h('div', { class: 'stack' }, top, list.node) };
}
