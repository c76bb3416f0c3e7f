"""Files and logs through the API, beside the raw agent channel."""

import gzip
import io
import os
import subprocess
import tarfile

from harness import ROOT, daemon, timed_ms
from report import Report, Samples

SIZE = 64 * 1024 * 1024
ROUNDS = 5
CBOR = "application/vnd.vercel.sandbox.command-stream+cbor-seq"


def archive() -> bytes:
    """Text that compresses little, so that the same file serves the log streams."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        entry = tarfile.TarInfo("file")
        entry.size = SIZE
        tar.addfile(entry, io.BytesIO(os.urandom(SIZE // 2).hex().encode()))
    return gzip.compress(packed.getvalue(), compresslevel=1)


def rates(seconds: list[float]) -> Samples:
    # The first round translates code and touches fresh memory, for both sides.
    return Samples(SIZE / 1e6 / each for each in seconds[1:])


def measure(report: Report) -> None:
    subprocess.run(["ninja", "-C", ROOT / "build", "bench/channel"], check=True, stdout=2)
    upload = archive()
    with daemon(pool_size=0) as server:
        command = [str(ROOT / "build/bench/channel"), str(SIZE), str(ROUNDS + 1)]
        raw = subprocess.run(command, env=server.env, check=True, stdout=subprocess.PIPE).stdout
        raw_in, raw_out = (rates([float(x) for x in raw.split()[i::2]]) for i in (0, 1))

        client = server.connect()
        session = f"/v2/sandboxes/sessions/{client.create()['session']['id']}"
        cat = {"command": "cat", "args": ["file"], "wait": True, "logs": True}

        def fetch(path: str, body: object, headers: str = "") -> None:
            if len(client.request("POST", session + path, body, headers)) < SIZE:
                raise RuntimeError(f"{path} came back short")

        cases = {
            "file write": (raw_in, lambda: client.request("POST", f"{session}/fs/write", upload)),
            "file read": (raw_out, lambda: fetch("/fs/read", {"path": "file"})),
            "logs, NDJSON": (raw_out, lambda: fetch("/cmd", cat)),
            "logs, CBOR": (raw_out, lambda: fetch("/cmd", cat, f"Accept: {CBOR}\r\n")),
        }
        seconds: dict[str, list[float]] = {case: [] for case in cases}
        for _ in range(ROUNDS + 1):
            for case, (_, action) in cases.items():
                seconds[case].append(timed_ms(action) / 1000)

    report.measured("raw agent channel, into a file", raw_in, "MB/s")
    report.measured("raw agent channel, out of a file", raw_out, "MB/s")
    for case, (peer, _) in cases.items():
        ours = rates(seconds[case])
        report.measured(case, ours, "MB/s")
        report.compared(f"{case}, against the raw channel", f"{ours.median / peer.median:.2f}×")
