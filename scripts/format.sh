#!/bin/bash
# Formats the C and Python sources in place.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$0")/common.sh"

scripts/install-packages.sh lint
scripts/install-python-tools.sh lint
sources '*.[ch]' | xargs -r -d '\n' clang-format -i
sources '*.py' | xargs -r -d '\n' build/venv/bin/ruff format --quiet
