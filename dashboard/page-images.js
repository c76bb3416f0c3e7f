// The images that a project's sandboxes can start from.
import { OWN, recordsOf } from './api.js';
import { button, createButton, field, input } from './controls.js';
import { ask } from './dialog.js';
import { h, patch } from './dom.js';
import { bytes } from './format.js';
import { SlicePager } from './pager.js';
import { live } from './poll.js';
import { askCreate } from './sandbox-actions.js';
import { toast } from './toast.js';
import { untrusted } from './untrusted.js';
import { badge, empty, heading, mono, muted, snippet, table, when } from './widgets.js';

const IMAGES = `${OWN}/images`;

/** @param {View} view */
function askPull(view) {
  const progress = h('div', { class: 'field', role: 'status' });
  const hint = 'For a registry that needs a password, use sandlot image pull.';
  ask({
    title: 'Pull an image',
    verb: 'Pull',
    content: [
      field(
        'Reference',
        input({ name: 'reference', required: true, placeholder: 'python:3' }),
        hint,
      ),
      progress,
    ],
    async submit({ reference }) {
      const response = await view.api.open('POST', `${IMAGES}/pull`, { body: { reference } });
      try {
        for await (const record of recordsOf(response)) {
          if (record.error) throw new Error(record.error.message);
          if (record.image) return toast(`${record.image.name} is ready.`);
          const { stage, doneBytes, totalBytes } = record.progress;
          const bar = h('progress', totalBytes ? { value: doneBytes, max: totalBytes } : {});
          patch(progress, bar, h('small', {}, stage, doneBytes > 0 && `, ${bytes(doneBytes)}`));
        }
        throw new Error('the answer broke off, but the pull may go on');
      } finally {
        patch(progress);
      }
    },
  });
}

/** @param {View} view @param {GuestImage} image */
const askDelete = (view, { name }) =>
  ask({
    title: 'Delete this image?',
    verb: 'Delete',
    destroys: true,
    content: h('p', {}, mono(untrusted(name)), ' goes. What was built on it keeps its files.'),
    submit: () => view.api.change('DELETE', IMAGES, undefined, { reference: name }),
  });

/** @param {View} view @returns {import('./widgets.js').Column<GuestImage>[]} */
const columns = (view) => [
  [
    'Name',
    ({ name, shared }) => [
      h('span', { class: 'name' }, untrusted(name)),
      shared && [' ', badge('shared', '', 'All projects have it')],
    ],
    'wide roomy',
  ],
  ['Id', ({ id }) => muted(mono(id.slice(0, 12))), 'minor'],
  ['Size', ({ sizeBytes }) => bytes(sizeBytes), 'number minor'],
  ['Added', ({ createdAt }) => muted(when(createdAt)), 'minor'],
  [
    '',
    (image) =>
      view.mayWrite && [
        button('New sandbox', () => askCreate(view, { image: image.name })),
        (!image.shared || view.status.token.kind === 'admin') &&
          button('Delete', () => askDelete(view, image), { class: 'danger' }),
      ],
    'actions',
  ],
];

/** @param {View} view @returns {Page} */
export function imagesPage(view) {
  const pager = new SlicePager(() => list.reload());
  const list = live(view.signal, 10_000, async () => {
    /** @type {{images: GuestImage[]}} */
    const { images } = await view.api.get(IMAGES);
    const { items, bar } = pager.cut(images);
    if (items.length > 0) return [table(columns(view), items, ({ name }) => name), bar];
    const text = 'Sandboxes use the default image until you pull or import another.';
    return empty('images', 'No images yet', text, snippet('sandlot image pull python:3'));
  });
  const title = 'Images';
  const pull = view.mayWrite && createButton('Pull an image', () => askPull(view));
  const top = heading(title, 'What a new sandbox can start from.', pull);
  return { title, node: h('div', { class: 'stack' }, top, list.node) };
}
