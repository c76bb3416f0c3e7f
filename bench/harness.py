"""A throwaway daemon, a lean HTTP client, and a stopwatch."""

import json
import os
import socket
import struct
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
# For checking the benchmarks themselves. Its figures mean nothing.
QUICK = bool(os.environ.get("BENCH_QUICK"))
# The daemon closes a connection that has been idle for twice as long.
STALE_SECONDS = 60
PATIENCE_SECONDS = 180
HOUR_MS = 3_600_000


def scaled(count: int, quick: int = 1) -> int:
    return quick if QUICK else count


class Client:
    """One keep-alive connection. It is written by hand so that its own cost stays small."""

    def __init__(self, url: str, token: str) -> None:
        self.address = urlsplit(url)
        self.token = token
        self._open()

    def _open(self) -> None:
        self.socket = socket.create_connection((self.address.hostname, self.address.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Python's own timeout would add a poll to every read.
        patience = struct.pack("ll", PATIENCE_SECONDS, 0)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, patience)
        self.reader = self.socket.makefile("rb")
        self.used_at = time.monotonic()
        self.request("GET", "/health")

    def close(self) -> None:
        self.reader.close()
        self.socket.close()

    def refresh(self, idle_seconds: float = STALE_SECONDS) -> None:
        if time.monotonic() - self.used_at > idle_seconds:
            self.close()
            self._open()

    def timed_ms(self, action: Callable[[], object]) -> float:
        """Reconnects early, so that no request has to while the clock runs."""
        self.refresh(STALE_SECONDS / 2)
        return timed_ms(action)

    def request(self, method: str, path: str, body: object = b"", headers: str = "") -> bytes:
        self.refresh()
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {self.token}\r\n"
            f"{headers}Content-Length: {len(payload)}\r\n\r\n"
        )
        # If this breaks off, the next request reconnects.
        self.used_at = float("-inf")
        self.socket.sendall(head.encode() + payload)
        status = self._read_line().split()[1]
        length = None
        while (line := self._read_line()) != b"\r\n":
            if line.lower().startswith(b"content-length:"):
                length = int(line.split(b":")[1])
        content = self._read_chunks() if length is None else self.reader.read(length)
        self.used_at = time.monotonic()
        if status != b"200":
            raise RuntimeError(f"{method} {path}: {status.decode()} {content.decode()}")
        return content

    def _read_line(self) -> bytes:
        if not (line := self.reader.readline()):
            raise ConnectionError("the daemon did not answer")
        return line

    def _read_chunks(self) -> bytes:
        chunks = []
        while size := int(self._read_line(), 16):
            chunks.append(self.reader.read(size + 2)[:-2])
        self.reader.readline()
        return b"".join(chunks)

    def call(self, method: str, path: str, body: object = b"") -> Any:
        return json.loads(self.request(method, path, body))

    def create(self, **config: object) -> Any:
        return self.call("POST", "/v3/sandboxes", config)

    def run(self, sandbox: Any, command: str, *args: str) -> None:
        path = f"/v2/sandboxes/sessions/{sandbox['session']['id']}/cmd"
        body = {"command": command, "args": args, "wait": True, "logs": True}
        stream = self.request("POST", path, body)
        if json.loads(stream.splitlines()[-1]).get("command", {}).get("exitCode") != 0:
            raise RuntimeError(f"{command} failed: {stream.decode()[-2000:]}")

    def run_true(self, sandbox: Any) -> None:
        self.run(sandbox, "true")

    def stop(self, sandbox: Any) -> None:
        self.request("POST", f"/v2/sandboxes/sessions/{sandbox['session']['id']}/stop")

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
            [SANDLOT, *args],
            env=self.env,
            input=stdin,
            capture_output=True,
            timeout=PATIENCE_SECONDS,
        )
        if done.returncode:
            raise RuntimeError(f"`sandlot {args[0]}` failed: {done.stderr.decode()}")
        return done.stdout.decode()

    def prepare(self) -> None:
        """With an empty cache this takes minutes, and says how it goes."""
        subprocess.run([SANDLOT, "prepare"], env=self.env, check=True, stdout=2)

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
def daemon(pool_size: int, isolation: str = "microvm", **more: str) -> Iterator[Daemon]:
    """Its home is under build/, since /tmp may be in memory and so hide the cost of fsync."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as home:
        # The pool stays full while the peers have their turns.
        settings = {"home": home, "listen": "127.0.0.1:0", "pool_idle": "0s"}
        settings |= {"isolation": isolation} | more
        variables = {f"SANDLOT_{key.upper()}": value for key, value in settings.items()}
        server = Daemon(Path(home), os.environ | variables)
        try:
            server.start(pool_size)
            yield server
        finally:
            server.cli("shutdown")


def timed_ms(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def static_program(source: str) -> bytes:
    """One of the C files here, built to run in any guest."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program")
        build = ["cc", "-O2", "-static", "-D_GNU_SOURCE", "-o", str(program)]
        subprocess.run([*build, ROOT / "bench" / source], check=True)
        return program.read_bytes()
