"""A throwaway daemon, a lean HTTP client, and statistics."""

import json
import math
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parent.parent
SANDLOT = str(ROOT / "build/sandlot")


class Client:
    """One keep-alive connection. It is written by hand so that its own cost stays small."""

    def __init__(self, url: str, token: str) -> None:
        address = urlsplit(url)
        self.token = token
        self.socket = socket.create_connection((address.hostname, address.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.socket.makefile("rb")

    def request(self, method: str, path: str, body: object = b"", headers: str = "") -> bytes:
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {self.token}\r\n"
            f"{headers}Content-Length: {len(payload)}\r\n\r\n"
        )
        self.socket.sendall(head.encode() + payload)
        status = self.reader.readline().split()[1]
        length = None
        while (line := self.reader.readline()) != b"\r\n":
            if line.lower().startswith(b"content-length:"):
                length = int(line.split(b":")[1])
        content = self._read_chunks() if length is None else self.reader.read(length)
        if status != b"200":
            raise RuntimeError(f"{method} {path}: {status.decode()} {content.decode()}")
        return content

    def _read_chunks(self) -> bytes:
        chunks = []
        while size := int(self.reader.readline(), 16):
            chunks.append(self.reader.read(size + 2)[:-2])
        self.reader.readline()
        return b"".join(chunks)

    def call(self, method: str, path: str, body: object = b"") -> Any:
        return json.loads(self.request(method, path, body))

    def create(self, **config: object) -> Any:
        return self.call("POST", "/v3/sandboxes", config)

    def run_true(self, sandbox: Any) -> None:
        path = f"/v2/sandboxes/sessions/{sandbox['session']['id']}/cmd"
        stream = self.request("POST", path, {"command": "true", "wait": True, "logs": True})
        if json.loads(stream.splitlines()[-1])["command"]["exitCode"] != 0:
            raise RuntimeError(f"true failed: {stream.decode()}")

    def delete(self, sandbox: Any) -> None:
        name = sandbox["sandbox"]["name"]
        self.call("DELETE", f"/v2/sandboxes/{name}?deleteOrphanSnapshots=true")

    def pool(self) -> Any:
        return self.call("GET", "/sandlot/v1/status")["pool"]

    def await_full_pool(self) -> None:
        deadline = time.monotonic() + 120
        while (pool := self.pool())["ready"] < pool["wanted"]:
            if time.monotonic() > deadline:
                raise RuntimeError("the pool did not fill")
            time.sleep(0.02)


@dataclass
class Daemon:
    home: Path
    env: dict[str, str]
    url: str = ""
    token: str = ""

    def cli(self, *args: str, stdin: bytes = b"") -> str:
        done = subprocess.run(
            [SANDLOT, *args], env=self.env, input=stdin, stdout=subprocess.PIPE, check=True
        )
        return done.stdout.decode()

    def connect(self) -> Client:
        return Client(self.url, self.token)

    def start(self, pool_size: int) -> None:
        self.env["SANDLOT_POOL_SIZE"] = str(pool_size)
        variables = json.loads(self.cli("env", "--json"))
        self.url, self.token = variables["SANDLOT_URL"], variables["VERCEL_OIDC_TOKEN"]

    def restart(self, pool_size: int) -> None:
        self.cli("shutdown")
        self.start(pool_size)


@contextmanager
def daemon(pool_size: int) -> Iterator[Daemon]:
    """Its home is under build/, since /tmp may be in memory and so hide the cost of fsync."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as home:
        settings = {"SANDLOT_HOME": home, "SANDLOT_LISTEN": "127.0.0.1:0"}
        server = Daemon(Path(home), os.environ | settings)
        try:
            server.start(pool_size)
            yield server
        finally:
            server.cli("shutdown")


def timed_ms(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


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

    def measured(self, name: str, samples: Samples, unit: str) -> None:
        # For a rate, the bad end is the low one.
        tail = -Samples(-x for x in samples).p95 if unit.endswith("/s") else samples.p95
        figures = [f"{x:,.{0 if x >= 100 else 2}f} {unit}" for x in (samples.median, tail)]
        self.measurements.append(f"| {name} | {' | '.join(figures)} | {len(samples)} |")

    def target(self, name: str, wanted: str, found: str, met: bool) -> None:
        self.missed += not met
        self.targets.append(f"| {name} | {wanted} | {found} | {'met' if met else 'MISSED'} |")

    def compared(self, name: str, found: str) -> None:
        self.targets.append(f"| {name} | none | {found} | |")

    def faster(self, name: str, ours: Samples, peer: Samples, factor: float) -> None:
        ratio = peer.median / ours.median
        self.target(name, f"{factor:g}× faster", f"{ratio:.1f}×", ratio >= factor)

    def __str__(self) -> str:
        measurements = ["| Measurement | Median | p95 | Samples |", "|---|---|---|---|"]
        targets = ["| Case | Target | Measured | |", "|---|---|---|---|"]
        tables = [measurements + self.measurements, targets + self.targets]
        return "\n\n".join(["\n".join(table) for table in tables] + self.notes)
