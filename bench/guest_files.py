"""The guest's kernel and default image, so that peers run the programs that a sandbox runs."""

import atexit
import json
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from harness import ROOT


@cache
def _built(kind: str) -> Path:
    """The cache has builds of other versions and editions too. A new home takes our last."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    builds = Path(os.environ.get("SANDLOT_CACHE") or base / "sandlot").glob(f"{kind}s/*/build.sh")
    script = (ROOT / f"src/image/build-{kind}.sh").read_bytes()
    ours = [build for build in builds if build.read_bytes() == script]
    return max(ours, key=lambda build: build.stat().st_mtime).parent / "files"


def kernel() -> Path:
    return _built("kernel")


def squashfs() -> Path:
    return _built("image") / "root.sqfs"


def environment() -> dict[str, str]:
    return dict(json.loads((_built("image") / "config.json").read_text())["env"])


@cache
def root() -> Path:
    """The image as a folder, until this program ends. Needs root."""
    # The outer folder is private, since the image has set-uid programs.
    outer = tempfile.mkdtemp(prefix="bench-image-", dir=ROOT / "build")
    atexit.register(shutil.rmtree, outer)
    folder = Path(outer, "root")
    folder.mkdir()
    unpack = 'set -o pipefail; sqfs2tar "$0" | tar -x --numeric-owner -C "$1" && sync -f "$1"'
    subprocess.run(["bash", "-c", unpack, squashfs(), folder], check=True)
    return folder
