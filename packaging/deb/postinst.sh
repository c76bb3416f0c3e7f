#!/bin/sh
set -e

# The user's choice to disable it outlasts upgrades.
enable_service() {
    if deb-systemd-helper --quiet was-enabled sandlot.service; then
        deb-systemd-helper enable sandlot.service >/dev/null
    else
        deb-systemd-helper update-state sandlot.service >/dev/null
    fi
}

may_start() {
    [ -x /usr/sbin/policy-rc.d ] || return 0
    /usr/sbin/policy-rc.d sandlot.service start || [ $? != 101 ]
}

# Never the sandboxes' unit, whose restart would stop them.
start_daemon() {
    systemctl --system daemon-reload
    if systemctl --quiet is-active sandlot.service; then
        echo "sandlot: restarting the daemon; with a new guest to build, that takes minutes."
        deb-systemd-invoke restart sandlot.service
    elif systemctl --quiet is-enabled sandlot.service && may_start; then
        systemctl --no-block restart sandlot.service
    fi
}

tell_of_roots_home() {
    earlier=~root/.local/share/sandlot
    [ -e "$earlier/sandlot.db" ] || return 0
    echo "sandlot: root's verbs now use the service's home, /var/lib/sandlot."
    echo "sandlot: The sandboxes that root had are kept; SANDLOT_HOME=$earlier reaches them."
}

case $1 in
configure | abort-upgrade | abort-remove | abort-deconfigure)
    if [ ! -d "$DPKG_ROOT/var/lib/sandlot" ]; then
        mkdir -m 700 "$DPKG_ROOT/var/lib/sandlot"
        [ -n "$DPKG_ROOT" ] || tell_of_roots_home
    fi
    if command -v deb-systemd-helper >/dev/null; then
        enable_service || true
    fi
    if [ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ]; then
        start_daemon || echo "sandlot: the service did not start; see: journalctl -u sandlot" >&2
    fi
    ;;
esac
