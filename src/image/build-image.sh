#!/bin/bash
# build-image.sh OUT: builds the default image from Debian stable.
#
#   root.sqfs     the root file system
#   config.json   the user, directory and environment that commands get

# shellcheck source=src/image/debian.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/debian.sh"

# On top of Debian's essential set, which has bash, coreutils, findutils, tar and gzip.
readonly PACKAGES=(
    nodejs npm python3 python-is-python3 python3-pip python3-venv git curl ca-certificates
    sudo passwd procps kmod mount iproute2 netbase tzdata less unzip xz-utils
)

readonly GUEST_USER=ubuntu GUEST_ID=1000 GUEST_HOME=/vercel
readonly NPM_PREFIX=$GUEST_HOME/.global/npm PNPM_DIR=$GUEST_HOME/.global/pnpm
# pnpm links programs into its home, or from version 11 into bin below it.
GUEST_PATH=$GUEST_HOME/.local/bin:$NPM_PREFIX/bin:$PNPM_DIR/bin:$PNPM_DIR:$GUEST_HOME/bin
readonly GUEST_PATH+=:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

scratch=     # holds the tree while it is built
launcher=()  # mmdebstrap, in the mode that this user can run

# The guest_* functions run as root inside the new tree.

guest_add_user() {
    groupadd --gid "$GUEST_ID" "$GUEST_USER"
    # No skeleton: its .profile would reorder PATH.
    useradd --uid "$GUEST_ID" --gid "$GUEST_ID" --home-dir "$GUEST_HOME" --no-create-home \
        --no-log-init --shell /bin/bash "$GUEST_USER"
    mkdir -p "$GUEST_HOME/.local/bin" "$NPM_PREFIX"/{bin,lib} "$PNPM_DIR/bin"
    chown -R "$GUEST_ID:$GUEST_ID" "$GUEST_HOME"

    cat >/etc/sudoers.d/sandlot <<END
# Keep the caller's environment, but not HOME, where root would leave files of its own.
Defaults !env_reset, !env_delete, !secure_path, always_set_home
Defaults !fqdn, !use_pty
$GUEST_USER ALL=(ALL:ALL) NOPASSWD: ALL
END
    chmod 440 /etc/sudoers.d/sandlot
    visudo --check --quiet

    # Debian's profile overwrites PATH. Keep one that derives from ours; otherwise supply ours.
    local keep="case :\$PATH: in *:$GUEST_HOME/.local/bin:*) ;; *) PATH=$GUEST_PATH ;; esac"
    sed -i -E "s#^( *)PATH=.*#\1$keep#" /etc/profile
    [[ $(PATH=/bin /bin/bash -lc 'echo "$PATH"') == "$GUEST_PATH" ]]
}

guest_set_sources() {
    rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
    cat >/etc/apt/sources.list.d/debian.sources <<END
Types: deb
URIs: https://$DEFAULT_MIRROR_HOST/debian
Suites: $codename $codename-updates
Components: main
Signed-By: $KEYRING

Types: deb
URIs: https://$DEFAULT_MIRROR_HOST/debian-security
Suites: $codename-security
Components: main
Signed-By: $KEYRING
END
}

guest_forget_build() {
    rm -f /etc/apt/apt.conf.d/99mmdebstrap /etc/dpkg/dpkg.cfg.d/99mmdebstrap
    rm -f /etc/{hostname,hosts,machine-id,resolv.conf} /var/cache/debconf/*-old /var/lib/dpkg/*-old
    # The essential packages were unpacked before dpkg had its exclusions.
    find /usr/share/{doc,info,locale,man} -type f ! -name copyright -delete
    find /usr/share/{info,locale,man} -type l -delete
    find /usr/share/{doc,locale} -mindepth 1 \( -xtype l -o -type d -empty \) -delete
}

# These stay in the image, so they also hold for later upgrades. The man folders remain because
# some packages fail to install without them.
dpkg_exclusions() {
    cat <<'END'
path-exclude=/usr/lib/python3*/EXTERNALLY-MANAGED
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*/*
path-exclude=/usr/share/man/*/*
END
}

guest_script() {
    echo 'set -euo pipefail'
    declare -p GUEST_USER GUEST_ID GUEST_HOME GUEST_PATH NPM_PREFIX PNPM_DIR \
        DEFAULT_MIRROR_HOST KEYRING codename
    declare -f guest_add_user guest_set_sources guest_forget_build
    echo 'guest_add_user; guest_set_sources; guest_forget_build'
}

check_subordinate_ids() {
    local user file
    need newuidmap:uidmap newgidmap:uidmap
    user=$(id -un 2>/dev/null) || die "user $EUID needs an entry in /etc/passwd to build the image"
    for file in /etc/subuid /etc/subgid; do
        grep -qsE "^($user|$EUID):" "$file" && continue
        # Start above every range in use.
        local first=100000 start count
        while IFS=: read -r _ start count; do
            [[ $start$count =~ ^[0-9]+$ ]] || continue
            ((start + count <= first)) || first=$((start + count))
        done < <(cat /etc/subuid /etc/subgid 2>/dev/null)
        local range=$first-$((first + 65535))
        die "$user has no range in $file, which building the image needs. Add one with:" \
            "sudo usermod --add-subuids $range --add-subgids $range $user"
    done
}

choose_launcher() {
    if ((EUID != 0)); then
        check_subordinate_ids
        step "cannot make a user namespace, which building the image without root needs" \
            mmdebstrap --unshare-helper true
        launcher=(mmdebstrap --mode=unshare)
        return
    fi
    # In namespaces of its own, no mount or process can outlive the build.
    launcher=(unshare --mount --pid --fork --kill-child --mount-proc)
    if "${launcher[@]}" true 2>/dev/null; then
        launcher+=(mmdebstrap --mode=root)
    else
        launcher=(mmdebstrap --mode=root --skip=chroot/mount)
    fi
}

# Without root the build runs under subordinate ids, which cannot enter a private home.
can_build_in() {
    local options
    [[ -d $1 && -w $1 ]] || return 1
    options=,$(findmnt --noheadings --output OPTIONS --target "$1" | tail -n 1),
    [[ $options != *,noexec,* ]] || return 1
    if ((EUID == 0)); then
        [[ $options != *,nodev,* ]]
    else
        mmdebstrap --unshare-helper test -x "$1" 2>/dev/null
    fi
}

make_scratch() {
    local parent
    for parent in "$out" /var/tmp "${TMPDIR:-/tmp}"; do
        can_build_in "$parent" || continue
        scratch=$(mktemp -d "$parent/sandlot-image.XXXXXX")
        ((EUID == 0)) || chmod 711 "$scratch"
        return
    done
    die "found no place to build the image: set TMPDIR to a folder that all users can enter," \
        "on a file system that allows programs and devices"
}

remove_scratch() {
    [[ $scratch ]] || return 0
    # An interrupted build leaves files that belong to subordinate ids.
    if ((EUID != 0)); then
        local tree
        for tree in "$scratch"/mmdebstrap.*/; do
            mmdebstrap --unshare-helper find "$tree" -xdev -mindepth 1 -delete 2>/dev/null
        done
    fi
    rm -rf --one-file-system "$scratch"
}

# Copies mmdebstrap's messages to standard output, and tells the user on descriptor 3 how it goes.
narrate() {
    local line total=0 unpacked=0 configured=0
    while IFS= read -r line; do
        printf '%s\n' "$line"
        case $line in
        'I: running apt-get update'*) say "Reading the package lists" ;;
        'I: downloading packages'*) say "Downloading the base system" ;;
        'I: extracting archives'*) say "Installing the base system" ;;
        'I: installing remaining packages'*) total=-1 ;;
        *' newly installed, '*)
            if ((total < 0)) && [[ $line =~ ([0-9]+)\ newly ]]; then
                total=${BASH_REMATCH[1]}
                say "Downloading Node, Python, git and tools ($total packages)"
            fi
            ;;
        'Unpacking '*)
            ((total <= 0 || ++unpacked % 100)) || say "Unpacked $unpacked of $total"
            ;;
        'Setting up '*)
            ((total <= 0 || ++configured % 200)) || say "Set up $configured of $total"
            ;;
        'I: creating tarball'*) say "Compressing the image" ;;
        esac 2>&3
    done
}

# Package scripts see only this environment, so none of the host's can end up in the image. The
# proxy's variables are kept rather than set, since any user can read a command's arguments.
bootstrap() {
    local entry environment=()
    while IFS= read -rd '' entry; do
        [[ $entry =~ ^(https?|no)_proxy= ]] || environment+=("--unset=${entry%%=*}")
    done < <(env --null)
    environment+=(PATH="$PATH" TMPDIR="$scratch")
    # shellcheck disable=SC2016 # mmdebstrap passes the tree as $1
    env "${environment[@]}" "${launcher[@]}" --verbose --variant=apt --architectures=amd64 \
        --format=tar --include="${PACKAGES[*]}" \
        --aptopt="$scratch/apt.conf" --dpkgopt=force-unsafe-io \
        --essential-hook='cp "$1/../exclusions" "$1/etc/dpkg/dpkg.cfg.d/sandlot"' \
        --customize-hook='chroot "$1" /bin/bash -c "$(cat "$1/../guest.sh")"' \
        "$codename" - "$work/sources.list"
}

build_root() {
    cd "$scratch" &&
        { bootstrap | tar2sqfs --quiet --no-skip --compressor lz4 "$out/root.sqfs"; } 2>&1 | narrate
}

write_config() {
    cat >"$out/config.json" <<END
{
  "user": "$GUEST_USER",
  "uid": $GUEST_ID,
  "gid": $GUEST_ID,
  "home": "$GUEST_HOME",
  "cwd": "$GUEST_HOME",
  "env": {
    "PATH": "$GUEST_PATH",
    "LANG": "C.UTF-8",
    "NPM_CONFIG_PREFIX": "$NPM_PREFIX",
    "PNPM_HOME": "$PNPM_DIR"
  }
}
END
}

begin "$@"
need mmdebstrap:mmdebstrap findmnt:util-linux
cd /
choose_launcher
make_scratch
find_stable

stable_sources >"$work/sources.list"
apt_network_settings "$scratch" >"$scratch/apt.conf"
dpkg_exclusions >"$scratch/exclusions"
guest_script >"$scratch/guest.sh"
exec 3>&2
step "cannot build the default image" build_root
write_config
