// Vercel's `sandbox` CLI, unmodified.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it as test } from 'node:test';
import { NODE20, PYTHON, ROOT } from '../clients/harness.mjs';
import { here, launchClient } from './clients/run.mjs';
import { describeHome, needs, succeeded } from './harness.mjs';

const CLI = [NODE20, join(ROOT, 'node_modules/sandbox/bin/sandbox.mjs')];
const it = (name, run) => test(name, needs(NODE20), run);

describeHome('the sandbox CLI', {}, (home) => {
  /** `words` is split at spaces, and `args` follow as they are. */
  const cli = (words, ...args) => launchClient(home, [...CLI, ...words.split(' '), ...args]).done;
  const output = async (...args) => succeeded(await cli(...args));
  const onTerminal = (words) =>
    launchClient(home, [PYTHON, here('on_pty.py'), ...CLI, ...words.split(' ')], { stdin: 'pipe' });

  it('create makes a sandbox with its flags', async () => {
    assert.equal(await output('create --name work --timeout 20m -e KEPT=yes --tag a=b'), 'work');
    const { status, timeout, tags } = (await home.get('work')).sandbox;
    assert.deepEqual([status, timeout, tags], ['running', 1_200_000, { a: 'b' }]);
  });

  it('exec has env, a folder, sudo, both streams and the exit code', async () => {
    const script = 'echo $KEPT $A $PWD $(id -un); echo é$A >&2; exit 3';
    const result = await cli('exec --sudo -e A=1 -w /etc work -- sh -c', script);
    assert.deepEqual([result.status, result.stdout], [3, 'yes 1 /etc root\n']);
    assert.match(result.stderr, /^é1$/m);
  });

  it('exec keeps long non-ASCII output whole, and kills at its timeout', async () => {
    const text = await output('exec work -- sh -c', 'yes 日本語 | head -n 30000');
    assert.ok(`${text}\n` === '日本語\n'.repeat(30000), 'the text was damaged');
    assert.equal((await cli('exec --timeout 1s work -- sleep 600')).status, 137);
  });

  it('cp copies in and out', async () => {
    const bytes = randomBytes(1_000_000);
    writeFileSync(join(home.dir, 'sent'), bytes);
    await output('cp sent work:/tmp/new/file');
    await output('cp work:/tmp/new/file received');
    assert.ok(readFileSync(join(home.dir, 'received')).equals(bytes));
    assert.match((await cli('cp work:missing received')).stderr, /File not found/);
  });

  it('run removes or stops its sandbox', async () => {
    assert.match(await output('run --rm -- echo hello'), /hello$/);
    assert.deepEqual(await home.names(), ['work']);
    assert.equal((await cli('run --stop --name kept -- sh -c', 'exit 4')).status, 4);
    assert.equal((await home.get('kept')).sandbox.status, 'stopped');
  });

  it('ls filters and pages', async () => {
    const names = (table) => table.match(/^(work|kept)\b/gm);
    assert.deepEqual(names(await output('ls --all --tag a=b')), ['work']);
    const page = 'ls --all --sort-by name --sort-order asc --limit 1';
    const first = await output(page);
    assert.deepEqual(names(first), ['kept']);
    const [, cursor] = first.match(/--cursor (\S+)/);
    assert.deepEqual(names(await output(page, `--cursor=${cursor}`)), ['work']);
  });

  it('config changes and shows settings', async () => {
    await output('config vcpus kept 1');
    await output('config tags kept --tag c=d');
    await output('config network-policy kept --network-policy deny-all');
    const shown = await output('config list kept');
    for (const row of [/vCPUs +1\b/, /Tags +c.d/, /Network policy +deny-all/]) {
      assert.match(shown, row);
    }
  });

  it('connect gives a shell with resize, Ctrl-C and the exit code', async () => {
    const { child, says, done } = onTerminal('connect -e PS1=ready> work');
    await says(/ready>/);
    child.stdin.write('echo $(stty size) $(tty) $KEPT\r');
    await says(/24 80 \/dev\/pts\/\d+ yes/);
    child.kill('SIGUSR1');
    const resized = 'until stty size | grep 132; do sleep 0.1; done';
    child.stdin.write(`sh -c '${resized}; exec sleep 600'\r`);
    await says(/43 132/);
    child.stdin.write('\x03');
    await says(/43 132[^]*ready>/);
    child.stdin.write('exit $(($? - 100))\r');
    assert.equal((await done).status, 30);
  });

  it('exec --interactive --sudo runs a program on a terminal', async () => {
    const result = await onTerminal('exec --interactive --sudo work -- id').done;
    assert.match(succeeded(result), /uid=0\(root\)/);
  });

  it('stop keeps the files, exec resumes, and sessions lists both', async () => {
    const stopped = await cli('stop work');
    assert.match(stopped.stderr, /Sandbox stopped[^]*active cpu[^]*snapshot: /);
    assert.equal(await output('exec work -- stat -c %s /tmp/new/file'), '1000000');
    const sessions = await output('sessions list --all work');
    assert.deepEqual(sessions.match(/\b(running|stopped)\b/g), ['running', 'stopped']);
  });

  it('rm deletes running and stopped sandboxes', async () => {
    await output('rm --delete-orphan-snapshots work kept');
    assert.deepEqual(await home.names(), []);
  });
});
