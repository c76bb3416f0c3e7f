"""Statistics, and the tables that a run prints."""

import math
import os
import statistics
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from harness import QUICK


class Samples(list[float]):
    @property
    def median(self) -> float:
        return statistics.median(self)

    @property
    def p95(self) -> float:
        return sorted(self)[math.ceil(len(self) * 0.95) - 1]


class Report:
    """Collects measurements and targets, and prints them as Markdown."""

    def __init__(self) -> None:
        self.measurements: list[str] = []
        self.targets: list[str] = []
        self.notes: list[str] = []
        self.missed = 0
        self.microvm_engine = ""
        # For the chart: milliseconds by peer, and multiples of native by workload and peer.
        self.starts: dict[str, float] = {}
        self.slowdowns: dict[str, dict[str, float]] = {}

    def measured(self, name: str, samples: Samples, unit: str) -> None:
        # For a rate, the bad end is the low one.
        tail = -Samples(-x for x in samples).p95 if unit.endswith("/s") else samples.p95
        figures = [f"{x:,.{0 if x >= 100 else 2}f} {unit}" for x in (samples.median, tail)]
        self.measurements.append(f"| {name} | {' | '.join(figures)} | {len(samples)} |")

    def _row(self, name: str, wanted: str, found: str, verdict: str) -> None:
        self.targets.append(f"| {name} | {wanted} | {found} | {verdict} |")

    def target(self, name: str, wanted: str, found: str, met: bool) -> None:
        self.missed += not (met or QUICK)
        self._row(name, wanted, found, "not judged" if QUICK else "met" if met else "MISSED")

    def compared(self, name: str, found: str) -> None:
        self._row(name, "none", found, "")

    def skipped(self, name: str, reason: str) -> None:
        self._row(name, "", reason, "skipped")

    def _comparable(self, name: str, ours: Samples, peer: Samples) -> bool:
        if not (ours and peer):
            self.skipped(name, "the peer did not run" if ours else "not measured")
        return bool(ours and peer)

    def faster(self, name: str, ours: Samples, peer: Samples, factor: float) -> None:
        if self._comparable(name, ours, peer):
            ratio = peer.median / ours.median
            wanted = "faster" if factor == 1 else f"{factor:g}× faster"
            self.target(name, wanted, f"{ratio:.2f}×", ratio >= factor)

    def within(self, name: str, ours: Samples, peer: Samples, factor: float | None) -> None:
        """With no factor there is no target, only the ratio."""
        if self._comparable(name, ours, peer):
            ratio = ours.median / peer.median
            if factor is None:
                self.compared(name, f"{ratio:.2f}× as long")
            else:
                self.target(name, f"within {factor:g}×", f"{ratio:.2f}×", ratio <= factor)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """A failure becomes a row, so that the run goes on and keeps its other figures."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.missed += 1
            summary = " ".join(str(error).replace("|", " ").split())[:160]
            self._row(name, "", f"{type(error).__name__}: {summary}", "FAILED")

    def host(self) -> str:
        cores = f"Measured on {len(os.sched_getaffinity(0))} cores."
        engine = self.microvm_engine
        return f"{cores} The microVM engine is `{engine}`." if engine else cores

    def __str__(self) -> str:
        measurements = ["| Measurement | Median | p95 | Samples |", "|---|---|---|---|"]
        targets = ["| Case | Target | Measured | |", "|---|---|---|---|"]
        tables = [measurements + self.measurements, targets + self.targets]
        return "\n\n".join(["\n".join(table) for table in tables] + [self.host()] + self.notes)
