// A running sandbox's folders and files. Each look is in the audit log, so nothing is polled.
import { ApiError, sessionPath } from './api.js';
import { action, button, searchBox } from './controls.js';
import { ask } from './dialog.js';
import { h, mount, patch } from './dom.js';
import { bytes, count, number } from './format.js';
import { icon } from './icons.js';
import { SlicePager } from './pager.js';
import { sandboxHref } from './route.js';
import { isRunning, notRunning } from './sandbox-actions.js';
import { toast, toastFailure } from './toast.js';
import { download, readStart, upload } from './transfer.js';
import { reveal, unescapeName, untrusted } from './untrusted.js';
import { empty, failure, loading, mono, muted, notice, table, when } from './widgets.js';

const PREVIEW_MAX = 256 * 1024;

/** @param {TabView} view @param {string} path */
const pathHref = (view, path) => sandboxHref(view.project, view.route.name, 'files', { path });

/** @param {TabView} view @param {string} path */
function crumbs(view, path) {
  const names = path.split('/').filter(Boolean);
  const links = names.map((name, index) => {
    const href = pathHref(view, `/${names.slice(0, index + 1).join('/')}`);
    return [index > 0 && muted('/'), h('a', { href }, untrusted(name))];
  });
  const root = h('a', { href: pathHref(view, '/'), 'aria-label': 'The root folder' }, '/');
  return h('nav', { class: 'path', 'aria-label': 'Path' }, root, links);
}

/**
 * @param {TabView} view @param {string} folder
 * @returns {import('./widgets.js').Column<FileEntry>[]}
 */
function columns(view, folder) {
  /** @param {FileEntry} entry */
  function label({ name, type, target }) {
    const real = unescapeName(name);
    const opens = real !== undefined && ['file', 'directory', 'symlink'].includes(type);
    const href = opens && pathHref(view, `${folder.replace(/\/$/, '')}/${real}`);
    return h(
      'span',
      { class: `entry ${type}` },
      icon(type === 'directory' ? 'folder' : 'file'),
      h(href ? 'a' : 'span', { href }, untrusted(name)),
      target !== undefined && muted('→ ', untrusted(target, 200)),
    );
  }
  return [
    ['Name', label, 'wide'],
    [
      'Size',
      ({ type, size }) => muted(type === 'file' ? bytes(size) : type !== 'directory' && type),
      'number',
    ],
    ['Mode', ({ mode }) => muted(mono(mode)), 'minor'],
    ['Owner', ({ uid, gid }) => muted(`${uid}:${gid}`), 'minor'],
    ['Modified', ({ modifiedAt }) => muted(when(modifiedAt)), 'minor'],
  ];
}

/**
 * @param {TabView} view @param {string} path
 * @returns {Promise<{entries: FileEntry[], complete: boolean}>}
 */
async function listFolder(view, path) {
  const route = `${sessionPath(view.now().session.id)}/fs/list`;
  return (await view.api.open('POST', route, { body: { path } })).json();
}

/** @param {TabView} view @param {string} folder @param {() => void} reload */
function uploadButton(view, folder, reload) {
  /** @param {File[]} files */
  async function send(files) {
    await upload(view, folder, files);
    toast(`${count(files.length, 'file was', 'files were')} uploaded.`);
    reload();
  }
  /** @param {File[]} files */
  async function sendUnlessLossy(files) {
    // The list that is shown may be hours old.
    const { entries, complete } = await listFolder(view, folder);
    const present = new Set(entries.map(({ name }) => unescapeName(name)));
    const taken = complete ? files.filter(({ name }) => present.has(name)) : files;
    if (taken.length === 0) return send(files);
    const names = untrusted(taken.map(({ name }) => name).join(', '));
    ask({
      title: `Replace ${count(taken.length, 'file')}?`,
      verb: 'Replace',
      destroys: true,
      content: h('p', {}, `The folder ${complete ? 'already has' : 'may have'} `, names, '.'),
      submit: () => send(files),
    });
  }
  function onchange() {
    const files = [...(picker.files ?? [])];
    picker.value = '';
    sendUnlessLossy(files).catch(toastFailure);
  }
  /** @type {HTMLInputElement} */
  const picker = h('input', { type: 'file', multiple: true, hidden: true, onchange });
  return [picker, button('Upload', () => picker.click())];
}

/**
 * @param {TabView} view @param {string} path
 * @param {{entries: FileEntry[], complete: boolean}} listing @param {() => void} reload
 */
function folderView(view, path, { entries, complete }, reload) {
  const rank = (/** @type {FileEntry} */ entry) => Number(entry.type !== 'directory');
  entries.sort((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
  const list = h('div', { class: 'stack' });
  const pager = new SlicePager(draw, 100);
  let wanted = '';
  function draw() {
    const { items, bar } = pager.cut(
      entries.filter((it) => it.name.toLowerCase().includes(wanted)),
    );
    const nothing =
      wanted ?
        empty('search', 'No name matches', 'Only this folder is searched.')
      : empty('folder', 'This folder is empty', 'Refresh to see what is written here later.');
    patch(list, items.length > 0 ? table(columns(view, path), items) : nothing, bar);
  }
  draw();
  const search = searchBox('Filter by name', '', (text) => {
    wanted = text.toLowerCase();
    pager.reset();
    draw();
  });
  const cut = `This folder has more than the ${number(entries.length)} entries that are listed.`;
  return {
    tools: [
      search,
      view.mayWrite && uploadButton(view, path, reload),
      view.mayWrite && action('Download as tar', () => download(view, path, true)),
    ],
    content: [!complete && notice('warn', cut), list],
  };
}

/** @param {TabView} view @param {string} path */
async function fileView(view, path) {
  const { blob, isWhole } = await readStart(view, { path }, PREVIEW_MAX);
  const text = (await blob.text()).replaceAll('\r\n', '\n');
  const cut = !isWhole && notice('warn', `This is its first ${bytes(PREVIEW_MAX)}.`);
  const props = { class: 'panel preview', tabindex: 0 };
  return {
    tools: action('Download', () => download(view, path, false)),
    content:
      !text ? empty('file', 'This file is empty', 'It has no bytes.')
      : text.includes('\0') ? empty('file', 'This file is not text', 'Download it to look inside.')
      : [cut, h('pre', props, reveal(text, '\n\t'))],
  };
}

/** @param {TabView} view */
export function filesTab(view) {
  const { sandbox, session } = view.now();
  if (!isRunning(sandbox)) return notRunning(view, 'folder', 'Its files are read through it.');
  const asked = view.route.query.get('path');
  const path = asked?.startsWith('/') ? asked : session.cwd;
  const tools = h('div', { class: 'row' });
  const content = h('div', { class: 'stack' }, loading());

  /** Only the guest knows whether a link leads to a folder. */
  async function look() {
    try {
      return folderView(view, path, await listFolder(view, path), load);
    } catch (error) {
      if (error instanceof ApiError && /not a directory/i.test(error.message)) {
        return fileView(view, path);
      }
      throw error;
    }
  }

  async function load() {
    const shown = await look().catch((error) => ({ tools: [], content: failure(error) }));
    mount(tools, shown.tools);
    mount(content, shown.content);
  }

  load();
  const bar = h('div', { class: 'toolbar' }, crumbs(view, path), tools, action('Refresh', load));
  return h('div', { class: 'stack' }, bar, content);
}
