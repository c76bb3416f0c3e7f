#!/bin/sh
set -e

home=$DPKG_ROOT/var/lib/sandlot

if [ "$1" = remove ] && [ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ]; then
    systemctl --system daemon-reload || true
fi

if [ "$1" = purge ]; then
    if command -v deb-systemd-helper >/dev/null; then
        deb-systemd-helper purge sandlot.service >/dev/null || true
    fi
    # If it is a mount, the folder itself stays.
    rm -rf --one-file-system "$DPKG_ROOT/var/cache/sandlot" 2>/dev/null || true
    if [ -d "$home" ] && ! rmdir "$home" 2>/dev/null; then
        echo "sandlot: /var/lib/sandlot is kept, with its sandboxes, tokens and secrets."
        echo "sandlot: To delete them for good: rm -r /var/lib/sandlot"
    fi
fi
