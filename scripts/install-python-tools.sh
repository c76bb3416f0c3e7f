#!/bin/bash
# install-python-tools.sh lint|test: installs that requirements file, unless it is current.
# The linters go in build/venv, and what the tests need in build/test-venv.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

case ${1:-} in
lint) venv=build/venv ;;
test) venv=build/test-venv ;;
*) die "usage: $0 lint|test" ;;
esac
requirements=scripts/$1-requirements.txt
stamp=$venv/installed-requirements.txt
cmp -s "$requirements" "$stamp" && exit
say "Installing $requirements in $venv"
quietly python3 -m venv --clear "$venv"
quietly "$venv/bin/pip" install --requirement "$requirements"
cp "$requirements" "$stamp"
