#!/bin/bash
# test-cluster.sh [FILE...]: tests clusters of several nodes on real PostgreSQL, S3 and Nomad. They
# run microVMs, unless SANDLOT_TEST_ISOLATION is container.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

scripts/install-packages.sh build run test node cluster
scripts/install-cluster-tools.sh weed nomad
scripts/install-node-modules.sh
scripts/build.sh

SANDLOT_TEST_NODE22=$(scripts/find-node22.sh)
export SANDLOT_TEST_NODE22

run_tests() {
    node --test --test-concurrency=1 --test-reporter=spec "$@"
}

if (($#)); then
    run_tests "$@"
    exit
fi
run_tests tests/cluster/*.test.mjs
say "Testing one machine's behaviour on PostgreSQL"
SANDLOT_TEST_DATABASE=postgres run_tests \
    tests/e2e/{access,api,drives,forks,policy-api,quotas,sandboxes,snapshots}.test.mjs
