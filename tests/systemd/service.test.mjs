// The package on real systemd. `make test-systemd` runs this in a machine that is thrown away. The
// cases follow one another, as an operator's days would.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { after, before, describe, it } from 'node:test';
import { childrenOf, isAlive, launch, succeeded, until } from '../e2e/host.mjs';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
// With an empty database, since the host's takes long to read under emulation.
const DPKG = 'dpkg --admindir=/var/tmp/dpkg --force-depends,confold';
const INSTALL = `${DPKG} --install '${ROOT}'/build/sandlot_*.deb`;
const SANDBOXES_CGROUP = '/system.slice/sandlot-sandboxes.service';
const AS_USER = 'setpriv --reuid=4242 --regid=4242 --clear-groups env HOME=/var/tmp/user';
// It saves a file only if its stop is orderly, and takes its time over that.
const WORKER = `trap 'sleep 3; echo saved >>farewells; exit' TERM; echo working
  while :; do sleep 1; done`;

assert.ok(existsSync('/run/hold_switches.py'), 'run this with `make test-systemd`');

let machine, init;

function attempt(script) {
  const enter = ['nsenter', `--target=${init}`, '--mount', '--pid', '--cgroup'];
  const env = { PATH: '/usr/sbin:/usr/bin:/sbin:/bin', HOME: '/root', WORKER };
  return launch([...enter, 'bash', '-euo', 'pipefail', '-c', script], { env }).done;
}

async function sh(script) {
  const result = await attempt(script);
  if (result.status !== 0) result.stderr += (await attempt('journalctl -n 40')).stdout;
  return succeeded(result);
}

async function boot() {
  machine = launch([join(ROOT, 'tests/systemd/boot.sh')], { timeout: 0 });
  init = await until('systemd runs', async () => {
    if (!isAlive(machine.child.pid)) assert.fail((await machine.done).stderr);
    const isInit = ({ argv }) => argv[0] === '/lib/systemd/systemd';
    return childrenOf(machine.child.pid).find(isInit)?.pid;
  });
  await until('systemd answers', async () => (await attempt('systemctl list-jobs')).status === 0);
}

async function powerOff() {
  await attempt('systemctl start --no-block --job-mode=replace-irreversibly poweroff.target');
  await until('systemd has ended', () => !isAlive(init));
  await machine.done;
}

const show = (property, unit = 'sandlot') => sh(`systemctl show -P ${property} ${unit}`);
const inGuest = (script) => sh(`sandlot exec work -- sh -c '${script}'`);
const sessions = async (name = 'work') =>
  JSON.parse(await sh(`sandlot sessions ls ${name} --all --json`));

/** The command lines of Sandlot's processes, each with its cgroup. */
async function processes() {
  const lines = await sh(`for dir in /proc/[0-9]*; do
    if mapfile -d '' argv <$dir/cmdline && read -r cgroup <$dir/cgroup; then
      [[ \${argv[0]:-} != *sandlot* ]] || echo "\${argv[1]:-} \${cgroup#0::}"
    fi 2>/dev/null; done`);
  return lines.split('\n').filter(Boolean);
}

async function startWorker() {
  await sh('sandlot exec work --detach -- sh -c "$WORKER"');
  await until('it works', async () => (await sh('sandlot logs work')) === 'working');
}

/** Asserts that another daemon serves the same session after `script`. */
async function assertOutlives(script) {
  const [daemon, [session]] = [await show('MainPID'), await sessions()];
  await sh(script);
  assert.equal(await inGuest('cat /dev/shm/mark'), 'in memory');
  assert.notEqual(await show('MainPID'), daemon);
  assert.deepEqual((await sessions()).map(({ id }) => id), [session.id]);
}

async function assertSaved(farewells) {
  const [{ status, stopReason }] = await sessions();
  assert.deepEqual([status, stopReason], ['stopped', 'requested']);
  assert.equal(await inGuest('wc -l <farewells'), `${farewells}`);
}

describe('the package, on systemd', () => {
  before(boot);
  after(() => machine.child.kill('SIGKILL'));

  it("starts the service, which root's verbs wait for and use", async () => {
    await sh(`mkdir -p /etc/sandlot /var/tmp/dpkg
      printf 'isolation = container\\npool-size = 1\\n' >/etc/sandlot/sandlot.conf`);
    await sh(INSTALL);
    assert.equal(await sh('sandlot run -- echo hello'), 'hello');
    assert.equal(await show('ActiveState'), 'active');
    assert.equal(await show('StatusText'), 'Listening on http://127.0.0.1:7263');
    const daemons = (await processes()).filter((line) => line.startsWith('serve'));
    assert.deepEqual(daemons, ['serve /system.slice/sandlot.service']);
  });

  it("keeps sandboxes in their own unit's cgroup", async () => {
    await sh('sandlot create --name work --timeout 2h --vcpus 1');
    await inGuest('echo in memory >/dev/shm/mark');
    await startWorker();
    const all = (await processes()).filter((line) => !line.startsWith('serve'));
    assert.ok(all.includes(`keeper ${SANDBOXES_CGROUP}/keepers`), `${all}`);
    for (const line of all) assert.ok(line.includes(` ${SANDBOXES_CGROUP}/`), line);
  });

  it('leaves them running over a restart', () => assertOutlives('systemctl restart sandlot'));

  it('leaves them running over a crash', () =>
    assertOutlives(`pid=$(systemctl show -P MainPID sandlot); kill -KILL $pid
      while [[ -e /proc/$pid ]]; do sleep 0.1; done`));

  it('leaves them running over an upgrade', () => assertOutlives(INSTALL));

  it('keeps its daemon over a reload', async () => {
    const daemon = await show('MainPID');
    await sh('systemctl reload sandlot');
    await until('it logs', async () => {
      assert.equal(await show('MainPID'), daemon);
      return /to reload/.test(await sh('journalctl -u sandlot'));
    });
  });

  it('limits an adopted sandbox, and one that starts later', async () => {
    await sh('sandlot create --name later --vcpus 1');
    for (const name of ['work', 'later']) {
      const [{ id }] = await sessions(name);
      const limits = await sh(`cd /sys/fs/cgroup${SANDBOXES_CGROUP}/sandlot-*/${id}
        cat memory.max cpu.max pids.max; head -1 cgroup.events`);
      assert.deepEqual(limits.split('\n'), [`${2 ** 31}`, '100000 100000', '2048', 'populated 1']);
    }
    await sh('sandlot rm later');
  });

  it('starts no daemon while the service is stopped', async () => {
    await assertOutlives(`systemctl stop sandlot
      (! sandlot ls 2>&1) | grep 'the service is stopped'
      (! sandlot serve 2>&1) | grep 'systemd serves /var/lib/sandlot'
      systemctl start --no-block sandlot`);
  });

  it('says so when the service cannot start', async () => {
    await assertOutlives(`echo 'colour = red' >/var/lib/sandlot/sandlot.conf
      systemctl restart sandlot && exit 1
      (! sandlot ls 2>&1) | grep 'the service failed'
      rm /var/lib/sandlot/sandlot.conf
      systemctl reset-failed sandlot; systemctl start sandlot`);
  });

  it('serves an ordinary user who has logged in', async () => {
    await sh(`install -d -o 4242 /var/tmp/user
      sandlot token create --project default --name user |
        ${AS_USER} sandlot login http://127.0.0.1:7263`);
    assert.equal(await sh(`${AS_USER} sandlot exec work -- cat /dev/shm/mark`), 'in memory');
  });

  it('stops and saves sandboxes at a shutdown, and comes back at boot', async () => {
    await powerOff();
    await boot();
    await assertSaved(1);
  });

  it('stops and saves them when it is removed, and keeps them when it is purged', async () => {
    await startWorker();
    await sh(`${DPKG} --remove sandlot`);
    assert.deepEqual(await processes(), []);
    assert.equal(await show('ActiveState', 'sandlot-sandboxes'), 'inactive');
    // There is no network to fill the cache again from.
    await sh(`cp /etc/sandlot/sandlot.conf /var/lib/sandlot
      mkdir /run/cache; mount --bind /var/cache/sandlot /run/cache; umount /var/cache/sandlot`);
    assert.match(await sh(`${DPKG} --purge sandlot`), /\/var\/lib\/sandlot is kept/);
    await sh(`mkdir /var/cache/sandlot; mount --bind /run/cache /var/cache/sandlot; ${INSTALL}`);
    await assertSaved(2);
  });
});
