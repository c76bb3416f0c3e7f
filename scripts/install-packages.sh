#!/bin/bash
# install-packages.sh [--check] GROUP...: installs what is missing of those groups in packages.txt.
# With --check, or on a distribution that does not use apt, only names it and fails.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin

# Not by the presence of apt, which other distributions need too, to build the guest image.
distribution_family() {
    case " $(sed -En 's/^ID(_LIKE)?=//p' /etc/os-release 2>/dev/null | tr '\n"' '  ') " in
    *' debian '* | *' ubuntu '*) echo debian ;;
    *' fedora '* | *' rhel '*) echo fedora ;;
    *' arch '*) echo arch ;;
    *) echo other ;;
    esac
}

satisfied() {
    local probe
    # This also expands a probe that is a glob.
    for probe in ${1//,/ }; do
        case $probe in
        /*) [[ -e $probe ]] ;;
        pc:*) pkg-config --exists "${probe#pc:}" ;;
        lib:*) [[ $(gcc -print-file-name="${probe#lib:}") == /* ]] ;;
        py:*) python3 -c "import ${probe#py:}" ;;
        *) command -v "$probe" ;;
        esac &>/dev/null && return
    done
    return 1
}

# missing_packages GROUP...
missing_packages() {
    local group probes debian fedora arch
    while read -r group probes debian fedora arch; do
        [[ $check_only ]] || group=${group%\?}
        if [[ -z $group || " $* " != *" $group "* ]] || satisfied "$probes"; then continue; fi
        case $family in
        # A probe also fails when the tool that it uses is missing, so ask dpkg as well.
        debian) [[ $(dpkg-query -Wf '${db:Status-Status}' "$debian" 2>&1) == installed ]] ||
            echo "$debian" ;;
        fedora) echo "$fedora" ;;
        arch) echo "$arch" ;;
        *) echo "${debian%%|*}" ;;
        esac
    done <scripts/packages.txt | sed '/^-$/d' | sort -u
}

# first_available 'a|b'
first_available() {
    local name
    for name in ${1//|/ }; do
        if [[ $(LC_ALL=C apt-cache policy "$name") == *'Candidate: '[0-9]* ]]; then
            echo "$name"
            return
        fi
    done
    die "apt has no package ${1//|/ or } (on Ubuntu, enable the universe component)"
}

install_with_apt() {
    local entry names=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "there is no sudo; as root, install: ${*//|/ or }"
        apt=(sudo "${apt[@]}")
    fi
    say "Some packages are missing; updating apt's lists"
    # One broken third-party source should not stop us.
    quietly "${apt[@]}" update || say "That failed; going on with the lists at hand"
    for entry; do
        names+=("$(first_available "$entry")")
    done
    say "Installing ${names[*]}"
    quietly "${apt[@]}" install --yes --no-install-recommends "${names[@]}" ||
        die "could not install the packages; as root, run: apt-get install ${names[*]}"
}

check_only=
if [[ ${1:-} == --check ]]; then
    check_only=1
    shift
fi
family=$(distribution_family)
mapfile -t missing < <(missing_packages "$@")
((${#missing[@]})) || exit 0

case $family in
debian)
    [[ -z $check_only ]] || die "missing packages, which 'make quickstart' installs: ${missing[*]}"
    install_with_apt "${missing[@]}"
    ;;
other) die "install these packages (Debian's names), then try again: ${missing[*]}" ;;
*) die "install these packages, then try again (some may be in add-on repositories): ${missing[*]}" ;;
esac
