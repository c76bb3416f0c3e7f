// What a home that has no sandbox holds of the host.
import { lstatSync } from 'node:fs';
import { relative } from 'node:path';
import { mountsOf, openFiles, readFields, unlessGone, walk } from '../e2e/host.mjs';
import { allPids } from './machines.mjs';

// Usage and the audit log outlive sandboxes, and the daemon's log is cut only as it starts.
const RECORDS = /^(sandlot\.db(-wal|-shm)?|audit\.log|daemon\.log(\.old)?)$/;

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
/** The pool's machines are never the same ones. */
const nameless = (text) => text.replaceAll(/ses_\w+/g, 'ID');

function filesOf(home) {
  const files = walk(home.state).map(({ path }) => ({
    name: nameless(relative(home.state, path)),
    bytes: unlessGone(() => lstatSync(path).blocks * 512, 0),
  }));
  return {
    records: files.filter(({ name }) => RECORDS.test(name)),
    others: files.filter(({ name }) => !RECORDS.test(name)),
  };
}

/** All that must come back to exactly what it was. */
export function takeCensus(home) {
  const daemon = home.daemonPid;
  const mounts = (pid) => mountsOf(pid).map(({ target }) => target);
  const kindOf = ({ path }) => nameless(path.replace(/:\[\d+\]$/, ''));
  const nameOf = (pid) => unlessGone(() => readFields(`/proc/${pid}/status`).Name, []);
  const { others } = filesOf(home);
  return {
    descriptors: openFiles(daemon).map(kindOf).sort(),
    threads: Number(readFields(`/proc/${daemon}/status`).Threads),
    processes: allPids().flatMap(nameOf).sort(),
    mounts: mounts(daemon),
    loops: home.loops().length,
    cgroups: home.cgroups().map(nameless).sort(),
    files: others.map(({ name }) => name).sort(),
  };
}

/** What comes back only roughly, or is meant to grow, in bytes. */
export function takeSizes(home) {
  const { records, others } = filesOf(home);
  const bytesOf = (files, pattern = /./) =>
    sum(files.filter(({ name }) => pattern.test(name)).map(({ bytes }) => bytes));
  return {
    memory: parseInt(readFields(`/proc/${home.daemonPid}/status`).RssAnon) * 1024,
    disk: bytesOf(others),
    database: bytesOf(records, /\.db$/),
    logs: bytesOf(records, /\.log/),
  };
}
