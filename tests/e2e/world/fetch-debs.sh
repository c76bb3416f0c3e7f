#!/bin/bash
# fetch-debs.sh OUT PACKAGE...: downloads packages of Debian stable with all that they depend on,
# and leaves the files of each as OUT/NAME.tar.

# shellcheck source=src/image/debian.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../../../src/image/debian.sh"

begin "$1"
find_stable
stable_sources >"$work/apt/etc/apt/sources.list"
step "cannot read the package lists of $mirror" private_apt apt-get update
step "cannot download ${*:2}" private_apt apt-get install --yes --download-only \
    --no-install-recommends "${@:2}"
for deb in "$work"/apt/var/cache/apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" >"$out/$(dpkg-deb --field "$deb" Package).tar"
done
