#!/bin/bash
# install-cluster-tools.sh PROGRAM...: of weed and nomad, installs those that are not on PATH or in
# SANDLOT_TEST_TOOLS into build/cluster-tools. Tests that then still lack one are skipped.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

declare -A packages=([weed]='seaweedfs>=4.18,<5' [nomad]='nomad>=1.11,<2')
prefix=$PWD/build/cluster-tools
PATH=${SANDLOT_TEST_TOOLS:-$prefix/bin}:$PATH

missing=()
for program; do
    command -v "$program" >/dev/null || missing+=("${packages[$program]}")
done
((${#missing[@]})) || exit 0

if [[ ${SANDLOT_TEST_TOOLS:-} ]] || ! command -v micromamba >/dev/null; then
    say "Some tests need ${missing[*]}, on PATH or installed here by micromamba"
    exit 0
fi
say "Installing ${missing[*]} from conda-forge in build/cluster-tools"
verb=create
[[ ! -d $prefix/conda-meta ]] || verb=install
quietly micromamba "$verb" --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${missing[@]}" || die "could not install ${missing[*]}"
