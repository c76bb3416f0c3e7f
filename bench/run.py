"""Runs the benchmarks, or those named as arguments. docs/performance.md has the method."""

import sys

import command
import idle
import metadata
import network
import start
import storage
import throughput
from harness import Report, daemon

BENCHMARKS = {
    module.__name__: module.measure
    for module in (start, command, idle, metadata, throughput, network, storage)
}


def main(names: list[str]) -> int:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"unknown benchmark {unknown.pop()}; there are: {', '.join(BENCHMARKS)}")
    report = Report()
    with daemon(pool_size=0) as server:
        engine = server.connect().call("GET", "/sandlot/v1/status")["engine"]
    report.notes.append(f"Engine: `{engine}`")
    try:
        for name in names or BENCHMARKS:
            print(f"measuring: {name}", file=sys.stderr)
            BENCHMARKS[name](report)
    finally:
        print(report)
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
