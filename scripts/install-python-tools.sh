#!/bin/bash
# Installs the Python linters of lint-requirements.txt in build/venv, unless they are current.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

stamp=build/venv/installed-requirements.txt
cmp -s scripts/lint-requirements.txt "$stamp" && exit
say "Installing Python linters in build/venv"
quietly python3 -m venv --clear build/venv
quietly build/venv/bin/pip install --requirement scripts/lint-requirements.txt
cp scripts/lint-requirements.txt "$stamp"
