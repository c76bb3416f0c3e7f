// The HTTP API: tokens, bad input and races.
import assert from 'node:assert/strict';
import { isUtf8 } from 'node:buffer';
import { randomBytes } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { before, it } from 'node:test';
import { IDLE, accepted, assertError, describeHome, until, walk } from './harness.mjs';

const times = (count, action) => Promise.all(Array.from({ length: count }, action));

describeHome('the API', {}, (home) => {
  const create = (body, options) => home.api('POST', '/v3/sandboxes', body, options);
  let box;
  before(async () => {
    box = await home.create({ name: 'box' });
  });

  it('needs the exact token, under /api too', async () => {
    const command = await box.start(['sleep', '600']);
    const routes = [
      ...['v2', 'v3', 'v4'].map((version) => ['POST', `/${version}/sandboxes`]),
      ...['stop', 'extend-timeout', 'cmd'].map((verb) => ['POST', `${box.path}/${verb}`]),
      ...['kill', 'stdin'].map((verb) => ['POST', `${command.path}/${verb}`]),
      ...[box.path, command.path, `${command.path}/logs`].map((path) => ['GET', path]),
      ...['/v2/sandboxes', '/v2/sandboxes/box', '/sandlot/v1/status', '/'].map((path) => [
        'GET',
        path,
      ]),
      ['DELETE', '/v2/sandboxes/box'],
    ];
    const claimsOnly = home.token.replace(/[^.]+$/, '');
    for (const [method, path] of routes) {
      for (const token of [null, '', 'wrong', claimsOnly, `${home.token}x`]) {
        assertError(await home.api(method, path, undefined, { token }), 401, 'forbidden');
      }
      assertError(
        await home.api(method, `/api${path}`, undefined, { token: null }),
        401,
        'forbidden',
      );
    }
    assert.deepEqual(await home.names(), ['box']);
    assert.equal((await home.call('GET', command.path)).command.exitCode, null);
  });

  it('has the token in one file, for its owner alone', () => {
    const path = join(home.state, 'token');
    assert.equal(statSync(path).mode & 0o777, 0o600);
    assert.deepEqual(filesWith(home.token), [path]);
  });

  it("refuses another project's id", async () => {
    assertError(await home.api('GET', '/v2/sandboxes?project=other'), 403, 'forbidden');
    assertError(await create({ projectId: 'other' }), 403, 'forbidden');
  });

  it('serves routes under /api too', async () => {
    for (const path of ['/v2/sandboxes', '/v2/sandboxes/box', box.path]) {
      assert.deepEqual(await home.call('GET', `/api${path}`), await home.call('GET', path));
    }
  });

  it('has error shapes for what does not exist', async () => {
    const paths = ['/v2/sandboxes/nobody', '/v2/sandboxes/sessions/none', `${box.path}/cmd/none`];
    for (const path of [...paths, `${box.path}/cmd/..%2f..%2ftoken/logs`]) {
      assertError(await home.api('GET', path), 404, 'not_found');
    }
    assertError(await home.api('GET', '/v9/nothing'), 404, 'no_such_route', /GET \/v9\/nothing/);
    assertError(await home.api('PUT', '/v3/sandboxes'), 405, 'no_such_route');
    assertError(await create({ image: 'no/such' }), 400, 'image_pull_failed', /no\/such/);
  });

  const badBodies = [
    ['cut-off JSON', '{"name": ', /malformed JSON/],
    ['text after the JSON', '{} {}', /malformed JSON/],
    ['a repeated key', '{"name":"a","name":"b"}', /duplicate/],
    ['invalid UTF-8', Buffer.from('{"name":"\xff"}', 'latin1'), /malformed JSON/],
    ['a NUL', { env: { A: 'a\0b' } }, /NUL/],
    ['deep nesting', `{"env":${'['.repeat(1e6)}`, /levels deep/],
    ['an array', [], /must be a JSON object/],
    ['an unknown field', { timeuot: 1000 }, /unknown field "timeuot"/],
    ['an unknown inner field', { resources: { gpus: 1 } }, /resources.*"gpus"/],
    ['an unknown runtime', { runtime: 'node2' }, /runtime/],
    ['a wrong type', { persistent: 'yes' }, /persistent must be true or false/],
    ['a fraction', { timeout: 1000.5 }, /timeout must be an integer/],
    ['too many vCPUs', { resources: { vcpus: 1e9 } }, /vcpus must be an integer from/],
    ['memory that does not fit the vCPUs', { resources: { vcpus: 2, memory: 2048 } }, /2048 MB/],
    ['a path as name', { name: '../up' }, /name can have only/],
    ['a reserved name', { name: 'sessions' }, /"sessions"/],
    ['a taken name', { name: 'box' }, /already exists/],
    ['a variable that is no string', { env: { A: 1 } }, /env\.A must be a string/],
  ];
  for (const [what, body, message] of badBodies) {
    it(`refuses a create with ${what}`, async () => {
      const known = home.traces().files;
      assertError(await create(body), 400, 'bad_request', message);
      assert.deepEqual(home.traces().files, known);
    });
  }

  it('refuses oversized bodies, announced or chunked, and oversized headers', async () => {
    const body = { env: { A: 'x'.repeat(5 << 20) } };
    const chunked = { 'transfer-encoding': 'chunked' };
    assertError(await create(body), 413, 'payload_too_large');
    assertError(await create(body, { headers: chunked }), 413, 'payload_too_large');
    const headers = { filler: 'x'.repeat(64 << 10) };
    assertError(await create({}, { headers }), 431, 'headers_too_large');
  });

  it('answers what is not HTTP in the error shape', async () => {
    const socket = connect(new URL(home.url).port, '127.0.0.1').end('nonsense\r\n\r\n');
    const [head, body] = (await text(socket)).split('\r\n\r\n');
    assert.match(head, /^HTTP\/1\.1 400 /);
    assert.equal(JSON.parse(body).error.code, 'bad_request');
  });

  it('accepts chunked bodies and the private keys of the SDKs', async () => {
    const options = { headers: { 'transfer-encoding': 'chunked' } };
    const reply = await home.api(
      'POST',
      `${box.path}/cmd?__a=1`,
      { command: 'true', __b: 1 },
      options,
    );
    assert.equal(accepted(reply).command.name, 'true');
    await home.call('POST', `${box.path}/network-policy`, { mode: 'deny-all', __b: 1 });
  });

  it('quotes long non-ASCII input in a well-formed error', async () => {
    // One of the two is cut inside a character, wherever the cut is.
    for (const long of ['é'.repeat(400), `a${'é'.repeat(400)}`]) {
      const encoded = encodeURIComponent(long);
      const replies = await Promise.all([
        create({ [long]: 1 }),
        create({ image: long }),
        create({ projectId: long }),
        home.api('GET', `/v2/sandboxes/${encoded}`),
        home.api('GET', `/v2/sandboxes?${encoded}`),
        home.api('GET', `/v2/sandboxes/sessions/${encoded}`),
        home.api('POST', `${box.path}/cmd`, { command: long }),
        box.read(long),
      ]);
      for (const { status, bytes, text, body } of replies) {
        assert.ok(status >= 400 && status < 500 && isUtf8(bytes), text);
        assert.match(body.error.message, /éé/);
      }
    }
    assertError(await home.api('GET', '/v2/sandboxes/%ff'), 404, 'not_found');
    assertError(await home.api('GET', '/v2/sandboxes?namePrefix=%ff'), 400, 'bad_request');
  });

  it('refuses a bad command before any stream', async () => {
    const start = (body) => home.api('POST', `${box.path}/cmd`, { wait: true, ...body });
    assertError(await start({ command: 'no-such' }), 400, 'executable_not_found', /no-such/);
    assertError(await start({}), 400, 'bad_request', /command is required/);
    assertError(await start({ command: 'echo', args: [1] }), 400, 'bad_request', /args\[0\]/);
    assertError(await start({ command: 'true', cwd: '/no' }), 400, 'bad_request', /\/no /);
  });

  it('lets one of several racing creates have a name', async () => {
    const machines = home.machines().length;
    const replies = await times(6, () => create({ name: 'contested' }));
    const losers = replies.filter(({ status }) => status !== 200);
    assert.equal(losers.length, 5);
    for (const reply of losers) assertError(reply, 400, 'bad_request', /already exists/);
    assert.equal(home.machines().length, machines + 1);
  });

  it('answers repeated stops alike, and 410 to what follows', async () => {
    const ending = await home.create();
    const command = await ending.start(['sh', '-c', 'echo said; touch ready; exec sleep 600']);
    await ending.untilFile('ready');
    const [first, ...others] = [...(await times(3, () => ending.stop())), await ending.stop()];
    assert.deepEqual([first.session.status, first.session.stopReason], ['stopped', 'requested']);
    assert.equal(first.sandbox.currentSnapshotId, first.snapshot.id);
    for (const reply of others) assert.deepEqual(reply, first);

    const late = (verb, body) => home.api('POST', `${ending.path}/${verb}`, body);
    assertError(await late('cmd', { command: 'true' }), 410, 'sandbox_stopped');
    assertError(await late('extend-timeout', { duration: 1000 }), 410, 'sandbox_stopped');
    assert.deepEqual([await command.wait(), (await command.logs()).stdout], [143, 'said\n']);
  });

  it('merges racing resumes, which wait for a stop in progress', async () => {
    const racing = await home.create();
    const linger = `trap 'sleep 2; echo last >file; exit' TERM; touch ready; ${IDLE}`;
    await racing.start(['sh', '-c', linger]);
    await racing.untilFile('ready');
    const { path, session } = racing;
    const stopped = racing.stop();
    await until(
      'it stops',
      async () => (await home.call('GET', path)).session.status !== 'running',
    );

    const views = await times(6, () => racing.resume());
    assert.equal(new Set(views.map((view) => view.session.id)).size, 1);
    assert.equal(views.filter(({ resumed }) => resumed).length, 1);
    assert.notEqual(racing.session.id, session.id);
    assert.equal(racing.session.sourceSnapshotId, (await stopped).snapshot.id);
    assert.equal(await racing.sh('cat file'), 'last');
  });

  it('keeps the values of variables out of its files and replies', async () => {
    const [stored, passed] = [1, 2].map(() => randomBytes(16).toString('hex'));
    const secretive = await home.create({ name: 'secretive', env: { STORED: stored } });
    // The output is kept on the host, so it must not hold the values.
    const lengths = () => secretive.sh('echo ${#STORED} ${#PASSED}', { env: { PASSED: passed } });
    assert.equal(await lengths(), '32 32');
    const reply = JSON.stringify([await secretive.stop(), await secretive.resume()]);
    assert.equal(await lengths(), '32 32');

    assert.notDeepEqual(filesWith('secretive'), []);
    assert.deepEqual([...filesWith(stored), ...filesWith(passed)], []);
    assert.ok(!reply.includes(stored));
  });

  function filesWith(content) {
    const files = walk(home.state).filter(
      ({ path, entry }) => entry.isFile() && !/\.sqfs$/.test(path),
    );
    return files.map(({ path }) => path).filter((path) => readFileSync(path).includes(content));
  }
});
