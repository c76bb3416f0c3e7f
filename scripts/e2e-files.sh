#!/bin/bash
# e2e-files.sh ISOLATION: lists the end-to-end files to run on it. Each file runs on microVMs or on
# containers. With SANDLOT_TEST_FULL it runs on both, and all run on the only one that
# SANDLOT_TEST_ISOLATION or the lack of root leaves.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

# Those whose subject is the machine, its disks or its network, and the published clients.
on_microvms=(
    tests/e2e/{clones,commands,daemon,engines,forks,guest,histories,host-shutdown}.test.mjs
    tests/e2e/{image-build,image-missing,image-update,images,jail,jail-probe,live}.test.mjs
    tests/e2e/{guest-limits,lying-guest,pool,root,sandboxes,snapshots,stores,terminals}.test.mjs
    tests/e2e/{upgrade,upgrade-running,client-cli,client-python,client-sdk}.test.mjs
    tests/e2e/network-{broker,dns,escape,flows,gateway,policy,secrets}.test.mjs
)
on_containers=(tests/e2e/{container/*,jail-probe,lying-guest}.test.mjs)
for file in tests/e2e/*.test.mjs; do
    [[ " ${on_microvms[*]} " == *" $file "* ]] || on_containers+=("$file")
done
if [[ ${SANDLOT_TEST_FULL:-}${SANDLOT_TEST_ISOLATION:-} ]] || ((EUID != 0)); then
    on_microvms=(tests/e2e/*.test.mjs)
    on_containers=(tests/e2e/{,container/}*.test.mjs)
fi

case $1 in
microvm) printf '%s\n' "${on_microvms[@]}" ;;
container) printf '%s\n' "${on_containers[@]}" ;;
*) die "the isolation is microvm or container, not $1" ;;
esac
