"""Command lines of the peers that share the host's kernel, and a stopwatch for them."""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from harness import timed_ms

NATIVE, BUBBLEWRAP, GVISOR = "native", "bubblewrap", "gVisor"
# Before each start, Sandlot's too, so that all find the host equally quiet and its caches as cold.
SETTLE_SECONDS = 0.1


def installed(argv: list[str]) -> bool:
    return shutil.which(argv[0]) is not None


def bubblewrap(root: Path = Path("/"), bind: str = "--ro-bind") -> list[str]:
    return ["bwrap", "--unshare-all", bind, str(root), "/", "--proc", "/proc", "--dev", "/dev"]


def writable_bubblewrap(root: Path) -> list[str]:
    """Its servers end with it."""
    return [*bubblewrap(root, "--bind"), "--die-with-parent"]


def gvisor(root: Path | None = None) -> list[str]:
    rootless = ["--rootless"] if os.geteuid() else []
    inside = ["--root", str(root), "--cwd", "/"] if root else []
    # It would make its cgroups at the host's root, outside those that this run is held to.
    return ["runsc", "--network=none", "--ignore-cgroups", *rootless, "do", *inside]


def chroot(root: Path) -> list[str]:
    """The namespaces give it a loopback of its own, and take its mounts and servers with them."""
    unshare = ["unshare", "--net", "--mount", "--pid", "--kill-child"]
    enter = (
        'ip link set lo up && mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" &&'
        ' exec chroot "$0" "$@"'
    )
    return [*unshare, "sh", "-c", enter, str(root)]


def time_program(argv: list[str], env: Mapping[str, str] = os.environ) -> float:
    """Without `subprocess`, whose own cost would count against the peer."""
    program = shutil.which(argv[0]) or argv[0]
    variables = dict(env)
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]

    def run() -> None:
        if os.waitpid(os.posix_spawn(program, argv, variables, file_actions=quiet), 0)[1]:
            raise RuntimeError(f"{' '.join(argv)} failed")

    time.sleep(SETTLE_SECONDS)
    return timed_ms(run)
