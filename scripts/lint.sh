#!/bin/bash
# Runs every linter, and fails at the end if any did.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

failed=()

# check NAME FILES COMMAND...: runs the command on the newline-separated files, if there are any.
check() {
    local files
    [[ $2 ]] || return 0
    mapfile -t files <<<"$2"
    say "$1"
    "${@:3}" "${files[@]}" || failed+=("$1")
}

tidy() {
    # A file is built up to three ways. Analysing it again takes long, and misleads the analyser.
    mkdir -p build/lint
    python3 -c 'import json, sys
json.dump(list({it["file"]: it for it in reversed(json.load(sys.stdin))}.values()), sys.stdout)' \
        <build/compile_commands.json >build/lint/compile_commands.json
    # The compile commands are GCC's, with warning options that Clang may not know.
    printf '%s\0' "$@" |
        xargs -0 -n 1 -P "$(nproc)" clang-tidy -p build/lint --quiet \
            --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-ignored-optimization-argument \
            2>&1 | sed -E '/^[0-9]+ warnings? generated\.$/d'
}

# type_check FOLDER: tsc ignores tsconfig.json when it is given files.
type_check() {
    node_modules/.bin/tsc --project "$1/tsconfig.json"
}

# The tests are linted too, so their headers are needed.
scripts/install-packages.sh build test lint node
scripts/install-node-modules.sh
# For the compile commands and generated headers.
scripts/build.sh
scripts/install-python-tools.sh lint
# For the types of the Python SDK.
scripts/install-python-tools.sh test

check clang-format "$(sources '*.[ch]')" clang-format --dry-run -Werror
check clang-tidy "$(sources '*.c')" tidy
check layers "$(sources 'src/*.[ch]' 'guest/*.[ch]')" scripts/check-layers.sh
check eslint "$(sources '*.js' '*.[cm]js')" node_modules/.bin/eslint --max-warnings 0
check tsc "$(sources 'clients/*.js' 'clients/*.[cm]js')" type_check .
check 'tsc, dashboard' "$(sources 'dashboard/*.js')" type_check dashboard
check 'tsc, examples' "$(sources 'examples/*.mjs')" type_check examples
check 'ruff check' "$(sources '*.py')" build/venv/bin/ruff check --quiet
check 'ruff format' "$(sources '*.py')" build/venv/bin/ruff format --quiet --check
check mypy "$(sources 'clients/*.py')" build/venv/bin/mypy --strict --cache-dir build/mypy-cache
check 'mypy, bench' "$(sources 'bench/*.py')" build/venv/bin/mypy --strict --cache-dir build/mypy-cache
check 'mypy, src' "$(sources 'src/*.py')" build/venv/bin/mypy --strict --cache-dir build/mypy-cache
check 'mypy, examples' "$(sources 'examples/*.py')" build/venv/bin/mypy --strict \
    --cache-dir build/mypy-cache --python-executable build/test-venv/bin/python
check shellcheck "$(sources '*.sh' .ci/run)" shellcheck --external-sources

((${#failed[@]} == 0)) || die "these found problems: ${failed[*]}"
