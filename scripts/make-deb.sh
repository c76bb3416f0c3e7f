#!/bin/bash
# Builds build/sandlot_VERSION_amd64.deb, for the release of Debian or Ubuntu that this runs on.
#
#   DEB_VERSION              the package's version
#   DEBFULLNAME, DEBEMAIL    its maintainer

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"
umask 022

[[ -f /etc/debian_version ]] || die "a package can be built only on Debian or Ubuntu"
scripts/install-packages.sh build deb
# Meson looks for xterm.js only when it configures, which may predate its install.
[[ ! -f build/build.ninja ]] || quietly meson setup --reconfigure build
scripts/build.sh

# dpkg-shlibdeps looks for a source package's layout.
work=$PWD/build/deb
stage=$work/debian/sandlot
doc=$stage/usr/share/doc/sandlot
rm -rf "$work" build/sandlot_*.deb
mkdir -p "$stage/DEBIAN"

commit_time=$([[ ! -e .git ]] || git log -1 --format=%ct 2>/dev/null || true)
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-${commit_time:-$(date +%s)}}
release=$(build/sandlot --version | cut -d ' ' -f 2)
# So that apt takes a build of a later commit for an upgrade.
version=${DEB_VERSION:-$release${commit_time:++git$(date -u -d "@$commit_time" +%Y%m%d%H%M%S)}}
maintainer="${DEBFULLNAME:-Sandlot} <${DEBEMAIL:-nobody@sandlot.invalid}>"

stage_files() {
    DESTDIR=$stage PREFIX=/usr scripts/install.sh
    strip --remove-section=.comment "$stage/usr/bin/sandlot"
    mv "$stage"/usr/share/zsh/{site-functions,vendor-completions}
    gzip -9n "$stage"/usr/share/man/*/*
    ln -s sandlot.service.8.gz "$stage/usr/share/man/man8/sandlot-sandboxes.service.8.gz"
    install -D -m 644 packaging/sandlot.conf "$stage/etc/sandlot/sandlot.conf"
    install -D -m 644 packaging/needrestart.conf "$stage/etc/needrestart/conf.d/sandlot.conf"
    rm "$doc"/examples/*.conf
    install -D -m 644 packaging/deb/lintian-overrides "$stage/usr/share/lintian/overrides/sandlot"
    printf 'sandlot (%s) unstable; urgency=medium\n\n  * Built from source.\n\n -- %s  %s\n' \
        "$version" "$maintainer" "$(date -u -R -d "@$SOURCE_DATE_EPOCH")" |
        gzip -9n >"$doc/changelog.gz"
}

# The packages that have a part in the program itself: the agent's C library, and what the build
# read from /usr/share.
embedded_packages() {
    { gcc -print-file-name=libc.a && ninja -C build -t deps | sed -En 's|^ +(/usr/share/)|\1|p'; } |
        sort -u | xargs -d '\n' realpath | xargs -d '\n' dpkg-query --search | cut -d : -f 1 |
        sort -u
}

write_copyright() {
    local package
    install -m 644 packaging/deb/copyright "$doc/copyright"
    for package; do
        install -D -m 644 "/usr/share/doc/$package/copyright" "$doc/embedded/$package.copyright"
        echo "  $package" >>"$doc/copyright"
    done
}

# Of the run group. A package may rely on the essential ones without naming them.
program_dependencies() {
    local package
    awk '$1 == "run" { print $3 }' scripts/packages.txt | sort -u | while read -r package; do
        [[ $(dpkg-query -Wf '${Essential}' "$package" 2>/dev/null) == yes ]] || echo "$package"
    done | paste -sd ,
}

write_control() {
    local script
    sed "s|@MAINTAINER@|${maintainer//[|&\\]/\\&}|" packaging/deb/control >"$work/debian/control"
    gzip -dc "$doc/changelog.gz" >"$work/debian/changelog"
    for script in postinst prerm postrm; do
        install -m 755 "packaging/deb/$script.sh" "$stage/DEBIAN/$script"
    done
    (cd "$stage" && find etc -type f -printf '/%p\n' | sort) >"$stage/DEBIAN/conffiles"
    (cd "$stage" && find usr -type f | sort | xargs -d '\n' md5sum) >"$stage/DEBIAN/md5sums"
    local programs sources
    programs=$(program_dependencies)
    sources=$(dpkg-query -Wf '${source:Package} (= ${source:Version})\n' "$@" |
        sort -u | paste -sd ,)
    (
        cd "$work"
        quietly dpkg-shlibdeps "$stage/usr/bin/sandlot"
        dpkg-gencontrol -P"$stage" -Vprograms:Depends="$programs" -Vembedded:Sources="$sources"
    )
}

stage_files
names=$(embedded_packages)
mapfile -t embedded <<<"$names"
write_copyright "${embedded[@]}"
write_control "${embedded[@]}"
quietly dpkg-deb --root-owner-group --build "$stage" build
rm -rf "$work"
say "To install it: sudo apt install ./$(echo build/sandlot_*.deb)"
