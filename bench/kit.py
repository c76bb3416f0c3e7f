"""One archive with all that the workloads need, and the shell lines that run them from it."""

import base64
import gzip
import hashlib
import io
import json
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import projects
import toolchain
from harness import ROOT

NODE, PYTHON, C = "clone, `npm install`, test", "a Python test run", "a C build"
GIT_PORT, NPM_PORT = 9418, 4873
REGISTRY = f"http://127.0.0.1:{NPM_PORT}"


@dataclass(frozen=True)
class Size:
    npm_packages: int
    node_modules: int
    python_modules: int
    c_modules: int


@dataclass(frozen=True)
class Workload:
    """Both run in an empty folder beneath the unpacked archive, and only `timed` is."""

    prepare: str
    timed: str


SERVE = (
    f"git daemon --detach --export-all --base-path=$PWD --listen=127.0.0.1 --port={GIT_PORT} &&"
    f" cd registry && python3 ../registry.py {NPM_PORT} >/dev/null 2>&1"
)
WORKLOADS = {
    NODE: Workload(
        ":",
        f"git clone -q git://127.0.0.1:{GIT_PORT}/app.git && cd app && npm install --cache ../cache"
        f" --registry {REGISTRY} --no-audit --no-fund --no-update-notifier && node test.js",
    ),
    PYTHON: Workload("cp -r ../python/. .", "python3 -m unittest -q"),
    C: Workload("cp -r ../c/. .", f"{toolchain.make('$PWD/../tools')} -s -j2 && ./app"),
}


def _tar(files: Mapping[str, str | bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            entry.mode = 0o755 if data.startswith(b"\x7fELF") else 0o644
            tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def _beneath(folder: str, files: Mapping[str, str | bytes]) -> dict[str, str | bytes]:
    return {f"{folder}/{name}": content for name, content in files.items()}


def _registry(packages: dict[str, projects.Files]) -> dict[str, str | bytes]:
    served: dict[str, str | bytes] = {}
    for name, files in packages.items():
        served[f"{name}.tgz"] = tarball = gzip.compress(_tar(_beneath("package", files)), mtime=0)
        digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
        dist = {"tarball": f"{REGISTRY}/{name}.tgz", "integrity": f"sha512-{digest}"}
        versions = {projects.VERSION: json.loads(files["package.json"]) | {"dist": dist}}
        tags = {"latest": projects.VERSION}
        served[name] = json.dumps({"name": name, "dist-tags": tags, "versions": versions})
    return served


def _repository(files: projects.Files) -> dict[str, bytes]:
    """A bare one, with one commit in one pack."""
    commit = "commit refs/heads/main\ncommitter Bench <bench@localhost> 0 +0000\ndata 0\n"
    for name, text in files.items():
        commit += f"M 644 inline {name}\ndata {len(text.encode())}\n{text}\n"
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    with tempfile.TemporaryDirectory() as folder:
        for arguments, stdin in (
            (["init", "--quiet", "--bare", "--template=", "--initial-branch=main"], ""),
            (["-c", "fastimport.unpackLimit=0", "fast-import", "--quiet"], commit),
        ):
            git = ["git", "-C", folder, *arguments]
            subprocess.run(git, input=stdin.encode(), env=env, check=True)
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def archive(size: Size) -> bytes:
    app = projects.node_project(size.npm_packages, size.node_modules)
    tools = {name: path.read_bytes() for name, path in toolchain.files().items()}
    return _tar(
        _beneath("app.git", _repository(app))
        | _beneath("registry", _registry(projects.npm_packages(size.npm_packages)))
        | _beneath("python", projects.python_project(size.python_modules))
        | _beneath("c", projects.c_project(size.c_modules))
        | _beneath("tools", tools)
        | {"registry.py": (ROOT / "bench/registry.py").read_bytes()}
    )
