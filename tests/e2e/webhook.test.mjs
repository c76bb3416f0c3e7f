// The sandbox.session.expiring webhook, to a receiver on loopback.
import assert from 'node:assert/strict';
import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { it } from 'node:test';
import { describeHome, until } from './harness.mjs';
import { SPEC, assertValid } from './operations.mjs';

// Such a session is within the default lead time from its start.
const DUE = { timeout: 60_000 };

describeHome('the webhook', {}, (home) => {
  /** A project whose receiver answers with `status`. */
  async function subscribe(t, name) {
    const receiver = { status: 200, posts: [] };
    const server = createServer(async (request, response) => {
      const { url, headers } = request;
      const [body, { status }] = [await text(request), receiver];
      const post = { url, headers, body, status, event: JSON.parse(body), time: Date.now() };
      response.writeHead(status).end(() => receiver.posts.push(post));
    }).listen(0, '127.0.0.1');
    t.after(() => server.close());
    await once(server, 'listening');
    const webhookUrl = `http://127.0.0.1:${server.address().port}/hook?a=b`;
    receiver.client = await home.addProject(name, { webhookUrl });
    receiver.post = (index) => until(`post ${index} comes`, () => receiver.posts[index]);
    return receiver;
  }

  it('is signed twice, and comes once for each deadline that nears', async (t) => {
    const { client, post, posts } = await subscribe(t, 'signed');
    await client.create({ name: 'far-off' });
    await home.create({ name: 'foreign', ...DUE });
    const box = await client.create({ name: 'near', ...DUE });
    const { url, headers, body, event } = await post(0);
    const sign = (hash) => createHmac(hash, client.webhookSecret).update(body).digest('hex');
    assert.deepEqual(
      [url, headers['content-type'], headers['x-vercel-signature'], headers['x-sandlot-signature']],
      ['/hook?a=b', 'application/json', sign('sha1'), sign('sha256')],
    );
    assertValid(SPEC.components.schemas.ExpiringEvent, event);
    assert.deepEqual(event.payload, {
      team: { id: client.project.teamId },
      project: { id: client.project.id },
      sandbox: { name: 'near' },
      session: { id: box.session.id, expiresAt: box.sandbox.expiresAt },
    });

    const duration = Date.now() - box.session.startedAt + 2000;
    await client.call('POST', `${box.path}/extend-timeout`, { duration });
    const again = (await post(1)).event;
    assert.notEqual(again.id, event.id);
    assert.equal(again.payload.session.expiresAt, box.sandbox.expiresAt + duration);
    assert.ok(again.createdAt >= box.session.startedAt + duration);
    assert.equal(posts.length, 2);
  });

  it("heeds the sandbox's lead time, and is tried again after a 500 and a restart", async (t) => {
    const receiver = await subscribe(t, 'retried');
    receiver.status = 500;
    await receiver.client.create({ timeout: 600_000, expiryNotificationLeadTime: 600_000 });
    const [first, second] = [await receiver.post(0), await receiver.post(1)];
    assert.ok(second.time - first.time >= 1000);

    await home.shutdown();
    receiver.status = 204;
    await home.startDaemon();
    await until('it is received', () => receiver.posts.some(({ status }) => status === 204));
    for (const { body, headers } of receiver.posts) {
      assert.equal(body, first.body);
      assert.equal(headers['x-sandlot-signature'], first.headers['x-sandlot-signature']);
    }
  });
});
