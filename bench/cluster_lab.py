"""cluster.py's servers, nodes and rounds, in a network namespace of their own.

Prints a line of JSON with the samples of each stage. The two nodes are in a region each, so a
sandbox's region says where it runs.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import storage
from harness import HOUR_MS, PATIENCE_SECONDS, ROOT, Client, Daemon, daemon, scaled, timed_ms
from storage import MIB

COMMANDS = scaled(1000, quick=20)
WARM_ROUNDS = scaled(25)
COLD_ROUNDS = scaled(7)
WORKSPACE_MIB = scaled(400, quick=32)
NODES, SANDBOXES = scaled(1000, quick=50), scaled(100_000, quick=2000)
SIMULATED_SECONDS = scaled(20, quick=2)

WARM, COLD = "iad1", "sfo1"
INCOMPRESSIBLE = "random bytes"
CONTENTS = {
    INCOMPRESSIBLE: "cat /dev/urandom",
    "programs": "for i in $(seq 20); do tar -cC / usr 2>/dev/null; done",
}

Results = dict[str, list[float]]


@dataclass
class Servers:
    settings: dict[str, str]
    env: dict[str, str]
    s3: dict[str, str]

    def get(self, path: str, *options: str) -> bytes:
        user = f"{self.env['AWS_ACCESS_KEY_ID']}:{self.env['AWS_SECRET_ACCESS_KEY']}"
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", user]
        url = f"{self.s3['endpoint']}/{self.s3['bucket']}{path}"
        curl = ["curl", "-qfsS", "--noproxy", "*", *signing, *options, url]
        return subprocess.run(curl, check=True, stdout=subprocess.PIPE).stdout

    def sizes(self) -> dict[str, int]:
        listing = self.get("?list-type=2").decode()
        entries = re.findall(r"<Key>(.*?)</Key>.*?<Size>(\d+)</Size>", listing)
        return {key: int(size) for key, size in entries}


@contextmanager
def open_servers() -> Iterator[Servers]:
    """PostgreSQL syncs its commits, so its files are not in /tmp, which may be in memory."""
    command = ["node", str(ROOT / "tests/cluster/servers.mjs")]
    env = os.environ | {"TMPDIR": "/var/tmp"}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as both:
        yield Servers(**json.loads(next(iter(both.stdout or ()))))


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting until {what}")
        time.sleep(0.05)


class Machine:
    """A node, or a single machine."""

    def __init__(self, server: Daemon, region: str) -> None:
        self.server, self.region, self.client = server, region, server.connect()

    def stop(self, view: Any) -> str:
        """Waits for the upload too, which would slow whoever is next."""
        snapshot = storage.stop(self.client, view)
        read = partial(self.client.call, "GET", f"{storage.SANDBOXES}/snapshots/{snapshot}")
        wait_until("a snapshot is safe", lambda: read()["snapshot"].get("safe", True))
        return snapshot

    def store(self, name: str, content: str) -> str:
        view = self.client.create(name=name, region=self.region, timeout=HOUR_MS)
        size = WORKSPACE_MIB * MIB
        fill = f"{CONTENTS[content]} | head -c {size} > data && test $(wc -c < data) = {size}"
        storage.shell(self.client, view, fill)
        return self.stop(view)

    def layer_count(self) -> int:
        """Of the large ones. The cache may drop any of them meanwhile."""
        count = 0
        for layer in (self.server.home / "layers").iterdir():
            with suppress(FileNotFoundError):
                count += layer.stat().st_size >= WORKSPACE_MIB * MIB
        return count

    def time_resume(self, name: str, snapshot: str, is_cold: bool = False) -> float:
        self.client.call("PATCH", f"{storage.SANDBOXES}/{name}", {"currentSnapshotId": snapshot})
        wanted = 0 if is_cold else 1
        wait_until(f"the node has {wanted} large layers", lambda: self.layer_count() == wanted)
        os.sync()
        elapsed, view = storage.time_start(self.server, self.client, storage.resume, name)
        if not self.layer_count():
            raise RuntimeError("the sandbox resumed on another node")
        self.stop(view)
        return elapsed


def measure_forwarding(owner: Machine, other: Machine) -> Results:
    view = owner.client.create(name="busy", region=owner.region, timeout=HOUR_MS)
    if view["session"]["node"] != (owner.server.home / "node-id").read_text().strip():
        raise RuntimeError("the sandbox started on another node")
    clients: dict[str, Client] = {"direct": owner.client, "forwarded": other.client}
    results: Results = defaultdict(list)
    owner.client.await_full_pool()
    for _ in range(COMMANDS):
        for name, client in clients.items():
            results[name].append(client.timed_ms(partial(client.run_true, view)))
    owner.stop(view)
    return results


def measure_warm(node: Machine) -> Results:
    results: Results = defaultdict(list)
    with daemon(1, "container") as server:
        machines = {"warm": node, "single": Machine(server, WARM)}
        snapshots = {name: it.store("warm", INCOMPRESSIBLE) for name, it in machines.items()}
        for _ in range(WARM_ROUNDS):
            for name, machine in machines.items():
                results[name].append(machine.time_resume("warm", snapshots[name]))
    return results


def time_download(servers: Servers, key: str) -> tuple[float, float]:
    """Until it has arrived, and until it is on the disk that the homes are on."""
    with tempfile.NamedTemporaryFile(prefix="bench-", dir=ROOT / "build") as file:
        os.sync()
        plain = timed_ms(lambda: servers.get(f"/{key}", "--output", file.name))
        return plain, plain + timed_ms(lambda: os.fdatasync(file))


def measure_cold(node: Machine, servers: Servers) -> Results:
    results: Results = defaultdict(list)
    for content in CONTENTS:
        name, before = content.replace(" ", "-"), servers.sizes()
        snapshot = node.store(name, content)
        size, key = max((size, key) for key, size in servers.sizes().items() if key not in before)
        results[f"{content} stored"].append(size / MIB)
        for _ in range(COLD_ROUNDS):
            wait_until("the node is cold", lambda: not node.layer_count())
            plain, synced = time_download(servers, key)
            results[f"{content} plain"].append(plain)
            results[f"{content} synced"].append(synced)
            results[f"{content} cold"].append(node.time_resume(name, snapshot, is_cold=True))
    return results


@contextmanager
def open_nodes(servers: Servers) -> Iterator[tuple[Machine, Machine]]:
    shared = {name.replace("-", "_"): value for name, value in servers.settings.items()}
    with ExitStack() as stack:

        def join(region: str, port: int, **more: str) -> Daemon:
            own = {"region": region, "node_name": region, "node_listen": f"127.0.0.1:{port}"}
            return stack.enter_context(daemon(1, "container", **shared, **own, **more))

        warm = join(WARM, 7301)
        cold = join(COLD, 7302, layer_cache="0", secret_key=str(warm.home / "secret.key"))
        yield Machine(warm, WARM), Machine(cold, COLD)


def publish(results: Results) -> None:
    print(json.dumps(results), flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if any(json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))):
        sys.exit("this is for cluster.py to start, in a new network namespace")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with open_servers() as servers:
        os.environ.pop("AWS_SESSION_TOKEN", None)
        os.environ.update(servers.env)
        with open_nodes(servers) as (warm, cold):
            publish(measure_forwarding(warm, cold))
            publish(measure_warm(warm))
            publish(measure_cold(cold, servers))
        # It copies the rows that this sandbox has left.
        arguments = [servers.settings["database"], "busy", NODES, SANDBOXES, SIMULATED_SECONDS]
        subprocess.run([ROOT / "build/bench/simulated-nodes", *map(str, arguments)], check=True)


if __name__ == "__main__":
    main()
