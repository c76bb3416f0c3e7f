#!/bin/bash
# Fails if a C file includes from a folder above its own, or if its object in build/ uses a symbol
# from there. The order is docs/development.md's, and every folder must be in it.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

declare -A rank
count=0
while read -r folder; do
    rank[$folder]=$((count++))
done < <(sed -nE 's,^\| .src/([a-z]+). \|.*,\1,p' docs/development.md)

status=0

# check FILE WHAT FOLDER: the file has that from the folder.
check() {
    local own=${1%/*}
    own=${own#src/}
    [[ $1 != guest/* ]] || own=wire
    [[ -v rank[$own] ]] || die "docs/development.md does not list the folder of $1"
    [[ -v rank[$3] ]] || die "$1 $2 from $3, which docs/development.md does not list"
    if ((rank[$3] < rank[$own])); then
        echo "$1 $2 from src/$3, which is above it" >&2
        status=1
    fi
}

objects=()
declare -A source_of
for file; do
    [[ $file != src/*/*/* ]] || die "$file is in a subfolder"
    while read -r header; do
        # The system's headers have folders too.
        [[ $header != ../* && ! -e src/$header ]] || check "$file" includes "${header%/*}"
    done < <(sed -nE 's,^\s*#\s*include\s*["<]([^">]+/[^">]+)[">].*,\1,p' "$file")
    [[ $file == src/*.c ]] || continue
    object=build/libsandlot.a.p/${file//\//_}.o
    [[ -f $object ]] || object=build/sandlot.p/${object##*/}
    [[ -f $object ]] || die "$file has not been built"
    objects+=("$object")
    source_of[$object:]=$file
done

# A header could declare what a higher folder defines.
symbols=$(nm --print-file-name --portability --extern-only "${objects[@]}")
declare -A home_of
while read -r object symbol kind _; do
    [[ $kind == [Uw] ]] || home_of[$symbol]=${source_of[$object]%/*}
done <<<"$symbols"
while read -r object symbol kind _; do
    [[ $kind != U || ! -v home_of[$symbol] ]] ||
        check "${source_of[$object]}" "uses $symbol" "${home_of[$symbol]#src/}"
done <<<"$symbols"
exit "$status"
