#!/bin/bash
# install.sh [--remove]: builds, and installs under $DESTDIR$PREFIX, or removes it from there.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"
umask 022

[[ ${PREFIX:-/} == /* ]] || die "PREFIX must be an absolute path, and not $PREFIX"
prefix=$(realpath -ms -- "${PREFIX-/usr/local}/")
prefix=${prefix%/}
root=${DESTDIR:-}$prefix
[[ $prefix != *[\"\'\\\$%\&\|$'\n']* ]] || die "a systemd unit cannot name the PREFIX $prefix"

with_prefix() {
    sed "s|@PREFIX@|$prefix|g" "$1"
}

# The source is not installed.
without_source_links() {
    sed -E 's|\[([^][]*)\]\(\.\./[^)]*\)|\1|g' "$1"
}

# Under sudo, root's files in build/ would fail the owner's next make.
build_as_owner() {
    local folder=.
    [[ ! -d build ]] || folder=build
    if ((EUID == 0)) && [[ $(stat -c %u "$folder") == "${SUDO_UID:-}" ]]; then
        setpriv --reuid="$SUDO_UID" --regid="$SUDO_GID" --init-groups --reset-env scripts/build.sh
    else
        scripts/build.sh
    fi
}

# each_file ACTION: runs ACTION MODE PATH COMMAND... for each file, which that command prints.
each_file() {
    local file
    $1 755 bin/sandlot cat build/sandlot
    $1 755 libexec/sandlot/sandboxes-unit cat packaging/sandboxes-unit.sh
    for file in sandlot.service sandlot-sandboxes.service; do
        $1 644 "lib/systemd/system/$file" with_prefix "packaging/$file"
    done
    $1 644 share/man/man1/sandlot.1 build/sandlot man
    $1 644 share/man/man5/sandlot.conf.5 build/sandlot man sandlot.conf
    $1 644 share/man/man8/sandlot.service.8 with_prefix packaging/sandlot.service.8
    $1 644 share/bash-completion/completions/sandlot build/sandlot completion bash
    $1 644 share/zsh/site-functions/_sandlot build/sandlot completion zsh
    $1 644 share/fish/vendor_completions.d/sandlot.fish build/sandlot completion fish
    for file in sandlot.conf needrestart.conf; do
        $1 644 "share/doc/sandlot/examples/$file" cat "packaging/$file"
    done
    $1 644 share/doc/sandlot/examples/sandlot.nomad.hcl cat deploy/sandlot.nomad.hcl
    for file in docs/*.md; do
        $1 644 "share/doc/sandlot/${file#docs/}" without_source_links "$file"
    done
    for file in docs/*.{json,png,svg}; do
        $1 644 "share/doc/sandlot/${file#docs/}" cat "$file"
    done
}

# By a rename, so that a daemon which starts meanwhile finds a whole program.
put() {
    local path=$root/$2
    mkdir -p -- "${path%/*}"
    if ! "${@:3}" >"$path.new"; then
        rm -f -- "$path.new"
        die "could not write $path"
    fi
    chmod "$1" -- "$path.new"
    mv -fT -- "$path.new" "$path"
}

take() {
    rm -f -- "$root/$2"
}

# Without its script, the unit could not stop in order.
service_uses_us() {
    [[ -z ${DESTDIR:-} && -d /run/systemd/system ]] &&
        systemctl is-active --quiet sandlot-sandboxes.service &&
        [[ $(systemctl show -p ExecStop sandlot-sandboxes.service) == *"path=$prefix/libexec/"* ]]
}

if [[ ${1:-} == --remove ]]; then
    ! service_uses_us ||
        die "the service runs; first: sandlot shutdown && systemctl disable sandlot"
    each_file take
    for folder in "$root"/{libexec/sandlot,share/doc/sandlot/examples,share/doc/sandlot}; do
        [[ ! -d $folder ]] || rmdir --ignore-fail-on-non-empty -- "$folder"
    done
else
    build_as_owner
    each_file put
    ! service_uses_us ||
        say "To upgrade the running service: systemctl daemon-reload && systemctl restart sandlot"
fi
