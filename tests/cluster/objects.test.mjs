// The S3 client and the packed format, against SeaweedFS with authentication on.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after, afterEach, before, describe, it } from 'node:test';
import { createServer } from 'node:tls';
import { ROOT } from '../clients/harness.mjs';
import { MIB, SCRATCH, succeeded } from '../e2e/harness.mjs';
import { Relay } from './relay.mjs';
import { Seaweed, needsTools } from './servers.mjs';

const UNAVAILABLE = { status: 503, code: 'object_store_unavailable' };
const DAMAGED = { status: 409, code: 'object_damaged' };
const PREFIX = 'some/prefix';

describe('the object store', needsTools('weed'), () => {
  let s3, dir;
  let count = 0;
  const link = new Relay();
  const children = [];

  before(async () => {
    execFileSync('ninja', ['-C', join(ROOT, 'build'), 'tests/bucket_client']);
    dir = fs.mkdtempSync(join(SCRATCH, 'sandlot-objects-'));
    s3 = new Seaweed();
    await s3.open();
    await link.open('127.0.0.1', s3.port);
  });
  afterEach(() => {
    link.restore();
    for (const child of children.splice(0)) child.kill();
  });
  after(async () => {
    link.close();
    await s3.close();
    fs.rmSync(dir, { recursive: true });
  });

  /** Each has a folder of its own in the bucket, which `place` names. */
  function open({ url = s3.url(PREFIX, link.endpoint), file = '', ca = '', env = s3.env } = {}) {
    const folder = `folder${++count}`;
    const child = spawn(join(ROOT, 'build/tests/bucket_client'), [url, file, ca, folder], {
      env,
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    children.push(child);
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    const ask = async (verb, request) => {
      child.stdin.write(`${JSON.stringify({ verb, ...request })}\n`);
      const reply = JSON.parse((await lines.next()).value);
      if (reply.error) throw Object.assign(new Error(), reply.error);
      return reply;
    };
    return {
      ask,
      place: (key) => `/${PREFIX}/${folder}/${key}`,
      list: async () => (await ask('list')).entries,
      async download(key, more) {
        await ask('download', { key, path: join(dir, 'copy'), ...more });
        return join(dir, 'copy');
      },
    };
  }

  function fileOf(...contents) {
    const path = join(dir, `file${++count}`);
    fs.writeFileSync(path, Buffer.concat(contents));
    return path;
  }

  async function roundTrip(bucket, key, path) {
    const stored = await bucket.ask('upload', { key, path });
    execFileSync('cmp', [path, await bucket.download(key, { checksum: stored.checksum })]);
    return stored;
  }

  async function read(place) {
    const copy = join(dir, 'stored');
    const user = `${s3.env.AWS_ACCESS_KEY_ID}:${s3.env.AWS_SECRET_ACCESS_KEY}`;
    const signing = ['--aws-sigv4', 'aws:amz:us-east-1:s3', '-u', user];
    const url = `${s3.endpoint}/${s3.bucket}${place}`;
    execFileSync('curl', ['-qfsS', '--noproxy', '*', ...signing, '-o', copy, url]);
    return fs.readFileSync(copy);
  }

  it('gives back files of every shape, and lists and deletes them', async () => {
    const bucket = open();
    await bucket.ask('check');
    const text = (bytes) => Buffer.alloc(bytes, 'all work and no play\n');
    const files = {
      empty: [],
      byte: [text(1)],
      'in/a/folder': [text(3 * MIB + 1)],
      zeros: [Buffer.alloc(2 * MIB)],
      'just-past-the-first-read': [randomBytes(MIB)],
      // With its index of 8 pieces, this fills one part exactly.
      'one-part': [randomBytes(8 * MIB - 380)],
      'two-parts': [randomBytes(8 * MIB - 379)],
      'many-parts': [randomBytes(30 * MIB), text(9 * MIB), randomBytes(27 * MIB + 5)],
    };
    const sizes = {};
    for (const [key, contents] of Object.entries(files)) {
      sizes[key] = (await roundTrip(bucket, key, fileOf(...contents))).bytes;
    }
    assert.equal(sizes['one-part'], 8 * MIB);
    assert.equal(sizes.zeros, sizes.empty);
    assert.ok(sizes['in/a/folder'] < MIB / 100);
    assert.deepEqual(Object.fromEntries(await bucket.list()), sizes);

    for (const key of [...Object.keys(files), 'never-there']) await bucket.ask('delete', { key });
    assert.deepEqual(await bucket.list(), []);
    await assert.rejects(bucket.download('byte'), { status: 404 });
  });

  it('stores and restores the holes of 2 TiB for nothing', async () => {
    const bucket = open();
    const [path, mark, at] = [fileOf(), randomBytes(5000), 2 ** 40 - 100];
    const fd = fs.openSync(path, 'r+');
    fs.writeSync(fd, mark, 0, mark.length, at);
    fs.ftruncateSync(fd, 2 ** 41);
    fs.closeSync(fd);
    assert.ok((await bucket.ask('upload', { key: 'sparse', path })).bytes < 8000);

    const copy = await bucket.download('sparse');
    const { size, blocks } = fs.statSync(copy);
    assert.equal(size, 2 ** 41);
    assert.ok(blocks * 512 <= 65536, `${blocks} blocks`);
    execFileSync('cmp', [`--ignore-initial=${at - MIB}`, `--bytes=${2 * MIB}`, path, copy]);
    await assert.rejects(bucket.download('sparse', { max: 2 ** 41 - 1 }), DAMAGED);
  });

  it('refuses an object that is damaged, cut short, moved or replaced', async () => {
    const bucket = open();
    const path = fileOf(randomBytes(5 * MIB));
    const { checksum } = await bucket.ask('upload', { key: 'good', path });
    const stored = await read(bucket.place('good'));
    const flipped = Buffer.from(stored);
    flipped[3 * MIB] ^= 1;
    for (const [key, content, message] of [
      ['moved', stored, /another object/],
      ['good', flipped, /piece 3 does not match/],
      ['good', stored.subarray(0, -1), /cut short/],
      ['good', stored.subarray(1), /does not match its pieces/],
      ['good', '', /cut short/],
    ]) {
      succeeded(await s3.request('PUT', bucket.place(key), content));
      await assert.rejects(bucket.download(key), { ...DAMAGED, message });
    }
    await roundTrip(bucket, 'good', fileOf(randomBytes(100)));
    await assert.rejects(bucket.download('good', { checksum }), DAMAGED);
  });

  it('shows no object after a cut upload, and can remove its parts later', async () => {
    const bucket = open();
    const path = fileOf(randomBytes(40 * MIB));
    for (const key of ['cut', 'cut-too']) {
      link.failAfter(20 * MIB);
      await assert.rejects(bucket.ask('upload', { key, path }), UNAVAILABLE);
      await assert.rejects(bucket.ask('check'), UNAVAILABLE);
      link.restore();
    }
    await assert.rejects(bucket.download('cut'), { status: 404 });
    assert.deepEqual((await bucket.list()).sort().flat(), ['cut', 0, 'cut-too', 0]);
    await bucket.ask('delete', { key: 'cut' });
    assert.deepEqual(await bucket.list(), [['cut-too', 0]]);
    await bucket.ask('delete', { key: 'cut-too' });
    assert.deepEqual(await s3.uploads(), []);
  });

  it('rides out connections that are reset in an upload and in a download', async () => {
    const bucket = open();
    const path = fileOf(randomBytes(40 * MIB));
    let resets = 0;
    const resetAfter = (bytes) => link.failAfter(bytes).then(() => (resets++, link.restore()));
    resetAfter(20 * MIB);
    await bucket.ask('upload', { key: 'file', path });
    // That is a few requests.
    resetAfter(3000);
    execFileSync('cmp', [path, await bucket.download('file')]);
    assert.equal(resets, 2);
  });

  it('gives up on a store that is silent, and recovers with it', async () => {
    const bucket = open();
    await roundTrip(bucket, 'file', fileOf(randomBytes(100)));
    s3.child.kill('SIGSTOP');
    try {
      await assert.rejects(bucket.download('file'), { ...UNAVAILABLE, message: /in time/ });
    } finally {
      s3.child.kill('SIGCONT');
    }
    await bucket.download('file');
  });

  it('lists more than one page, without what is not its own', async () => {
    const bucket = open();
    const path = fileOf();
    const keys = Array.from({ length: 1010 }, (_, n) => `layers/${n}`);
    for (const key of keys) await bucket.ask('upload', { key, path });
    succeeded(await s3.request('PUT', bucket.place('a%20stranger'), 'x'));
    succeeded(await s3.request('PUT', `${bucket.place('').slice(0, -1)}-neighbour/file`, 'x'));
    assert.deepEqual((await bucket.list()).map(([key]) => key).sort(), keys.sort());
  });

  it('follows the credentials file, and says when the store refuses its keys', async () => {
    const file = join(dir, 'credentials');
    const write = (secret) => {
      const id = `aws_access_key_id = ${s3.env.AWS_ACCESS_KEY_ID}`;
      fs.writeFileSync(file, `[default]\n${id}\naws_secret_access_key = ${secret}\n`);
    };
    write('wrong');
    const bucket = open({ file });
    const refused = { ...UNAVAILABLE, message: /403 SignatureDoesNotMatch/ };
    const path = fileOf(randomBytes(7 * MIB));
    await assert.rejects(bucket.ask('check'), refused);
    await assert.rejects(bucket.download('any'), refused);
    await assert.rejects(bucket.ask('upload', { key: 'any', path }), UNAVAILABLE);
    write(s3.env.AWS_SECRET_ACCESS_KEY);
    await roundTrip(bucket, 'any', path);
  });

  it('does not take a missing bucket for a missing object', async () => {
    const bucket = open({ url: `s3://other?endpoint=${s3.endpoint}` });
    await assert.rejects(bucket.ask('check'), { ...UNAVAILABLE, message: /NoSuchBucket/ });
    await assert.rejects(bucket.download('any'), UNAVAILABLE);
  });

  it('speaks TLS only to a store that it trusts, and keeps the connection', async (t) => {
    const [key, cert] = [join(dir, 'key.pem'), join(dir, 'cert.pem')];
    const request = 'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=store';
    const names = ['-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', cert];
    execFileSync('openssl', [...request.split(' '), ...names], { stdio: 'pipe' });
    let connections = 0;
    const front = createServer({ key: fs.readFileSync(key), cert: fs.readFileSync(cert) });
    front.on('secureConnection', (client) => {
      connections++;
      const server = connect(s3.port, '127.0.0.1');
      client.on('close', () => server.destroy()).on('error', () => {});
      client.pipe(server.on('error', () => client.destroy())).pipe(client);
    });
    t.after(() => front.close());
    await once(front.listen(0, '127.0.0.1'), 'listening');
    const url = s3.url(PREFIX, `https://127.0.0.1:${front.address().port}`);

    await assert.rejects(open({ url }).ask('check'), { ...UNAVAILABLE, message: /certificate/ });
    const bucket = open({ url, ca: cert });
    connections = 0;
    await roundTrip(bucket, 'small', fileOf(randomBytes(1000)));
    await bucket.ask('delete', { key: 'small' });
    assert.equal(connections, 1);
    await roundTrip(bucket, 'large', fileOf(randomBytes(20 * MIB)));
  });
});
