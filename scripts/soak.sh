#!/bin/bash
# Runs the soak on containers, and then on microVMs. tests/soak/soak.test.mjs has its settings.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

scripts/install-packages.sh build run test node
scripts/install-node-modules.sh
scripts/build.sh

status=0
for isolation in container microvm; do
    SANDLOT_TEST_ISOLATION=$isolation node --test --test-reporter=spec tests/soak/soak.test.mjs ||
        status=1
done
exit "$status"
