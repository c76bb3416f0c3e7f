"""Times creates that are known to hit the pool, or to miss it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness import Daemon, daemon
from isolations import setting
from peers import SETTLE_SECONDS

HIT, MISS = "from the pool", "pool empty"
POOL_SIZE = 2


class Starter:
    def __init__(self, server: Daemon, counter: str) -> None:
        self.client = server.connect()
        self.counter = counter

    def settle(self) -> None:
        self.client.await_full_pool()
        time.sleep(SETTLE_SECONDS)

    def start(self, *command: str) -> tuple[float, Any]:
        """Milliseconds from the create to the command's exit, and the sandbox."""
        created = []

        def create_and_run() -> None:
            created.append(self.client.create())
            self.client.run(created[0], *command)

        before = self.client.pool()[self.counter]
        self.settle()
        elapsed = self.client.timed_ms(create_and_run)
        if self.client.pool()[self.counter] != before + 1:
            raise RuntimeError(f"a start was not counted among the pool's {self.counter}")
        return elapsed, created[0]

    def discard(self, sandbox: Any) -> None:
        """Waits for the refill too, which would slow whoever is next."""
        self.client.delete(sandbox)
        self.client.await_full_pool()


@contextmanager
def starters(isolation: str) -> Iterator[dict[str, Starter]]:
    with daemon(POOL_SIZE, setting(isolation)) as pooled, daemon(0, setting(isolation)) as bare:
        both = {HIT: Starter(pooled, "hits"), MISS: Starter(bare, "misses")}
        both[HIT].settle()
        yield both
