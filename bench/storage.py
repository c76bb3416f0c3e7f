"""Resumes, forks, stops and live snapshots, beside a create that misses the pool."""

import json
import signal
import time
from collections import defaultdict
from functools import partial
from typing import Any

from harness import Client, Daemon, daemon, timed_ms
from report import Report, Samples

SAMPLES = 15
ROUNDS = 200
FORKS = 50
MIB = 1024 * 1024
SANDBOXES = "/v2/sandboxes"

SMALL = "head -c 1M /dev/urandom > data"
# 5 GiB in 80 large files, and 4,096 small ones.
LARGE = """head -c 64M /dev/urandom > /dev/shm/seed && mkdir data && cd data &&
    for i in $(seq 80); do dd if=/dev/shm/seed of=large$i bs=16M oflag=direct || exit; done &&
    head -c 16M /dev/shm/seed | split -b 4096 -a 3"""
# Writes a byte again and again, and prints the longest wait for one, in milliseconds.
WATCH_WRITES = """
import os, signal, time
file, longest = os.open("probe", os.O_WRONLY | os.O_CREAT), 0
signal.signal(signal.SIGUSR1, lambda *_: (print(longest * 1000, flush=True), os._exit(0)))
os.pwrite(file, b"x", 0)
os.sync()
print("ready", flush=True)
last = time.monotonic()
while True:
    os.pwrite(file, b"x", 0)
    longest, last = max(longest, time.monotonic() - last), time.monotonic()
    time.sleep(0.001)
"""


def session_path(view: Any) -> str:
    return f"{SANDBOXES}/sessions/{view['session']['id']}"


def stop(client: Client, view: Any) -> str:
    return str(client.call("POST", f"{session_path(view)}/stop")["snapshot"]["id"])


def resume(client: Client, name: str) -> Any:
    return client.call("GET", f"{SANDBOXES}/{name}?resume=true")


def fork(client: Client, name: str) -> Any:
    return client.call("POST", f"{SANDBOXES}/{name}/fork", {})


def shell(client: Client, view: Any, script: str) -> None:
    body = {"command": "sh", "args": ["-c", script], "wait": True, "logs": True}
    stream = client.request("POST", f"{session_path(view)}/cmd", body)
    if json.loads(stream.splitlines()[-1])["command"]["exitCode"] != 0:
        raise RuntimeError(f"{script} failed: {stream.decode()}")


def store(client: Client, name: str, script: str) -> str:
    """Leaves a stopped sandbox, and returns its snapshot."""
    view = client.create(name=name, timeout=3_600_000)
    shell(client, view, script)
    return stop(client, view)


def await_quiet(server: Daemon, client: Client) -> None:
    """For the pool, and for the daemon's checksums and merges."""
    client.await_full_pool()
    before = None
    while (layers := sorted((server.home / "layers").iterdir())) != before:
        before = layers
        time.sleep(0.15)


def layer_bytes(server: Daemon) -> int:
    return sum(layer.stat().st_blocks * 512 for layer in (server.home / "layers").iterdir())


def time_start(server: Daemon, client: Client, start: Any, *arguments: str) -> tuple[float, Any]:
    views = []

    def start_and_run() -> None:
        views.append(start(client, *arguments))
        client.run_true(views[0])

    await_quiet(server, client)
    elapsed = timed_ms(start_and_run)
    client.await_full_pool()
    return elapsed, views[0]


def time_resume(server: Daemon, client: Client, name: str, snapshot: str = "") -> float:
    """From that snapshot, so that each sample is the same; else from the last one."""
    if snapshot:
        client.call("PATCH", f"{SANDBOXES}/{name}", {"currentSnapshotId": snapshot})
    elapsed, view = time_start(server, client, resume, name)
    stop(client, view)
    return elapsed


def time_fork(server: Daemon, client: Client, name: str) -> float:
    elapsed, view = time_start(server, client, fork, name)
    client.delete(view)
    return elapsed


def time_pause(client: Client, view: Any) -> float:
    body = {"command": "python3", "args": ["-c", WATCH_WRITES]}
    command = client.call("POST", f"{session_path(view)}/cmd", body)["command"]
    path = f"{session_path(view)}/cmd/{command['id']}"
    deadline = time.monotonic() + 60
    while b"ready" not in client.request("GET", f"{path}/logs?follow=false"):
        if time.monotonic() > deadline:
            raise RuntimeError("the probe did not start")
        time.sleep(0.1)
    client.call("POST", f"{session_path(view)}/snapshot", {"live": True})
    time.sleep(0.05)
    client.call("POST", f"{path}/kill", {"signal": int(signal.SIGUSR1)})
    records = map(json.loads, client.request("GET", f"{path}/logs").splitlines())
    return float("".join(record["data"] for record in records).split()[-1])


def measure_forks(server: Daemon, client: Client) -> Samples:
    """Each has run a command and stopped, so its own snapshot counts too."""
    sizes = Samples()
    for _ in range(FORKS):
        before = layer_bytes(server)
        view = fork(client, "large")
        client.run_true(view)
        stop(client, view)
        sizes.append((layer_bytes(server) - before) / MIB)
    return sizes


def take_samples() -> dict[str, Samples]:
    times: dict[str, Samples] = defaultdict(Samples)
    # What needs no pool is stored before there is one, whose refills would only slow it.
    with daemon(pool_size=0) as pooled, daemon(pool_size=0) as unpooled:
        small_unpooled = store(unpooled.connect(), "small", SMALL)
        warm = pooled.connect()
        large, small = store(warm, "large", LARGE), store(warm, "small", SMALL)
        times["forks"] = measure_forks(pooled, warm)
        store(warm, "old", SMALL)
        for _ in range(ROUNDS):
            view = resume(warm, "old")
            shell(warm, view, "date >> notes")
            stop(warm, view)

        pooled.restart(pool_size=1)
        warm, cold = pooled.connect(), unpooled.connect()
        for _ in range(SAMPLES):
            elapsed, view = time_start(unpooled, cold, Client.create)
            times["create"].append(elapsed)
            time.sleep(0.2)
            times["stop"].append(timed_ms(partial(stop, cold, view)))
            cold.delete(view)
            times["cold"].append(time_resume(unpooled, cold, "small", small_unpooled))
            for name, snapshot in (("small", small), ("large", large)):
                times[f"resume {name}"].append(time_resume(pooled, warm, name, snapshot))
                warm.call("PATCH", f"{SANDBOXES}/{name}", {"currentSnapshotId": snapshot})
                times[f"fork {name}"].append(time_fork(pooled, warm, name))
            times["old"].append(time_resume(pooled, warm, "old"))
        if warm.pool()["misses"] or cold.pool()["hits"]:
            raise RuntimeError("a start did not take the path that it was meant to")

        view = resume(cold, "small")
        times["pause"].extend(time_pause(cold, view) for _ in range(SAMPLES))
    return times


def measure(report: Report) -> None:
    times = take_samples()
    labels = {
        "create": "create to exit of `true`, pool empty, beside these",
        "resume small": "resume to exit of `true`, 1 MiB, from the pool",
        "resume large": "the same, 5 GiB",
        "old": f"the same, 1 MiB, after {ROUNDS} rounds",
        "cold": "the same, 1 MiB, pool empty",
        "fork small": "fork to exit of `true`, 1 MiB, from the pool",
        "fork large": "the same, 5 GiB",
        "stop": "stop of an idle sandbox",
        "pause": "longest wait for a write, during a live snapshot",
    }
    for key, label in labels.items():
        report.measured(label, times[key], "ms")
    report.measured("new disk for a fork of 5 GiB", times["forks"], "MiB")

    for name, ours, peer, factor in (
        ("resume, 5 GiB against 1 MiB", "resume large", "resume small", 1.2),
        ("fork, 5 GiB against 1 MiB", "fork large", "fork small", 1.2),
        ("resume, pool empty, against that create", "cold", "create", 1.3),
        (f"resume after {ROUNDS} rounds, against the first", "old", "resume small", 1.2),
        ("stop, against that create", "stop", "create", 1),
        ("pause in a live snapshot, against that create", "pause", "create", 0.5),
    ):
        ratio = times[ours].median / times[peer].median
        report.target(name, f"within {factor:g}×", f"{ratio:.2f}×", ratio <= factor)
    report.faster(
        "resume from the pool, against that create", times["resume small"], times["create"], 2
    )
    largest = max(times["forks"])
    report.target(f"the largest of {FORKS} forks", "under 5 MiB", f"{largest:.2f} MiB", largest < 5)
