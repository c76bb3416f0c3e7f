"""The host CPU and memory that a sandbox holds while it does nothing."""

import time
from pathlib import Path

from harness import Report, Samples, daemon

SANDBOXES = 5
SECONDS = 20


def processes_of(session_id: str) -> list[Path]:
    """The keeper, which names its session on its command line, and all that it has started."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            arguments = (process / "cmdline").read_text().split("\0")
        except OSError:
            continue
        if arguments[1:3] == ["keeper", session_id]:
            lists = process.glob("task/*/children")
            children = [child for each in lists for child in each.read_text().split()]
            return [process, *(Path("/proc", child) for child in children)]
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


def measure(report: Report) -> None:
    with daemon(pool_size=1) as server:
        client = server.connect()
        sandboxes = []
        for _ in range(SANDBOXES):
            client.await_full_pool()
            sandbox = client.create()
            client.run_true(sandbox)
            sandboxes.append(processes_of(sandbox["session"]["id"]))
        client.await_full_pool()
        before = [cpu_seconds(processes) for processes in sandboxes]
        time.sleep(SECONDS)
        cpu = Samples(
            (cpu_seconds(processes) - start) / SECONDS * 100
            for processes, start in zip(sandboxes, before, strict=True)
        )
        memory = Samples(private_mb(processes) for processes in sandboxes)

    report.measured("idle sandbox, share of a core", cpu, "%")
    report.measured("idle sandbox, private memory", memory, "MB")
    report.target("idle CPU", "under 1%", f"{cpu.median:.2f}%", cpu.median < 1)
    report.target("idle memory", "80 MB", f"{memory.median:.1f} MB", memory.median <= 80)
