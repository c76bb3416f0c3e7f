// The verbs that run commands and manage sandboxes.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { release } from 'node:os';
import { before, it } from 'node:test';
import {
  IDLE,
  IN_CONTAINERS,
  ISOLATION,
  assertRefused,
  describeHome,
  succeeded,
} from './harness.mjs';

const trapping = (signal) => [
  'sh',
  '-c',
  `trap 'echo caught; exit 7' ${signal}; echo ready; ${IDLE}`,
];

describeHome('sandlot run', {}, (home) => {
  const run = (argv, options) => home.cli(['run', '--', ...argv], options);

  it('prints 42', async () => {
    const { status, stdout, stderr } = await run(['python3', '-c', 'print(6*7)']);
    assert.deepEqual({ status, stdout, stderr }, { status: 0, stdout: '42\n', stderr: '' });
  });

  const kernel = IN_CONTAINERS ? "the host's kernel" : "a kernel that is not the host's";
  it(`runs on ${kernel}`, async () => {
    const script = 'uname -r; cat /proc/sys/kernel/random/boot_id';
    const [guest, ours] = [await run(['sh', '-c', script]), await home.shell(script)].map(
      (result) => succeeded(result).split('\n'),
    );
    assert.notEqual(guest[1], ours[1]);
    if (IN_CONTAINERS) return assert.equal(guest[0], ours[0]);
    assert.match(guest[0], /-cloud-amd64$/);
    // A host may well run the same Debian package.
    if (!release().endsWith('-cloud-amd64')) assert.notEqual(guest[0], ours[0]);
  });

  it('passes megabytes of binary data in and out', async () => {
    const input = randomBytes(6 << 20);
    const { status, bytes, stderr } = await run(['cat'], { input });
    assert.equal(status, 0, stderr);
    assert.equal(bytes.length, input.length);
    assert.ok(bytes.equals(input));
  });

  it('keeps stderr apart, and passes the exit code', async () => {
    const { status, stdout, stderr } = await run(['sh', '-c', 'echo out; echo err >&2; exit 3']);
    assert.deepEqual({ status, stdout, stderr }, { status: 3, stdout: 'out\n', stderr: 'err\n' });
  });

  it('leaves nothing of an unnamed sandbox, however its command ends', async () => {
    const empty = home.traces();
    assert.equal(succeeded(await run(['sh', '-c', 'echo kept >file; cat file'])), 'kept');
    assertRefused(await run(['no-such-program']), 127, /not found: no-such-program/);
    const { child, says, done } = home.spawn(['run', '--', 'sh', '-c', `echo ready; ${IDLE}`]);
    await says(/ready/);
    assert.notDeepEqual(home.traces(), empty);
    child.kill('SIGINT');
    assert.equal((await done).status, 130);

    assert.deepEqual(await home.names(), []);
    assert.deepEqual(home.traces(), empty);
  });

  it('keeps a named sandbox running, until --stop or --rm', async () => {
    const named = async (...args) => succeeded(await home.cli(['run', '--name', 'kept', ...args]));
    await named('--', 'sh', '-c', 'echo one >file');
    assert.equal((await home.get('kept')).sandbox.status, 'running');
    assert.equal(await named('--stop', '--', 'cat', 'file'), 'one');
    assert.equal((await home.get('kept')).sandbox.status, 'stopped');
    assert.equal(await named('--rm', '--', 'cat', 'file'), 'one');
    assert.deepEqual(await home.names(), []);
  });

  it('says so when the timeout ends the command', async () => {
    const result = await home.cli(['run', '--timeout', '3s', '--', 'sleep', '600']);
    assertRefused(result, 143, /reached its timeout of 3 s/);
  });
});

describeHome('sandlot exec', {}, (home) => {
  const exec = (args, options) => home.cli(['exec', 'box', ...args], options);
  before(async () => {
    succeeded(await home.cli(['create', '--name', 'box', '-e', 'A=box', '-e', 'B=box']));
  });

  it('passes arguments as they are', async () => {
    const args = ['two words', '', '$HOME', '*', '--sudo', '--', 'é😀', 'line\nbreak'];
    const { stdout } = await exec(['--', 'printf', '[%s]', ...args]);
    assert.equal(stdout, args.map((arg) => `[${arg}]`).join(''));
  });

  it('takes --env, --workdir and --sudo', async () => {
    const flags = ['-e', 'B=x=y', '-w', '/etc', '--sudo'];
    const result = await exec([...flags, '--', 'sh', '-c', 'echo $A $B $PWD $(id -u)']);
    assert.equal(succeeded(result), 'box x=y /etc 0');
  });

  it('passes exit codes, and 128 plus the signal for a death', async () => {
    const cases = { 'exit 1': 1, 'exit 127': 127, 'exit 255': 255, 'kill -SEGV $$': 139 };
    for (const [script, status] of Object.entries(cases)) {
      assert.equal((await exec(['--', 'sh', '-c', script])).status, status, script);
    }
  });

  for (const signal of ['INT', 'TERM', 'HUP']) {
    it(`passes SIG${signal} to the command`, async () => {
      const { child, says, done } = home.spawn(['exec', 'box', '--', ...trapping(signal)]);
      await says(/ready/);
      child.kill(`SIG${signal}`);
      const { status, stdout } = await done;
      assert.deepEqual({ status, stdout }, { status: 7, stdout: 'ready\ncaught\n' });
    });
  }

  it('streams both ways while the command runs', async () => {
    const { child, says, done } = home.spawn(['exec', 'box', '--', 'cat'], { stdin: 'pipe' });
    for (const word of ['first', 'second']) {
      child.stdin.write(`${word}\n`);
      await says(new RegExp(word));
    }
    child.stdin.end();
    assert.equal(succeeded(await done), 'first\nsecond');
  });

  it('ends when its reader goes away, as with `| head`', async () => {
    const result = await home.shell('sandlot exec box -- yes | head -n 2; echo ${PIPESTATUS[0]}');
    assert.equal(succeeded(result), 'y\ny\n141');
    assert.equal(result.stderr, '');
  });

  it('ends when the command leaves its input unread', async () => {
    assert.equal(succeeded(await home.shell('yes | sandlot exec box -- head -n 1')), 'y');
  });

  it('fails when its output cannot be written', async () => {
    const result = await home.shell('sandlot exec box -- echo lost >/dev/full');
    assertRefused(result, 125, /No space left/);
  });

  it('kills the command at --timeout', async () => {
    assert.equal((await exec(['--timeout', '1s', '--', 'sleep', '600'])).status, 137);
  });

  it('says why a command cannot start', async () => {
    assertRefused(await exec(['--', '/no/such']), 127, /not found: \/no\/such/);
    assertRefused(await exec(['--', '/etc/passwd']), 126, /Permission denied/);
    assertRefused(await exec(['-w', '/nowhere', '--', 'true']), 125, /\/nowhere/);
    assertRefused(
      await home.cli(['exec', 'nobody', '--', 'true']),
      125,
      /no sandbox named "nobody"/,
    );
  });
});

describeHome('sandlot create, ls, stop and rm', {}, (home) => {
  const listed = async (...flags) =>
    (await home.json('ls', ...flags)).map(({ name, status }) => `${name} ${status}`);

  it('take a sandbox through its life', async () => {
    const { name, status, persistent, vcpus, memory, timeout } = await home.json('create');
    assert.deepEqual(
      { status, persistent, vcpus, memory, timeout },
      { status: 'running', persistent: true, vcpus: 2, memory: 4096, timeout: 300_000 },
    );
    assert.deepEqual(await listed(), [`${name} running`]);
    const table = new RegExp(
      `^NAME +STATUS.* ISOLATION\n${name} +running +2 +4096 MB.* ${ISOLATION}$`,
    );
    assert.match(succeeded(await home.cli(['ls'])), table);
    succeeded(await home.cli(['exec', name, '--', 'sh', '-c', 'echo saved >file']));

    const [stopped] = await home.json('stop', name);
    assert.equal(stopped.status, 'stopped');
    assert.ok(stopped.currentSnapshotId);
    assert.deepEqual(await listed(), []);
    assert.deepEqual(await listed('--all'), [`${name} stopped`]);
    assert.deepEqual(home.machines(), []);

    assert.equal(succeeded(await home.cli(['exec', name, '--', 'cat', 'file'])), 'saved');
    assert.equal((await home.json('rm', name))[0].name, name);
    assert.deepEqual(await listed('--all'), []);
    assert.deepEqual(home.traces().files, []);
  });

  it('cannot resume a sandbox that is not persistent', async () => {
    const created = await home.cli(['create', '--name', 'brief', '--non-persistent']);
    assert.equal(succeeded(created), 'brief');
    succeeded(await home.cli(['stop', 'brief']));
    assertRefused(await home.cli(['exec', 'brief', '--', 'true']), 125, /no snapshot/);
    assertRefused(await home.cli(['create', '--name', 'brief']), 1, /already exists/);

    // A bad name does not keep the next one from its turn.
    assertRefused(await home.cli(['rm', 'nobody', 'brief']), 1, /no sandbox named "nobody"/);
    assert.deepEqual(await home.names(), []);
  });

  const mistakes = [
    [['frobnicate'], 2, /unknown verb "frobnicate"/],
    [['--frob'], 2, /unknown flag "--frob"/],
    [['run', '--frob', '--', 'true'], 2, /unknown flag --frob/],
    [['run'], 2, /needs -- COMMAND/],
    [['run', '--rm', '--stop', '--', 'true'], 2, /exclude each other/],
    [['run', '--timeout', '5', '--', 'true'], 2, /--timeout needs a number and a unit/],
    [['run', '-e', 'NOVALUE', '--', 'true'], 2, /KEY=VALUE/],
    [['exec', 'box'], 2, /needs NAME -- COMMAND/],
    [['create', '--name'], 2, /--name needs a value/],
    [['create', '--vcpus', 'many'], 2, /--vcpus needs a number, not "many"/],
    [['create', '--vcpus', '0'], 1, /vcpus must be an integer from 1/],
    [['create', '--name', '../up'], 1, /name can have only/],
    [['create', '--timeout', '48h'], 1, /max-timeout/],
    [['ls', 'extra'], 2, /unexpected argument "extra"/],
    [['ls', '--json=yes'], 2, /takes no value/],
    [['stop'], 2, /needs NAME/],
    [['stop', 'a\nb'], 1, /no sandbox named/],
  ];
  for (const [args, status, message] of mistakes) {
    it(`refuse ${JSON.stringify(args.join(' '))} in one line`, async () => {
      assertRefused(await home.cli(args), status, message);
      assert.deepEqual(home.machines(), []);
    });
  }
});
