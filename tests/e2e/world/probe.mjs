// Guest root's sockets, as streams in the test's process. Starting a program in an emulated guest
// is slow, so one stays there (probe.py), and Node's own TLS and HTTP clients speak through it.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import * as http from 'node:http';
import { isIP } from 'node:net';
import { createInterface } from 'node:readline';
import { Duplex, Readable } from 'node:stream';
import * as tls from 'node:tls';
import { readReply } from '../harness.mjs';
import { makeCaller } from './calls.mjs';
import { query, readAnswer, sized16 } from './resolver.mjs';
import { here } from './world.mjs';

export const GUEST = '198.19.255.2';
export const GATEWAY = '198.19.255.1';
export const BUNDLE = '/etc/ssl/certs/ca-certificates.crt';
export const OWN_CA = '/usr/local/share/ca-certificates/vercel-proxy-ca.pem';
const HOUR = 3_600_000;

export const encode = (data) => Buffer.from(data).toString('base64');

/** A socket in the guest. An error has the name of its errno as `code`. */
class GuestSocket {
  constructor(call, handle) {
    this.call = (name, ...args) => call(name, handle, ...args);
  }

  send(data) {
    return this.call('send', encode(data));
  }

  /** What has come, which is nothing at the end. */
  async receive() {
    return Buffer.from(await this.call('receive'), 'base64');
  }

  /** Sends, and returns an answer of at least `length` bytes, or what came before the end. */
  async exchange(data, length = 1) {
    await this.send(data);
    let all = Buffer.alloc(0);
    for (let more; all.length < length && (more = await this.receive()).length;) {
      all = Buffer.concat([all, more]);
    }
    return all;
  }

  async assertEchoes(data = 'ping') {
    assert.deepEqual(await this.exchange(data, data.length), Buffer.from(data));
  }

  /** A socket that was reset has nothing left to close. */
  close({ reset = false } = {}) {
    return this.call('close', reset).catch(() => {});
  }

  stream() {
    const settle = (promise, done) => promise.then(() => done(), done);
    const stream = new Duplex({
      read: () => {
        const push = (data) => stream.push(data.length ? data : null);
        this.receive().then(push, (error) => stream.destroy(error));
      },
      write: (data, _, done) => settle(this.send(data), done),
      final: (done) => settle(this.call('finish'), done),
      destroy: (error, done) => this.close().then(() => done(error)),
    });
    return stream;
  }
}

async function* stdoutOf(response) {
  for await (const input of createInterface({ input: response })) {
    // An empty line keeps an idle stream alive.
    const { stream, data } = JSON.parse(input || '{}');
    if (stream === 'stdout') yield data;
    if (stream === 'stderr') console.error(data);
  }
}

export class Probe {
  /** `box` is the harness's. The probe ends with its session, or with the daemon. */
  static async start(box) {
    const { home } = box;
    const argv = ['python3', '-S', '-c', readFileSync(here('probe.py'), 'utf8')];
    const { path } = await box.start(argv, { sudo: true, attachStdin: true });
    const logs = await home.send('GET', `${path}/logs`, undefined, { patience: HOUR });
    let writing = Promise.resolve();
    const write = (line) =>
      (writing = writing.then(() => home.call('POST', `${path}/stdin`, { data: encode(line) })));

    const probe = new Probe();
    probe.call = makeCaller(write, Readable.from(stdoutOf(logs)));
    probe.trust = tls.createSecureContext({ ca: (await box.read(BUNDLE)).text });
    return probe;
  }

  async open(address, port, { protocol = 'tcp', source = null } = {}) {
    return new GuestSocket(this.call, await this.call('connect', protocol, address, port, source));
  }

  /** Opens a socket for one exchange. */
  async exchange(address, port, data, { length, ...options } = {}) {
    const socket = await this.open(address, port, options);
    return socket.exchange(data, length).finally(() => socket.close());
  }

  async assertEchoes(address, port, { data = 'ping', ...options } = {}) {
    const answer = await this.exchange(address, port, data, { length: data.length, ...options });
    assert.deepEqual(answer, Buffer.from(data));
  }

  /** Returns `{ code, answers }`. */
  async dns(name, type = 'A', { server = GATEWAY, protocol = 'udp' } = {}) {
    const message = query(name, type);
    if (protocol === 'udp')
      return readAnswer(await this.exchange(server, 53, message, { protocol }));
    const socket = await this.open(server, 53);
    let reply = await socket.exchange(sized16(message), 2);
    while (reply.length < 2 + reply.readUInt16BE(0)) {
      reply = Buffer.concat([reply, await socket.exchange('')]);
    }
    await socket.close();
    return readAnswer(reply.subarray(2));
  }

  /**
   * Returns a TLS socket whose peer the guest's bundle trusts. Without `address`, the guest looks
   * the name up. Other options are those of tls.connect.
   */
  async tls(name, { address, port = 443, socket, ...options } = {}) {
    socket ??= await this.open(address ?? name, port);
    const servername = isIP(name) ? undefined : name;
    const own = { socket: socket.stream(), host: name, servername, secureContext: this.trust };
    const secure = tls.connect({ ...own, ...options });
    await once(secure, 'secureConnect');
    return secure.on('error', () => {});
  }

  /** One HTTP/1.1 request. The reply also has the `issuer` of the certificate. See `tls`. */
  async fetch(url, { method, headers, body, ...options } = {}) {
    const [, host, name, port = 443, path] = url.match(/^https:\/\/(([^:/]+)(?::(\d+))?)(.*)$/);
    const secure = await this.tls(name, { port: Number(port), ...options });
    const issuer = secure.getPeerCertificate().issuer?.CN;
    const message = { method, path: path || '/', headers: { host, ...headers } };
    const request = http.request({ ...message, createConnection: () => secure }).end(body);
    const [response] = await once(
      request.on('error', () => {}),
      'response',
    );
    return { ...(await readReply(response).finally(() => secure.destroy())), issuer };
  }
}
