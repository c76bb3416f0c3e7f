// The machine that commands find.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { before, it } from 'node:test';
import {
  IN_CONTAINERS,
  SLOW,
  describeHome,
  fixture,
  onlyMicroVms,
  succeeded,
  until,
} from './harness.mjs';

describeHome('a guest', {}, (home) => {
  let box;
  before(async () => {
    home.env.HOST_SECRET = 'only-for-the-host';
    await home.restart();
    box = await home.create({ name: 'my_box' });
  });

  it("has Vercel's user, home, locale and PATH", async () => {
    const facts = await box.sh('echo $(id -un) $USER $HOME $PWD $LANG $(stat -c %U ~)');
    assert.equal(facts, 'ubuntu ubuntu /vercel /vercel C.UTF-8 ubuntu');
    const path = await box.sh('echo $PATH');
    assert.match(path, /^\/vercel\/\.local\/bin:\/vercel\/\.global\/npm\/bin:[^:]*pnpm/);
    assert.match(path, /:\/vercel\/bin:.*\/usr\/local\/bin:/);
    assert.equal(await box.sh("bash -lc 'echo $PATH'"), path);
  });

  it('has sudo without a password, which keeps the environment', async () => {
    const result = await box.run(['sudo', '-n', 'sh', '-c', 'echo $(id -u) $KEPT $PATH'], {
      env: { KEPT: 'kept' },
    });
    assert.equal(succeeded(result), `0 kept ${await box.sh('echo $PATH')}`);
    assert.equal(result.stderr, '');
  });

  it('gives no sudo to users that are created', async () => {
    await box.sudo('useradd -m guest');
    assert.equal((await box.run(['useradd', '-m', 'guest'], { sudo: true })).status, 9);
    assert.equal(await box.sh('sudo -u guest id -un'), 'guest');
    const { status, stderr } = await box.run(['sudo', '-u', 'guest', 'sudo', '-n', 'true']);
    assert.equal(status, 1);
    assert.match(stderr, /password is required|not in the sudoers/);
  });

  it('has Python as `python`', async () => {
    assert.equal(await box.sh('python -c "import sys; print(sys.version_info[0])"'), '3');
  });

  it('has the programs that the SDKs call', async () => {
    const programs = `node npm python3 pip git curl ps ls find stat mkdir rm rmdir mv cp test chmod
      chown ln readlink realpath truncate mktemp sh id /bin/bash env base64 sudo useradd groupadd
      usermod gpasswd tar gzip`.split(/\s+/);
    const script = `for it in ${programs.join(' ')}; do type -P $it >/dev/null || echo $it; done`;
    assert.equal(await box.sh(script), '');
    const gnu = await box.sh("touch new; find new -printf '%f %y '; stat -L -c '%s %W' new");
    assert.match(gnu, /^new f 0 \d+$/);
    assert.match((await box.run(['ls', '/nowhere'])).stderr, /No such file or directory/);
  });

  // Both are slow under emulation, so they run side by side.
  it('lets pip and npm install programs without sudo', SLOW, async () => {
    const env = {
      MAKE_WHEEL: readFileSync(fixture('make-wheel.py'), 'utf8'),
      MANIFEST: JSON.stringify({ name: 'greet', version: '1.0.0', bin: { 'greet-js': 'greet' } }),
    };
    const pip = `python -c "$MAKE_WHEEL"
      pip install --no-index --disable-pip-version-check ./greet-*.whl >&2
      type -P greet-py; greet-py`;
    const npm = `mkdir package; echo "$MANIFEST" >package/package.json
      printf '#!/bin/sh\\necho from npm\\n' >package/greet; tar czf greet.tgz package
      npm i -g --offline --no-audit --no-fund --no-update-notifier ./greet.tgz >&2
      type -P greet-js; greet-js`;
    assert.deepEqual(await Promise.all([box.sh(pip, { env }), box.sh(npm, { env })]), [
      '/vercel/.local/bin/greet-py\nfrom pip',
      '/vercel/.global/npm/bin/greet-js\nfrom npm',
    ]);
  });

  it('loads kernel modules, on request and on demand', onlyMicroVms('modules'), async () => {
    const loaded = async () => (await box.sh('cut -d" " -f1 /proc/modules')).split('\n');
    const atFirst = await loaded();
    await box.sudo('modprobe tun; ip link add near type veth peer name far');
    const added = (await loaded()).filter((name) => !atFirst.includes(name));
    assert.deepEqual(added.sort(), ['tun', 'veth']);
  });

  it('has the file systems of a normal Linux machine', async () => {
    const types = await box.sh('stat -f -c %T /proc /sys /dev/pts /dev/shm /sys/fs/cgroup');
    // A container's /sys is made up, and its cgroups are laid out as the host's are.
    const onV2 = existsSync('/sys/fs/cgroup/cgroup.controllers');
    const [sys, cgroups] =
      IN_CONTAINERS ? ['tmpfs', onV2 ? 'cgroup2fs' : 'tmpfs'] : ['sysfs', 'cgroup2fs'];
    assert.deepEqual(types.split('\n'), ['proc', sys, 'devpts', 'tmpfs', cgroups]);
    assert.equal(await box.sh('stat -c %a /tmp /dev/shm'), '1777\n1777');
    assert.match(await box.sh('exec 3<>/dev/ptmx; ls /dev/pts'), /^0$/m);
    assert.equal(await box.sh('cat <(echo piped) >/dev/stdout'), 'piped');
  });

  it('has a host name that resolves', async () => {
    assert.equal(await box.sh('uname -n'), 'my-box');
    assert.match(await box.sh('getent ahosts $(uname -n)'), /^127\./);
  });

  // With AI_ADDRCONFIG, glibc refuses these unless there is an address besides 127.0.0.1.
  it('resolves its names for programs that ask for IPv4', async () => {
    assert.match(await box.sh('getent ahostsv4 $(uname -n)'), /^127\./);
    assert.match(await box.sh('getent ahostsv4 localhost'), /^127\.0\.0\.1/);
  });

  it('has an interface', async () => {
    assert.match(await box.sh('ip -o link show eth0'), /[<,]UP[,>]/);
  });

  it('has empty disk slots of both kinds', onlyMicroVms('block devices'), async () => {
    const slots = await box.sh('for it in /sys/block/vd*; do echo $(<$it/size) $(<$it/ro); done');
    const count = (line) => slots.split('\n').filter((slot) => slot === line).length;
    const sectors = 2 ** 44 / 512;
    assert.deepEqual([count(`${sectors} 0`), count(`${sectors} 1`)], [4, 4]);
  });

  it("sees none of the host's variables", async () => {
    assert.match(readFileSync(`/proc/${home.daemon()}/environ`, 'utf8'), /only-for-the-host/);
    const output = succeeded(await home.cli(['exec', box.name, '--', 'env']));
    const names = output.split('\n').map((line) => line.split('=')[0]);
    const own = ['HOME', 'LANG', 'LOGNAME', 'NPM_CONFIG_PREFIX', 'PATH', 'PNPM_HOME', 'USER'];
    const trust = `SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE AWS_CA_BUNDLE GIT_SSL_CAINFO
      PIP_CERT NPM_CONFIG_CAFILE NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO NODE_USE_SYSTEM_CA
      GRPC_DEFAULT_SSL_ROOTS_FILE_PATH`;
    assert.deepEqual(names.sort(), [...own, ...trust.split(/\s+/)].sort());
    assert.doesNotMatch(await box.sudo('cat /proc/1/environ /proc/cmdline'), /only-for|SANDLOT_/);
  });

  it('has the agent as PID 1, which reaps orphans', async () => {
    assert.match(await box.sh('cat /proc/1/comm'), /^sandlot-agent/);
    const pid = await box.sh('sleep 600 >/dev/null & echo $!');
    assert.equal(await box.sh(`ps -o ppid= ${pid}`), '1');
    await box.sh(`kill ${pid}`);
    // A zombie would keep its folder.
    const isGone = async () => (await box.run(['test', '-e', `/proc/${pid}`])).status === 1;
    await until('the orphan is reaped', isGone);
  });

  it('keeps changes to /tmp, the home and the system over several stops', async () => {
    const kept = await home.create();
    await kept.sudo('echo 1 | tee /tmp/log ~ubuntu/log /etc/log; rm /usr/bin/curl');
    await kept.stop();
    await kept.resume();
    await kept.sudo('echo 2 | tee -a /tmp/log ~ubuntu/log /etc/log');
    await kept.stop();
    await kept.resume();
    assert.equal(
      await kept.sh('echo $(cat /tmp/log ~/log /etc/log) $(type -P curl)'),
      '1 2 1 2 1 2',
    );
    assert.equal(await box.sh('test ! -e /tmp/log; type -P curl'), '/usr/bin/curl');
  });

  const bombs = [
    ['a command that forks until it cannot', 'while (defined(my $child = fork)) { $child or sleep }'],
    ['a fork bomb', '1 while defined fork'],
  ];
  for (const [what, forks] of bombs) {
    it(`survives ${what}`, SLOW, async () => {
      const victim = await home.create();
      const script = `${forks}; open my $mark, '>', '/dev/shm/full'; fork while 1`;
      const bomb = await victim.start(['perl', '-e', script]);
      await victim.untilFile('/dev/shm/full');
      assert.equal(await victim.sh('echo alive'), 'alive');
      await bomb.kill(9);
      assert.equal(await bomb.wait(), 137);
      const isCalm = async () => (await victim.run(['pidof', '-s', 'perl'])).status === 1;
      await until('the whole tree is gone', isCalm);
      await victim.remove();
    });
  }
});

describeHome("a guest's kernel", {}, (home) => {
  const ownKernel = onlyMicroVms('kernel of its own');
  const defences = async () => {
    const box = await home.create();
    const log = await box.sudo('dmesg');
    await box.remove();
    const modules = log.match(/LSM: initializing lsm=(\S+)/)[1].split(',');
    return {
      emulated: box.session.engine === 'qemu-emulated',
      found: {
        zeroes: /heap alloc:on/.test(log),
        apparmor: modules.includes('apparmor'),
        landlock: modules.includes('landlock'),
      },
    };
  };

  it('avoids CMPXCHG16B under emulation, where that can make it panic', ownKernel, async () => {
    const box = await home.create();
    const flags = (await box.sh('grep -m1 ^flags /proc/cpuinfo')).split(/\s+/);
    await box.remove();
    assert.ok(flags.includes('sse4_2'));
    if (box.session.engine === 'qemu-emulated') assert.ok(!flags.includes('cx16'));
  });

  it('gives up defences only under emulation, and only by default', ownKernel, async () => {
    const { emulated, found } = await defences();
    assert.deepEqual(found, { zeroes: !emulated, apparmor: !emulated, landlock: true });
    home.env.SANDLOT_GUEST_HARDENING = 'on';
    await home.restart();
    assert.deepEqual((await defences()).found, { zeroes: true, apparmor: true, landlock: true });
  });
});
