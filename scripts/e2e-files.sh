#!/bin/bash
# e2e-files.sh ISOLATION: lists the end-to-end files to run on it. Each file runs on microVMs or on
# containers, or with SANDLOT_TEST_FULL on both. Only root has containers.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

# Those whose subject is the machine, its disks or its network, and the published clients.
on_microvms=(
    tests/e2e/{clones,commands,daemon,engines,forks,guest,histories,host-shutdown}.test.mjs
    tests/e2e/{image-build,image-missing,image-update,images,jail,jail-probe,limits,live}.test.mjs
    tests/e2e/{lying-guest,pool,root,sandboxes,snapshots,stores,terminals,upgrade}.test.mjs
    tests/e2e/{upgrade-running,client-cli,client-python,client-sdk}.test.mjs
    tests/e2e/network-{broker,dns,escape,flows,gateway,policy,secrets}.test.mjs
)
on_containers=(tests/e2e/{container/*,jail-probe,lying-guest}.test.mjs)
for file in tests/e2e/*.test.mjs; do
    [[ " ${on_microvms[*]} " == *" $file "* ]] || on_containers+=("$file")
done
if [[ ${SANDLOT_TEST_FULL:-} ]] || ((EUID != 0)); then
    on_microvms=(tests/e2e/*.test.mjs)
    on_containers=(tests/e2e/{,container/}*.test.mjs)
fi

case $1 in
microvm) printf '%s\n' "${on_microvms[@]}" ;;
container) printf '%s\n' "${on_containers[@]}" ;;
*) die "the isolation is microvm or container, not $1" ;;
esac
