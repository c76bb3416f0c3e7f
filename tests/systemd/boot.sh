#!/bin/bash
# Runs systemd as the init of new namespaces, until it powers off. Only for tests/kvm/nest.sh's
# machine, whose files it shares and changes. It starts no unit but the journal and Sandlot's.
set -euo pipefail
PATH+=:/usr/sbin:/sbin
readonly DISK=/run/disk CGROUP=/sys/fs/cgroup/booted

if [[ ! -e /run/hold_switches.py ]]; then
    echo 'this is not a throwaway machine' >&2
    exit 1
fi

if (($$ != 1)); then
    modprobe -a loop fuse
    echo '+cpu +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
    [[ ! -d $CGROUP ]] || find $CGROUP -depth -type d -delete
    mkdir -p $CGROUP $DISK/{units,nothing} /var/cache/sandlot /var/log/journal
    exec unshare --mount-proc --pid --fork --kill-child "$0"
elif (($# == 0)); then
    # Alone, since a cgroup that holds a process can give its children no controller.
    echo 0 >$CGROUP/cgroup.procs
    exec unshare --cgroup "$0" alone
fi

mount --bind $DISK/cache /var/cache/sandlot
mount --bind $DISK/units /etc/systemd/system
for folder in /lib/systemd/system/*.wants /lib/systemd/system-generators; do
    mount --bind $DISK/nothing "$folder"
done
mkdir -p /etc/systemd/system/sockets.target.wants
ln -sf /lib/systemd/system/systemd-journald.socket /etc/systemd/system/sockets.target.wants
rm -f /usr/sbin/policy-rc.d
umount /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs /run
exec env -i container=other /lib/systemd/systemd --unit=multi-user.target
