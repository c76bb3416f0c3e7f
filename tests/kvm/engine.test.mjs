// One pass through all that depends on the engine, short enough for a KVM that is itself emulated.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { before, it } from 'node:test';
import { MIB, isAlive, killAndWait, until } from '../e2e/harness.mjs';
import { urlsOf, visit } from '../e2e/visitor.mjs';
import { inject } from '../e2e/world/checks.mjs';
import { startOrigin } from '../e2e/world/origins.mjs';
import { startSdk } from '../e2e/world/sdk.mjs';
import { describeWorld } from '../e2e/world/world.mjs';

const { SANDLOT_TEST_ENGINE: ENGINE, SANDLOT_TEST_OTHER_ENGINE: OTHER } = process.env;
const ON_FIRECRACKER = { skip: ENGINE !== 'firecracker' && 'only for Firecracker' };
const SECRET = 'Bearer only-for-the-origin';
const PORT = 3000;

const SERVE = `use IO::Socket; $| = 1;
  my $server = IO::Socket::INET->new(LocalAddr => '127.0.0.1:${PORT}', Listen => 1) or die;
  print "ready\\n";
  my $visitor = $server->accept;
  1 while <$visitor> ne "\\r\\n";
  print $visitor "HTTP/1.1 200 OK\\r\\nContent-Length: 6\\r\\n\\r\\ninside";`;
// Sends a request that the agent would answer with an error, and says what came of it.
const DIAL_VSOCK = `my ($cid, $port) = @ARGV;
  socket(my $link, 40, 1, 0) or die "socket: $!";
  connect($link, pack('SSLLL', 40, 0, $port, $cid, 0)) or print('refused') and exit;
  syswrite($link, pack('NN', 99 << 24, 0));
  vec(my $readable = '', fileno($link), 1) = 1;
  print select($readable, undef, undef, 3) && sysread($link, $_, 1) ? 'answered' : 'ignored';`;

describeWorld(`the ${ENGINE} engine`, {}, (world, home) => {
  let create, guest, origin;
  before(async () => {
    origin = await startOrigin(world, 'api.test');
    create = startSdk(world, home);
  });

  /** What no two sessions may share. The clock must be right from the first command on. */
  async function identify(box) {
    const asked = Date.now();
    const output = await box.sh(`date +%s%3N; cat /proc/sys/kernel/random/boot_id
      od -An -N16 -tx8 /dev/urandom`);
    const [clock, ...unique] = output.split('\n');
    const slack = Date.now() - box.session.createdAt;
    assert.ok(clock > asked - slack && clock < Date.now() + 1500, `${clock} is not about ${asked}`);
    return unique;
  }

  it('creates a sandbox, in KVM and without KVM of its own', async () => {
    guest = await create({ ports: [PORT] });
    assert.equal(guest.box.session.engine, ENGINE);
    const flags = (await guest.sh('grep -m1 ^flags /proc/cpuinfo')).split(/\s+/);
    assert.ok(flags.includes('hypervisor') && !flags.includes('svm') && !flags.includes('vmx'));
    const clocks = 'cat /sys/devices/system/clocksource/*/available_clocksource';
    assert.match(await guest.sh(`nproc; ${clocks}`), /^2\n.*kvm-clock/);
  });

  it('runs commands, with their output, exit codes and signals', async () => {
    const failed = await guest.run('echo "$WORD"; echo err >&2; exit 3', { env: { WORD: 'out' } });
    assert.deepEqual(failed, { status: 3, stdout: 'out\n', stderr: 'err\n' });
    assert.equal(await guest.sudo('id -u'), '0');
    const sleeper = await guest.box.start(['sleep', '600']);
    await sleeper.kill(15);
    assert.equal(await sleeper.wait(), 143);
  });

  it('moves files both ways, past every window', async () => {
    const content = randomBytes(3 * MIB);
    await guest.write('blob', content);
    const sum = createHash('md5').update(content).digest('hex');
    assert.equal(await guest.sh('md5sum <blob'), `${sum}  -`);
    assert.ok(content.equals(await guest.read('blob')));
  });

  it('brokers a request, and denies another', async () => {
    await guest.allow({ allow: { 'api.test': [inject({ Authorization: SECRET })] } });
    await guest.sh('curl -fsS https://api.test/from-the-guest');
    const { url, headers } = origin.requests.at(-1);
    assert.deepEqual([url, headers.authorization], ['/from-the-guest', SECRET]);
    const NO_SUCH_HOST = 6;
    assert.equal((await guest.run('curl -fsS https://other.test')).status, NO_SUCH_HOST);
  });

  it('publishes a port', async () => {
    await (await guest.box.start(['perl', '-e', SERVE])).untilSaid(/ready/);
    assert.equal((await visit((await urlsOf(guest.box))[PORT])).text, 'inside');
  });

  it("keeps the guest's programs from the agent and the host", ON_FIRECRACKER, async () => {
    const [LOCAL, HOST] = ['1', '2'];
    const dial = (...address) => guest.box.run(['perl', '-e', DIAL_VSOCK, ...address]);
    await guest.sudo('modprobe vsock_loopback');
    assert.equal((await dial(LOCAL, '1')).stdout, 'ignored');
    assert.equal((await dial(HOST, '1')).stdout, 'refused');
  });

  it('stops and resumes, with what was never synced, as a new machine', async () => {
    const first = await identify(guest.box);
    await guest.sh('echo unsynced >note');
    await guest.stop();
    await guest.resume();
    assert.equal(await guest.sh('cat note'), 'unsynced');
    assert.equal(new Set([...first, ...(await identify(guest.box))]).size, 4);
  });

  it('takes a live snapshot and forks it, while the source goes on', async () => {
    await guest.sh('echo before >note');
    await home.call('POST', `${guest.box.path}/snapshot`, { live: true });
    await guest.sh('echo after >note');
    const fork = await guest.fork();
    assert.equal(await fork.sh('cat note; echo forked >note'), 'before');
    await fork.box.remove();
    const fromDisk = 'sync; echo 1 >/proc/sys/vm/drop_caches; cat note';
    assert.equal(await guest.sudo(fromDisk), 'after');
  });

  it('mounts a drive for a writer, and for a reader after the writer crashed', async () => {
    const writer = await create({ persistent: false }, { drives: { '/data': 'shared' } });
    await writer.sh('echo stored >/data/note; sync /data/note /data');
    await killAndWait(writer.box.processes().vmm);
    await writer.box.untilEnded();
    const reader = await create({ persistent: false }, { frozen: { '/data': 'shared' } });
    assert.equal(await reader.sudo('cat /data/note; ! touch /data/new'), 'stored');
    await reader.box.remove();
  });

  const kill = (part) => (box) => killAndWait(box.processes()[part]);
  const sysrq = (key) => (box) =>
    home.api('POST', `${box.path}/cmd`, {
      command: 'sh',
      args: ['-c', `echo ${key} >/proc/sysrq-trigger`],
      sudo: true,
    });
  for (const [what, cause, reason, detail, options] of [
    ['a killed VMM', kill('vmm'), 'error', /VMM exited with code 137/, {}],
    ['a killed keeper', kill('keeper'), 'error', /keeper was lost/, {}],
    ['a killed disk server', kill('diskServer'), 'error', /disk server exited/, ON_FIRECRACKER],
    ['a panic', sysrq('c'), 'exited', /last words/, {}],
    ['a power-off', sysrq('o'), 'exited', /shut down.*Power down/s, {}],
  ]) {
    it(`ends the session after ${what}, and resumes with what was synced`, options, async () => {
      const { id, ...processes } = guest.box.processes();
      await guest.sh(`echo ${id} >note; sync`);
      await cause(guest.box);
      const { stopReason, stopDetail } = await guest.box.untilEnded();
      assert.equal(stopReason, reason, stopDetail);
      assert.match(stopDetail, detail);
      await until('all of it is gone', () => !Object.values(processes).some(isAlive));
      await guest.resume();
      assert.equal(await guest.sh('cat note'), id);
    });
  }

  it('goes on under the next daemon', async () => {
    await guest.sh('echo adopted >note');
    await home.killDaemon();
    await home.startDaemon();
    assert.equal(await guest.box.sh('cat note'), 'adopted');
  });

  it('creates and resumes from the pool', async () => {
    await home.restart({ 'pool-size': 1 });
    await home.untilPoolIsFull();
    const pooled = home.machines().map(({ id }) => id);
    const [fresh] = await Promise.all([home.create(), guest.box.resume()]);
    assert.deepEqual([fresh.session.id, guest.box.session.id].sort(), pooled.sort());
    assert.equal(await guest.box.sh('cat note'), 'adopted');
    assert.equal(new Set([...(await identify(fresh)), ...(await identify(guest.box))]).size, 4);
    await fresh.remove();
  });

  it('trades a snapshot with another engine', { skip: !OTHER && 'there is none' }, async () => {
    const { box } = guest;
    await box.sh(`echo ${ENGINE} >journey`);
    for (const engine of [OTHER, ENGINE]) {
      await home.restart({ engine, 'pool-size': 0 });
      await box.resume();
      assert.equal(box.session.engine, engine);
      await box.sh(`echo ${engine} >>journey`);
    }
    assert.equal(await box.sh('cat journey'), [ENGINE, OTHER, ENGINE].join('\n'));
  });
});
