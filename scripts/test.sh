#!/bin/bash
# Runs the unit, client and end-to-end tests.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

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

# run_tests ISOLATION [FILE...]: those, and that isolation's end-to-end files.
run_tests() {
    local list files
    list=$(scripts/e2e-files.sh "$1")
    mapfile -t files <<<"$list"
    # Much of a file's time is spent waiting. Each may hold some gigabytes of disk.
    SANDLOT_TEST_ISOLATION=$1 node --test --test-concurrency=4 --test-reporter=spec "${@:2}" "${files[@]}"
}

meson test -C build --print-errorlogs
say "Testing on microVMs"
run_tests microvm tests/clients/*.test.mjs tests/cluster/short.test.mjs
if ((EUID == 0)); then
    say "Testing on containers"
    run_tests container
else
    say "The tests on containers were skipped: $not_root"
fi
[[ $SANDLOT_TEST_NODE22 ]] || say "The SDK 5 tests were skipped: $no_node22"
