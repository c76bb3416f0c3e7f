// The CLI's verbs for snapshots, forks, drives and the store. review.test.mjs, which has a small
// image, runs export, import and image commit.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json as readJson } from 'node:stream/consumers';
import { before, describe, it } from 'node:test';
import { assertRefused, describeHome, fixture, ownHome, succeeded, until } from './harness.mjs';

/** Words with spaces between them, and a script for `sh` last. */
const words = (line, script) => [...line.split(' '), ...(script ? ['--', 'sh', '-c', script] : [])];

describeHome('storage verbs', {}, (home) => {
  const attempt = (line, script) => home.cli(words(line, script));
  const cli = async (line, script) => succeeded(await attempt(line, script));
  const json = async (line) => JSON.parse(await cli(`${line} --json`));
  const ids = async (flags = '') => (await json(`snapshots ls${flags}`)).map(({ id }) => id);
  let first, second;
  before(() => cli('run --name work --timeout 1h -e KEPT=yes', 'echo one >note'));

  it('takes snapshots, live or with a stop', async () => {
    first = await cli('snapshot work --live');
    assert.equal((await home.get('work')).sandbox.status, 'running');
    await cli('exec work', 'echo two >note');
    const taken = await json('snapshot work --stop --expiration 2d');
    second = taken.id;
    assert.equal(Math.round((taken.expiresAt - taken.createdAt) / 3.6e6), 48);
    assertRefused(await attempt('snapshot work'), 1, RegExp(`not running; .* in ${second}`));
    assert.deepEqual(await ids(' --name work'), [second, first]);
    assert.match(await cli(`snapshots get ${second}`), RegExp(`^parent +${first}$`, 'm'));
  });

  it('rolls back, and draws the branch that this makes', async () => {
    await cli('exec work', 'echo three >note');
    assertRefused(await attempt(`snapshots rollback work ${first}`), 1, /is running; --stop/);
    await cli(`snapshots rollback work ${first} --stop`);
    const [undo] = await ids();
    assert.equal(await cli('exec work', 'cat note; echo four >note'), 'one');
    const branch = await cli('snapshot work --live');
    const tree = (await cli('snapshots tree work')).replace(/ +\d{4}-\S+ \S+/g, '');
    assert.equal(tree, `* ${branch}  (current)\n| | o ${undo}\n| o ${second}\n* ${first}`);
  });

  it('forks the last snapshot, or the files as they are', async () => {
    await cli('exec work', 'echo five >note');
    const plain = await attempt('fork work --name plain');
    assert.equal(plain.stdout, 'plain\n');
    assert.match(plain.stderr, /work is running, and the fork has the files of its last snapshot/);
    assert.equal(await cli('exec plain', 'cat note'), 'four');
    const live = await json('fork work --live -e NEW=1 -t a=b');
    assert.deepEqual(live.tags, { a: 'b' });
    assert.equal(await cli(`exec ${live.name}`, 'echo $NEW $(cat note)'), '1 five');
    await cli(`rm plain ${live.name}`);
  });

  it('manages drives', async () => {
    assert.equal((await json('drives get-or-create cache --max-size 64M')).maxSizeBytes, 2 ** 26);
    await cli('run --mount cache:/cache', 'echo kept >/cache/file');
    await cli('drives fork cache copy');
    assert.match(await cli('drives ls --name-prefix co'), /^NAME .*\ncopy +iad1 +64.0 MiB /);
    assert.match(await cli('df'), /^default +drive +copy /m);
    const removal = await attempt('drives delete missing cache');
    assert.equal(removal.status, 1);
    assertRefused(await attempt('drives get cache'), 1, /cache/);
    assert.equal(await cli('run --mount copy:/c:snapshot', 'cat /c/file'), 'kept');
  });

  it('says why a command did not run or end, and which file it cannot copy', async () => {
    assertRefused(await attempt('exec work -- ./note'), 126, /cannot execute .\/note/);
    assertRefused(await attempt('exec work --timeout 1s -- sleep 99'), 137, /--timeout of 1s/);
    assert.equal((await attempt('exec work --timeout 1h', 'kill -9 $$')).stderr, '');
    await cli('exec work', 'mkdir out; touch out/a out/closed; chmod 0 out/closed');
    assertRefused(await attempt('cp work:out .'), 1, /\/out\/closed: Permission denied/);
    assert.equal(fs.existsSync(join(home.dir, 'out')), false);
  });

  it('deletes snapshots with their sandbox, unless told not to', async () => {
    const kept = await cli('create --name brief').then(() => cli('snapshot brief'));
    await cli('rm brief --keep-snapshots');
    await cli('rm work');
    assert.deepEqual(await ids(), [kept]);
    assert.ok((await ids(' --all')).includes(first));
    assert.match(await cli('df'), /^default +snapshots +\(of no sandbox\) +[\d.]+ [KM]iB .* 1$/m);
  });

  it('collects garbage, and fails on damage', async () => {
    const layers = join(home.state, 'layers');
    assert.match(await cli('fsck'), /^layers: \d+, images: 1, faults: 0$/);
    assert.equal(typeof (await json('gc')).freedBytes, 'number');
    const [id] = await ids();
    for (const name of fs.readdirSync(layers)) fs.truncateSync(join(layers, name), 512);
    const check = await attempt('fsck');
    assert.equal(check.status, 1);
    assert.match(check.stdout, RegExp(`^layer .*\n  affects snapshots: ${id}$`, 'm'));
    await cli(`snapshots rm ${id}`);
    await cli('drives rm copy');
    await cli('fsck');
  });
});

describe('against a server that is slow, or breaks off', () => {
  /** A home that is logged in to `serve`. */
  async function servedBy(t, serve) {
    const server = createServer(serve);
    await new Promise((done) => server.listen(0, '127.0.0.1', done));
    t.after(() => server.close().closeAllConnections());
    const home = await ownHome(t);
    const login = join(home.state, 'login.json');
    const url = `http://127.0.0.1:${server.address().port}`;
    fs.writeFileSync(login, JSON.stringify({ url, token: 'token' }));
    return home;
  }

  const send = (response, status, ...lines) =>
    response.writeHead(status).end(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));

  it('keeps the old file when an export is cut or interrupted', async (t) => {
    const home = await servedBy(t, (request, response) =>
      response.write('part', () => request.url.includes('snap_cut') && response.destroy()),
    );
    const folder = join(home.dir, 'exports');
    fs.mkdirSync(folder);
    fs.writeFileSync(join(folder, 'file'), 'old');
    assertRefused(await home.cli(words('export snap_cut exports/file')), 1, /broke off/);

    const slow = home.spawn(words('export snap_slow exports/file'));
    await until('it has a draft', () => fs.readdirSync(folder).length === 2);
    slow.child.kill('SIGINT');
    assert.equal((await slow.done).status, 130);
    assert.deepEqual(fs.readdirSync(folder), ['file']);
    assert.equal(fs.readFileSync(join(folder, 'file'), 'utf8'), 'old');
  });

  it('waits for an image, with printable progress', async (t) => {
    let pulled = false;
    const home = await servedBy(t, (request, response) => {
      if (request.url.endsWith('/images/pull')) {
        pulled = true;
        const progress = { stage: 'down\x1bloading', doneBytes: 1024, totalBytes: 4096 };
        send(response, 200, { progress }, { image: {} });
      } else if (pulled) send(response, 200, { sandbox: { name: 'made' } });
      else send(response, 400, { error: { code: 'image_not_ready', message: 'not yet' } });
    });
    const { status, stdout, stderr } = await home.cli(words('create --image registry.test/slow'));
    assert.deepEqual([status, stdout], [0, 'made\n']);
    assert.equal(stderr, 'sandlot: waiting: not yet\nsandlot: down?loading: 1.0 KiB of 4.0 KiB\n');
  });

  it('draws a bar on a terminal while the create is still unanswered', async (t) => {
    let create;
    const home = await servedBy(t, (request, response) => {
      if (!request.url.endsWith('/images/pull')) return void (create = response);
      const progress = { stage: 'downloading', doneBytes: 1, totalBytes: 2 };
      send(response, 200, { progress }, { image: {} });
      send(create, 200, { sandbox: { name: 'made' } });
    });
    const argv = ['python3', fixture('on_terminal.py'), '[]', home.binary];
    const line = words('create --image registry.test/slow');
    const result = await home.launch([...argv, ...line], { env: { TERM: 'xterm' } }).done;
    assert.match(JSON.parse(succeeded(result)).screen, /downloading +\[#+-+\] +50%[^]*made/);
  });

  it("pulls with Docker's login for that registry alone, and tells a late failure", async (t) => {
    const sent = [];
    const home = await servedBy(t, async (request, response) => {
      if (request.method === 'GET') return send(response, 200, { registry: 'registry.test' });
      sent.push((await readJson(request)).credentials);
      const error = { code: 'internal', message: 'nothing has changed' };
      send(response, 200, /update/.test(request.url) ? { error } : { image: { image: 'a@b' } });
    });
    const auths = { 'registry.test': { auth: btoa('me:secret') } };
    fs.mkdirSync(home.env.DOCKER_CONFIG, { recursive: true });
    fs.writeFileSync(join(home.env.DOCKER_CONFIG, 'config.json'), JSON.stringify({ auths }));
    for (const name of ['app', 'other.test/app'])
      assert.equal(succeeded(await home.cli(['image', 'pull', name])), 'a@b');
    assert.deepEqual(sent, [{ username: 'me', password: 'secret' }, null]);
    assertRefused(await home.cli(words('image update')), 1, /nothing has changed/);
  });
});
