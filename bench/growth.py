"""Cost at a usual size and at ten times that, where a quadratic step would show."""

import io
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from harness import HOUR_MS, Client, daemon, scaled, timed_ms
from isolations import available, setting
from metadata import populate
from report import Report, Samples

FACTOR = 10
RUNS = scaled(9)
SANDBOXES, OWN = "/v2/sandboxes", "/sandlot/v1"

Actions = dict[str, Callable[[], object]]
# Sets up for a size, yields what to time, and then clears up.
Subject = Callable[[str, int], Iterator[Actions]]


def path_of(box: Any) -> str:
    return f"{SANDBOXES}/sessions/{box['session']['id']}"


def archive_of(count: int) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for number in range(count):
            entry = tarfile.TarInfo(f"many/{number}")
            entry.size = 1
            archive.addfile(entry, io.BytesIO(b"x"))
    return stream.getvalue()


def walk(client: Client, path: str) -> None:
    query = "?limit=50"
    while cursor := client.call("GET", path + query)["pagination"]["next"]:
        query = f"?limit=50&cursor={cursor}"


def files(isolation: str, count: int) -> Iterator[Actions]:
    with daemon(0, isolation) as server:
        client = server.connect()
        path = path_of(client.create(timeout=HOUR_MS, persistent=False))
        tar = "Content-Type: application/x-tar\r\n"
        folder = {"path": "many"}
        yield {
            "upload": partial(client.request, "POST", f"{path}/fs/write", archive_of(count), tar),
            "list": partial(client.request, "POST", f"{path}/fs/list", folder),
            "download": partial(
                client.request, "POST", f"{path}/fs/read", folder | {"archive": True}
            ),
        }


def arguments(isolation: str, count: int) -> Iterator[Actions]:
    with daemon(0, isolation) as server:
        client = server.connect()
        box = client.create(timeout=HOUR_MS, persistent=False)
        words = [f"WORD_{number:020}" for number in range(count)]
        body = {"command": "true", "env": dict.fromkeys(words, "x"), "wait": True}
        yield {
            "run with them": partial(client.run, box, "true", *words),
            "run with as many variables": partial(
                client.request, "POST", f"{path_of(box)}/cmd", body
            ),
        }


def rules(isolation: str, count: int) -> Iterator[Actions]:
    with daemon(0, isolation) as server:
        client = server.connect()
        path = path_of(client.create(timeout=HOUR_MS, persistent=False)) + "/network-policy"
        rule = {"transform": [{"headers": {"x-key": "secret"}}]}
        domains = {"allow": {f"*.d{number}.test": [rule] for number in range(count)}}
        ranges = [f"2001:db8:{number:x}::/48" for number in range(count)]
        yield {
            "apply them": partial(client.request, "POST", path, domains),
            "apply as many ranges": partial(
                client.request, "POST", path, {"subnets": {"allow": ranges, "deny": ranges}}
            ),
        }


def snapshots(isolation: str, count: int) -> Iterator[Actions]:
    with daemon(0, isolation) as server:
        client = server.connect()
        box = client.create(name="box", timeout=HOUR_MS)

        def take() -> Any:
            return client.call("POST", f"{path_of(box)}/snapshot", {"live": True})["snapshot"]

        def resume() -> None:
            nonlocal box
            client.stop(box)
            box = client.call("GET", f"{SANDBOXES}/box?resume=true")

        for number in range(count):
            client.run(box, "touch", str(number))
            last = take()["id"]
            if number % 10 == 9:
                resume()
        yield {
            "list": partial(walk, client, f"{SANDBOXES}/snapshots"),
            "tree": partial(client.request, "GET", f"{SANDBOXES}/snapshots/tree?snapshotId={last}"),
            "df": partial(client.request, "GET", f"{OWN}/storage"),
            "gc": partial(server.cli, "gc"),
            "stop and resume": resume,
        }


def stored(isolation: str, count: int) -> Iterator[Actions]:
    with daemon(0, isolation) as server:
        client = populate(server, count)
        yield {
            "list": partial(walk, client, SANDBOXES),
            "df": partial(client.request, "GET", f"{OWN}/storage"),
            "gc": partial(server.cli, "gc"),
            "restart the daemon": partial(server.restart, 0),
        }


def running(isolation: str, count: int) -> Iterator[Actions]:
    with daemon(0, isolation, overcommit="1000") as server:
        client = server.connect()
        boxes = [client.create(timeout=HOUR_MS, persistent=False) for _ in range(count)]

        def run_in_each() -> None:
            for box in boxes:
                client.run_true(box)

        yield {
            "run in each": run_in_each,
            "top": partial(client.request, "GET", f"{OWN}/stats"),
            "create and delete one more": lambda: client.delete(client.create()),
        }


SUBJECTS: dict[str, tuple[Subject, int]] = {
    "files": (files, 1000),
    "arguments": (arguments, 1000),
    "domains with a rule": (rules, 100),
    "snapshots": (snapshots, 20),
    "stored sandboxes": (stored, 2000),
    "running sandboxes": (running, 10),
}


def time_in_turn(subject: Subject, isolation: str, count: int) -> dict[str, list[Samples]]:
    """Both sizes are there at once, so that a slow spell of the host falls on each alike."""
    prepare = contextmanager(subject)
    with prepare(isolation, count) as usual, prepare(isolation, count * FACTOR) as large:
        times = {name: [Samples(), Samples()] for name in usual}
        for name, both in times.items():
            for _ in range(RUNS):
                for actions, samples in zip((usual, large), both, strict=True):
                    samples.append(timed_ms(actions[name]))
        return times


def measure(report: Report) -> None:
    for isolation in available(report, "growth"):
        for noun, (subject, count) in SUBJECTS.items():
            with report.attempt(f"{isolation}: {noun}"):
                times = time_in_turn(subject, setting(isolation), count)
                for name, (usual, large) in times.items():
                    before, after = usual.median, large.median
                    report.target(
                        f"{isolation}: {count:,} {noun}, then {count * FACTOR:,}: {name}",
                        f"within {FACTOR}×",
                        f"{before:,.1f} ms, then {after:,.1f} ms: {after / before:.1f}×",
                        after <= before * FACTOR,
                    )
