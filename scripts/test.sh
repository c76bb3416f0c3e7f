#!/bin/bash
# Runs the unit, client and end-to-end tests. Each end-to-end file runs on microVMs or on containers,
# or with SANDLOT_TEST_FULL on both.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"
shopt -s nullglob

scripts/install-packages.sh build run test node cluster ${SANDLOT_TEST_FULL:+full}
scripts/install-cluster-tools.sh weed
scripts/install-node-modules.sh
scripts/install-python-tools.sh test
# Meson looks for the test libraries only when it configures, which may predate their install.
if [[ -f build/build.ninja ]]; then
    quietly meson setup --reconfigure build
fi
scripts/build.sh

SANDLOT_TEST_NODE22=$(scripts/find-node22.sh)
export SANDLOT_TEST_NODE22
no_node22="SDK 5 needs Node 22.19 or later, or micromamba to install it"
[[ $SANDLOT_TEST_NODE22 || -z ${CI:-} ]] || die "$no_node22, and CI may not skip it"
not_root="containers need root"
((EUID == 0)) || [[ -z ${CI:-} ]] || die "$not_root, and CI may not skip them"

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

# Much of a file's time is spent waiting. Each may hold some gigabytes of disk.
run_tests() {
    node --test --test-concurrency=3 --test-reporter=spec "$@"
}

meson test -C build --print-errorlogs
say "Testing on microVMs"
SANDLOT_TEST_ISOLATION=microvm run_tests tests/clients/*.test.mjs tests/cluster/short.test.mjs \
    "${on_microvms[@]}"
if ((EUID == 0)); then
    say "Testing on containers"
    SANDLOT_TEST_ISOLATION=container run_tests "${on_containers[@]}"
else
    say "The tests on containers were skipped: $not_root"
fi
[[ $SANDLOT_TEST_NODE22 ]] || say "The SDK 5 tests were skipped: $no_node22"
