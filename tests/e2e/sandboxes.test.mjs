// Sandboxes and their sessions: updates, lists, deletion and usage.
import assert from 'node:assert/strict';
import { before, it } from 'node:test';
import {
  ANY_REGION,
  IDLE,
  ISOLATION,
  MIB,
  OWN,
  SANDBOXES,
  assertError,
  describeHome,
  killAndWait,
  until,
} from './harness.mjs';

const namesOf = (list) => list.map(({ name }) => name);

describeHome('a sandbox', {}, (home) => {
  const patch = (box, config) => home.api('PATCH', `${SANDBOXES}/${box.name}`, config);
  const update = (box, config) => home.call('PATCH', `${SANDBOXES}/${box.name}`, config);

  it('shows its isolation, as its session does, also once it has stopped', async () => {
    const box = await home.create();
    await box.stop();
    for (const { sandbox, session } of [box, await home.get(box.name)]) {
      assert.deepEqual([sandbox.isolation, session.isolation], [ISOLATION, ISOLATION]);
    }
  });

  it('takes env, tags and policy at once, and the rest for its next session', ANY_REGION, async () => {
    const box = await home.create({ env: { OLD: '1' }, tags: { old: '1' } });
    const later = { timeout: 600_000, region: 'fra1', networkPolicy: { mode: 'deny-all' } };
    await update(box, { env: { NEW: '2' }, tags: { new: '2' }, ...later });
    const { sandbox } = await update(box, { expiryNotificationLeadTime: 120_000 });
    assert.deepEqual([sandbox.tags, sandbox.expiryNotificationLeadTime], [{ new: '2' }, 120_000]);
    assert.equal(sandbox.expiresAt, box.sandbox.expiresAt);
    assert.equal(await box.sh('echo ${OLD-none} $NEW'), 'none 2');
    const { session } = await home.call('GET', box.path);
    assert.deepEqual(
      [session.timeout, session.region, session.networkPolicy],
      [box.session.timeout, box.session.region, later.networkPolicy],
    );

    await box.stop();
    const { timeout, region, networkPolicy } = (await box.resume()).session;
    assert.deepEqual({ timeout, region, networkPolicy }, later);
    assert.equal(await box.sh('echo $NEW'), '2');
    assert.deepEqual((await update(box, { env: {}, tags: {} })).sandbox.tags ?? {}, {});
    assert.equal(await box.sh('echo ${NEW-none}'), 'none');
  });

  it('takes its vCPUs for the next session, and persistent for the next stop', async () => {
    const box = await home.create({ persistent: false });
    await update(box, { persistent: true, resources: { vcpus: 1 } });
    await box.sh('echo kept >file');
    await box.stop();
    await box.resume();
    assert.equal(await box.sh('cat file; nproc'), 'kept\n1');

    const fleeting = await home.create();
    await update(fleeting, { persistent: false });
    assert.equal((await fleeting.stop()).snapshot, undefined);
    const resume = await home.api('GET', `${SANDBOXES}/${fleeting.name}?resume=true`);
    assertError(resume, 410, 'snapshot_not_found');
  });

  it('is left as it was by a bad update', async () => {
    const box = await home.create();
    const bad = [{ name: 'new' }, { image: 'new' }, { timeout: 25 * 3.6e6 }, { networkId: 'net' }];
    for (const config of bad) {
      const reply = await patch(box, { tags: { a: 'b' }, ...config });
      assertError(reply, 400, 'bad_request', new RegExp(Object.keys(config)[0]));
    }
    assert.deepEqual((await home.get(box.name)).sandbox, box.sandbox);
    assertError(await patch({ name: 'nobody' }, {}), 404, 'not_found');
  });

  it('has a session extended, and keeps a history that says why each ended', async () => {
    const box = await home.create({ name: 'storied' });
    const extended = await home.call('POST', `${box.path}/extend-timeout`, { duration: 5000 });
    assert.equal(extended.session.timeout, box.session.timeout + 5000);
    const { sandbox } = await home.get(box.name);
    assert.deepEqual([sandbox.expiresAt, sandbox.timeout], [box.sandbox.expiresAt + 5000, 3.6e6]);
    await box.stop();
    await box.resume();
    await killAndWait(box.processes().vmm);
    await box.untilEnded();
    await update(box, { timeout: 1000 });
    await box.resume();
    await box.untilEnded();

    const sessions = await everyPage(home, 'sessions', { name: 'storied', sortOrder: 'asc' });
    assert.deepEqual(
      sessions.map(({ stopReason }) => stopReason),
      ['requested', 'error', 'timeout'],
    );
    assert.deepEqual(await everyPage(home, 'sessions', { name: 'storied' }), sessions.toReversed());
    const sum = (key) => sessions.reduce((total, session) => total + session[key], 0);
    const ended = (await home.get(box.name)).sandbox;
    assert.deepEqual(
      [
        ended.totalDurationMs,
        ended.totalActiveCpuDurationMs,
        ended.currentSessionId,
        ended.expiresAt,
      ],
      [sum('duration'), sum('activeCpuDurationMs'), sessions[2].id, undefined],
    );
  });

  const states = {
    running: (box) => box.start(['sleep', '600']),
    stopped: (box) => box.stop(),
    failed: (box) => killAndWait(box.processes().keeper),
    async stopping(box) {
      const linger = await box.start([
        'sh',
        '-c',
        `trap 'sleep 2; exit' TERM; echo ready; ${IDLE}`,
      ]);
      await linger.untilSaid(/ready/);
      return { stop: home.api('POST', `${box.path}/stop`) };
    },
  };
  for (const [status, enter] of Object.entries(states)) {
    it(`that is ${status} can be deleted, which frees its name`, async () => {
      const box = await home.create({ name: 'reused' });
      const pending = await enter(box);
      await until(status, async () => (await home.get('reused')).sandbox.status === status);
      assert.equal((await box.remove()).sandbox.name, 'reused');
      if (pending?.stop) assert.ok([200, 404].includes((await pending.stop).status));
      for (const path of [box.path, `${SANDBOXES}/reused`]) {
        assertError(await home.api('GET', path), 404, 'not_found');
      }
      assertError(await home.api('DELETE', `${SANDBOXES}/reused`), 404, 'not_found');
      assert.equal(box.processes(), undefined);
      assert.deepEqual(
        home.traces().files.filter((path) => path.includes(box.session.id)),
        [],
      );
    });
  }
});

/** Follows the cursors of a list, two items at a time. */
async function everyPage(home, key, query) {
  const path = key === 'sessions' ? `${SANDBOXES}/sessions` : SANDBOXES;
  const items = [];
  for (let cursor; cursor !== null;) {
    const search = new URLSearchParams({ limit: 2, ...query, ...(cursor && { cursor }) });
    const { [key]: page, pagination } = await home.call('GET', `${path}?${search}`);
    assert.equal(pagination.count, page.length);
    assert.ok(pagination.next === null ? page.length <= 2 : page.length === 2);
    assert.ok(items.push(...page) < 100, 'the cursors go round');
    cursor = pagination.next;
  }
  return items;
}

describeHome('lists and usage', {}, (home) => {
  const boxes = {};
  const list = async (query) => namesOf(await everyPage(home, 'sandboxes', query));
  const usage = async (query, client = home) =>
    (await client.call('GET', `${OWN}/usage?${new URLSearchParams(query)}`)).usage;
  const byGroup = async (by) =>
    Object.fromEntries((await usage({ by })).map(({ group = '', ...sums }) => [group, sums]));

  before(async () => {
    const tags = {
      'web-b': { team: 'x', url: 'a:b é' },
      db: { team: 'y' },
      'web-a': { team: 'x' },
      web_c: { team: 'x' },
      untagged: {},
    };
    for (const name of Object.keys(tags))
      boxes[name] = await home.create({ name, tags: tags[name] });
    await boxes.db.sh('head -c 4M <(yes) >file');
    for (const name of ['web-a', 'db']) await boxes[name].stop();
  });

  it('come in every order, with and without a tag', async () => {
    const all = await everyPage(home, 'sandboxes', {});
    assert.deepEqual(namesOf(all), Object.keys(boxes).reverse());
    for (const sortBy of ['createdAt', 'name', 'statusUpdatedAt', 'currentSnapshotId']) {
      for (const filter of [{}, { tags: 'team:x' }]) {
        const rising = await everyPage(home, 'sandboxes', { sortBy, sortOrder: 'asc', ...filter });
        const wanted = all.filter(({ tags }) => !filter.tags || tags?.team === 'x');
        assert.deepEqual(namesOf(rising).sort(), namesOf(wanted).sort());
        const keys = rising.map((sandbox) => sandbox[sortBy] ?? '');
        assert.deepEqual(keys, keys.toSorted(), sortBy);
        assert.deepEqual(await list({ sortBy, ...filter }), namesOf(rising).reverse());
      }
    }
    const sessions = await everyPage(home, 'sessions', { sortOrder: 'asc' });
    assert.deepEqual(
      sessions.map((session) => session.sourceSandboxName),
      Object.keys(boxes),
    );
  });

  it('take filters, alone and together', async () => {
    const cases = [
      [{ namePrefix: 'web', sortBy: 'name' }, ['web_c', 'web-b', 'web-a']],
      [{ namePrefix: 'web_' }, ['web_c']],
      [{ namePrefix: '%' }, []],
      [{ status: 'stopped' }, ['web-a', 'db']],
      [{ status: 'failed' }, []],
      [{ tags: 'url:a:b é' }, ['web-b']],
      [{ tags: 'team:' }, []],
      [{ tags: 'team:x', status: 'running', namePrefix: 'web-' }, ['web-b']],
    ];
    for (const [query, names] of cases) assert.deepEqual(await list(query), names);
  });

  it('refuse bad parameters by name', async () => {
    const queries =
      'limit=0 limit=1001 sortBy=size sortOrder=up status=gone tags=team cursor=x page=2';
    for (const query of queries.split(' ')) {
      const reply = await home.api('GET', `${SANDBOXES}?${query}`);
      assertError(reply, 400, 'bad_request', new RegExp(query.split('=')[0]));
    }
    assertError(await home.api('GET', `${OWN}/usage?by=colour`), 400, 'bad_request', /by must/);
  });

  it('follow a change of tags', async () => {
    await home.call('PATCH', `${SANDBOXES}/web_c`, { tags: { team: 'y' } });
    assert.deepEqual(await list({ tags: 'team:x' }), ['web-a', 'web-b']);
    assert.deepEqual(await list({ tags: 'team:y' }), ['web_c', 'db']);
  });

  it('count running sessions as they go', async () => {
    const earlier = (await byGroup('sandbox')).untagged;
    await boxes.untagged.sh('seq 100000 | md5sum');
    const later = (await byGroup('sandbox')).untagged;
    assert.deepEqual([later.creations, later.sessions], [1, 1]);
    for (const key of ['durationMs', 'activeCpuDurationMs', 'memoryMbMs']) {
      assert.ok(later[key] > earlier[key], key);
    }
  });

  it('sum sessions by project, sandbox, tag and period', async () => {
    await boxes.db.resume();
    for (const box of Object.values(boxes)) await box.stop();
    const sessions = await everyPage(home, 'sessions', {});
    const assertSums = (actual, names) => {
      const own = sessions.filter((session) => names.includes(session.sourceSandboxName));
      const sum = (key) => own.reduce((total, session) => total + session[key], 0);
      const moved = (way) => own.reduce((total, one) => total + one.networkTransfer[way], 0);
      const { storedBytes, ...sums } = actual;
      assert.ok(storedBytes > (names.includes('db') ? 4 * MIB : 0));
      assert.deepEqual(sums, {
        project: 'default',
        creations: names.length,
        sessions: own.length,
        durationMs: sum('duration'),
        activeCpuDurationMs: sum('activeCpuDurationMs'),
        memoryMbMs: sum('duration') * 4096,
        ingressBytes: moved('ingress'),
        egressBytes: moved('egress'),
      });
    };
    assertSums((await usage({}))[0], Object.keys(boxes));
    const [sandboxes, teams] = [await byGroup('sandbox'), await byGroup('tag:team')];
    for (const name of Object.keys(boxes)) assertSums(sandboxes[name], [name]);
    assertSums(teams.x, ['web-a', 'web-b']);
    assertSums(teams.y, ['db', 'web_c']);
    assertSums(teams[''], ['untagged']);

    const counts = async (query) =>
      (await usage(query)).map((row) => [row.creations, row.sessions]);
    assert.deepEqual(await counts({ since: boxes.db.session.startedAt }), [[0, 1]]);
    assert.deepEqual(await counts({ until: boxes.db.session.startedAt }), [[5, 5]]);
  });

  it('keep a cursor good, and the usage counted, when sandboxes are deleted', async () => {
    const earlier = await byGroup('tag:team');
    const { pagination } = await home.call('GET', `${SANDBOXES}?limit=2&sortOrder=asc`);
    for (const name of ['web-b', 'db', 'web-a']) await home.remove(name);
    const query = new URLSearchParams({ sortOrder: 'asc', cursor: pagination.next });
    const rest = await home.call('GET', `${SANDBOXES}?${query}`);
    assert.deepEqual(namesOf(rest.sandboxes), ['web_c', 'untagged']);
    assert.deepEqual(await list({ tags: 'team:x' }), []);
    assert.deepEqual((await byGroup('tag:team')).x, { ...earlier.x, storedBytes: 0 });
    assert.equal((await byGroup('sandbox')).db.sessions, 2);

    await home.addProject('idle');
    const rows = (await usage({}, home.admin)).map(({ project, sessions }) => [project, sessions]);
    assert.deepEqual(rows, [
      ['default', 6],
      ['idle', 0],
    ]);
    assert.equal((await usage({ project: 'idle' }, home.admin)).length, 1);
  });
});
