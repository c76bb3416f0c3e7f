// Visits published ports, whose names all stand for loopback.
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { build } from 'esbuild';
import { WebSocket } from 'ws';
import { PATIENCE_MS, accepted, fixture, readReply, until } from './harness.mjs';
import { tar } from './wire.mjs';

const lookup = (name, { all }, done) =>
  all ? done(null, [{ address: '127.0.0.1', family: 4 }]) : done(null, '127.0.0.1', 4);

/** A sandbox's URLs, by port. */
export async function urlsOf(box) {
  const { routes } = await box.home.call('GET', box.path);
  return Object.fromEntries(routes.map(({ port, url }) => [port, url]));
}

/** Starts fixtures/port-server.cjs. */
export async function startPortServer(box) {
  const options = { bundle: true, write: false, platform: 'node', logLevel: 'error' };
  const { outputFiles } = await build({ entryPoints: [fixture('port-server.cjs')], ...options });
  accepted(await box.write(tar({ name: 'server.cjs', data: outputFiles[0].text })));
  await (await box.start(['node', join(box.session.cwd, 'server.cjs')])).untilSaid(/listening/);
}

/** Begins a request, for the caller to write and end. */
export function begin(url, options) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const client = url.startsWith('https:') ? https : http;
  const request = client.request(url, { agent: false, lookup, signal, ...options });
  const response = new Promise((resolve, reject) => {
    request.on('response', resolve).on('error', reject);
  });
  return { request, response };
}

/** Returns the response unread. */
export function send(url, { body, ...options } = {}) {
  const { request, response } = begin(url, { method: body ? 'POST' : 'GET', ...options });
  request.end(body);
  return response;
}

export const visit = async (url, options) => readReply(await send(url, options));

/** Gathers a stream's text. `done` gives how it ended: 'end', or an error's code. */
export function watch(stream) {
  const watched = { text: '' };
  stream.on('data', (chunk) => (watched.text += chunk));
  watched.says = (pattern) => until(`${pattern} arrives`, () => watched.text.match(pattern));
  watched.done = new Promise((resolve) => {
    stream.on('end', () => resolve('end')).on('error', ({ code }) => resolve(code));
  });
  return watched;
}

/** Writes text to the listener of a URL. The result is as `watch`'s, and has the `socket`. */
export function speak(url, text, address = '127.0.0.1') {
  const socket = connect({ port: new URL(url).port, host: address, allowHalfOpen: true });
  socket.write(text);
  return Object.assign(watch(socket), { socket });
}

export async function openSocket(url, protocols, options) {
  const socket = new WebSocket(url.replace('http', 'ws'), protocols, { lookup, ...options });
  const messages = [];
  socket.on('message', (data) => messages.push(data));
  const closed = once(socket, 'close').then(
    ([code]) => code,
    () => 1006,
  );
  await once(socket, 'open');
  const next = () => until('a message arrives', () => messages.shift());
  return Object.assign(socket, { next, closed });
}
