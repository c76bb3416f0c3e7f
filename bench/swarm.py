"""Many jobs against one daemon, from several clients at once."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

from harness import Client, Daemon, daemon
from isolations import setting
from starter import POOL_SIZE

CLIENTS = 8
# So that a daemon that hangs costs the run minutes, and not hours.
MOST_SECONDS = 360
Item = TypeVar("Item")
Result = TypeVar("Result")


def roomy_daemon(isolation: str) -> AbstractContextManager[Daemon]:
    """Sandboxes are promised far more memory and disk than they use."""
    return daemon(POOL_SIZE, setting(isolation), overcommit="1000")


def swarm(
    server: Daemon, job: Callable[[Client, Item], Result], items: Iterable[Item]
) -> tuple[list[Result], list[str]]:
    """The results, and the messages of the jobs that failed. None is tried twice."""
    results: list[Result] = []
    failures: list[str] = []
    own = threading.local()
    deadline = time.monotonic() + MOST_SECONDS

    def connect() -> None:
        own.client = server.connect()

    def work(item: Item) -> None:
        try:
            if time.monotonic() > deadline:
                raise TimeoutError(f"not begun within {MOST_SECONDS} s")
            results.append(job(own.client, item))
        except (OSError, RuntimeError) as error:
            failures.append(str(error))

    with ThreadPoolExecutor(CLIENTS, initializer=connect) as threads:
        list(threads.map(work, items))
    return results, failures
