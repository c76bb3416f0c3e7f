"""How many sandboxes run at once, and what each takes from the host's memory."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from harness import HOUR_MS, Client, scaled
from isolations import CONTAINER, MICROVM, available
from report import Report, Samples
from swarm import roomy_daemon, swarm

COUNTS = {CONTAINER: scaled(500, 3), MICROVM: scaled(100, 2)}


def available_mb() -> float:
    fields = Path("/proc/meminfo").read_text().split()
    return int(fields[fields.index("MemAvailable:") + 1]) * 1024 / 1e6


def create(client: Client, _: int) -> Any:
    return client.create(timeout=HOUR_MS, persistent=False)


def answer(client: Client, sandbox: Any) -> float:
    return client.timed_ms(partial(client.run_true, sandbox))


def gather(report: Report, isolation: str, count: int) -> None:
    with roomy_daemon(isolation) as server:
        client = server.connect()
        client.await_full_pool()
        before, began = available_mb(), time.monotonic()
        sandboxes, refused = swarm(server, create, range(count))
        seconds = time.monotonic() - began
        # Only now, so that each answers while all the others run.
        answers, silent = swarm(server, answer, sandboxes)
        client.await_full_pool()
        taken = before - available_mb()

        name = f"{isolation}: running at once"
        report.target(
            f"{name}, all answering", f"{count}", f"{len(answers)}", len(answers) == count
        )
        if answers:
            report.measured(f"{name}, the first `true` of each", Samples(answers), "ms")
            report.compared(f"{name}, time to create all", f"{seconds:.1f} s")
            each = f"{taken / len(sandboxes):.1f} MB"
            report.compared(f"{name}, fall in the host's available memory for each", each)
        if failures := refused + silent:
            report.notes.append(f"{name}, the first failure: `{failures[0]}`")


def measure(report: Report) -> None:
    for isolation in available(report, "crowd"):
        with report.attempt(f"{isolation}: crowd"):
            gather(report, isolation, COUNTS[isolation])
