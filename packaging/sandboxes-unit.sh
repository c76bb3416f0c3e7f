#!/bin/sh
# sandboxes-unit start|stop: what sandlot-sandboxes.service runs.
#
# A cgroup that gives controllers to its children may hold no process, so keepers move into this
# child. src/config/service.c has its name too.
set -eu
keepers=/sys/fs/cgroup/system.slice/sandlot-sandboxes.service/keepers

case ${1:-} in
start)
    [ -d $keepers ] || mkdir $keepers
    echo $$ >$keepers/cgroup.procs
    # systemd removes the cgroup of a unit that has no process.
    sleep infinity &
    ;;
stop)
    [ -d $keepers ] || exit 0
    # Only the keepers, since each passes the signal on to its guest. One may have just ended.
    xargs -r kill <$keepers/cgroup.procs 2>/dev/null || true
    while grep -qsx 'populated 1' $keepers/cgroup.events; do
        sleep 0.1
    done
    ;;
*)
    echo "usage: $0 start|stop" >&2
    exit 2
    ;;
esac
