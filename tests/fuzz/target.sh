#!/bin/bash
# One target that scripts/fuzz.sh has built. What it finds stays in build/fuzz/runs/TARGET.
#
#   target.sh TARGET run SECONDS [FLAG...]   fuzzes for so much CPU time, with more libFuzzer flags
#   target.sh TARGET keep                    writes corpus/TARGET.txt.gz

set -euo pipefail
shopt -s nullglob
cd "$(dirname -- "$0")/../.."

target=$1
program=$PWD/build/fuzz/tests/fuzz/$target
tool=$PWD/build/fuzz/tests/fuzz/corpus_tool
work=$PWD/build/fuzz/runs/$target
seeds=$PWD/tests/fuzz/seeds/$target.txt
kept=$PWD/tests/fuzz/corpus/$target.txt.gz

TMPDIR=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR UBSAN_OPTIONS=print_stacktrace=1
export ASAN_OPTIONS=quarantine_size_mb=16:malloc_context_size=8
mkdir -p "$work/inputs" "$work/findings"

# last PATTERN: the number that follows it last in the log.
last() {
    grep -aoP "$1 *\K[0-9]+" "$work/log" | tail -n 1
}

run() {
    local status=0 corpora=("$seeds") finding
    [[ ! -f $kept ]] || corpora+=("$kept")
    (cd "$work/inputs" && "$tool" unpack "${corpora[@]}") >"$work/words"
    # The limit on CPU time ends it in order. No allocation may be larger than 256 MB.
    (
        ulimit -S -t "$1"
        exec "$program" -dict="$work/words" -artifact_prefix="$work/findings/" -max_len=4096 \
            -timeout=60 -malloc_limit_mb=256 -print_final_stats=1 -print_funcs=0 "${@:2}" \
            "$work/inputs" &>"$work/log"
    ) || status=$?
    times >"$work/time"
    echo "$(tail -n 1 "$work/time" | tr ms '  ') $(last number_of_executed_units:) $(last cov:)" \
        >>"$work/figures"
    awk '{ cpu += 60 * ($1 + $3) + $2 + $4; runs += $5; edges = $6 ? $6 : edges }
        END { printf "so far: %d s of CPU, %d inputs, %d edges\n", cpu, runs, edges }' "$work/figures"
    ((status != 0)) || return 0
    grep -av '^#[0-9]*\s*[A-Za-z]* *cov:' "$work/log" | tail -n 80 >&2
    finding=$(grep -aoP 'Test unit written to \K.*' "$work/log" | tail -n 1)
    printf 'Once that is fixed, add this to %s:\n\n' "$seeds" >&2
    "$tool" pack "$finding" >&2
    return 1
}

# Only inputs that reach an edge which the seeds do not.
keep() {
    mkdir -p "$TMPDIR/seeds" "$TMPDIR/best" "${kept%/*}"
    (cd "$TMPDIR/seeds" && "$tool" unpack "$seeds") >/dev/null
    cp "$TMPDIR"/seeds/* "$TMPDIR/best"
    "$program" -merge=1 -use_counters=0 -max_len=1024 "$TMPDIR/best" "$work/inputs" &>"$work/merge.log"
    (cd "$TMPDIR/seeds" && for name in *; do rm "../best/$name"; done)
    "$tool" pack "$TMPDIR"/best/* | gzip -9n >"$kept"
}

"${@:2}"
