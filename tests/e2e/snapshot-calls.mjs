// What the tests of snapshots and forks share.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { SANDBOXES, SNAPSHOTS } from './harness.mjs';

export const DAY = 86_400_000;

export const from = ({ id }) => ({ source: { type: 'snapshot', snapshotId: id } });

export const snapshot = async (box, body) =>
  (await box.home.call('POST', `${box.path}/snapshot`, body)).snapshot;

export const reread = async (home, { id }) =>
  (await home.call('GET', `${SNAPSHOTS}/${id}`)).snapshot;

export const update = async (box, config) =>
  (await box.home.call('PATCH', `${SANDBOXES}/${box.name}`, config)).sandbox;

export const tryResume = (box) => box.home.api('GET', `${SANDBOXES}/${box.name}?resume=true`);

/** A sandbox's snapshots, oldest first. */
export const snapshotsOf = async ({ home, name }) =>
  (await home.call('GET', `${SNAPSHOTS}?name=${name}&sortOrder=asc&limit=1000`)).snapshots;

export const layerFiles = (home) => readdirSync(join(home.state, 'layers'));

/** Runs SQL on the store while the daemon is down. That is how tests let time pass. */
export async function editStore(home, input, settings = {}) {
  await home.shutdown();
  await home.sql(input);
  home.configure(settings);
  await home.startDaemon();
}
