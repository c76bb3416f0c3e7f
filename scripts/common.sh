# shellcheck shell=bash
# Sourced by every script here. Moves to the repository's root.

set -euo pipefail
cd "$(dirname -- "${BASH_SOURCE[0]}")/.."

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    tail -n 40 <<<"$output" >&2
    return 1
}

# sources PATHSPEC...: the project's files, new ones included, one per line.
sources() {
    local file
    git -c core.quotePath=false ls-files --cached --others --exclude-standard -- "$@" |
        while IFS= read -r file; do
            [[ ! -f $file ]] || echo "$file"
        done
}

[[ $(uname -sm) == 'Linux x86_64' ]] || die "Sandlot needs Linux on x86-64; this is $(uname -sm)"
