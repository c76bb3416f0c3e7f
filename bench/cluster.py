"""Forwarding, and resumes on cold and warm nodes, for real; then a large cluster, simulated."""

import json
import os
import subprocess
import sys
from collections import defaultdict

from cluster_lab import CONTENTS, INCOMPRESSIBLE, NODES, SANDBOXES, WORKSPACE_MIB
from harness import ROOT
from isolations import CONTAINER, engine_of
from report import Report, Samples

MOST_ADDED_MS = 1.0
MOST_RATIO = 1.5

Results = dict[str, Samples]


def run_lab() -> tuple[Results, int]:
    """Returns what it measured, even if it then failed, and its exit status."""
    results: Results = defaultdict(Samples)
    command = ["unshare", "--net", sys.executable, str(ROOT / "bench/cluster_lab.py")]
    # In a group of its own it gets one signal, from here, and so has the peace to clean up.
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as lab:
        try:
            for line in lab.stdout or ():
                results.update({key: Samples(found) for key, found in json.loads(line).items()})
        except BaseException:
            lab.terminate()
            lab.wait()
            raise
    return results, lab.returncode


def report_forwarding(report: Report, results: Results) -> None:
    direct, forwarded = results["direct"], results["forwarded"]
    report.measured("one more `true`, through its own node", direct, "ms")
    report.measured("the same, through another node", forwarded, "ms")
    added = forwarded.median - direct.median
    wanted = f"under {MOST_ADDED_MS:g} ms more"
    report.target("forwarding a command", wanted, f"{added:+.2f} ms", added < MOST_ADDED_MS)


def report_warm(report: Report, results: Results) -> None:
    report.measured("resume to exit of `true`, a warm node", results["warm"], "ms")
    report.measured("the same, a single machine", results["single"], "ms")
    name = "resume on a warm node, against a single machine"
    report.within(name, results["warm"], results["single"], MOST_RATIO)


def report_cold(report: Report, results: Results) -> None:
    for content in CONTENTS:
        cold, plain, synced, stored = (
            results[f"{content} {what}"] for what in ("cold", "plain", "synced", "stored")
        )
        name = f"a cold node, {WORKSPACE_MIB} MiB of {content}"
        report.measured(f"resume to exit of `true`, {name}", cold, "ms")
        report.measured(f"a plain download of its {stored[0]:.0f} stored MiB", plain, "ms")
        report.measured("the same, and a sync", synced, "ms")
        report.within(f"resume on {name}, against a plain download", cold, plain, MOST_RATIO)
        report.within("the same, against a download and a sync", cold, synced, None)
        if content != INCOMPRESSIBLE:
            whole = results[f"{INCOMPRESSIBLE} plain"]
            report.within(f"the same, against a download of {WORKSPACE_MIB} MiB", cold, whole, None)


def report_simulation(report: Report, results: Results) -> None:
    for key, label, unit in (
        ("placeCreate", f"placing a create among {NODES:,} nodes", "µs"),
        ("placeResume", "placing a resume, which asks who has its layers", "µs"),
        ("renewal", "renewing a lease and reading the roster", "ms"),
        ("start", "the store's part of a start, at the full rate", "ms"),
        ("stop", "the store's part of a stop and its upload, at the full rate", "ms"),
    ):
        report.measured(f"simulated: {label}", results[key], unit)
    loads = results["loads"]
    figure = {key: samples[0] for key, samples in results.items() if len(samples) == 1}
    spread = f"{min(loads):.0f} to {max(loads):.0f}, with a mean of {sum(loads) / len(loads):.0f}"
    renewals = f"{figure['renewalRate']:,.0f}/s of {figure['renewalRateWanted']:,.0f}/s"
    for label, found in (
        (f"sandboxes on a node, of {SANDBOXES:,} placed at {figure['fillRate']:,.0f}/s", spread),
        ("starts, each with a stop, that the store sustains", f"{figure['cycleRate']:,.0f}/s"),
        ("renewals that were made meanwhile", renewals),
        ("the store's bytes for a running sandbox", f"{figure['runningBytes']:,.0f}"),
        ("the same, once it has stopped with a snapshot", f"{figure['stoppedBytes']:,.0f}"),
    ):
        report.compared(f"simulated: {label}", found)


def measure(report: Report) -> None:
    if os.geteuid():
        report.skipped("cluster", "needs root")
        return
    subprocess.run(["ninja", "-C", ROOT / "build", "bench/simulated-nodes"], check=True, stdout=2)
    # This fills the cache, which the lab has no network for.
    engine_of(CONTAINER)
    results, status = run_lab()
    for key, add_rows in (
        ("forwarded", report_forwarding),
        ("warm", report_warm),
        (f"{INCOMPRESSIBLE} cold", report_cold),
        ("loads", report_simulation),
    ):
        if key in results:
            add_rows(report, results)
    if status:
        raise RuntimeError(f"the lab ended with status {status}")
