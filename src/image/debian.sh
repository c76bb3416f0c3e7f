# shellcheck shell=bash
# What build-kernel.sh and build-image.sh share: scratch space, progress, clean failure, and
# finding a verified mirror of Debian stable with an apt state of our own.

set -euo pipefail
umask 022
export LC_ALL=C
export PATH=${PATH:+$PATH:}/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# Either would change what tar and the decompressors do.
unset TAR_OPTIONS XZ_OPT XZ_DEFAULTS

readonly DEFAULT_MIRROR_HOST=deb.debian.org
readonly KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

out=        # the caller's directory, for results
work=       # private scratch space inside it
log=        # output of the tool that ran last
job=        # process id of the tool that runs now
codename=   # of Debian stable
mirror=     # serves that suite and its updates
security=   # serves its security updates

hide_passwords() {
    sed -E 's#://[^/@[:space:]]*@#://***@#g'
}

say() {
    printf '  %s\n' "$*" | hide_passwords >&2
}

die() {
    printf 'sandlot: %s\n' "$*" | hide_passwords >&2
    exit 1
}

die_with_log() {
    {
        printf 'sandlot: %s\n' "$*"
        tail -n 20 "$log" | sed 's/^/    /'
    } | hide_passwords >&2
    exit 1
}

# need PROGRAM:PACKAGE...
need() {
    local pair
    for pair; do
        command -v "${pair%:*}" >/dev/null ||
            die "${pair%:*} is missing: install the package ${pair#*:}"
    done
}

# Bash runs a trap only once a foreground command has ended, so slow ones go through here.
attempt() {
    local status=0
    "$@" >"$log" 2>&1 &
    job=$!
    wait "$job" || status=$?
    job=
    return "$status"
}

# step 'what went wrong' COMMAND...
step() {
    attempt "${@:2}" || die_with_log "$1"
}

# Stops a process and its descendants, parents first so that none can fork away, and lists them.
freeze_tree() {
    local status child
    kill -STOP "$1" 2>/dev/null || return 0
    echo "$1"
    while read -r status; do
        child=${status#/proc/}
        freeze_tree "${child%/status}"
    done < <(grep -lsx "PPid:[[:space:]]*$1" /proc/[0-9]*/status)
}

# SIGKILL, because mmdebstrap ignores gentler signals. Its mounts go with its namespace.
end_job() {
    local pids pid tries=100
    [[ $job ]] || return 0
    mapfile -t pids < <(freeze_tree "$job")
    {
        kill -KILL "${pids[@]}"
        wait "$job"
    } 2>/dev/null
    for pid in "${pids[@]}"; do
        while grep -qs '^State:[[:space:]]*[^Z[:space:]]' "/proc/$pid/status" && ((tries-- > 0)); do
            sleep 0.1
        done
    done
}

# A script that makes scratch space beyond $work replaces this.
remove_scratch() { :; }

finish() {
    local status=$?
    set +e
    trap '' HUP INT PIPE TERM
    end_job
    cd / && remove_scratch
    rm -rf --one-file-system "$work"
    ((status == 0)) || find "$out" -xdev -mindepth 1 -delete
    exit "$status"
}

# begin "$@": checks the command line and arranges that only complete results stay behind.
begin() {
    [[ $# == 1 && -d $1 ]] || die "usage: ${0##*/} EMPTY-DIRECTORY"
    [[ -z $(ls -A -- "$1") ]] || die "$1 is not empty"
    out=$(realpath -- "$1")
    # apt's configuration syntax has no way to escape these.
    [[ $out != *[\"$'\n']* ]] || die "cannot build in a path with a quote or a newline: $out"
    need apt-get:apt dpkg-deb:dpkg tar:tar tar2sqfs:squashfs-tools-ng
    [[ -r $KEYRING ]] || die "$KEYRING is missing: install the package debian-archive-keyring"

    work=$out/.work
    log=$work/log
    trap finish EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 141' PIPE
    trap 'exit 143' TERM
    mkdir -m 700 "$work" 2>/dev/null || die "cannot write to $out"
    cd "$work"
}

# apt takes one file of authorities, so SANDLOT_EXTRA_CA joins a copy of those that it trusts.
all_authorities() {
    local trusted=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
    eval "$(apt-config shell trusted Acquire::https::CaInfo)"
    [[ ! -r $trusted ]] || cat -- "$trusted"
    echo
    sed -n '/-BEGIN CERTIFICATE-/,/-END CERTIFICATE-/p' <"$SANDLOT_EXTRA_CA"
}

# apt_network_settings DIR: how the host's apt reaches the network, but for Sandlot's own settings.
# DIR gets the files that they name. Nothing here relaxes the check of signatures.
apt_network_settings() {
    echo 'Acquire::Retries "3";'
    echo 'Acquire::Languages "none";'
    echo 'APT::Update::Error-Mode "any";'
    echo 'Dir::Etc::netrc "/etc/apt/auth.conf";'
    echo 'Dir::Etc::netrcparts "/etc/apt/auth.conf.d";'
    apt-config dump Acquire |
        grep -iE '^Acquire::(https?::|ftp::|ForceIPv[46] |Check-Date |Check-Valid-Until )' || true
    # The proxy stays in http_proxy and https_proxy, so that its password is in no file.
    if [[ ${SANDLOT_PROXIED:-} ]]; then
        printf '#clear Acquire::%s;\n' http{,s}::{Proxy,Proxy-Auto-Detect,ProxyAutoDetect}
    fi
    if [[ ${SANDLOT_EXTRA_CA:-} ]]; then
        [[ -r $SANDLOT_EXTRA_CA ]] || die "cannot read extra-ca, $SANDLOT_EXTRA_CA"
        all_authorities >"$1/authorities.pem"
        echo "Acquire::https::CaInfo \"$1/authorities.pem\";"
    fi
}

make_private_apt() {
    mkdir -p "$work"/apt/{etc/apt/{apt.conf,preferences,sources.list}.d,var/lib/apt/lists/partial} \
        "$work/apt/var/cache/apt/archives/partial"
    : >"$work/apt/status"
    {
        apt_network_settings "$work"
        cat <<END
Dir "$work/apt";
Dir::State::status "$work/apt/status";
APT::Architecture "amd64";
APT::Architectures "amd64";
APT::Sandbox::User "root";
END
    } >"$work/apt/apt.conf"
}

# private_apt apt-get|apt-cache ARGUMENTS...
private_apt() {
    APT_CONFIG=$work/apt/apt.conf "$@"
}

# source_line URL SUITE
source_line() {
    echo "deb [signed-by=$KEYRING] $1 $2 main"
}

stable_sources() {
    source_line "$mirror" "$codename"
    source_line "$mirror" "$codename-updates"
    source_line "$security" "$codename-security"
}

# host_mirrors SUFFIX: the host's sources that look like Debian's, for suites ending in SUFFIX.
# apt parses both source formats for us. It knows a source's origin only once it has its lists, so
# a third party can slip through here; it then fails the signature check in first_serving.
# shellcheck disable=SC2016 # $(FIELD) is apt's syntax
host_mirrors() {
    local suites='(old)*stable|testing|unstable|sid|bullseye|bookworm|trixie|forky|duke'
    local foreign uri suite base
    foreign=$(apt-get indextargets --format '$(REPO_URI) $(ORIGIN)' 2>/dev/null |
        sed -n '/ Debian$/!s/ .*//p') || true
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(BASE_URI)' \
        'Created-By: Packages' 'Component: main' 2>/dev/null |
        while read -r uri suite base; do
            [[ $suite =~ ^($suites)$1$ ]] || continue
            if grep -qxF -- "$uri" <<<"$foreign"; then continue; fi
            uri=${base%/dists/*}
            case $uri in
            mirror+file:*) grep -soE '^https?://[^[:space:]]+' "${uri#mirror+file:}" || true ;;
            http:* | https:* | file:*) echo "$uri" ;;
            esac
        done || true
}

# first_serving SUITE URL...: sets $found to the first mirror that has SUITE, signed by Debian.
first_serving() {
    local suite=$1 url tried=' '
    found=
    for url in "${@:2}"; do
        url=${url%/}
        [[ $tried != *" $url "* ]] || continue
        tried+="$url "
        [[ -z $found ]] || say "$found has no usable $suite; trying $url"
        found=$url
        source_line "$url" "$suite" >"$work/apt/etc/apt/sources.list"
        if attempt private_apt apt-get update -o Acquire::Retries=1 \
            -o Acquire::IndexTargets::deb::Packages::DefaultEnabled=false; then
            return 0
        fi
    done
    return 1
}

# Sets $codename, $mirror and $security.
find_stable() {
    local chosen=${SANDLOT_DEBIAN_MIRROR:-} found candidates
    make_private_apt

    if [[ $chosen ]]; then
        [[ $chosen =~ ^[a-z+]+:/[^[:space:]]+$ ]] || die "SANDLOT_DEBIAN_MIRROR is not a URL: $chosen"
        candidates=("$chosen")
    else
        mapfile -t candidates < <(host_mirrors '')
        candidates+=("http://$DEFAULT_MIRROR_HOST/debian")
    fi
    first_serving stable "${candidates[@]}" ||
        die_with_log "cannot get Debian stable from $found (SANDLOT_DEBIAN_MIRROR picks the mirror)"
    mirror=$found
    codename=$(sed -n 's/^Codename: //p' "$work"/apt/var/lib/apt/lists/*Release)
    [[ $codename =~ ^[a-z]+$ ]] || die "$mirror does not name its stable release"

    mapfile -t candidates < <(host_mirrors -security)
    first_serving "$codename-security" ${chosen:+"$mirror-security"} "${candidates[@]}" \
        "$mirror-security" "http://$DEFAULT_MIRROR_HOST/debian-security" ||
        die_with_log "cannot get Debian's security updates from $found"
    security=$found
    say "Using Debian stable ($codename) from $mirror"
}
