// A sandbox's published ports.
import { SANDBOXES } from './api.js';
import { button, copyButton, createButton, field, input } from './controls.js';
import { ask } from './dialog.js';
import { h, patch } from './dom.js';
import { icon } from './icons.js';
import { isRunning } from './sandbox-actions.js';
import { empty, mono, muted, notice, table } from './widgets.js';

/** @param {TabView} view */
export function portsTab(view) {
  const path = `${SANDBOXES}/${view.route.name}`;

  /**
   * A change replaces the list, so it starts from a fresh one.
   * @param {(ports: number[]) => number[]} edit
   */
  async function change(edit) {
    /** @type {SandboxReply} */
    const { routes } = await view.api.get(path);
    const ports = new Set(edit(routes.map(({ port }) => port)));
    await view.api.change('PATCH', path, { ports: [...ports] });
  }

  const askPublish = () =>
    ask({
      title: 'Publish a port',
      verb: 'Publish',
      content: field(
        'Port',
        input({ name: 'port', type: 'number', min: 1, max: 65535, required: true }),
        'It gets a random URL, which works for whoever has it.',
      ),
      submit: ({ port }) => change((ports) => [...ports, Number(port)]),
    });

  /** @param {number} port */
  const askRemove = (port) =>
    ask({
      title: `Unpublish port ${port}?`,
      verb: 'Unpublish',
      destroys: true,
      content: h('p', {}, 'Its connections are reset. Publishing it again gives it another URL.'),
      submit: () => change((ports) => ports.filter((other) => other !== port)),
    });

  /** @param {string} url */
  const visit = (url) =>
    h('a', { href: url, target: '_blank', rel: 'noopener noreferrer' }, url, ' ', icon('link'));

  /** @type {import('./widgets.js').Column<SandboxReply['routes'][0]>[]} */
  const columns = [
    ['Port', ({ port }) => mono(port)],
    ['URL', ({ url }) => visit(url), 'wide roomy'],
    [
      '',
      ({ url, port }) => [
        copyButton(url),
        view.mayWrite && button('Unpublish', () => askRemove(port), { class: 'danger' }),
      ],
      'actions',
    ],
  ];

  const node = h('div', { class: 'stack' });
  view.watch(({ sandbox, routes }) => {
    const publish = view.mayWrite && createButton('Publish a port', askPublish);
    const text = 'A published port has a URL of its own, which leads to a server in the sandbox.';
    if (routes.length === 0) return patch(node, empty('link', 'No published ports', text, publish));
    patch(
      node,
      h('div', { class: 'toolbar spread' }, muted('Whoever has a URL can use its port.'), publish),
      !isRunning(sandbox) && notice('warn', 'These answer only while the sandbox runs.'),
      table(columns, routes, ({ url }) => url),
    );
  });
  return node;
}
