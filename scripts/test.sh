#!/bin/bash
# Runs the unit, client and end-to-end tests.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"
shopt -s nullglob

scripts/install-packages.sh build run test node ${SANDLOT_TEST_FULL:+full}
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

meson test -C build --print-errorlogs
node --test --test-concurrency=1 --test-reporter=spec tests/{clients,e2e}/*.test.mjs
[[ $SANDLOT_TEST_NODE22 ]] || say "The SDK 5 tests were skipped: $no_node22"
