#!/bin/sh
set -e

# An upgrade leaves everything running. Without systemd there may be a daemon that a verb started.
if [ "$1" = remove ] && [ -z "$DPKG_ROOT" ] && [ -d /var/lib/sandlot ]; then
    SANDLOT_HOME=/var/lib/sandlot sandlot shutdown ||
        echo "sandlot: sandboxes that still run will stop, and be saved, at their timeout" >&2
fi
