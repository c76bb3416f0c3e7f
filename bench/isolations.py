"""Which of Sandlot's two isolations this host can measure."""

import os
from functools import cache

from harness import daemon
from report import Report

CONTAINER, MICROVM = "container", "microVM"


def setting(isolation: str) -> str:
    return isolation.lower()


@cache
def engine_of(isolation: str) -> str:
    """As a real session names it, so that no figure is published under the wrong engine."""
    with daemon(0, setting(isolation)) as server:
        server.prepare()
        session = server.connect().create(persistent=False)["session"]
    if session.get("isolation", "microvm") != setting(isolation):
        raise RuntimeError(f"asked for a {isolation}, and got {session['engine']}")
    return str(session["engine"])


def available(report: Report, part: str) -> list[str]:
    """The report gets a row for each that is left out."""
    found = []
    for isolation in CONTAINER, MICROVM:
        if isolation == CONTAINER and os.geteuid():
            report.skipped(f"{isolation}: {part}", "needs root")
            continue
        with report.attempt(f"{isolation}: {part}"):
            engine = engine_of(isolation)
            if isolation == MICROVM:
                report.microvm_engine = engine
            found.append(isolation)
    return found
