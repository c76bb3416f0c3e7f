"""A burst of creates from several clients, each of which is run and stopped."""

import time

from harness import Client, scaled
from isolations import CONTAINER, MICROVM, available
from report import Report, Samples
from swarm import CLIENTS, roomy_daemon, swarm

COUNTS = {CONTAINER: scaled(2000, 4), MICROVM: scaled(100, 2)}


def live_once(client: Client, _: int) -> tuple[float, float]:
    """Milliseconds to the exit of `true`, and to the end of the stop."""
    began = time.perf_counter()
    sandbox = client.create()
    try:
        client.run_true(sandbox)
        ran = time.perf_counter()
    finally:
        client.stop(sandbox)
    return (ran - began) * 1000, (time.perf_counter() - began) * 1000


def burst(report: Report, isolation: str, count: int) -> None:
    with roomy_daemon(isolation) as server:
        client = server.connect()
        client.await_full_pool()
        began = time.monotonic()
        lives, failures = swarm(server, live_once, range(count))
        seconds = time.monotonic() - began

        name = f"{isolation}: a burst of {count:,} from {CLIENTS} clients"
        report.target(name, "none fails", f"{len(failures)} failed", len(lives) == count)
        if failures:
            report.notes.append(f"{name}, the first failure: `{failures[0]}`")
        if lives:
            ran, stopped = (Samples(column) for column in zip(*lives, strict=True))
            report.measured(f"{name}, create to exit of `true`", ran, "ms")
            report.measured(f"{name}, create to the end of the stop", stopped, "ms")
            report.compared(f"{name}, rate", f"{len(lives) / seconds:.1f}/s")
        pool = client.pool()
        report.compared(f"{name}, the pool", f"{pool['hits']:,} hits, {pool['misses']:,} misses")


def measure(report: Report) -> None:
    for isolation in available(report, "burst"):
        with report.attempt(f"{isolation}: burst"):
            burst(report, isolation, COUNTS[isolation])
