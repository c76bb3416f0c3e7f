// Registries for the tests: Debian's docker-registry, and one that misbehaves to order.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { sign, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import * as http from 'node:http';
import * as https from 'node:https';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { ROOT } from '../clients/harness.mjs';
import { accepted, CACHE, OWN, until } from './harness.mjs';

export const IMAGES = `${OWN}/images`;
export const LOGIN = { username: 'ali', password: 'open sesame' };
export const BASIC = `Basic ${btoa(`${LOGIN.username}:${LOGIN.password}`)}`;
export const IDENTITY_TOKEN = 'long/lived+token';
const HTPASSWD = 'ali:$2b$04$abcdefghijklmnopqrstuu/LVz6MZlItEy42I2juLihZ66HnQx/cy\n';

/** Each image costs a template, and these must not push the default image's out of the cache. */
export function useImageCache(home) {
  const cache = join(ROOT, 'build/image-test-cache');
  for (const name of ['kernels', 'images', 'edition']) {
    fs.mkdirSync(cache, { recursive: true });
    const draft = join(cache, `.${name}-${home.dir.slice(-6)}`);
    fs.symlinkSync(join(CACHE, name), draft);
    fs.renameSync(draft, join(cache, name));
  }
  home.env.SANDLOT_CACHE = cache;
}

/** Sums up a stream of progress: `{ stages, image, error }`. */
export function readProgress(reply) {
  accepted(reply);
  const records = reply.text.trim().split('\n').map(JSON.parse);
  return { stages: records.slice(0, -1).map(({ progress }) => progress), ...records.at(-1) };
}

export async function tryPull(home, reference, more) {
  const body = { reference, vcpus: 1, ...more };
  return readProgress(await home.api('POST', `${IMAGES}/pull`, body, { patience: 600_000 }));
}

export async function pull(home, reference, more) {
  const { image, error } = await tryPull(home, reference, more);
  assert.equal(error, undefined);
  return image;
}

export async function tryImport(home, name, archive) {
  const path = `${IMAGES}/import?vcpus=1&name=${encodeURIComponent(name)}`;
  return readProgress(await home.api('POST', path, archive, { patience: 600_000 }));
}

export const removeImage = (home, name) =>
  home.api('DELETE', `${IMAGES}?reference=${encodeURIComponent(name)}`);

async function listen(server) {
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `127.0.0.1:${server.address().port}`;
}

/** An address on loopback where nothing listens. */
export async function freeAddress() {
  const server = createServer();
  const address = await listen(server);
  await once(server.close(), 'close');
  return address;
}

/** Several docker-registry processes, which all serve what is pushed to `open`. */
export class Distribution {
  #children = [];

  async open(dir) {
    this.dir = join(dir, 'registry');
    fs.mkdirSync(this.dir);
    this.host = await this.start();
  }

  close() {
    for (const child of this.#children.splice(0)) child.kill();
  }

  write(name, content) {
    fs.writeFileSync(join(this.dir, name), content);
    return join(this.dir, name);
  }

  /** Returns its address. `identity` is a key and a certificate, for TLS. */
  async start({ auth, identity } = {}) {
    const addr = await freeAddress();
    const tls = identity && {
      key: this.write(`${addr}.key`, identity.key),
      certificate: this.write(`${addr}.cert`, identity.cert),
    };
    const storage = { filesystem: { rootdirectory: join(this.dir, 'data') } };
    const config = { version: '0.1', storage, http: { addr, tls }, auth };
    const path = this.write(`${addr}.yml`, JSON.stringify(config));
    this.#children.push(spawn('docker-registry', ['serve', path], { stdio: 'ignore' }));
    await until('the registry listens', () => {
      const socket = connect(addr.split(':')[1], '127.0.0.1');
      return once(socket, 'connect').then(
        () => socket.destroy(),
        () => false,
      );
    });
    return addr;
  }

  startWithPassword() {
    const path = this.write('htpasswd', HTPASSWD);
    return this.start({ auth: { htpasswd: { realm: 'test', path } } });
  }

  /** Its token server lets anyone pull from public/, and the rest only with LOGIN. */
  async startWithTokens() {
    const [key, cert] = [join(this.dir, 'issuer.key'), join(this.dir, 'issuer.cert')];
    const request = 'req -x509 -newkey rsa:2048 -noenc -subj /CN=issuer -days 2'.split(' ');
    execFileSync('openssl', [...request, '-keyout', key, '-out', cert], { stdio: 'pipe' });
    const x5c = [new X509Certificate(fs.readFileSync(cert)).raw.toString('base64')];
    const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
    const server = http.createServer(async (question, answer) => {
      const { method, url, headers } = question;
      const form = method === 'POST' ? await text(question) : url.split('?')[1];
      const query = new URLSearchParams(form);
      const isKnown =
        headers.authorization === BASIC || query.get('refresh_token') === IDENTITY_TOKEN;
      if (headers.authorization && !isKnown) return answer.writeHead(401).end();
      const [type, name, action] = query.get('scope').split(':');
      const mayPull = isKnown || name.startsWith('public/');
      const access = mayPull ? [{ type, name, actions: [action] }] : [];
      const exp = Math.floor(Date.now() / 1000) + 3600;
      const claims = { iss: 'issuer', aud: query.get('service'), exp, nbf: 0, access };
      const signed = `${encode({ typ: 'JWT', alg: 'RS256', x5c })}.${encode(claims)}`;
      const signature = sign('sha256', Buffer.from(signed), fs.readFileSync(key));
      const member = method === 'POST' ? 'access_token' : 'token';
      answer.end(JSON.stringify({ [member]: `${signed}.${signature.toString('base64url')}` }));
    });
    const realm = `http://${await listen(server)}/token`;
    const token = { realm, service: 'the registry', issuer: 'issuer', rootcertbundle: cert };
    return this.start({ auth: { token } });
  }

  /** An image or an index of images.mjs. */
  async push(repository, tag, image) {
    const base = `http://${this.host}/v2/${repository}`;
    const put = async (url, { mediaType, bytes }) => {
      const headers = { 'content-type': mediaType };
      const response = await fetch(url, { method: 'PUT', headers, body: bytes });
      assert.equal(response.status, 201, await response.text());
    };
    for (const blob of image.blobs) {
      if (blob.blobs) {
        await put(`${base}/manifests/${blob.digest}`, blob);
      } else {
        const { headers } = await fetch(`${base}/blobs/uploads/`, { method: 'POST' });
        await put(`${headers.get('location')}&digest=${blob.digest}`, blob);
      }
    }
    await put(`${base}/manifests/${tag}`, image);
  }
}

/** Serves one image under every name. `meddle` sees each request first, and may answer it. */
export class Puppet {
  /** `{ url, headers }` of each request, but for those that ask whether it is a registry. */
  seen = [];
  meddle = () => false;

  constructor(image, identity) {
    this.image = image;
    const serve = (request, response) => this.#serve(request, response);
    this.server = identity ? https.createServer(identity, serve) : http.createServer(serve);
  }

  async start(t) {
    this.host = await listen(this.server);
    t.after(() => this.server.close().closeAllConnections());
    return this;
  }

  count(blob) {
    return this.seen.filter(({ url }) => url.includes(blob.digest)).length;
  }

  async #serve(request, response) {
    const { url, headers } = request;
    if (url === '/v2/') return response.end('{}');
    this.seen.push({ url, headers });
    const known = this.image.blobs.find(({ digest }) => url.includes(digest));
    const blob = known ?? (url.includes('/manifests/') ? this.image : undefined);
    if (await this.meddle({ url, headers, blob }, response)) return;
    if (!blob) return response.writeHead(404).end();
    const from = Number(headers.range?.match(/^bytes=(\d+)-$/)[1] ?? 0);
    const range = `bytes ${from}-${blob.size - 1}/${blob.size}`;
    response.writeHead(from ? 206 : 200, from ? { 'content-range': range } : {});
    response.end(blob.bytes.subarray(from));
  }
}
