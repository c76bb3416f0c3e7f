#!/bin/bash
# test-kvm.sh [TEST_FILE...]: tests each KVM engine that is installed.
#
# Where the host's KVM works, that is the whole end-to-end suite. Elsewhere the tests run in an
# emulated machine that offers one, and only the files that are quick enough there.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

# test_engines FILE...: also runs inside that machine.
test_engines() {
    local engine other failed=()
    for engine in $SANDLOT_TEST_ENGINES; do
        say "Testing the $engine engine"
        other=$(tr ' ' '\n' <<<"$SANDLOT_TEST_ENGINES" | grep -vx "$engine" || true)
        SANDLOT_TEST_ENGINE=$engine SANDLOT_TEST_OTHER_ENGINE=$other \
            node --test --test-concurrency=1 --test-reporter=spec "$@" || failed+=("$engine")
    done
    ((${#failed[@]} == 0)) || die "tests failed on: ${failed[*]}"
}

# Also fills the cache with the guest kernel and the default image.
host_has_kvm() {
    local home report
    home=$(mktemp -d)
    export SANDLOT_HOME=$home SANDLOT_ENGINE=qemu
    build/sandlot prepare >&2 && report=$(build/sandlot doctor --json) || report=
    rm -rf "$home"
    unset SANDLOT_HOME SANDLOT_ENGINE
    [[ $report ]] || die "sandboxes cannot run here; \`build/sandlot doctor\` says why"
    [[ $report =~ \"engine\":\ *\"qemu-kvm\" ]]
}

if [[ ${1:-} == --nested ]]; then
    test_engines "${@:2}"
    exit
fi

scripts/install-packages.sh build run test node kvm
scripts/install-node-modules.sh
scripts/install-python-tools.sh test
scripts/build.sh
SANDLOT_TEST_NODE22=$(scripts/find-node22.sh)
export SANDLOT_TEST_NODE22 SANDLOT_TEST_ENGINES=qemu-kvm
! command -v firecracker >/dev/null || SANDLOT_TEST_ENGINES="firecracker qemu-kvm"

if host_has_kvm; then
    (($#)) || set -- tests/{kvm,e2e}/*.test.mjs
    test_engines "$@"
else
    say "This host has no usable KVM, so the tests run in an emulated machine that has one"
    (($#)) || set -- tests/kvm/*.test.mjs tests/e2e/jail.test.mjs
    SANDLOT_TEST_SLOWDOWN=10 tests/kvm/nest.sh scripts/test-kvm.sh --nested "$@" </dev/null
fi
[[ $SANDLOT_TEST_ENGINES == *firecracker* ]] ||
    say "The firecracker engine was skipped: there is no firecracker on PATH"
