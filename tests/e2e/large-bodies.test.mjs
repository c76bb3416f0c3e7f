// Many large requests at once: what they may take of the daemon, and from each other.
import assert from 'node:assert/strict';
import { before, it } from 'node:test';
import { MIB, SANDBOXES, SLOWDOWN, assertError, describeHome } from './harness.mjs';
import { readFields, unsanitized, until } from './harness.mjs';

const FULL = 'too_many_large_requests';
const HOLDER_MAX = 192 * MIB;
const patience = 60_000 * SLOWDOWN;

const list = (count, make) => Array.from({ length: count }, make);
const named = (length) => JSON.stringify({ name: 'x'.repeat(length) });
const [modest, large] = [named(MIB), named(4e6)];
const costliest = `{"a":[${'{},'.repeat(299_997)}0]}`;

describeHome('large bodies', {}, (home) => {
  const memory = (field) => parseInt(readFields(`/proc/${home.daemon()}/status`)[field]) * 1024;
  const send = (owner, body) => owner.api('POST', SANDBOXES, body, { patience });
  const assertRead = async (owner, body) => assertError(await send(owner, body), 400, 'bad_request');
  let a, b, c;
  before(async () => {
    [a, b, c] = await Promise.all([...'abc'].map((name) => home.addProject(name)));
  });

  /** Sends so much of a body, and never its end. */
  function begin(owner, announced, sent) {
    const headers = { 'content-length': announced };
    const begun = owner.begin('POST', SANDBOXES, { headers, patience });
    begun.response.catch(() => {});
    begun.request.flushHeaders();
    const isSent = new Promise((resolve) => begun.request.write(Buffer.alloc(sent, ' '), resolve));
    return { ...begun, isSent };
  }

  /** Each counts as just under 16 MiB. One that is still coming in may be refused with the probe. */
  async function fill(t, owner) {
    const held = [];
    const release = () => held.forEach(({ request }) => request.destroy());
    const isRefused = async () => (await send(owner, large)).status === 429;
    t.after(release);
    do {
      assert.ok(held.length < 48, 'nothing is refused');
      held.push(begin(owner, 4 * MIB, 4 * MIB - 1));
      await held.at(-1).isSent;
    } while (!((await isRefused()) && (await isRefused())));
    assert.ok(held.length >= 12, `only ${held.length} had room`);
    return release;
  }

  it('take memory as a few do, and give it back', unsanitized('holds freed memory back'), async () => {
    const [peak, atRest] = [memory('VmHWM'), memory('RssAnon')];
    const replies = await Promise.all(list(64, () => send(a, costliest)));
    assert.deepEqual([...new Set(replies.map(({ status }) => status))].sort(), [400, 429]);
    const taken = memory('VmHWM') - peak;
    assert.ok(taken < 2 * HOLDER_MAX, `they took ${taken / MIB} MiB`);
    await until('it is given back', () => memory('RssAnon') < atRest + 8 * MIB);
  });

  it('count only as their bytes come', async (t) => {
    for (const { request } of list(24, () => begin(a, 4 * MIB, 0))) t.after(() => request.destroy());
    for (let i = 0; i < 3; i++) await assertRead(a, large);
  });

  it("fill a project's share, whichever of its tokens sends them", async (t) => {
    const release = await fill(t, await home.issue({ name: 'more', project: 'a' }));
    const refusal = await send(a, large);
    assertError(refusal, 429, FULL);
    assert.ok(Number(refusal.headers['retry-after']) > 0);
    await assertRead(a, named(15_000));
    await assertRead(b, large);

    const terabyte = begin(a, 2 ** 40, 0);
    assert.equal((await terabyte.response).statusCode, 413);
    terabyte.request.destroy();

    release();
    await until('there is room', async () => (await send(a, large)).status === 400);
  });

  it('leave other projects and the admin room for modest ones', async (t) => {
    const releases = [await fill(t, a), await fill(t, b)];
    assertError(await send(c, large), 429, FULL);
    await assertRead(c, modest);
    await assertRead(home.admin, modest);
    for (const release of releases) release();
    await until('there is room', async () => (await send(a, costliest)).status === 400);
  });

  it('do not count while their commands are waited for', async () => {
    const box = await home.create();
    // Four would be over the share.
    const args = ['-c', 'sleep 3600', ...list(200_000, () => '')];
    const body = { command: 'sh', args, wait: true };
    const waits = [];
    while (waits.length < 5) waits.push(await home.send('POST', `${box.path}/cmd`, body, { patience }));
    for (const response of waits) response.destroy();
    assert.deepEqual(new Set(waits.map(({ statusCode }) => statusCode)), new Set([200]));
  });
});
