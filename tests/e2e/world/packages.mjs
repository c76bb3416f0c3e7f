// Handlers for `startOrigin` that serve code: git, npm, pip and apt. Each builds what it serves.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { fixture } from '../harness.mjs';

const digest = (algorithm, bytes, encoding = 'hex') =>
  createHash(algorithm).update(bytes).digest(encoding);

/** Writes `{ path: text }` into `dir`, by default a new folder. Scripts can be run. */
function writeTree(world, files, dir = fs.mkdtempSync(join(world.dir, 'tree-'))) {
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(dir, name)), { recursive: true, mode: 0o755 });
    fs.writeFileSync(join(dir, name), text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  }
  return dir;
}

/** A .tar.gz of `{ path: text }`. */
export function tarball(world, files) {
  return world.run(['tar', '-czf', '-', ...Object.keys(files)], { cwd: writeTree(world, files) });
}

/** Serves `{ path: content }`. */
export function serveFiles(files, headers = {}) {
  return (request, response) => {
    const content = files[request.url.replace('/./', '/')];
    if (content === undefined) return response.writeHead(404).end();
    response.writeHead(200, { 'content-length': Buffer.byteLength(content), ...headers });
    response.end(content);
  };
}

export const basic = (user, password) => `Basic ${btoa(`${user}:${password}`)}`;

/** Lets only requests with that Authorization header through to the handler. */
export function guarded(authorization, handler) {
  return (request, response) => {
    if (request.headers.authorization === authorization) return handler(request, response);
    response.writeHead(401, { 'www-authenticate': 'Basic realm="stand-in"' }).end();
  };
}

/**
 * Serves /project.git. Its main branch has three commits, in which the file `version` is 1, 2 and
 * 3. The second has the tag v2, and the branch `side` leaves from it with `version` at "side".
 * Every commit also has `files`. The handler has `commit(revision)`, which gives a hash.
 */
export function gitServer(world, files = {}) {
  const root = fs.mkdtempSync(join(world.dir, 'git-'));
  const cwd = join(root, 'project.git');
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  const identity = ['-c', 'user.name=Stand-in', '-c', 'user.email=git@git.test'];
  const git = (words) => `${world.run(['git', ...identity, ...words.split(' ')], { cwd, env })}`;
  const commit = (version) => {
    writeTree(world, { ...files, version: `${version}\n` }, cwd);
    git('add .');
    git(`commit -m ${version}`);
  };
  fs.mkdirSync(cwd);
  git('init -b main');
  [1, 2].forEach(commit);
  git('tag v2');
  git('checkout -b side');
  commit('side');
  git('checkout main');
  commit(3);

  async function handler(request, response) {
    const { pathname, search } = new URL(request.url, 'https://git.test');
    const variables = {
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: '1',
      GIT_PROTOCOL: request.headers['git-protocol'],
      REQUEST_METHOD: request.method,
      PATH_INFO: pathname,
      QUERY_STRING: search.slice(1),
      CONTENT_TYPE: request.headers['content-type'],
      HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
    };
    const backend = spawn('git', ['http-backend'], { env: { ...env, ...variables } });
    request.pipe(backend.stdin).on('error', () => {});
    const output = await buffer(backend.stdout);
    const end = output.indexOf('\r\n\r\n');
    const lines = `${output.subarray(0, end)}`.split('\r\n').map((line) => line.split(': '));
    const { Status = '200', ...headers } = Object.fromEntries(lines);
    response.writeHead(parseInt(Status), headers).end(output.subarray(end + 4));
  }
  return Object.assign(handler, { commit: (revision) => git(`rev-parse ${revision}`).trim() });
}

/** Serves the package `greet`, whose export is "from npm". */
export function npmRegistry(world, host) {
  const manifest = { name: 'greet', version: '1.0.0' };
  const archive = tarball(world, {
    'package/package.json': JSON.stringify(manifest),
    'package/index.js': "module.exports = 'from npm';",
  });
  const path = '/greet/-/greet-1.0.0.tgz';
  const integrity = `sha512-${digest('sha512', archive, 'base64')}`;
  const versions = {
    '1.0.0': { ...manifest, dist: { tarball: `https://${host}${path}`, integrity } },
  };
  const index = { name: 'greet', 'dist-tags': { latest: '1.0.0' }, versions };
  return serveFiles({ '/greet': JSON.stringify(index), [path]: archive });
}

/** Serves /simple with the package `greet`, whose program greet-py prints "from pip". */
export function pipIndex(world) {
  const name = 'greet-1.0-py3-none-any.whl';
  world.run(['python3', fixture('make-wheel.py')]);
  const files = {
    '/simple/greet/': `<!DOCTYPE html><a href="/${name}">${name}</a>`,
    [`/${name}`]: fs.readFileSync(join(world.dir, name)),
  };
  return serveFiles(files, { 'content-type': 'text/html' });
}

/** Serves a flat, unsigned repository with `greet`, whose program greet-deb prints "from apt". */
export function aptRepository(world) {
  const control =
    'Package: greet\nVersion: 1.0\nArchitecture: all\nMaintainer: Stand-in <apt@apt.test>\n' +
    'Description: a greeting\n';
  const tree = writeTree(world, {
    'greet/DEBIAN/control': control,
    'greet/usr/bin/greet-deb': '#!/bin/sh\necho from apt\n',
  });
  world.run(['dpkg-deb', '--root-owner-group', '-Zgzip', '--build', join(tree, 'greet')]);
  const deb = fs.readFileSync(join(tree, 'greet.deb'));
  const place = `Filename: greet.deb\nSize: ${deb.length}\nSHA256: ${digest('sha256', deb)}\n`;
  const index = control + place;
  const sums = `SHA256:\n ${digest('sha256', index)} ${index.length} Packages\n`;
  const release = `Date: ${new Date(Date.now() - 60_000).toUTCString()}\n${sums}`;
  return serveFiles({ '/Release': release, '/Packages': index, '/greet.deb': deb });
}
