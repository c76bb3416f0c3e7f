#!/bin/bash
# build-kernel.sh OUT: turns Debian's cloud kernel package into what a microVM boots.
#
#   vmlinux        uncompressed ELF with a PVH entry point
#   release        its `uname -r`
#   modules.sqfs   the content of /lib/modules/<release>
#   boot-modules/  NN-name.ko, to load in that order before the root can be mounted
#   vsock-modules/ the same, to load after those where the host speaks through vsock

# shellcheck source=src/image/debian.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/debian.sh"

readonly METAPACKAGE=linux-image-cloud-amd64
readonly BOOT_MODULES=(virtio_mmio virtio_blk virtio_net squashfs overlay ext4 virtio_console)

fetch_package() {
    local package
    stable_sources >"$work/apt/etc/apt/sources.list"
    say "Reading the package lists"
    step "cannot read the package lists of $mirror" private_apt apt-get update
    step "$mirror has no $METAPACKAGE" private_apt apt-cache depends "$METAPACKAGE"
    package=$(sed -n '/^ *Depends: linux-image-/{s/.*: //p;q}' "$log")
    [[ $package ]] || die_with_log "$METAPACKAGE depends on no kernel"

    say "Downloading $package"
    step "cannot download $package" private_apt apt-get download "$package"
    say "Unpacking the kernel"
    step "cannot unpack $package" dpkg-deb --extract "$work"/*.deb "$work/root"
}

# number_at FILE OFFSET BYTES
number_at() {
    echo $(($(od -An --endian=little -j "$(($2))" -N "$3" -t "u$3" "$1")))
}

# extract_vmlinux BZIMAGE. The offsets are those of the x86 boot protocol's setup header.
extract_vmlinux() {
    local sectors start length decompressor
    sectors=$(number_at "$1" 0x1f1 1)
    start=$((((sectors ? sectors : 4) + 1) * 512 + $(number_at "$1" 0x248 4)))
    # The payload ends with its uncompressed size, which is not part of the stream.
    length=$(($(number_at "$1" 0x24c 4) - 4))
    case $(number_at "$1" "$start" 4) in
    $((0xfd2fb528))) decompressor=zstd ;;
    $((0x587a37fd))) decompressor=xz ;;
    *) echo "the payload is neither zstd nor xz" && return 1 ;;
    esac
    dd if="$1" bs=1M iflag=skip_bytes,count_bytes skip="$start" count="$length" status=none |
        "$decompressor" -dc >"$out/vmlinux"
}

# Looks for the ELF note XEN_ELFNOTE_PHYS32_ENTRY, without which a VMM cannot start the file.
has_pvh_entry() {
    grep -qaP '\x04\0\0\0[\x04\x08]\0\0\0\x12\0\0\0Xen\0' "$out/vmlinux"
}

# Plain modules load faster under emulation, and with any image's modprobe.
index_modules() {
    rm -f "$modules/build" "$modules/source" &&
        find "$modules" -name '*.ko.xz' -print0 | xargs -0r -n 64 -P "$(nproc)" xz -d &&
        find "$modules" -name '*.ko.zst' -print0 | xargs -0r -n 64 -P "$(nproc)" zstd -dq --rm &&
        depmod --config /dev/null --basedir "$work/root" "$release"
}

pack_modules() {
    tar -C "$modules" --sort=name --owner=0 --group=0 --numeric-owner -c . |
        tar2sqfs --quiet --no-skip --compressor lz4 "$out/modules.sqfs"
}

declare -A seen=()

# copy_modules FOLDER NAME...: with what they depend on, but none that was copied before.
copy_modules() {
    local action path
    step "the kernel lacks a module that sandboxes need" modprobe --config /dev/null \
        --dirname "$work/root" --set-version "$release" --show-depends --all "${@:2}"
    mkdir "$out/$1"
    while read -r action path; do
        [[ $action == insmod && -z ${seen[$path]:-} ]] || continue
        cp "$path" "$out/$1/$(printf %02d ${#seen[@]})-${path##*/}"
        seen[$path]=1
    done <"$log"
}

begin "$@"
need depmod:kmod modprobe:kmod xz:xz-utils zstd:zstd
find_stable
fetch_package

images=("$work"/root/boot/vmlinuz-*)
[[ -f ${images[0]} ]] || die "the kernel package holds no kernel"
release=${images[0]##*/vmlinuz-}
step "cannot extract the kernel" extract_vmlinux "${images[0]}"
has_pvh_entry || die "kernel $release has no PVH entry point"

# Packages and builds of kmod differ on /lib versus /usr/lib, so offer both.
if [[ -d $work/root/lib ]]; then
    mkdir -p "$work/root/usr/lib"
    mv "$work/root/lib/modules" "$work/root/usr/lib/"
    rm -r "${work:?}/root/lib"
fi
ln -s usr/lib "$work/root/lib"
modules=$work/root/usr/lib/modules/$release

say "Packing the modules of Linux $release"
step "cannot index the kernel's modules" index_modules
step "cannot pack the kernel's modules" pack_modules
copy_modules boot-modules "${BOOT_MODULES[@]}"
copy_modules vsock-modules vmw_vsock_virtio_transport
echo "$release" >"$out/release"
