#!/bin/bash
# Fails if a C file includes from a folder above its own. The order is docs/development.md's.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

declare -A rank
count=0
while read -r folder; do
    rank[$folder]=$((count++))
done < <(sed -nE 's,^\| .src/([a-z]+). \|.*,\1,p' docs/development.md)

status=0
for file; do
    # A subfolder has the rank of its folder.
    own=${file#src/}
    own=${own%%/*}
    [[ $own != guest ]] || own=wire
    [[ -v rank[$own] ]] || die "docs/development.md does not list the folder of $file"
    while read -r folder; do
        if ((rank[$folder] < rank[$own])); then
            echo "$file includes from src/$folder, which is above it" >&2
            status=1
        fi
    done < <(sed -nE 's,^#include "([a-z]+)/.*,\1,p' "$file")
done
exit "$status"
