#!/bin/bash
# Installs the clients, esbuild and the JavaScript linters of package-lock.json, unless they are current.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

scripts/install-packages.sh node
node -e 'process.exit(parseInt(process.versions.node) < 18 ? 1 : 0)' ||
    die "Node 18 or later is needed; this is $(node --version)"

stamp=node_modules/.installed-lock.json
cmp -s package-lock.json "$stamp" && exit
say "Installing Node modules"
quietly npm ci --include=dev --ignore-scripts --no-audit --no-fund
cp package-lock.json "$stamp"
