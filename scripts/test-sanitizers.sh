#!/bin/bash
# test-sanitizers.sh [FILE...]: runs end-to-end files on the program built with ASan and UBSan, and
# then with TSan. Without files, the first gets those of `make test` and the second the concurrent
# ones. A report from any process fails the run.
#
#   SANITIZERS              asan, tsan, or both
#   SANDLOT_TEST_ISOLATION  microvm or container; without it both, as root

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

concurrent=(
    tests/e2e/{approvals,chains,commands,drives,forks,live,monitor,pool,ports,quotas}.test.mjs
    tests/e2e/{network-broker,network-dns,network-flows,policy-sync,terminals,webhook}.test.mjs
)
export SOAK_CONTAINERS=${SOAK_CONTAINERS:-200} SOAK_MICROVMS=${SOAK_MICROVMS:-40}
export SOAK_CLIENTS=${SOAK_CLIENTS:-8} SANDLOT_TEST_SLOWDOWN=${SANDLOT_TEST_SLOWDOWN:-2}

isolations=("${SANDLOT_TEST_ISOLATION:-microvm}")
if [[ -z ${SANDLOT_TEST_ISOLATION:-} ]]; then
    if ((EUID == 0)); then
        isolations+=(container)
    else
        say "The tests on containers are skipped: containers need root"
    fi
fi

scripts/install-packages.sh build run test node
scripts/install-node-modules.sh
scripts/install-python-tools.sh test
scripts/build.sh
# Meson looks for the test libraries only when it configures, which may predate their install.
grep -q sandlot-asan build/build.ninja || quietly meson setup --reconfigure build

SANDLOT_TEST_NODE22=$(scripts/find-node22.sh)
export SANDLOT_TEST_NODE22

failed=()
fifo=
trap 'rm -f "$fifo"' EXIT

# run_files ISOLATION FILE...: sets `verdict`, which is empty if they passed and nothing was reported.
run_files() {
    local reader sink
    verdict=
    reports=$PWD/build/sanitizer-reports/$SANDLOT_TEST_SANITIZER-$1.txt
    cat "$fifo" >"$reports" &
    reader=$!
    # The reader goes on until this is closed, whoever else comes and goes.
    exec {sink}>"$fifo"
    SANDLOT_TEST_ISOLATION=$1 SANDLOT_TEST_REPORTS=$reports \
        node --test --test-concurrency=3 --test-reporter=spec "${@:2}" {sink}>&- ||
        verdict='tests failed'
    exec {sink}>&-
    wait "$reader"
    if [[ -s $reports ]]; then
        verdict+="${verdict:+, }reports in $reports"
    else
        rm "$reports"
    fi
}

# list_files ISOLATION [FILE...]: those of them that run there, or else this sanitizer's own.
list_files() {
    local file
    for file in "${@:2}"; do
        [[ $1 != container && $file == */container/* ]] || echo "$file"
    done
    (($# == 1)) || return 0
    case $SANDLOT_TEST_SANITIZER in
    asan) scripts/e2e-files.sh "$1" ;;
    tsan) printf '%s\n' "${concurrent[@]}" ;;
    esac
    echo tests/soak/soak.test.mjs
}

# run_under SANITIZER [FILE...]
run_under() {
    local program=tests/sanitizers/sandlot-$1 isolation list files lock
    export SANDLOT_TEST_SANITIZER=$1 SANDLOT_TEST_BINARY=$PWD/build/$program
    shift
    exec {lock}>"$SANDLOT_TEST_BINARY.lock"
    flock -n "$lock" || die "another run is using build/$program, and would get this one's reports"
    ninja -C build "$program"
    fifo=$("$SANDLOT_TEST_BINARY" --version | sed -n 's/^reports go to //p')
    rm -f "$fifo"
    mkfifo -m 666 "$fifo"
    mkdir -p build/sanitizer-reports
    rm -f "build/sanitizer-reports/$SANDLOT_TEST_SANITIZER"-*

    say "$SANDLOT_TEST_SANITIZER: planted faults"
    run_files "${isolations[-1]}" tests/sanitizers/planted.test.mjs
    [[ $verdict == reports* ]] || die "planted faults must show as reports alone: ${verdict:-none}"
    rm "$reports"

    for isolation in "${isolations[@]}"; do
        list=$(list_files "$isolation" "$@")
        [[ $list ]] || continue
        mapfile -t files <<<"$list"
        say "$SANDLOT_TEST_SANITIZER, $isolation"
        run_files "$isolation" "${files[@]}"
        [[ ! -e $reports ]] || head -n 100 "$reports" >&2
        [[ -z $verdict ]] || failed+=("$SANDLOT_TEST_SANITIZER, $isolation: $verdict")
    done
    rm "$fifo"
    exec {lock}>&-
}

for sanitizer in ${SANITIZERS:-asan tsan}; do
    [[ $sanitizer == [at]san ]] || die "SANITIZERS takes asan and tsan, not $sanitizer"
    run_under "$sanitizer" "$@"
done

((${#failed[@]} == 0)) || die "these failed:$(printf '\n  %s' "${failed[@]}")"
say "The tests passed, and the sanitizers reported nothing"
