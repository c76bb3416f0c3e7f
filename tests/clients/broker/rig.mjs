// The broker in its test host, with guests and origins around it on loopback.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';

import { Authority } from '../../e2e/world/authority.mjs';
import { ROOT } from '../harness.mjs';

export const NAME = 'api.test';
export const SECRET = 'Bearer s3cret';
export const INJECT = { transform: [{ headers: { Authorization: SECRET, 'X-Api-Key': 'k3y' } }] };

export async function until(condition) {
  for (const deadline = Date.now() + 30_000; !condition(); await sleep(5)) {
    assert.ok(Date.now() < deadline, `never came true: ${condition}`);
  }
  return condition();
}

/** Unlike `once`, it does not mind an error on the way. */
export const closed = (stream) => until(() => stream.destroyed);

export const rig = {
  news: [],

  async start() {
    execFileSync('ninja', ['-C', join(ROOT, 'build'), 'tests/broker_host']);
    this.dir = mkdtempSync(join(tmpdir(), 'sandlot-test-'));
    this.trusted = new Authority(this.dir, 'trusted');
    this.identity = this.trusted.issue([NAME]);
    const bundle = join(this.dir, 'bundle.pem');
    writeFileSync(bundle, tls.rootCertificates.join('\n'));
    this.host = spawn(join(ROOT, 'build/tests/broker_host'), [bundle, this.trusted.file], {
      stdio: ['pipe', 'pipe', 'inherit'],
      // Freed memory that is held back would look like growth.
      env: { ...process.env, ASAN_OPTIONS: 'quarantine_size_mb=4' },
    });
    this.exit = once(this.host, 'close');
    createInterface(this.host.stdout).on('line', (line) => this.news.push(JSON.parse(line)));
    this.ca = (await until(() => this.news[0])).certificate;
    this.caFile = join(this.dir, 'sandbox.pem');
    writeFileSync(this.caFile, this.ca);
  },

  /** Fails if the sanitizers found anything. */
  async stop() {
    this.host.stdin.end();
    rmSync(this.dir, { recursive: true });
    assert.deepEqual(await this.exit, [0, null]);
  },

  order(value) {
    this.host.stdin.write(`${JSON.stringify(value)}\n`);
  },

  memoryMiB() {
    return /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${this.host.pid}/status`, 'utf8'))[1] / 1024;
  },
};

/** `sockets` are its TCP connections. */
async function listen(t, server) {
  const origin = { server, sockets: [], requests: [] };
  server.on('connection', (socket) => origin.sockets.push(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => {
    server.close();
    origin.sockets.forEach((socket) => socket.destroy());
  });
  return Object.assign(origin, { port: server.address().port });
}

/** Answers with the request's body once that is whole. */
export function mirror(request, response) {
  buffer(request).then(
    (body) => response.end(body),
    () => {},
  );
}

export async function startOrigin(t, version, handler = mirror, options = {}) {
  const all = { ...rig.identity, ...options };
  const server = version === 'h2' ? http2.createSecureServer(all) : https.createServer(all);
  const origin = await listen(t, server);
  server.on('request', (request, response) => {
    origin.requests.push(request);
    handler(request, response);
  });
  return origin;
}

/** Calls `respond(socket, count)` for each piece that a connection brings. */
export async function startRawOrigin(t, respond, options) {
  const all = { ...rig.identity, allowHalfOpen: true, ...options };
  const origin = await listen(t, tls.createServer(all));
  origin.heard = '';
  origin.server.on('secureConnection', (socket) => {
    let count = 0;
    socket.on('error', () => {});
    socket.on('data', (data) => {
      origin.heard += data;
      respond(socket, ++count);
    });
  });
  return origin;
}

/** A name with rules, as a guest sees it. */
export async function openSite(t, origin, rules = [INJECT], name = NAME) {
  const known = rig.news.length;
  rig.order({ name, origin: origin.port, rules });
  const { opened: port } = await until(() => rig.news.slice(known).find((it) => it.opened));
  const options = { host: '127.0.0.1', port, servername: name, ca: rig.ca };
  const news = () => rig.news.slice(known).filter((it) => it.port === port);
  const agent = new https.Agent({ keepAlive: true });
  t.after(() => agent.destroy());
  let session;

  const site = {
    port,
    events: () => news().filter((it) => 'rule' in it),
    problem: () => until(() => site.events().find((it) => it.problem)),
    endings: () => news().filter((it) => 'inOrder' in it),
    ending: () => until(() => site.endings()[0]),
    cancel: () => rig.order({ cancel: port }),

    /** `socket.heard` collects what comes, and `socket.tcp` is what lies under it. */
    connect(extra) {
      const tcp = net.connect({ ...options, ...extra });
      const socket = Object.assign(tls.connect({ ...options, socket: tcp, ...extra }), { tcp });
      socket.heard = '';
      socket.on('data', (data) => (socket.heard += data.toString('latin1')));
      socket.on('error', (error) => (socket.failure = error));
      t.after(() => socket.destroy());
      return socket;
    },

    /** Returns all that comes until the connection closes. */
    async say(text) {
      const socket = site.connect();
      socket.write(text, 'latin1');
      await closed(socket);
      return socket.heard;
    },

    session() {
      if (!session) {
        const createConnection = () => tls.connect({ ...options, ALPNProtocols: ['h2'] });
        session = http2.connect(`https://${name}`, { createConnection }).on('error', () => {});
        t.after(() => session.destroy());
      }
      return session;
    },

    /** Returns the request to write to. Its `response` yields `{ status, headers, stream }`. */
    begin(version, { method = 'POST', path = '/', host = name, headers, ...rest } = {}) {
      const pseudo = { ':method': method, ':path': path, ':authority': host };
      const request =
        version === 'h2'
          ? site
              .session()
              .request({ ...pseudo, ...headers }, { endStream: method === 'GET', ...rest })
          : https.request({ ...options, agent, method, path, headers: { host, ...headers } });
      request.on('error', () => {});
      request.response = once(request, 'response').then(([it]) =>
        version === 'h2'
          ? { status: it[':status'], headers: it, stream: request }
          : { status: it.statusCode, headers: it.headers, stream: it },
      );
      request.response.catch(() => {});
      return request;
    },

    async ask(version, { body, method = body ? 'POST' : 'GET', ...rest } = {}) {
      const response = await site.begin(version, { method, ...rest }).end(body).response;
      return { ...response, body: String(await buffer(response.stream)) };
    },
  };
  return site;
}
