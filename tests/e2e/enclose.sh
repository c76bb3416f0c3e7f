#!/bin/bash
# enclose.sh COMMAND...: the first process of a test file's namespaces. See enclosure.mjs.
set -euo pipefail
PATH+=:/usr/sbin:/sbin

# Lays a file with this text over one of the host's. It has no name, so nothing is left of it.
cover() {
    local file
    file=$(mktemp)
    printf '%s\n' "$2" >"$file"
    chmod 644 "$file"
    mount --bind "$file" "$1"
    rm "$file"
}

ip link set lo up
cover /etc/hosts '127.0.0.1 localhost'
cover /etc/resolv.conf 'nameserver 127.0.0.1'
# A name service behind a Unix socket would answer from outside.
[[ ! -e /etc/nsswitch.conf ]] ||
    cover /etc/nsswitch.conf "$(sed 's/^hosts:.*/hosts: files dns/' /etc/nsswitch.conf)"
[[ ! -d /run/nscd ]] || mount -t tmpfs none /run/nscd

# Not by exec: this shell stays to collect orphans, such as daemons.
"$@"
