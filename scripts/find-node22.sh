#!/bin/bash
# Prints the path of a Node that can run SDK 5 (22.19 or later), or nothing if none can be had.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

# Prints the path of that Node if it is new enough.
accept() {
    "$1" -e 'const [major, minor] = process.versions.node.split(".").map(Number);
        if (major < 22 || (major === 22 && minor < 19)) process.exit(1);
        console.log(process.execPath)' 2>/dev/null
}

prefix=$PWD/build/node22
if accept node || accept "$prefix/bin/node" || ! command -v micromamba >/dev/null; then
    exit 0
fi
say "Installing Node 22 from conda-forge in build/node22"
rm -rf "$prefix"
if ! quietly micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
    'nodejs>=22.19,<23' || ! accept "$prefix/bin/node"; then
    say "That failed"
fi
