// The homes that each version of the store has left in this folder.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { launch, succeeded } from '../harness.mjs';

const FOLDER = fileURLToPath(new URL('.', import.meta.url));
export const ARCHIVES = fs.readdirSync(FOLDER).filter((name) => name.endsWith('.tar.zst'));

/** Starts the daemon on that home in place of its own, and returns what make.mjs noted of it. */
export async function moveInto(home, archive) {
  await home.shutdown();
  fs.rmSync(home.state, { recursive: true });
  fs.mkdirSync(home.state, { mode: 0o700 });
  const unpack = ['tar', '--zstd', '--no-same-owner', '-xf', join(FOLDER, archive)];
  succeeded(await launch(unpack, { cwd: home.dir }).done);
  const facts = JSON.parse(fs.readFileSync(join(home.dir, 'facts.json')));
  fs.writeFileSync(join(home.state, 'token'), `${facts.token}\n`, { mode: 0o600 });
  home.configure({});
  await home.startDaemon();
  return facts;
}
