#!/bin/bash
# fuzz.sh [TARGET...]: fuzzes each target of tests/fuzz for FUZZ_SECONDS of CPU time (600).
# fuzz.sh --keep [TARGET...]: boils what those runs found down to the corpus that `make test` replays.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

action=(run "${FUZZ_SECONDS:-600}")
if [[ ${1:-} == --keep ]]; then
    action=(keep)
    shift
fi
targets=("$@")
(($#)) || mapfile -t targets < <(basename -s .c tests/fuzz/*.c)

scripts/install-packages.sh build test fuzz
if [[ ! -f build/fuzz/build.ninja ]]; then
    CC=clang quietly meson setup build/fuzz -Dfuzz=true -Doptimization=1 -Dxterm=none \
        -Dc_args=-Werror=implicit-function-declaration
fi
ninja -C build/fuzz tests/fuzz/corpus_tool "${targets[@]/#/tests/fuzz/}"

failed=()
for target in "${targets[@]}"; do
    say "$target"
    tests/fuzz/target.sh "$target" "${action[@]}" || failed+=("$target")
done
((${#failed[@]} == 0)) || die "these failed: ${failed[*]}"
