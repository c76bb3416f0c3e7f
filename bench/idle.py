"""The host CPU and memory that a sandbox holds while it does nothing."""

import time
from contextlib import ExitStack
from pathlib import Path

from harness import scaled
from isolations import CONTAINER, MICROVM, available
from report import Report, Samples
from starter import HIT, MISS, Starter, starters

SANDBOXES = scaled(5)
SECONDS = scaled(20)
MOST_MB = {(CONTAINER, HIT): 16, (CONTAINER, MISS): 16, (MICROVM, HIT): 100, (MICROVM, MISS): 64}


def family(process: Path) -> list[Path]:
    lists = process.glob("task/*/children")
    children = [Path("/proc", child) for each in lists for child in each.read_text().split()]
    return [process, *(member for child in children for member in family(child))]


def processes_of(session_id: str) -> list[Path]:
    """The keeper, which names its session on its command line, and all that it has started."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            arguments = (process / "cmdline").read_text().split("\0")
        except OSError:
            continue
        if arguments[1:3] == ["keeper", session_id]:
            return family(process)
    raise RuntimeError(f"{session_id} has no keeper")


def cpu_seconds(processes: list[Path]) -> float:
    # The clock id that clock_getcpuclockid gives for a process.
    return sum(time.clock_gettime(~int(process.name) << 3 | 2) for process in processes)


def private_mb(processes: list[Path]) -> float:
    kib = 0
    for process in processes:
        for file, prefixes in ("smaps_rollup", ("Private_",)), ("status", ("VmPTE:",)):
            lines = (process / file).read_text().splitlines()
            kib += sum(int(line.split()[1]) for line in lines if line.startswith(prefixes))
    return kib * 1024 / 1e6


def leave_idle(starter: Starter) -> list[str]:
    sessions = [starter.start("true")[1]["session"]["id"] for _ in range(SANDBOXES)]
    starter.settle()
    return sessions


def measure(report: Report) -> None:
    groups = {}
    with ExitStack() as stack:
        for isolation in available(report, "idle"):
            with report.attempt(f"{isolation}: idle"):
                for path, starter in stack.enter_context(starters(isolation)).items():
                    groups[isolation, path] = leave_idle(starter)
        # All idle through the same seconds.
        families = {id: processes_of(id) for sessions in groups.values() for id in sessions}
        before = {id: cpu_seconds(processes) for id, processes in families.items()}
        time.sleep(SECONDS)
        used = {id: cpu_seconds(processes) - before[id] for id, processes in families.items()}

        for (isolation, path), sessions in groups.items():
            cpu = Samples(used[id] / SECONDS * 100 for id in sessions)
            memory = Samples(private_mb(processes_of(id)) for id in sessions)
            name, most = f"{isolation}, {path}: idle", MOST_MB[isolation, path]
            report.measured(f"{name}, share of a core", cpu, "%")
            report.measured(f"{name}, private memory", memory, "MB")
            report.target(f"{name} CPU", "under 1%", f"{cpu.median:.2f}%", cpu.median < 1)
            found = f"{memory.median:.1f} MB"
            report.target(f"{name} memory", f"{most} MB", found, memory.median <= most)
