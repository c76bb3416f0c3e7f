"""Runs the benchmarks, or those named as arguments. docs/performance.md has the method.

The tables also go to build/bench.md, and a chart of the starts and workloads to build/bench.svg.
`engines` names the parts that compare the engines with their peers, which take about 15 minutes
under emulation on two cores. BENCH_QUICK=1 runs those and `cluster` at their smallest, to check
that they work.
"""

import os
import signal
import sys
import time

import burst
import chart
import cluster
import command
import crowd
import growth
import idle
import interactive
import metadata
import network
import start
import storage
import throughput
import workloads
from harness import ROOT
from report import Report

ENGINES = (start, interactive, command, workloads, idle, crowd, burst)
OTHERS = (metadata, throughput, network, storage, growth, cluster)
BENCHMARKS = {module.__name__: module.measure for module in (*ENGINES, *OTHERS)}
GROUPS = {"engines": [module.__name__ for module in ENGINES]}
TABLES, CHART = ROOT / "build/bench.md", ROOT / "build/bench.svg"


def save(report: Report) -> None:
    TABLES.write_text(f"{report}\n")
    if report.starts or report.slowdowns:
        CHART.write_text(chart.draw(report))


def main(arguments: list[str]) -> int:
    names = [name for argument in arguments for name in GROUPS.get(argument, [argument])]
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"unknown benchmark {unknown.pop()}; there are: {', '.join(BENCHMARKS | GROUPS)}")
    # So that these too unwind, and leave nothing behind.
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    report = Report()
    began = time.monotonic()
    try:
        for name in names or BENCHMARKS:
            print(f"measuring: {name}", file=sys.stderr)
            part_began = time.monotonic()
            with report.attempt(name):
                BENCHMARKS[name](report)
            # After each part, so that even a run that is killed leaves its figures.
            save(report)
            now = time.monotonic()
            print(f"  {now - part_began:.0f} s, and {now - began:.0f} s in all", file=sys.stderr)
    finally:
        save(report)
        print(report)
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
