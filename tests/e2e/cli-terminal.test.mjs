// What the CLI does on a terminal and for a shell: sessions, colour, progress and completions.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { describeHome, fixture, succeeded } from './harness.mjs';

const ESCAPE = '\x1b';
const see = (pattern) => ['see', pattern];
const type = (text) => ['type', text];

describeHome('sandlot on a terminal', {}, (home) => {
  async function onTerminal(args, steps = [], env = {}) {
    const argv = ['python3', fixture('on_terminal.py'), JSON.stringify(steps), home.binary];
    const options = { env: { TERM: 'xterm', NO_COLOR: '', ...env } };
    const result = JSON.parse(succeeded(await home.launch([...argv, ...args], options).done));
    assert.ok(result.restored, 'the terminal is left as it was found');
    return result;
  }
  before(() => home.create({ name: 'box' }));

  it('opens a shell before the command with run --connect', async () => {
    const { status, screen } = await onTerminal(
      ['run', '--connect', '--', 'sh', '-c', 'cat left; exit 4'],
      [see('[$] '), type('echo $((6*7)) > left; exit\r')],
    );
    assert.equal(status, 4);
    assert.match(screen, /42\r\n/);
  });

  it('connects a shell with its size, resizes, Ctrl-C and exit code', async () => {
    const { status } = await onTerminal(
      ['ssh', 'box', '-e', 'A=1', '-w', '/etc'],
      [
        see('[$] '),
        type('echo $A $PWD $(stty size)\r'),
        see('1 /etc 30 100'),
        // Before each prompt, readline reads the size and writes it back, which can undo a resize.
        see('[$] '),
        ['resize', [61, 17]],
        type('until [ "$(stty size)" = "17 61" ]; do :; done; sh -c "echo $((6*7)); exec cat"\r'),
        see('42\r'),
        type('\x03'),
        see('[$] '),
        type('exit 9\r'),
      ],
    );
    assert.equal(status, 9);
  });

  it('gives a command a terminal only if asked, and if it has one', async () => {
    const probe = ['--', 'sh', '-c', 'test -t 0 && echo on $(id -u) $A'];
    const asked = await onTerminal(['exec', '-it', '--sudo', '-e', 'A=1', 'box', ...probe]);
    assert.deepEqual([asked.status, asked.screen], [0, 'on 0 1\r\n']);
    assert.equal((await onTerminal(['exec', 'box', ...probe])).status, 1);
    assert.equal(succeeded(await home.cli(['connect', 'box'], { input: 'echo piped' })), 'piped');
    assert.equal((await onTerminal(['exec', '-i', 'box', '--', '/no/such'])).status, 127);
  });

  it('hangs up at a signal, and still removes what --rm made', async () => {
    const steps = [see('[$] '), ['signal', constants.signals.SIGTERM]];
    assert.equal((await onTerminal(['sh', '--rm'], steps)).status, 143);
    assert.deepEqual(await home.names(), ['box']);
  });

  it('extends the session under a terminal, unless told not to', async () => {
    const timeoutAfter = async (name, ...flags) => {
      const args = ['run', '-i', '--name', name, '--timeout', '9s', ...flags, '--', 'sleep', '0.2'];
      assert.equal((await onTerminal(args)).status, 0);
      const { session } = await home.get(name);
      await home.remove(name);
      return session.timeout;
    };
    assert.equal(await timeoutAfter('longer'), 309_000);
    assert.equal(await timeoutAfter('same', '--no-extend-timeout'), 9000);
  });

  it('reports a lost sandbox, and invents no exit code', async () => {
    const box = await home.create({ name: 'lost' });
    const running = onTerminal(['exec', '-i', 'lost', '--', 'sh', '-c', 'touch up; exec cat']);
    await box.untilFile('up');
    process.kill(box.processes().vmm, 'SIGKILL');
    const { status, screen } = await running;
    assert.equal(status, 125);
    assert.match(screen, /terminal closed/);
    await box.untilEnded();
    await box.remove();
  });

  it('colours a list unless NO_COLOR is set, and prints no escape of a tag', async () => {
    await home.call('PATCH', '/v2/sandboxes/box', { tags: { title: '\x9b2J' } });
    assert.ok((await onTerminal(['ls'])).screen.includes(`${ESCAPE}[32mrunning`));
    const { screen } = await onTerminal(['ls'], [], { NO_COLOR: '1' });
    assert.match(screen, /running.*title=\?+2J/);
    assert.ok(!screen.includes(ESCAPE));
  });

  it('shows the progress of a copy', async () => {
    writeFileSync(join(home.dir, 'data'), Buffer.alloc(1 << 20));
    for (const ends of [
      ['data', 'box:'],
      ['box:data', 'back'],
    ]) {
      const { screen } = await onTerminal(['cp', ...ends]);
      assert.match(screen, /\[#*-*\] +\d+%[^]*Copied 1 file, 1\.0 MiB/);
    }
    assert.equal((await onTerminal(['cp', '--silent', 'data', 'box:'])).screen, '');
  });

  it('asks for a token without showing it', async () => {
    const env = { SANDLOT_HOME: join(home.dir, 'laptop') };
    const login = (keys) => onTerminal(['login', home.url], [see('Token for'), type(keys)], env);
    const { status, screen } = await login(`${home.token}\r`);
    assert.equal(status, 0, screen);
    assert.ok(!screen.includes(home.token.slice(-20)));
    assert.equal((await login('\x03')).status, -constants.signals.SIGINT);
  });

  it('completes verbs, flags and names in bash', async () => {
    const cases = {
      co: 'connect config completion',
      'config t': 'timeout tags',
      'exec --w': '--workdir',
      'exec --sudo b': 'box',
      'rm other ""': 'box',
      'config vcpus ""': 'box',
      'exec box ls --': '',
      'run --copy ""': '',
    };
    for (const [line, expected] of Object.entries(cases)) {
      const script = `source <(sandlot completion bash); COMP_WORDS=(sandlot ${line})
        COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _sandlot; echo "\${COMPREPLY[*]}"`;
      assert.equal(succeeded(await home.shell(script)), expected, line);
    }
  });

  it('explains every verb, in its help and in the manual', async () => {
    const manual = succeeded(await home.cli(['man'])).replaceAll('\\-', '-');
    const explain = async (words) => {
      const help = succeeded(await home.cli([...words, '--help']));
      if (words.length > 0) assert.ok(manual.includes(help.match(/^Usage: (.*)/)[1]), help);
      for (const [, flag] of help.matchAll(/^ +(?:-., )?(--[\w-]+)/gm))
        assert.ok(flag === '--help' || manual.includes(flag), flag);
      let count = 1;
      for (const [, verb] of help.matchAll(/^ {2}([a-z][\w-]*) {2}/gm))
        count += await explain([...words, verb]);
      return count;
    };
    assert.ok((await explain([])) > 50);
  });
});
