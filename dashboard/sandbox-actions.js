// What can be done to a sandbox, and the questions that come first.
import { SANDBOXES, sessionPath } from './api.js';
import { action, button, checkbox, field, input, nameInput, select } from './controls.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { DAY, HOUR, MINUTE, duration, shortId, words } from './format.js';
import { describePolicy } from './policy.js';
import { currentRoute, href, sandboxHref } from './route.js';
import { toast } from './toast.js';
import { untrusted } from './untrusted.js';
import { empty, mono } from './widgets.js';

/** @param {Sandbox} sandbox */
export const isRunning = ({ status }) => status === 'running';

/** @param {Sandbox} sandbox */
const hasEnded = ({ status }) => ['stopped', 'failed', 'aborted'].includes(status);

/** @param {string} text one `key:value` on each line */
function parseTags(text) {
  const lines = text.split('\n').filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line) => {
      const [, key, value] = line.match(/^([^:]+):(.*)$/) ?? [];
      if (!key) throw new Error(`a tag is key:value, which "${line}" is not`);
      return [key.trim(), value.trim()];
    }),
  );
}

/** @param {string} text */
function parsePorts(text) {
  const bad = words(text).find((word) => !/^\d+$/.test(word));
  if (bad) throw new Error(`"${bad}" is not a port's number`);
  return words(text).map(Number);
}

/** @param {View} view @param {Promise<SandboxReply>} started */
async function visit(view, started) {
  const { name } = (await started).sandbox;
  toast(`${name} is running.`);
  if (!view.signal.aborted) location.hash = sandboxHref(view.project, name);
}

/** @param {View} view @param {{image?: string, snapshotId?: string, source?: Sandbox}} from */
export function askCreate(view, { image, snapshotId, source } = {}) {
  const project = view.projects.find(({ name }) => name === view.project);
  // A snapshot has no policy, and files that were locked in must not get out unasked.
  const mode = source?.networkPolicy && source.networkPolicy.mode !== 'allow-all' ? 'deny-all' : '';
  const sizes = [1, 2, 4, 8, 16, 32].map(
    (vcpus) => /** @type {[number, string]} */ ([vcpus, `${vcpus} vCPU, ${2 * vcpus} GiB`]),
  );
  const timeouts = [5 * MINUTE, 30 * MINUTE, HOUR, 5 * HOUR, DAY].map(
    (ms) => /** @type {[number, string]} */ ([ms, duration(ms)]),
  );
  /** @type {[string, string][]} */
  const networks = [
    ['', `Default: ${describePolicy(project?.defaultNetworkPolicy)}`],
    ['allow-all', 'Allow all'],
    ['deny-all', 'Deny all'],
  ];
  ask({
    title: snapshotId ? 'Fork from a snapshot' : 'New sandbox',
    verb: snapshotId ? 'Fork' : 'Create',
    content: [
      snapshotId &&
        h('p', {}, 'It gets the files of ', mono(shortId(snapshotId)), ', but no network policy.'),
      field('Name', nameInput({ placeholder: 'Made up if empty' })),
      !snapshotId &&
        field('Image', input({ name: 'image', value: image, placeholder: 'The default image' })),
      h(
        'div',
        { class: 'pair' },
        field('Size', select([['', 'The default'], ...sizes], '', { name: 'vcpus' })),
        field('Stops after', select(timeouts, 30 * MINUTE, { name: 'timeout' })),
        field('Network', select(networks, mode, { name: 'mode' })),
        field('Published ports', input({ name: 'ports', placeholder: '3000, 8080' })),
      ),
      field('Tags', h('textarea', { name: 'tags', rows: 2, placeholder: 'key:value, one a line' })),
      checkbox('Keep its files when it stops', { name: 'persistent', checked: true }),
    ],
    async submit(values) {
      const config = {
        name: values.name || undefined,
        image: values.image || undefined,
        source: snapshotId && { type: 'snapshot', snapshotId },
        resources: values.vcpus ? { vcpus: Number(values.vcpus) } : undefined,
        timeout: Number(values.timeout),
        networkPolicy: values.mode ? { mode: values.mode } : undefined,
        ports: parsePorts(values.ports),
        tags: parseTags(values.tags),
        persistent: 'persistent' in values,
      };
      await visit(view, view.api.change('POST', '/v3/sandboxes', config));
    },
  });
}

/** @param {View} view @param {Sandbox} sandbox */
function askFork(view, sandbox) {
  const base = sandbox.currentSnapshotId ? 'its current snapshot' : 'its image';
  ask({
    title: `Fork ${sandbox.name}`,
    verb: 'Fork',
    content: [
      h('p', {}, `The fork gets the settings of ${sandbox.name}, and the files of ${base}.`),
      field('Name', nameInput({ placeholder: 'Made up if empty' })),
      isRunning(sandbox) &&
        checkbox('Take its files as they are now instead', { name: 'live', checked: true }),
    ],
    submit({ name, live }) {
      const wish = { name: name || undefined, live: Boolean(live) };
      return visit(view, view.api.change('POST', `${SANDBOXES}/${sandbox.name}/fork`, wish));
    },
  });
}

/** @param {View} view @param {Sandbox} sandbox */
function askDelete(view, { name }) {
  ask({
    title: `Delete ${name}?`,
    verb: 'Delete',
    destroys: true,
    content: [
      h('p', {}, 'It is stopped, and its commands and logs go with it. Its forks are not harmed.'),
      checkbox('Delete its snapshots too, and so its files', { name: 'snapshots', checked: true }),
    ],
    async submit({ snapshots }) {
      const query = { deleteOrphanSnapshots: Boolean(snapshots) };
      await view.api.change('DELETE', `${SANDBOXES}/${name}`, undefined, query);
      toast(`${name} was deleted.`);
      if (currentRoute().name === name) location.hash = href([view.project, 'sandboxes']);
    },
  });
}

/** @param {View} view @param {Sandbox} sandbox */
const stop = (view, sandbox) =>
  view.api.change('POST', `${sessionPath(sandbox.currentSessionId)}/stop`);

/** @param {View} view @param {Sandbox} sandbox */
export async function stopUnlessLossy(view, sandbox) {
  if (sandbox.persistent) return stop(view, sandbox);
  ask({
    title: `Stop ${sandbox.name}?`,
    verb: 'Stop',
    destroys: true,
    content: h('p', {}, 'It is not persistent, so what this session has written will be lost.'),
    submit: () => stop(view, sandbox),
  });
}

/** @param {View} view @param {Sandbox} sandbox */
const resume = (view, { name }) =>
  view.api.change('GET', `${SANDBOXES}/${name}`, undefined, { resume: true });

/** @param {View} view @param {Sandbox} sandbox */
export const sandboxButtons = (view, sandbox, classes = '') =>
  view.mayWrite && [
    hasEnded(sandbox) ?
      action('Resume', () => resume(view, sandbox), { class: classes })
    : action('Stop', () => stopUnlessLossy(view, sandbox), { class: classes }),
    button('Fork', () => askFork(view, sandbox), { class: `${classes} secondary` }),
    button('Delete', () => askDelete(view, sandbox), { class: `${classes} secondary danger` }),
  ];

/**
 * In place of what only a running sandbox has.
 * @param {TabView} view @param {import('./icons.js').IconName} picture @param {string} text
 */
export function notRunning(view, picture, text) {
  const { sandbox } = view.now();
  const offer = action('Resume it', () => resume(view, sandbox), { class: 'primary' });
  return empty(picture, 'This sandbox is not running', text, view.mayWrite && offer);
}

/**
 * Each leads to the sandboxes that have it.
 * @param {View} view @param {Sandbox} sandbox
 */
export function tagLinks(view, { tags = {} }, limit = Infinity) {
  const all = Object.entries(tags).map(([key, value]) => `${key}:${value}`);
  const links = all.slice(0, limit).map((tag) => {
    const target = href([view.project, 'sandboxes'], { search: tag });
    return h('a', { class: 'tag', href: target }, untrusted(tag));
  });
  const rest = all.length > limit && h('span', { class: 'tag' }, `+${all.length - limit}`);
  return all.length > 0 && h('span', { class: 'tags' }, links, rest);
}
