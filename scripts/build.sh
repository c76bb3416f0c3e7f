#!/bin/bash
# Builds build/sandlot. With CI set, warnings are errors.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

if [[ ! -f build/build.ninja ]]; then
    scripts/install-packages.sh --check build
    quietly meson setup build ${CI:+-Dwerror=true}
elif [[ ${CI:-} && ! $(meson configure build) =~ werror\ +true ]]; then
    quietly meson configure build -Dwerror=true
fi
ninja -C build sandlot
