// All that each jail may leave within reach. It is kept by hand, so that a change to a filter or to
// a jail's specification has to be made twice.
const [MIB, GIB] = [2 ** 20, 2 ** 30];
const times = (count, item) => Array(count).fill(item);
const each = (paths, access) => Object.fromEntries(paths.map((path) => [path, access]));

const EVERY_JAIL = `access arch_prctl brk clock_getres clock_gettime clock_nanosleep close eventfd2
  exit exit_group fstat futex getegid geteuid getgid getpeername getpid getrandom getsockname
  getsockopt gettid gettimeofday getuid lseek mmap mprotect mremap munmap nanosleep newfstatat pipe2
  poll ppoll pread64 read readv recvfrom recvmsg restart_syscall rseq rt_sigaction rt_sigprocmask
  rt_sigreturn sched_getaffinity sched_yield set_robust_list set_tid_address shutdown sigaltstack
  statx sysinfo tgkill time uname write writev`;
const CONDITIONS = { clone: 'thread', madvise: 'DONTNEED', prctl: 'SET_NAME', prlimit64: 'get' };

const VMM_FCNTLS = 'F_DUPFD F_DUPFD_CLOEXEC F_GETFD F_GETFL F_SETFD F_SETFL';
const VMM_IOCTLS = `FIONBIO FIONREAD TUNGETFEATURES TUNGETIFF TUNGETVNETHDRSZ TUNSETOFFLOAD
  TUNSETSNDBUF TUNSETVNETHDRSZ`;
const STREAM = 'unix stream';
const SLOTS = [0, 1, 2, 3, 4, 5, 6, 7, 8];
const FIRMWARE = ['/boot/bios-microvm.bin', '/boot/kvmvapic.bin', '/boot/pvh.bin'];
const KERNEL = ['/boot/initramfs', '/boot/vmlinux'];

const QEMU = {
  calls: `${EVERY_JAIL} dup dup2 dup3 epoll_create1 epoll_ctl epoll_pwait epoll_wait execve faccessat
    faccessat2 fdatasync fstatfs fsync ftruncate getcwd getdents64 membarrier msync preadv pwrite64
    pwritev readlink rt_sigpending rt_sigtimedwait sendmsg sendto signalfd4 statfs`,
  conditions: {
    ...CONDITIONS,
    fallocate: 'allocate punch zero',
    fcntl: VMM_FCNTLS,
    ioctl: VMM_IOCTLS,
    madvise: 'DONTDUMP DONTFORK DONTNEED HUGEPAGE',
    openat: 'read read+nonblock both=0 both+cloexec',
    prctl: 'SET_NAME SET_TIMERSLACK',
  },
  // Of a 64 GB disk, with its tables.
  limits: { 'file size': [64 * GIB, 66 * GIB] },
};
const QEMU_DESCRIPTORS = [...times(5, STREAM), '*.sqfs r', 'modules.sqfs r', 'tun rw'];
/** A trial boot has a 1 GB disk, no network, and the modules for an image. */
const TRIAL_LIMITS = { 'file size': [GIB, 2 * GIB] };

const TOOL = {
  calls: `${EVERY_JAIL} copy_file_range dup execve execveat fdatasync fsync ftruncate openat pwrite64`,
  conditions: { ...CONDITIONS, fallocate: 'punch', fcntl: 'F_GETFD F_GETFL' },
  files: {},
};
const toolLimits = (memory, fileSize) => ({
  'data size': [memory, memory],
  'address space': [memory, memory + GIB],
  'open files': [1, 1024],
  'file size': [1, fileSize],
});

/** A limit is given as its least and its most. The host's libraries are in every jail. */
export const ALLOWED = {
  "QEMU's clone": {
    ...QEMU,
    files: each(['program', ...FIRMWARE], 'r'),
    descriptors: ['blank.memory r', ...QEMU_DESCRIPTORS],
  },
  "QEMU's boot": {
    ...QEMU,
    files: each(['program', ...FIRMWARE, ...KERNEL], 'r'),
    descriptors: ['blank.memory rw', ...QEMU_DESCRIPTORS],
  },
  'QEMU with KVM': {
    calls: QEMU.calls,
    conditions: { ...QEMU.conditions, ioctl: `${VMM_IOCTLS} KVM` },
    files: { ...each(['program', ...FIRMWARE, ...KERNEL], 'r'), '/dev/kvm': 'device' },
    descriptors: [...times(6, STREAM), 'modules.sqfs r', 'modules.sqfs r'],
    limits: TRIAL_LIMITS,
  },
  Firecracker: {
    calls: `${EVERY_JAIL} accept4 bind dup dup2 epoll_create1 epoll_ctl epoll_pwait epoll_wait execve
      fsync ftruncate listen memfd_create sendto stat timerfd_create timerfd_settime tkill`,
    conditions: {
      ...CONDITIONS,
      fcntl: `${VMM_FCNTLS} F_ADD_SEALS`,
      ioctl: `${VMM_IOCTLS} KVM TUNSETIFF=0`,
      ...each(['open', 'openat'], 'read write create both both+cloexec both+nonblock=0'),
      prctl: 'SET_NAME SET_NO_NEW_PRIVS',
      seccomp: 'SET_MODE_FILTER',
      socket: 'AF_UNIX',
    },
    files: {
      ...each(['program', '/disks/image', '/disks/modules', ...KERNEL], 'r'),
      // Nothing serves them to the probe.
      ...each(SLOTS.map((slot) => `/disks/slot${slot}`), ''),
      '/dev/kvm': 'device',
      '/run': 'folder',
    },
    writableMounts: [...SLOTS.slice(0, 5).map((slot) => `/disks/slot${slot}`), '/run'],
    descriptors: times(3, STREAM),
    limits: { 'open files': [1, 2048] },
  },
  "Firecracker's disk server": {
    calls: QEMU.calls,
    conditions: { ...QEMU.conditions, openat: 'read read+nonblock both+cloexec' },
    files: { program: 'r', ...each(SLOTS.map((slot) => `/dev/fd/${4 + slot}`), '') },
    descriptors: [...times(4, STREAM), ...times(9, 'fuse rw')],
    limits: TRIAL_LIMITS,
  },
  'the gateway': {
    calls: `${EVERY_JAIL} accept4 execveat splice`,
    conditions: {
      ...CONDITIONS,
      fcntl: 'F_GETFD F_SETPIPE_SZ',
      ioctl: 'SIOCOUTQNSD',
      openat: 'read read+nonblock',
      sched_setscheduler: 'BATCH OTHER',
      sendto: 'connected',
      setsockopt: 'SO_LINGER SO_RCVBUF SO_SNDBUF TCP_NODELAY',
    },
    files: {},
    descriptors: [
      ...times(3, 'null rw'),
      ...['unix seqpacket', 'memfd:meter rw'],
      ...['packet datagram', 'ipv4 stream', 'ipv4 raw', 'ipv4 raw', 'ipv4 datagram'],
    ],
    limits: { 'file size': [0, 0] },
  },
  'the block server': {
    ...TOOL,
    descriptors: [...times(3, 'pipe w'), STREAM],
    limits: QEMU.limits,
  },
  'the disk tool': {
    ...TOOL,
    descriptors: ['null rw', 'null rw', 'pipe w', '*.qcow2 r'],
    limits: toolLimits(256 * MIB, MIB),
  },
  'the image tool': {
    ...TOOL,
    descriptors: ['memfd:request rw', 'pipe w', 'pipe w', 'pipe w', '*.spool rw', 'unnamed rw'],
    limits: toolLimits(3 * GIB, 65 * GIB),
  },
  "the image's packer": {
    ...TOOL,
    files: { program: 'r', '/output': 'rw' },
    writableMounts: ['/output'],
    descriptors: ['pipe r', 'null rw', 'pipe w'],
    limits: toolLimits(3 * GIB, 33 * GIB),
  },
};
