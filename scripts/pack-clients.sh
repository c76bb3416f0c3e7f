#!/bin/bash
# pack-clients.sh [DIR]: packs clients/ for npm and pip into DIR, by default build/clients, and
# prints the paths. It needs no network, but npm and the tools of test-requirements.txt.

out=${1:+$(realpath -m -- "$1")}

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

[[ $# -le 1 && ${1:-} != -* ]] || die "usage: $0 [DIR]"
out=${out:-$PWD/build/clients}
python=${SANDLOT_TEST_PYTHON:-$PWD/build/test-venv/bin/python}
[[ $(command -v npm) && -x $python ]] ||
    die "npm or build/test-venv is missing; \`make clients\` installs both"

mkdir -p "$out"
tarball=$(npm pack --offline --no-update-notifier --loglevel=error --pack-destination "$out" \
    ./clients/node)
echo "$out/$tarball"

cd clients/python
"$python" -c 'import sys
from flit_core.buildapi import build_sdist, build_wheel
for build in build_wheel, build_sdist:
    print(sys.argv[1], build(sys.argv[1]), sep="/")' "$out"
