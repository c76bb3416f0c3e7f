// What the tests of chains and of exports share.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { OWN, SNAPSHOTS, openFiles } from './harness.mjs';

export const gc = (home) => home.admin.call('POST', `${OWN}/storage/gc`);
export const fsck = (home) => home.admin.call('POST', `${OWN}/storage/fsck`);

export const layerFiles = (home) =>
  fs.readdirSync(join(home.state, 'layers')).map((name) => join(home.state, 'layers', name));

/** What the layers take of the host's disk. */
export const layerBytes = (home) =>
  layerFiles(home).reduce(
    (sum, path) => sum + 512 * (fs.statSync(path, { throwIfNoEntry: false })?.blocks ?? 0),
    0,
  );

/** The sealed layers that a running sandbox has open. */
export function sealedLayers(box) {
  const paths = openFiles(box.layerWriter()).map(({ path }) => path.replace(' (deleted)', ''));
  return [...new Set(paths)].filter((path) => path.includes('/layers/') && path !== box.layer);
}

/** Stops the sandbox, and returns the id of the snapshot that this made. */
export const seal = async (box) => (await box.stop()).snapshot.id;

export const createFrom = (home, snapshotId, config) =>
  home.create({ source: { type: 'snapshot', snapshotId }, ...config });

export const dropSnapshot = (home, id) => home.call('DELETE', `${SNAPSHOTS}/${id}`);

/** Flips a bit, or flips it back. With `hide`, the file keeps its times, as when a disk rots. */
export function flipBit(path, position, { hide = false } = {}) {
  const { mtimeNs, mode } = fs.statSync(path, { bigint: true });
  fs.chmodSync(path, 0o600);
  const fd = fs.openSync(path, 'r+');
  const byte = Buffer.alloc(1);
  fs.readSync(fd, byte, 0, 1, position);
  fs.writeSync(fd, Buffer.of(byte[0] ^ 1), 0, 1, position);
  fs.closeSync(fd);
  fs.chmodSync(path, Number(mode));
  // Node cannot set nanoseconds.
  const time = `@${mtimeNs / 10n ** 9n}.${`${mtimeNs % 10n ** 9n}`.padStart(9, '0')}`;
  if (hide) execFileSync('touch', ['-d', time, path]);
}

/** Where the guest's text is in a layer's file. */
export function positionOf(path, text) {
  const position = fs.readFileSync(path).indexOf(text);
  assert.ok(position > 0, `${path} lacks ${text}`);
  return position;
}
