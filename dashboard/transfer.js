// Files to and from a guest. None is ever opened as a document: it would be one of our origin.
import { chunksOf, sessionPath } from './api.js';
import { h } from './dom.js';
import { MIB, bytes } from './format.js';

// It is held in memory on its way.
const DOWNLOAD_MAX = 256 * MIB;
const BLOCK = 512;
const BYTES = { type: 'application/octet-stream' };

/**
 * Reads at most `limit` bytes.
 * @param {TabView} view @param {{path: string, archive?: boolean}} body @param {number} limit
 */
export async function readStart(view, body, limit) {
  const response = await view.api.open('POST', `${sessionPath(view.now().session.id)}/fs/read`, {
    body,
  });
  const chunks = [];
  let size = 0;
  for await (const chunk of chunksOf(response)) {
    chunks.push(chunk);
    if ((size += chunk.length) > limit) break;
  }
  return { blob: new Blob(chunks).slice(0, limit, BYTES.type), isWhole: size <= limit };
}

/** @param {TabView} view @param {string} path @param {boolean} archive whether as a tar */
export async function download(view, path, archive) {
  const { blob, isWhole } = await readStart(view, { path, archive }, DOWNLOAD_MAX);
  if (!isWhole) throw new Error(`it is over ${bytes(DOWNLOAD_MAX)}; fetch it with sandlot cp`);
  const name = (path.split('/').at(-1) || 'root').replace(/\p{C}/gu, '_');
  const url = URL.createObjectURL(blob);
  h('a', { href: url, download: archive ? `${name}.tar` : name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 10_000);
}

/**
 * A tar's header, content and padding.
 * @param {string} type @param {Blob} content
 */
function tarEntry(type, content) {
  const header = new Uint8Array(BLOCK);
  /** @param {number} at @param {string} text */
  const put = (at, text) => header.set(new TextEncoder().encode(text), at);
  /** @param {number} value @param {number} digits */
  const octal = (value, digits) => Math.floor(value).toString(8).padStart(digits, '0');
  put(0, 'file');
  put(100, octal(0o644, 7));
  put(108, octal(0, 7));
  put(116, octal(0, 7));
  put(124, octal(content.size, 11));
  put(136, octal(Date.now() / 1000, 11));
  put(148, ' '.repeat(8));
  put(156, type);
  put(257, 'ustar  ');
  const checksum = header.reduce((sum, byte) => sum + byte, 0);
  put(148, `${octal(checksum, 6)}\0`);
  return [header, content, new Uint8Array((BLOCK - (content.size % BLOCK)) % BLOCK)];
}

/** @param {TabView} view @param {string} folder @param {File[]} files */
export function upload(view, folder, files) {
  const large = files.find(({ size }) => size >= 8 ** 11);
  if (large) throw new Error(`${large.name} is over 8 GiB; send it with sandlot cp`);
  // Each path goes in an entry of its own, where it may be of any length.
  const parts = files.flatMap((file) => [
    ...tarEntry('L', new Blob([`${folder}/${file.name}\0`.replace(/^\/+/, '')])),
    ...tarEntry('0', file),
  ]);
  const body = new Blob([...parts, new Uint8Array(2 * BLOCK)], { type: 'application/x-tar' });
  const path = `${sessionPath(view.now().session.id)}/fs/write`;
  return view.api.open('POST', path, { body, headers: { 'x-cwd': '/' }, signal: undefined });
}
