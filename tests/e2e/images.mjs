// Builds layers, images and archives in memory, with no help from the product's own tar code.
//
//   const image = makeImage([[file('etc/motd', 'hi')], [whiteout('etc/motd')]], { Env: ['A=1'] });
//   fs.writeFileSync(path, ociArchive({ 'app:1': image }));
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { gzipSync } from 'node:zlib';

const BLOCK = 512;
const OCI = 'application/vnd.oci.image';

export const sha256 = (bytes) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;

// Entries. `more` may hold mode, uid, gid, mtime, xattrs ({name: bytes}) and pax ({key: value}).
export const file = (name, content = '', more = {}) => ({ name, type: '0', content, ...more });
export const folder = (name, more = {}) => ({ name, type: '5', mode: 0o755, ...more });
export const symlink = (name, link, more = {}) => ({ name, type: '2', mode: 0o777, link, ...more });
export const hardLink = (name, link) => ({ name, type: '1', link });
export const fifo = (name, more = {}) => ({ name, type: '6', ...more });
export const device = (name, kind, major, minor, more = {}) => ({
  name,
  type: kind === 'c' ? '3' : '4',
  major,
  minor,
  ...more,
});
export const whiteout = (name) => file(`${posix.dirname(name)}/.wh.${posix.basename(name)}`);
export const opaque = (name) => file(`${name}/.wh..wh..opq`);

/** A root with the host's static BusyBox, and no sudo, bash or users. */
export function busyboxEntries() {
  const names = execFileSync('/bin/busybox', ['--list'], { encoding: 'utf8' }).trim().split('\n');
  return [
    folder('bin'),
    file('bin/busybox', readFileSync('/bin/busybox'), { mode: 0o755 }),
    ...names.filter((name) => name !== 'busybox').map((name) => symlink(`bin/${name}`, 'busybox')),
  ];
}

const padded = (bytes) => [bytes, Buffer.alloc(-bytes.length & (BLOCK - 1))];

function header({ name, type, link = '', mode = 0o644, uid = 0, gid = 0, ...rest }, size) {
  const block = Buffer.alloc(BLOCK);
  const octal = (at, width, value) => {
    if (value < 8 ** (width - 1)) block.write(value.toString(8).padStart(width - 1, '0'), at);
  };
  block.write(name, 0, 100);
  octal(100, 8, mode);
  octal(108, 8, uid);
  octal(116, 8, gid);
  octal(124, 12, size);
  octal(136, 12, rest.mtime ?? 1_700_000_000);
  block.write(`        ${type}`, 148);
  block.write(link, 157, 100);
  block.write('ustar\x0000', 257);
  octal(329, 8, rest.major ?? 0);
  octal(337, 8, rest.minor ?? 0);
  const sum = block.reduce((total, byte) => total + byte, 0);
  block.write(`${sum.toString(8).padStart(6, '0')}\0`, 148);
  return block;
}

function paxRecord([key, value]) {
  const rest = Buffer.concat([Buffer.from(` ${key}=`), Buffer.from(value), Buffer.from('\n')]);
  let length = rest.length;
  while (length !== rest.length + String(length).length) length++;
  return Buffer.concat([Buffer.from(String(length)), rest]);
}

function entryBlocks(entry) {
  const pax = { ...entry.pax };
  if (Buffer.byteLength(entry.name) > 100) pax.path = entry.name;
  if (Buffer.byteLength(entry.link ?? '') > 100) pax.linkpath = entry.link;
  for (const id of ['uid', 'gid']) if (entry[id] >= 8 ** 7) pax[id] = String(entry[id]);
  for (const [key, value] of Object.entries(entry.xattrs ?? {})) pax[`SCHILY.xattr.${key}`] = value;
  const records = Buffer.concat(Object.entries(pax).map(paxRecord));
  const content = Buffer.from(entry.content ?? '');
  const blocks = [header(entry, content.length), ...padded(content)];
  if (records.length === 0) return blocks;
  return [header({ name: 'pax', type: 'x' }, records.length), ...padded(records), ...blocks];
}

export const tar = (entries) =>
  Buffer.concat([...entries.flatMap(entryBlocks), Buffer.alloc(2 * BLOCK)]);

export function compress(bytes, compression, flags = []) {
  if (compression === 'gzip') return gzipSync(bytes, { level: 1 });
  if (compression === 'plain') return bytes;
  return execFileSync('zstd', ['-qc', ...flags], { input: bytes, maxBuffer: Infinity });
}

/** A blob is {mediaType, digest, size, bytes}; this is how a document refers to it. */
export const descriptor = ({ mediaType, digest, size }) => ({ mediaType, digest, size });
export const blob = (mediaType, bytes) => ({
  mediaType,
  digest: sha256(bytes),
  size: bytes.length,
  bytes,
});
const document = (mediaType, value) => blob(mediaType, Buffer.from(JSON.stringify(value)));

/**
 * Each layer is a list of entries, or a tar. `settings` is the config's Env, User and so on.
 * Returns the manifest's blob, with `config`, `layers`, and `blobs`: all that it refers to.
 */
export function makeImage(layerEntries, settings = {}, options = {}) {
  const { compression = 'gzip', os = 'linux', architecture = 'amd64' } = options;
  const type = `${OCI}.layer.v1.tar${compression === 'plain' ? '' : `+${compression}`}`;
  const tars = layerEntries.map((layer) => (Buffer.isBuffer(layer) ? layer : tar(layer)));
  const layers = tars.map((plain) => ({ ...blob(type, compress(plain, compression)), plain }));
  const rootfs = { type: 'layers', diff_ids: tars.map(sha256) };
  const platform = { os, architecture };
  const config = document(`${OCI}.config.v1+json`, { ...platform, config: settings, rootfs });
  const mediaType = `${OCI}.manifest.v1+json`;
  const manifest = document(mediaType, {
    schemaVersion: 2,
    mediaType,
    config: descriptor(config),
    layers: layers.map(descriptor),
  });
  return { ...manifest, platform, config, layers, blobs: [config, ...layers] };
}

/** Of images or other indexes. Returns its blob, with `manifests`, and `blobs` for all below it. */
export function makeIndex(manifests) {
  const mediaType = `${OCI}.index.v1+json`;
  const entries = manifests.map((it) => ({ ...descriptor(it), platform: it.platform }));
  const index = document(mediaType, { schemaVersion: 2, mediaType, manifests: entries });
  return { ...index, manifests, blobs: manifests.flatMap((it) => [...it.blobs, it]) };
}

const hex = ({ digest }) => digest.slice('sha256:'.length);

/** The entries of an OCI layout, from {name: image or index}. */
export function ociLayout(images) {
  const manifests = Object.entries(images).map(([name, image]) => ({
    ...descriptor(image),
    annotations: { 'org.opencontainers.image.ref.name': name },
  }));
  return [
    ...Object.values(images)
      .flatMap((image) => [...image.blobs, image])
      .map((it) => file(`blobs/sha256/${hex(it)}`, it.bytes)),
    file('index.json', JSON.stringify({ schemaVersion: 2, manifests })),
    file('oci-layout', '{"imageLayoutVersion":"1.0.0"}'),
  ];
}

/** The entries of `docker save` before Docker 25, where a repeated layer is a link. */
export function dockerLayout(images) {
  const entries = [];
  const stored = new Map();
  const storeLayer = (layer) => {
    const path = `${entries.length}/layer.tar`;
    const first = stored.get(layer.digest);
    entries.push(first ? symlink(path, `../${first}`) : file(path, layer.plain));
    stored.set(layer.digest, first ?? path);
    return path;
  };
  const manifest = Object.entries(images).map(([name, { config, layers }]) => {
    entries.push(file(`${hex(config)}.json`, config.bytes));
    return { Config: `${hex(config)}.json`, RepoTags: [name], Layers: layers.map(storeLayer) };
  });
  return [...entries, file('manifest.json', JSON.stringify(manifest))];
}

export const ociArchive = (images) => tar(ociLayout(images));
export const dockerArchive = (images) => tar(dockerLayout(images));
