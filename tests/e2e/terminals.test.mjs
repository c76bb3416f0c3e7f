// The WebSocket PTY and its tickets.
import assert from 'node:assert/strict';
import { before, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { IDLE, MIB, OWN, SLOW, assertError, describeHome, killAndWait } from './harness.mjs';
import { connectTerminal, openTerminal, ticketFor } from './wire.mjs';

const WAITING = ['sh', '-c', 'echo ready; exec sleep 600'];

describeHome('a terminal', {}, (home) => {
  let box;
  const run = async (argv, options) => (await openTerminal(box, argv, options)).done;
  before(async () => {
    box = await home.create({ env: { STORED: 'stored' } });
  });

  it('has the size, variables and folder asked for, and gives the exit code', async () => {
    const script = 'stty size; echo $STORED $GIVEN $TERM $PWD >/dev/tty; exit 42';
    const options = { cols: 132, rows: 43, env: ['GIVEN=a=b'], cwd: '/etc' };
    assert.deepEqual(await run(['sh', '-c', script], options), {
      status: 42,
      closeCode: 1000,
      output: '43 132\r\nstored a=b xterm-256color /etc\r\n',
    });
    assert.equal((await run(['stty', 'size'])).output, '24 80\r\n');
  });

  it('signals a resize', async () => {
    const script = `trap 'stty size; exit' WINCH; echo ready; ${IDLE}`;
    const terminal = await openTerminal(box, ['sh', '-c', script]);
    await terminal.says(/ready/);
    terminal.control({ type: 'resize', cols: 100, rows: 50 });
    assert.equal((await terminal.done).output, 'ready\r\n50 100\r\n');
  });

  it("passes Ctrl-C to a shell's job, and the shell goes on", async () => {
    const terminal = await openTerminal(box, ['bash', '--norc']);
    terminal.type(`sh -c 'echo job $((6 * 7)); exec sleep 600'\r`);
    await terminal.says(/job 42/);
    terminal.type('\x03');
    await terminal.says(/\^C[^]*\$ $/);
    terminal.type('exit $?\r');
    assert.equal((await terminal.done).status, 130);
  });

  it('delivers all of a large output before the exit code, to a reader that pauses', async () => {
    const count = 150_000;
    const terminal = await openTerminal(box, ['seq', `${count}`]);
    terminal.socket.pause();
    await sleep(500);
    terminal.socket.resume();
    const { status, output } = await terminal.done;
    assert.equal(status, 0);
    const expected = Array.from({ length: count }, (_, i) => `${i + 1}\r\n`).join('');
    assert.ok(output === expected, `${output.length} of ${expected.length} characters`);
  });

  it('is hung up on at a stop, since a shell ignores SIGTERM', async () => {
    const stopping = await home.create();
    const terminal = await openTerminal(stopping, ['bash']);
    await terminal.says(/[$] /);
    await stopping.stop();
    assert.equal((await terminal.done).status, 129);
  });

  it('takes a message of 1 MiB, and closes on a larger one', async () => {
    const script = `stty raw -echo; echo ready; head -c ${MIB} | wc -c; sleep 600`;
    const terminal = await openTerminal(box, ['sh', '-c', script]);
    await terminal.says(/ready/);
    terminal.type('x'.repeat(MIB));
    await terminal.says(new RegExp(`${MIB}`));
    terminal.type('x'.repeat(MIB + 1));
    const { status, closeCode } = await terminal.done;
    assert.deepEqual([status, closeCode], [undefined, 1009]);
  });

  it('says why a command cannot start, and exits as a shell would', async () => {
    const missing = await run(['no-such']);
    assert.equal(missing.status, 127);
    assert.match(missing.output, /no-such/);
    const misplaced = await run(['true'], { cwd: '/nowhere' });
    assert.equal(misplaced.status, 126);
    assert.match(misplaced.output, /\/nowhere/);
  });

  it('closes on a bad start message', async () => {
    const starts = [
      [{ type: 'resize', cols: 1, rows: 1 }, /type "start"/],
      [{ type: 'start' }, /command is required/],
      [{ type: 'start', command: 'true', env: ['bare'] }, /NAME=value/],
      [{ type: 'start', command: 'true', colour: 1 }, /unknown field "colour"/],
    ];
    for (const [start, message] of starts) {
      const terminal = await openTerminal(box);
      terminal.control(start);
      const { status, closeCode, output } = await terminal.done;
      assert.deepEqual([status, closeCode], [undefined, 1008]);
      assert.match(output, message);
    }
  });

  it('is hung up when its client goes', async () => {
    for (const how of ['close', 'terminate']) {
      const script = `trap 'echo hung up >draft; mv draft ${how}; exit' HUP; echo ready; ${IDLE}`;
      const terminal = await openTerminal(box, ['sh', '-c', script]);
      await terminal.says(/ready/);
      terminal.socket[how]();
      await box.untilFile(how);
      assert.equal((await box.read(how)).text, 'hung up\n');
    }
  });

  it('is hung up when the daemon dies', async () => {
    const script = `trap 'touch orphaned; exit' HUP; echo ready; ${IDLE}`;
    const terminal = await openTerminal(box, ['sh', '-c', script]);
    await terminal.says(/ready/);
    await home.killDaemon();
    assert.equal((await terminal.done).status, undefined);
    await home.startDaemon();
    await box.untilFile('orphaned');
  });

  it("needs its own session's ticket, unchanged", async () => {
    const other = await home.create();
    const [ticket, foreign] = [await ticketFor(box), await ticketFor(other)];
    assert.equal(ticket.url, `${home.url.replace('http', 'ws')}${OWN}/terminals/${box.session.id}`);
    const { token } = ticket;
    const changed = (at) =>
      token.slice(0, at) + (token[at] === 'A' ? 'B' : 'A') + token.slice(at + 1);
    const tampered = [0, token.length >> 1, token.length - 2].map(changed);
    for (const bad of ['', token.slice(0, -4), ...tampered, foreign.token, home.token]) {
      assertError(await connectTerminal({ ...ticket, token: bad }), 401, 'forbidden');
    }
    assertError(await home.as(token).api('GET', box.path), 401, 'forbidden');

    await other.stop();
    assertError(await connectTerminal(foreign), 410, 'sandbox_stopped');
    assertError(await home.api('POST', `${other.path}/interactive`), 410, 'sandbox_stopped');
    await other.resume();
    const stale = { ...(await ticketFor(other)), token: foreign.token };
    assertError(await connectTerminal(stale), 401, 'forbidden');
  });

  it('refuses a ticket after a minute', SLOW, async () => {
    const ticket = await ticketFor(box);
    await sleep(61_000);
    assertError(await connectTerminal(ticket), 401, 'forbidden', /expired/);
  });

  it('ends when its token is revoked, whose tickets are then refused', async () => {
    const holder = await home.issue({});
    const held = await holder.get(box.name);
    const ticket = await ticketFor(held);
    const terminal = await openTerminal(held, WAITING);
    await terminal.says(/ready/);
    await home.admin.call('DELETE', `${OWN}/tokens/${holder.grant.id}`);
    assertError(await connectTerminal(ticket), 401, 'forbidden', /revoked/);
    const { status, closeCode, output } = await terminal.done;
    assert.deepEqual([status, closeCode], [undefined, 1008]);
    assert.match(output, /revoked/);
  });

  it('gives no exit code if the guest is lost', async () => {
    const terminal = await openTerminal(box, WAITING);
    await terminal.says(/ready/);
    await killAndWait(box.processes().vmm);
    const { status, closeCode } = await terminal.done;
    assert.deepEqual([status, closeCode], [undefined, 1011]);
  });
});
