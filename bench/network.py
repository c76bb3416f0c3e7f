"""The gateway, driven natively, beside socat, nginx and direct connections."""

import json
import os
import subprocess
import sys

from harness import ROOT
from report import Report, Samples

UNITS = {"stream": "MB/s", "requests": "requests/s", "connections": "connections/s"}
CASES = {
    "stream": ("one stream", "socat"),
    "requests": ("brokered requests", "nginx"),
    "connections": ("brokered requests, a connection each", "nginx"),
    "address": ("new connection by address, to the first byte", "direct"),
    "name": ("new connection by SNI, to the first byte", "direct"),
}
LEAST_RATIOS = {"stream": 1.0, "requests": 0.8}
MOST_ADDED_MS = 1.0


def measure(report: Report) -> None:
    subprocess.run(["ninja", "-C", ROOT / "build", "bench/native-gateway"], check=True, stdout=2)
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    unshare = ["unshare", *as_user, "--net", "--mount-proc", "--pid", "--kill-child"]
    lab = [sys.executable, str(ROOT / "bench/network_lab.py")]
    results = json.loads(subprocess.run(unshare + lab, check=True, stdout=subprocess.PIPE).stdout)

    for case, (label, peer_name) in CASES.items():
        ours, peer = (Samples(results[case][side]) for side in ("gateway", "peer"))
        report.measured(f"{label}: gateway", ours, UNITS.get(case, "ms"))
        report.measured(f"{label}: {peer_name}", peer, UNITS.get(case, "ms"))
        name, ratio = f"{label}, against {peer_name}", ours.median / peer.median
        if case not in UNITS:
            added = ours.median - peer.median
            wanted = f"at most {MOST_ADDED_MS:g} ms more"
            report.target(name, wanted, f"{added:.2f} ms", added <= MOST_ADDED_MS)
        elif least := LEAST_RATIOS.get(case):
            report.target(name, f"at least {least:g}×", f"{ratio:.2f}×", ratio >= least)
        else:
            report.compared(name, f"{ratio:.2f}×")
