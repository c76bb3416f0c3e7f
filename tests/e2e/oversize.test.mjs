// Each stated limit on a request, just past it and as far past as a body can go. The daemon has a
// cap on its memory and its CPU time, and dies at either.
import assert from 'node:assert/strict';
import { before, it } from 'node:test';
import { DRIVES, MIB, OWN, SANDBOXES, SLOWDOWN, assertError, describeHome } from './harness.mjs';
import { SANITIZER, launch, readFields, succeeded } from './harness.mjs';

const KIB = 1024;
const MEMORY_ROOM = 192 * MIB;
const CPU_SECONDS = 15 * SLOWDOWN;
const PATIENCE_MS = 15_000 * SLOWDOWN;

const TOO_LONG = /too long|in all|together/;

const x = (length) => 'x'.repeat(length);
const list = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const table = (count, make) => Object.fromEntries(list(count, make));
const range = (i) => `2001:db8:${(i >> 16).toString(16)}:${(i & 0xffff).toString(16)}::/64`;
const values = (count) => `{"a":[${'{},'.repeat(count - 3)}0]}`;
const header = (headers) => ({ transform: [{ headers }] });

const config = (make) => (size) => ['PATCH', `${SANDBOXES}/box`, make(size)];
const policy = (make) => config((size) => ({ networkPolicy: make(size) }));
const rules = (make) => policy((size) => ({ allow: { 'a.test': make(size) } }));
const secret = (make) => (size) => [
  'PUT',
  `${OWN}/secrets/key`,
  { value: 'v', domains: ['a.test'], ...make(size) },
];
const command = (make) => (size, box) => [
  'POST',
  `${box.path}/cmd`,
  { command: 'true', ...make(size) },
];

/** By name: the limit, a size far past it, the request, and what the refusal must mention. */
const LIMITS = {
  'levels of JSON': [32, 2 * MIB, config((n) => '['.repeat(n) + ']'.repeat(n)), /32 levels/],
  'values in JSON': [300_000, MIB, config(values), /300000 values/],
  'bytes of a name': [128, 4e6, (n) => ['POST', SANDBOXES, { name: x(n) }], /name/],
  'bytes of an argument': [128 * KIB - 1, 4e6, command((n) => ({ args: [x(n)] })), /args/],
  'bytes of a variable': [128 * KIB - 3, 4e6, command((n) => ({ env: { A: x(n) } })), /env/],
  'KiB of arguments': [2048, 4000, command((n) => ({ args: list(n, () => x(KIB - 1)) })), TOO_LONG],
  'empty arguments': [256 * KIB, 299_000, command((n) => ({ args: list(n, () => '') })), TOO_LONG],
  tags: [32, 250_000, config((n) => ({ tags: table(n, (i) => [i, '']) })), /32/],
  'bytes of a tag': [256, 4e6, config((n) => ({ tags: { a: x(n) } })), /256/],
  ports: [15, 250_000, config((n) => ({ ports: list(n, (i) => 1 + i) })), /15/],
  mounts: [4, 9e4, config((n) => ({ mounts: table(n, (i) => [`/${i}`, { drive: 'd' }]) })), /4/],
  'bytes of a mount path': [
    256,
    4e6,
    config((n) => ({ mounts: { [`/${x(n - 1)}`]: { drive: 'd' } } })),
    /256/,
  ],
  'failover regions': [32, 25e4, config((n) => ({ failoverRegions: list(n, String) })), /32/],
  vCPUs: [32, 2 ** 53, config((vcpus) => ({ resources: { vcpus } })), /32/],
  domains: [1000, 2e5, policy((n) => ({ allow: list(n, (i) => `d${i}.test`) })), /1000|256/],
  'allowed ranges': [1000, 1e5, policy((n) => ({ subnets: { allow: list(n, range) } })), /1000|256/],
  'denied ranges': [1000, 1e5, policy((n) => ({ subnets: { deny: list(n, range) } })), /1000|256/],
  "a domain's rules": [100, 4e4, rules((n) => list(n, () => header({ a: 'b' }))), /100|256/],
  'KiB of a policy': [
    256,
    3900,
    rules((n) => list(100, () => header({ a: x(Math.ceil((n * KIB) / 100)) }))),
    /256/,
  ],
  'bytes of a secret': [8 * KIB, 4e6, secret((n) => ({ value: x(n) })), /8192/],
  "a secret's domains": [32, 2e5, secret((n) => ({ domains: list(n, (i) => `d${i}.test`) })), /32/],
  'TiB of a drive': [16, 4096, (n) => ['POST', `${DRIVES}/d`, { maxSizeBytes: n * 2 ** 40 }], /Size/],
  'rows of a page': [1000, 2 ** 53, (n) => ['GET', `${SANDBOXES}?limit=${n}`], /1000/],
};

function define(home) {
  let box, daemon;
  const send = (method, path, body) => home.api(method, path, body, { patience: PATIENCE_MS });
  before(async () => {
    box = await home.create({ name: 'box' });
    daemon = home.daemon();
    const data = parseInt(readFields(`/proc/${daemon}/status`).VmData) * KIB + MEMORY_ROOM;
    const caps = [`--data=${data}`, `--cpu=${CPU_SECONDS}`];
    // A sanitizer needs more of both.
    if (!SANITIZER) succeeded(await launch(['prlimit', '--pid', `${daemon}`, ...caps]).done);
  });

  for (const [name, [limit, far, request, message]] of Object.entries(LIMITS)) {
    it(`has more than ${limit} ${name}`, async () => {
      for (const size of [limit + 1, far]) {
        assertError(await send(...request(size, box)), 400, 'bad_request', message);
      }
    });
  }

  it('announces a body of a terabyte', async () => {
    const headers = { 'content-length': 2 ** 40 };
    const { request, response } = home.begin('POST', SANDBOXES, { headers, patience: PATIENCE_MS });
    request.write(x(5 * MIB));
    assert.equal((await response).statusCode, 413);
    request.destroy();
  });

  it('has as many values as it may, of the kind that costs the most', async () => {
    const reply = await send('PATCH', `${SANDBOXES}/box`, values(300_000));
    assertError(reply, 400, 'bad_request', /unknown/);
  });

  it('would be the 101st secret', async () => {
    const [method, path, body] = secret(() => ({}))();
    for (let i = 0; i < 100; i++) await home.call(method, `${path}${i}`, body);
    const reply = await send(method, path, body);
    assert.match(`${reply.status} ${reply.text}`, /^4\d\d .*100/);
  });

  it('changes nothing, and the same daemon serves on', async () => {
    assert.equal(home.daemon(), daemon);
    assert.deepEqual((await home.get('box')).sandbox, box.sandbox);
    assert.deepEqual(await home.names(), ['box']);
    await box.sh('true');
  });
}

describeHome('a request is refused that', {}, define);
