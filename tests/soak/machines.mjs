// A home's machines. The harness's own search is too thorough to be made for every round.
import { readFileSync, readdirSync, readlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { openFiles, unlessGone } from '../e2e/host.mjs';

const read = (path) => unlessGone(() => readFileSync(path, 'utf8'), '');
const argvOf = (pid) => read(`/proc/${pid}/cmdline`).split('\0');
const parentOf = (pid) => Number(read(`/proc/${pid}/stat`).match(/.*\) . (\d+)/)?.[1]);

/** All in the test's PID namespace, zombies too. */
export const allPids = () => readdirSync('/proc').map(Number).filter(Boolean);

/** `{ id, pid }` of each keeper, which works in its session's folder. So does a fork of one. */
export function keepersOf(home) {
  const sessions = join(home.state, 'sessions');
  const found = allPids().flatMap((pid) => {
    const cwd = unlessGone(() => readlinkSync(`/proc/${pid}/cwd`), '');
    return dirname(cwd) === sessions ? [{ id: basename(cwd), pid }] : [];
  });
  const isFork = ({ id, pid }) =>
    found.some((other) => other.id === id && other.pid !== pid && other.pid === parentOf(pid));
  return found.filter((each) => !isFork(each));
}

/** A container's `vmm` is its agent. A child that has only been forked has no role yet. */
export function partsOf(keeper) {
  const roleOf = (argv) =>
    argv[0] === '' || argv[1] === 'keeper' ? undefined
    : argv[1] === 'gateway' ? 'gateway'
    : argv[1] === 'block-server' || argv.join(' ').includes('-machine none') ? 'diskServer'
    : 'vmm';
  const children = allPids().filter((pid) => parentOf(pid) === keeper);
  const parts = children.map((pid) => [roleOf(argvOf(pid)), pid]);
  return { keeper, ...Object.fromEntries(parts.filter(([role]) => role)) };
}

/** As `Home.noteLoops`, for one keeper. */
export function noteLoops(home, keeper) {
  for (const { fd, path } of openFiles(keeper)) {
    if (!/^\/dev\/loop\d+$/.test(path)) continue;
    const about = (name) => read(`/sys/block/${basename(path)}/${name}`).trim();
    const [id, file] = [about('diskseq'), about('loop/backing_file')];
    const isStillOpen = unlessGone(() => readlinkSync(`/proc/${keeper}/fd/${fd}`)) === path;
    if (file === '/' && isStillOpen) home.loopIds.add(id);
  }
}
