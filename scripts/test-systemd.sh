#!/bin/bash
# Tests the package and its units on systemd, in an emulated machine that is thrown away.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

scripts/install-packages.sh build run test node kvm systemd
scripts/make-deb.sh
# That machine has no network, and takes the guest from the cache.
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
SANDLOT_HOME=$home build/sandlot prepare
SANDLOT_TEST_SLOWDOWN=5 tests/kvm/nest.sh --one-cpu \
    node --test-reporter=spec tests/systemd/service.test.mjs </dev/null
