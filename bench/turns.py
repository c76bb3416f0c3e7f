"""Lets rivals take turns, so that a change in the host's load touches all alike."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from report import Report, Samples

Rivals = dict[str, Callable[[], float]]


def take_turns(
    report: Report, rivals: Rivals, rounds: int, every: Mapping[str, int] | None = None
) -> dict[str, Samples]:
    """A slow rival may run only `every` so many rounds. One that fails drops out."""
    samples: dict[str, Samples] = defaultdict(Samples)
    failed = set()
    for turn in range(rounds):
        for name, rival in rivals.items():
            if name in failed or turn % (every or {}).get(name, 1):
                continue
            failed.add(name)
            with report.attempt(name):
                elapsed = rival()
                samples[name].append(elapsed)
                failed.remove(name)
    return samples
