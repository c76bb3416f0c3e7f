#!/bin/busybox sh
# shellcheck shell=dash
# The first process of nest.sh's machine. It makes a root from the host's files, and runs /command.
set -eu
/bin/busybox --install -s /bin

mkdir -p /dev /host /disk /new
mount -t devtmpfs devtmpfs /dev
for module in /boot-modules/*; do
    insmod "$module"
done
mount -t virtiofs -o ro host /host
mount -t ext4 -o discard /dev/vda /disk
mkdir -m 755 /disk/upper /disk/work
mount -t overlay -o lowerdir=/host,upperdir=/disk/upper,workdir=/disk/work overlay /new

cd /new
mount --move /dev dev
mkdir -p dev/pts dev/shm "lib/modules/$(uname -r)" /disk/tmp
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t devpts devpts dev/pts
mount -t tmpfs tmpfs dev/shm
mount -t tmpfs tmpfs run
mount -t squashfs -o ro dev/vdb "lib/modules/$(uname -r)"
mkdir run/disk
mount --move /disk run/disk
chmod 1777 run/disk/tmp
ln -s /proc/self/fd dev/fd
cp /command /hold_switches.py /bin/busybox run

# A CPU limit is one more such switch as hold_switches.py describes.
echo +cpu >sys/fs/cgroup/cgroup.subtree_control
mkdir sys/fs/cgroup/held
echo 100000 >sys/fs/cgroup/held/cpu.max

# shellcheck disable=SC2016
exec switch_root /new /bin/bash -c '
    PATH=/usr/sbin:/usr/bin:/sbin:/bin
    export SANDLOT_CACHE=/run/disk/cache TMPDIR=/run/disk/tmp
    modprobe -a kvm_amd tun && chmod 666 /dev/kvm /dev/fuse /dev/net/tun &&
        python3 /run/hold_switches.py && /run/busybox ip link set lo up &&
        exec 3<>"$(echo /dev/vport*p1)" &&
        bash /run/command <&3 3<&- 2>&1 | cat >&3
    echo "${PIPESTATUS[0]}" >/dev/ttyS1
    /run/busybox reboot -f -n'
