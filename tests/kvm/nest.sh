#!/bin/bash
# nest.sh [--one-cpu] COMMAND...: runs a command as root in an emulated machine that offers a
# working KVM. With one CPU it is of no use for that, but is safe from hold_switches.py's panic.
#
# The machine has no network. It sees the host's files, and what it writes is thrown away. Its
# SANDLOT_CACHE starts with the host's guest kernel and default image, so fill that first.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/../../scripts/common.sh"
PATH+=:/usr/sbin:/sbin

readonly MEMORY=10G DISK=64G
cpus=2
if [[ ${1:-} == --one-cpu ]]; then
    cpus=1
    shift
fi
cache=${SANDLOT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sandlot}
work=$(mktemp -d "${TMPDIR:-/var/tmp}/sandlot-nest-XXXXXX")

# shellcheck disable=SC2317 # The trap calls it.
clean_up() {
    local children
    mapfile -t children < <(jobs -p)
    ((${#children[@]} == 0)) || kill "${children[@]}" 2>/dev/null || true
    wait
    rm -rf "$work"
}
trap clean_up EXIT

kernel=
for candidate in "$cache"/kernels/*/files; do
    [[ $kernel && $kernel -nt $candidate ]] || kernel=$candidate
done
[[ -f $kernel/vmlinux ]] || die "$cache has no guest kernel; \`sandlot prepare\` builds one"

make_disk() {
    mkdir -p "$work/disk/cache"
    cp -a --reflink=auto "$cache"/{kernels,images} "$work/disk/cache"
    [[ ! -f $cache/edition ]] || cp "$cache/edition" "$work/disk/cache"
    quietly mke2fs -t ext4 -E root_owner=0:0 -d "$work/disk" "$work/disk.raw" "$DISK"
    rm -r "$work/disk"
}

make_initramfs() {
    local name root=$work/initramfs
    mkdir -p "$root/bin"
    cp "$(command -v busybox)" "$root/bin"
    cp tests/kvm/init.sh "$root/init"
    cp tests/kvm/hold_switches.py "$root"
    cp -r "$kernel/boot-modules" "$root"
    {
        for name in PATH HOME CI "${!SANDLOT_TEST_@}"; do
            [[ ! -v $name ]] || printf 'export %s=%q\n' "$name" "${!name}"
        done
        printf 'cd %q &&' "$PWD"
        printf ' %q' "$@"
    } >"$root/command"
    (cd "$root" && find . | quietly busybox cpio -o -H newc -F "$work/initramfs.cpio")
}

share_files() {
    local program as_root=()
    program=$(PATH=/usr/libexec:/usr/lib/qemu:/usr/lib:$PATH command -v virtiofsd) ||
        die 'virtiofsd is not installed'
    ((EUID == 0)) || as_root=(unshare --map-root-user)
    "${as_root[@]}" "$program" --socket-path="$work/files" --rlimit-nofile=0 \
        -o source=/ -o cache=always -o sandbox=chroot &>"$work/log" &
    until [[ -S $work/files ]]; do
        kill -0 $! 2>/dev/null || die "virtiofsd failed: $(<"$work/log")"
        sleep 0.05
    done
}

make_disk
make_initramfs "$@"
share_files
# At the end of its input QEMU would close the port, for output too. This input has no end.
mkfifo "$work/input"
exec 3<>"$work/input"
cat <&0 >&3 &
# This CPU has AMD's virtualisation; five levels of page tables would only slow it. With just one,
# QEMU under KVM hangs, and with both on one thread, no guest boots in time.
qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none \
    -machine q35,memory-backend=ram -accel tcg,thread=multi -cpu max,la57=off -smp "$cpus" \
    -m "$MEMORY" -object "memory-backend-memfd,id=ram,share=on,size=$MEMORY" \
    -kernel "$kernel/vmlinux" -initrd "$work/initramfs.cpio" \
    -append 'console=ttyS0 quiet panic=-1 mitigations=off norandmaps tsc=reliable nowatchdog' \
    -drive "if=virtio,format=raw,cache=unsafe,discard=unmap,file=$work/disk.raw" \
    -drive "if=virtio,format=raw,read-only=on,file=$kernel/modules.sqfs" \
    -chardev "socket,id=files,path=$work/files" -device vhost-user-fs-pci,chardev=files,tag=host \
    -serial "file:$work/console" -serial "file:$work/status" \
    -chardev stdio,id=stdio -device virtio-serial-pci -device virtserialport,chardev=stdio <&3 &
wait $!

status=$(tr -dc 0-9 <"$work/status")
[[ $status ]] || die "the machine ended before its command did: $(tail -n 80 "$work/console")"
exit "$status"
