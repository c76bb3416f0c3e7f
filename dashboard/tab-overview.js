// A sandbox's charts and settings.
import { OWN, sessionPath } from './api.js';
import { Chart, roundTop } from './chart.js';
import { action } from './controls.js';
import { h, patch } from './dom.js';
import { ending } from './ending.js';
import { MIB, MINUTE, bytes, clock, duration, number, shortId, shortImage } from './format.js';
import { describeIsolation } from './isolation.js';
import { describePolicy } from './policy.js';
import { poll } from './poll.js';
import { sandboxHref } from './route.js';
import { isRunning, notRunning, tagLinks } from './sandbox-actions.js';
import { untrusted } from './untrusted.js';
import { explain, facts, mono, muted, notice, panel, when } from './widgets.js';

const WINDOW_MS = 15 * MINUTE;
// Between closer samples, a rate is mostly the counters' coarseness.
const GAP_MIN_MS = 900;
const EXTENSION_MS = 30 * MINUTE;

/**
 * Per second, between each sample and the one before.
 * @param {Sample[]} samples @param {((sample: Sample) => number)[]} totals
 */
const rates = (samples, ...totals) =>
  samples.slice(1).map((sample, index) => {
    const before = samples[index];
    const seconds = (sample.time - before.time) / 1000;
    const values = totals.map((total) => Math.max(0, total(sample) - total(before)) / seconds);
    return { time: sample.time, values };
  });

/** @param {Sample[]} samples @param {{vcpus: number, memoryLimitBytes: number}} limits */
function plots(samples, { vcpus, memoryLimitBytes }) {
  const cpu = rates(samples, ({ cpuMs }) => cpuMs / 10 / vcpus);
  const memory = samples.flatMap(({ time, memoryBytes }) =>
    memoryBytes === undefined ? [] : [{ time, values: [memoryBytes] }],
  );
  const traffic = rates(
    samples,
    (it) => it.ingressBytes,
    (it) => it.egressBytes,
  );
  return [
    {
      title: `CPU, of ${vcpus} vCPU`,
      series: ['Used'],
      points: cpu,
      top: 100,
      formatValue: (/** @type {number} */ value) => `${number(value)}%`,
    },
    {
      title: `Memory, of ${bytes(memoryLimitBytes)}`,
      series: ['Used'],
      points: memory,
      top: roundTop(memory, [MIB, 1024 * MIB]),
      formatValue: bytes,
    },
    {
      title: 'Network',
      series: ['in', 'out'],
      points: traffic,
      top: roundTop(traffic, [1024, MIB, 1024 * MIB]),
      formatValue: (/** @type {number} */ value) => `${bytes(value)}/s`,
    },
  ];
}

/** @param {TabView} view */
function charts(view) {
  const all = [new Chart(), new Chart(), new Chart()];
  const problem = h('div');
  /** @type {Sample[]} */
  let samples = [];
  async function step() {
    const path = `${OWN}/sandboxes/${view.route.name}/stats`;
    const stats = await view.api.get(path, { since: samples.at(-1)?.time });
    if (stats.sessionId !== view.now().session.id) return;
    for (const sample of stats.samples) {
      if (sample.time >= (samples.at(-1)?.time ?? 0) + GAP_MIN_MS) samples.push(sample);
    }
    const start = (samples.at(-1)?.time ?? 0) - WINDOW_MS;
    samples = samples.filter(({ time }) => time >= start);
    plots(samples, stats).forEach((plot, at) => all[at].show({ ...plot, formatTime: clock }));
    patch(problem);
  }
  poll(view.signal, 2000, step, {
    onError: (error) => samples.length || patch(problem, notice('bad', explain(error))),
  });
  const nodes = all.map(({ node }) => node);
  return [problem, h('div', { class: 'charts' }, nodes)];
}

/** @param {TabView} view @param {SandboxReply} reply */
function settings(view, { sandbox, session, routes }) {
  const isolation = describeIsolation(session.isolation, session.engine);
  const mounts = Object.entries(sandbox.mounts ?? {}).map(([path, { drive, mode }]) =>
    h('div', {}, `${drive} at `, mono(untrusted(path)), muted(` ${mode ?? 'read-write'}`)),
  );
  /** @param {string} tab @param {import('./dom.js').Child} text */
  const link = (tab, text) => h('a', { href: sandboxHref(view.project, sandbox.name, tab) }, text);
  const snapshot = sandbox.currentSnapshotId;
  return facts([
    ['Isolation', [`${isolation.label}. `, muted(isolation.meaning)]],
    ['Image', mono(untrusted(shortImage(sandbox.image)))],
    ['Size', `${sandbox.vcpus} vCPU, ${bytes(sandbox.memory * MIB)}`],
    ['Network', link('network', describePolicy(sandbox.networkPolicy))],
    ['Ports', routes.length > 0 && link('ports', routes.map(({ port }) => port).join(', '))],
    ['Secrets', sandbox.secrets?.join(', ')],
    ['Drives', mounts.length > 0 && mounts],
    ['Files', sandbox.persistent ? 'Saved at each stop' : 'Lost at a stop'],
    ['Snapshot', snapshot && link('snapshots', mono(shortId(snapshot)))],
    ['Tags', tagLinks(view, sandbox)],
  ]);
}

/** @param {SandboxReply} reply */
function activity({ sandbox, session }) {
  const traffic = session.networkTransfer;
  const runs = isRunning(sandbox);
  return facts([
    ['Session', mono(session.id)],
    ['Node', session.node && [mono(session.node), ` in ${session.region}`]],
    ['Started', when(session.startedAt)],
    ['Stops', runs && when(sandbox.expiresAt ?? session.startedAt + session.timeout)],
    ['Stopped', session.stoppedAt && when(session.stoppedAt)],
    ['Why', session.stoppedAt && ending(session)],
    ['Ran for', duration(session.duration ?? Math.max(0, Date.now() - session.startedAt))],
    ['CPU time', session.activeCpuDurationMs && duration(session.activeCpuDurationMs)],
    ['Traffic', traffic && `${bytes(traffic.ingress)} in, ${bytes(traffic.egress)} out`],
    ['Folder', mono(untrusted(session.cwd))],
  ]);
}

/** @param {TabView} view */
export function overviewTab(view) {
  const runs = isRunning(view.now().sandbox);
  const details = h('div', { class: 'halves' });
  view.watch((reply) => {
    const path = `${sessionPath(reply.session.id)}/extend-timeout`;
    const extend = action(
      `Add ${duration(EXTENSION_MS)}`,
      () => view.api.change('POST', path, { duration: EXTENSION_MS }),
      { class: 'quiet' },
    );
    patch(
      details,
      panel('Settings', muted('Created ', when(reply.sandbox.createdAt)), settings(view, reply)),
      panel(
        runs ? 'This session' : 'Last session',
        runs && view.mayWrite && extend,
        activity(reply),
      ),
    );
  });
  const idle = 'CPU, memory and network are charted while it runs.';
  return h(
    'div',
    { class: 'stack' },
    runs ? charts(view) : notRunning(view, 'usage', idle),
    details,
  );
}
