// What root in a container cannot see or do. No attempt would change the host if it got through.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { before, it } from 'node:test';
import { isAlive, launch, readFields, succeeded, until } from '../harness.mjs';
import { describeContainers, python } from './containers.mjs';

const RANGE = 65_536;

// Defines outcome(), which gives `ok` or the name of errno.
const OUTCOME = `import ctypes, errno, fcntl, json, os, socket, stat, struct, sys, termios
libc = ctypes.CDLL(None, use_errno=True)
def call(*numbers):
    if libc.syscall(*map(ctypes.c_long, numbers)) < 0:
        raise OSError(ctypes.get_errno(), '')
def connect(family, address):
    socket.socket(family).connect(address)
def outcome(attempt):
    try:
        attempt()
        return 'ok'
    except OSError as error:
        return errno.errorcode[error.errno]
`;

const trying = (attempts) =>
  `${OUTCOME}print(json.dumps([${attempts.map((one) => `outcome(lambda: ${one})`)}]))`;

/** `expected` maps Python expressions to what comes of each for guest root. */
async function assertOutcomes(box, expected) {
  const attempts = Object.keys(expected);
  const found = JSON.parse(await python(box, trying(attempts)));
  assert.deepEqual(Object.fromEntries(attempts.map((one, i) => [one, found[i]])), expected);
}

const allGive = (outcome, attempts) => Object.fromEntries(attempts.map((one) => [one, outcome]));
const toWrite = (path) => `os.open('${path}', os.O_WRONLY)`;
const agentOf = (box) => box.processes().vmm;

describeContainers('root in a container', {}, (home) => {
  let box, neighbour;
  before(async () => {
    box = await home.create();
    neighbour = await home.create();
  });

  it('shares no namespace with the host or a neighbour', async () => {
    for (const kind of ['user', 'pid', 'mnt', 'net', 'ipc', 'uts', 'cgroup']) {
      const link = `/proc/self/ns/${kind}`;
      const inside = await Promise.all([box, neighbour].map((one) => one.sudo(`readlink ${link}`)));
      assert.equal(new Set([fs.readlinkSync(link), ...inside]).size, 3, kind);
    }
    assert.notEqual(await box.sh('hostname'), hostname());
    assert.doesNotMatch(await box.sh('cat /proc/self/cgroup'), /sandlot/);
  });

  it('has 65,536 ids of its own, and is nobody special on the host', async () => {
    const firsts = [];
    for (const one of [box, neighbour]) {
      const agent = agentOf(one);
      const [users, groups] = ['uid_map', 'gid_map'].map((name) =>
        fs.readFileSync(`/proc/${agent}/${name}`, 'utf8').trim().split(/\s+/).map(Number),
      );
      const first = users[1];
      assert.deepEqual([users, groups], Array(2).fill([0, first, RANGE]));
      const { Uid, Gid, Groups } = readFields(`/proc/${agent}/status`);
      assert.deepEqual([...new Set(`${Uid} ${Gid} ${Groups}`.trim().split(/\s+/))], [`${first}`]);
      assert.equal(await one.sudo('id -u'), '0');
      firsts.push(first);
    }
    const [lower, higher] = firsts.sort((a, b) => a - b);
    assert.ok(lower >= RANGE && higher >= lower + RANGE, `${firsts}`);
    await box.sudo('touch /tmp/owned');
    await assertOutcomes(box, {
      [`os.chown('/tmp/owned', ${RANGE - 1}, ${RANGE - 1})`]: 'ok',
      [`os.chown('/tmp/owned', ${RANGE}, 0)`]: 'EINVAL',
    });
  });

  it('sees no process of the host or a neighbour', async (t) => {
    const standIn = launch(['sleep', '7001']);
    t.after(() => standIn.child.kill());
    await neighbour.start(['sleep', '7002']);
    await box.start(['sleep', '7003']);
    const sleepers = async (one) => {
      const all = await one.sudo(`cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' || true`);
      return all.match(/sleep 700\d/g);
    };
    assert.deepEqual(await until('it sleeps', () => sleepers(neighbour)), ['sleep 7002']);
    assert.deepEqual(await until('it sleeps', () => sleepers(box)), ['sleep 7003']);
    assert.ok(isAlive(standIn.child.pid));
  });

  it('sees no file of the host or a neighbour', async () => {
    const name = `stand-in-${randomUUID()}`;
    const onHost = join(home.dir, name);
    fs.writeFileSync(onHost, '', { mode: 0o644 });
    const shared = ['/tmp', '/run', '/dev/shm', '/dev/mqueue'].map((dir) => `${dir}/${name}`);
    await neighbour.sudo(`touch ${shared.join(' ')}`);
    const looks = (paths) => paths.map((path) => `os.stat('${path}')`);
    await assertOutcomes(neighbour, allGive('ok', looks(shared)));
    const ways = ['', '/proc/1/root', '/proc/1/cwd/../../..'].map((way) => way + onHost);
    await assertOutcomes(box, allGive('ENOENT', looks([...shared, ...ways, home.state])));

    // Leaving a chroot leads up to the mount namespace's root, which must be the guest's.
    const climb = `import os
os.chroot('/tmp')
for _ in range(16): os.chdir('..')
print(os.path.exists('.${onHost}'), os.path.exists('./proc/1'))`;
    assert.equal(await python(box, climb), 'False True');
  });

  it("gets at no file of the host's through its agent", async () => {
    const links = (await box.sudo('readlink /proc/1/fd/* || true')).split('\n');
    assert.ok(links.some((link) => link.startsWith('socket:')));
    const own = /^(socket:|pipe:|anon_inode:|\/sys\/fs\/cgroup\/|\/dev\/(null|urandom|pts\/))/;
    assert.deepEqual(links.filter((link) => !own.test(link)), []);
    // Its program is a file in the host's cache.
    const change = "os.chmod('/proc/1/exe', os.stat('/proc/1/exe').st_mode)";
    await assertOutcomes(box, { [change]: 'EROFS' });
  });

  it('reaches no socket or shared memory of the host or a neighbour', async (t) => {
    const name = `stand-in-${randomUUID()}`;
    const path = join(home.dir, 'stand-in.sock');
    const listen = `import socket, sys, time
unix, abstract, tcp = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX), socket.socket()
unix.bind(sys.argv[1]); abstract.bind('\\0' + sys.argv[2]); tcp.bind(('127.0.0.1', 0))
for one in unix, abstract, tcp: one.listen(16)
print('port', tcp.getsockname()[1], flush=True)
time.sleep(600)`;
    const visits = (file, abstract, port) => [
      `connect(socket.AF_UNIX, '${file}')`,
      `connect(socket.AF_UNIX, '\\0${abstract}')`,
      `connect(socket.AF_INET, ('127.0.0.1', ${port}))`,
    ];
    const assertUnreachable = ([file, ...others]) =>
      assertOutcomes(box, { [file]: 'ENOENT', ...allGive('ECONNREFUSED', others) });

    const standIn = launch(['python3', '-c', listen, path, name]);
    t.after(() => standIn.child.kill());
    const onHost = visits(path, name, (await standIn.says(/port (\d+)\n/))[1]);
    const control = succeeded(await launch(['python3', '-c', trying(onHost)]).done);
    assert.deepEqual(JSON.parse(control), ['ok', 'ok', 'ok']);
    await assertUnreachable(onHost);

    const theirs = await neighbour.start(['python3', '-c', listen, '/tmp/n.sock', `${name}-n`]);
    const [, port] = await theirs.untilSaid(/port (\d+)\n/);
    const nextDoor = visits('/tmp/n.sock', `${name}-n`, port);
    await assertOutcomes(neighbour, allGive('ok', nextDoor));
    await assertUnreachable(nextDoor);

    await neighbour.sudo('ipcmk --shmem 4096');
    const segments = (one) => one.sudo('tail -n +2 /proc/sysvipc/shm | wc -l');
    assert.deepEqual([await segments(neighbour), await segments(box)], ['1', '0']);
  });

  it('finds /proc masked, and little in /sys', async () => {
    const isFilled = (path) => fs.existsSync(path) && fs.readFileSync(path).length > 0;
    const telling = ['cmdline', 'kallsyms', 'diskstats', 'partitions', 'interrupts', 'zoneinfo']
      .map((name) => `/proc/${name}`)
      .filter(isFilled);
    assert.ok(telling.length > 0);
    assert.equal(await box.sudo(`cat ${telling.join(' ')}; find /proc/{fs,irq} -mindepth 1`), '');
    assert.equal(await box.sudo('cd /sys; echo * */*'), 'devices fs devices/system fs/cgroup');
    const bootId = '/proc/sys/kernel/random/boot_id';
    const ids = [await box.sh(`cat ${bootId}`), await neighbour.sh(`cat ${bootId}`)];
    assert.equal(new Set([...ids, fs.readFileSync(bootId, 'utf8').trim()]).size, 3);
  });

  it("can open none of the kernel's settings for writing", async () => {
    const script = `${OUTCOME}
paths = [os.path.join(dir, name) for top in ('/proc/sys', '/sys/devices')
         for dir, _, names in os.walk(top) for name in names]
paths += [it.path for it in os.scandir('/proc') if it.is_file(follow_symlinks=False)]
paths.append('/proc/self/comm')
opened = [it for it in paths if outcome(lambda: os.close(os.open(it, os.O_WRONLY))) == 'ok']
print(json.dumps([len(paths), opened]))`;
    const [count, opened] = JSON.parse(await python(box, script));
    assert.ok(count > 100, `${count} files`);
    assert.deepEqual(opened, ['/proc/self/comm']);
    await assertOutcomes(box, { "os.mkdir('/sys/new')": 'EROFS' });
  });

  it('has only harmless devices, and can make no other', async () => {
    const devices = await box.sudo('find /dev -type b -o -type c | sort');
    const expected = ['full', 'null', 'pts/ptmx', 'random', 'tty', 'urandom', 'zero'];
    assert.deepEqual(devices.split('\n'), expected.map((name) => `/dev/${name}`));
    const make = (path, type, major, minor) =>
      `os.mknod('${path}', stat.${type} | 0o600, os.makedev(${major}, ${minor}))`;
    for (const dir of ['/dev', '/tmp', '/dev/shm']) {
      await assertOutcomes(box, {
        [make(`${dir}/fifo`, 'S_IFIFO', 0, 0)]: 'ok',
        [make(`${dir}/character`, 'S_IFCHR', 1, 3)]: 'EPERM',
        [make(`${dir}/block`, 'S_IFBLK', 7, 0)]: 'EPERM',
      });
    }
  });

  it("cannot get beneath its disk's file system", async () => {
    const [EXT4_GET_VERSION, FS_GET_FLAGS, FIBMAP] = [0x80086603, 0x80086601, 1];
    assert.equal((await home.api('POST', '/v1/drives/raw', {})).status, 201);
    const user = await home.create({ mounts: { '/data': { drive: 'raw', mode: 'read-write' } } });
    await user.sudo('echo text >/data/file');
    const ask = (request) => `fcntl.ioctl(os.open('/data/file', 0), ${request}, bytes(8))`;
    await assertOutcomes(user, {
      [ask(FS_GET_FLAGS)]: 'ok',
      [ask(EXT4_GET_VERSION)]: 'ENOTTY',
      [ask(FIBMAP)]: 'EPERM',
      "os.setxattr('/data/file', 'user.note', b'x')": 'ok',
      "os.setxattr('/data/file', 'trusted.overlay.redirect', b'x')": 'EPERM',
      "os.stat('/workspace/upper')": 'ENOENT',
    });
    const [source, options] = (await user.sh('findmnt -nro SOURCE,OPTIONS /data')).split(' ');
    assert.match(source, /^\/dev\/loop\d+$/);
    await assertOutcomes(user, { [`os.open('${source}', 0)`]: 'ENOENT' });
    for (const list of [options, await user.sh('findmnt -nro OPTIONS /')]) {
      assert.ok(list.split(',').includes('nodev'), list);
    }
    await user.remove();
  });

  it('is refused mounts, namespaces and modules', async () => {
    // With these arguments, the kernel itself would answer otherwise, or do nothing.
    const calls = { mount: 165, umount2: 166, unshare: 272, setns: 308, finit_module: 313 };
    const [GETPID, IO_URING_SETUP, KEYCTL, CLONE] = [39, 425, 250, 56];
    const [NEW_USER, NEW_MOUNTS, SIGCHLD] = [0x10000000, 0x20000, 17];
    const clone = (flags) =>
      `libc.syscall(${CLONE}, ${flags | SIGCHLD}, 0, 0, 0, 0) or os._exit(0)`;
    await assertOutcomes(box, {
      [`call(${GETPID})`]: 'ok',
      ...allGive('EPERM', Object.values(calls).map((number) => `call(${number}, -1, -1, -1)`)),
      ...allGive('ENOSYS', [IO_URING_SETUP, KEYCTL].map((number) => `call(${number}, -1, 0)`)),
    });
    const clones = [0, NEW_USER, NEW_MOUNTS].map((flags) => `(${clone(flags)}) > 0`);
    assert.equal(await python(box, `${OUTCOME}print(${clones})`), 'True False False');
  });

  it('is refused the sockets of other families and protocols', async () => {
    // The kernel rejects this flag first of all, so EINVAL shows that it was asked.
    const [SOCKET, BAD_FLAG] = [41, 0x100];
    const make = (family, protocol = 0) =>
      `call(${SOCKET}, socket.${family}, socket.SOCK_STREAM | ${BAD_FLAG}, ${protocol})`;
    await assertOutcomes(box, {
      ...allGive('EINVAL', ['AF_UNIX', 'AF_INET', 'AF_NETLINK'].map((family) => make(family))),
      ...allGive('EAFNOSUPPORT', ['AF_VSOCK', 'AF_PACKET', 'AF_ALG'].map((family) => make(family))),
      [make('AF_INET', 'socket.IPPROTO_SCTP')]: 'EPROTONOSUPPORT',
      'socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)': 'EPERM',
    });
  });

  it("cannot change its cgroup's limits, but may divide its own", async () => {
    const limits = 'memory.max memory.limit_in_bytes cpu.max cpu.cfs_quota_us pids.max';
    const names = `${limits} cgroup.max.descendants`.split(' ').map((name) => `-name ${name}`);
    const isLimit = `\\( ${names.join(' -o ')} \\)`;
    const find = `find /sys/fs/cgroup -name commands -prune -o ${isLimit} -print`;
    const files = (await box.sudo(find)).split('\n');
    assert.equal(files.length, 4, `${files}`);
    const attempts = files.flatMap((path) => [toWrite(path), `os.chmod('${path}', 0o644)`]);
    for (const outcome of JSON.parse(await python(box, trying(attempts)))) {
      assert.match(outcome, /^(EROFS|EACCES|EPERM)$/);
    }
    const commands = await box.sudo('find /sys/fs/cgroup -name commands');
    await assertOutcomes(box, {
      [`os.mkdir('${commands}/mine')`]: 'ok',
      [`os.mkdir('${commands}/../beside')`]: 'EACCES',
    });
  });

  it('is told why modprobe and dockerd cannot work', async () => {
    for (const program of ['modprobe', 'dockerd']) {
      const { status, stderr } = await box.run([program, '--version'], { sudo: true });
      assert.equal(status, 1);
      assert.match(stderr, new RegExp(`^${program}: .* container .* isolation = microvm\n$`));
    }
  });
});
