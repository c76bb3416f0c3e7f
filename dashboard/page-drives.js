// A project's drives.
import { DRIVES } from './api.js';
import { button, createButton, field, input, nameInput, searchBox } from './controls.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { bytes } from './format.js';
import { CursorPager } from './pager.js';
import { live } from './poll.js';
import { sandboxHref } from './route.js';
import { empty, heading, muted, snippet, table, unsafeBadge, when } from './widgets.js';

/** @param {View} view */
const askCreate = (view) =>
  ask({
    title: 'New drive',
    verb: 'Create',
    content: [
      field('Name', nameInput({ required: true })),
      field(
        'Size in GiB',
        input({ name: 'size', type: 'number', min: 1, placeholder: 'The default' }),
        'It takes up only what is written to it.',
      ),
    ],
    async submit({ name, size }) {
      const body = { maxSizeBytes: size ? Number(size) * 2 ** 30 : undefined };
      const { status } = await view.api.open('POST', `${DRIVES}/${name}`, { body });
      if (status !== 201) throw new Error(`there is a drive named ${name} already`);
    },
  });

/** @param {View} view @param {Drive} drive */
const askFork = (view, drive) =>
  ask({
    title: `Fork ${drive.name}`,
    verb: 'Fork',
    content: field('Name', nameInput({ required: true }), 'It starts with the same files.'),
    submit: ({ name }) => view.api.change('POST', `${DRIVES}/${drive.id}/fork`, { name }),
  });

/** @param {View} view @param {Drive} drive */
const askDelete = (view, drive) =>
  ask({
    title: `Delete ${drive.name}?`,
    verb: 'Delete',
    destroys: true,
    content: h('p', {}, 'Its files are lost. Its forks keep theirs.'),
    submit: () => view.api.change('DELETE', `${DRIVES}/${drive.id}`),
  });

/** @param {View} view @returns {import('./widgets.js').Column<Drive>[]} */
const columns = (view) => [
  ['Name', (it) => [h('span', { class: 'name' }, it.name), ' ', unsafeBadge(it)], 'wide'],
  [
    'Writer',
    ({ currentSandboxName: name }) =>
      name ? h('a', { href: sandboxHref(view.project, name) }, name) : muted('None'),
  ],
  ['Holds up to', ({ maxSizeBytes }) => bytes(maxSizeBytes), 'number minor'],
  ['Written', ({ updatedAt }) => muted(when(updatedAt)), 'minor'],
  ['Created', ({ createdAt }) => muted(when(createdAt)), 'minor'],
  [
    '',
    (drive) =>
      view.mayWrite && [
        button('Fork', () => askFork(view, drive)),
        button('Delete', () => askDelete(view, drive), { class: 'danger' }),
      ],
    'actions',
  ],
];

/** @param {View} view @returns {Page} */
export function drivesPage(view) {
  let namePrefix = '';
  const pager = new CursorPager(() => list.reload());
  const list = live(view.signal, 5000, async () => {
    const { drives, pagination } = await view.api.get(DRIVES, { namePrefix, ...pager.query });
    const nothing =
      namePrefix ?
        empty('search', 'No drive matches', 'Search by the start of a name.')
      : empty(
          'drives',
          'No drives yet',
          'Create one, then mount it in a sandbox.',
          snippet('sandlot run --mount cache:/data -- ls /data'),
        );
    const shown = drives.length > 0 ? table(columns(view), drives, ({ id }) => id) : nothing;
    return [shown, pager.bar(pagination)];
  });
  const search = searchBox('Search by name', '', (text) => {
    namePrefix = text;
    pager.reset();
    list.reload();
  });
  const title = 'Drives';
  const create = view.mayWrite && createButton('New drive', () => askCreate(view));
  const top = heading(title, 'Disks that outlive the sandboxes that mount them.', create);
  const tools = h('div', { class: 'toolbar' }, search);
  return { title, node: h('div', { class: 'stack' }, top, tools, list.node) };
}
