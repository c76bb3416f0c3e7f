#!/bin/bash
# From a fresh clone to a first sandbox.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

scripts/install-packages.sh build run
say "Building"
scripts/build.sh
say "Preparing the guest (slow only the first time)"
build/sandlot prepare || { build/sandlot doctor || true; die "could not prepare the guest"; }
say "Running 'uname -r' in a sandbox"
guest=$(build/sandlot run -- uname -r </dev/null)

cat <<END
    sandbox: $guest
    host:    $(uname -r)

Next, run something:  build/sandlot run -- python3 -c 'print(6*7)'
Or use Vercel's SDK:  eval "\$(build/sandlot env)"; node your-program.mjs
END
