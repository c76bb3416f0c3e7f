#!/bin/bash
# in-cgroups.sh NAME COMMAND...: runs a command that makes cgroups at the root of each hierarchy.
# Its root is a new cgroup NAME beneath this process's own, which the caller must remove.
set -euo pipefail

if [[ $1 != --unshared ]]; then
    exec unshare --mount "$0" --unshared "$@"
fi
name=$2
shift 2

# own_cgroup TYPE OPTIONS: where this process is in the hierarchy that is mounted so.
own_cgroup() {
    local controllers path
    while IFS=: read -r _ controllers path; do
        if [[ $1 == cgroup2 && -z $controllers || $1 == cgroup && ,$2, == *,$controllers,* ]]; then
            echo "$path"
            return
        fi
    done </proc/self/cgroup
    return 1
}

mounts=$(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,OPTIONS)
while read -r top type options; do
    own=$top$(own_cgroup "$type" "$options")
    mkdir "$own/$name"
    # A new cpuset of version 1 takes no process until it has these.
    if [[ $type == cgroup && -e $own/cpuset.cpus ]]; then
        cat "$own/cpuset.cpus" >"$own/$name/cpuset.cpus"
        cat "$own/cpuset.mems" >"$own/$name/cpuset.mems"
    fi
    echo $$ >"$own/$name/cgroup.procs"
    mount --bind "$own/$name" "$top"
done <<<"$mounts"
exec unshare --cgroup "$@"
