"""Reads of metadata: their rate, and a list page's cost as the store grows."""

import re
import sqlite3
import subprocess
from contextlib import closing

from harness import Client, Daemon, daemon, timed_ms
from report import Report, Samples

FEW, MANY = 100, 100_000
PAGES = 300
LOAD = ["wrk", "--threads", "1", "--connections", "16", "--duration", "3s"]
LOAD_RUNS = 3
QUERIES = ["", "&sortBy=name&namePrefix=box-", "&tags=team:blue", "&status=stopped"]


def populate(server: Daemon, count: int) -> Client:
    """Copies one real stopped sandbox's row, since so many real starts would take hours."""
    client = server.connect()
    session = client.create(name="original", tags={"team": "blue"})["session"]["id"]
    client.call("POST", f"/v2/sandboxes/sessions/{session}/stop")
    with closing(sqlite3.connect(server.home / "sandlot.db")) as db, db:
        columns = [row[1] for row in db.execute("PRAGMA table_info(sandboxes)")]
        varied = {
            "id": "'sbx_' || lower(hex(randomblob(16)))",
            "name": "'box-' || n",
            "created_at": "created_at - n",
        }
        values = ", ".join(varied.get(column, column) for column in columns)
        db.execute(
            "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)"
            f" INSERT INTO sandboxes SELECT {values} FROM sandboxes, copies",
            (count - 1,),
        )
        db.execute(
            "INSERT OR IGNORE INTO tags"
            " SELECT id, project_id, 'team:blue', name, created_at FROM sandboxes"
        )
    return client


def time_page(client: Client, query: str) -> float:
    path = f"/v2/sandboxes?limit=50{query}"
    cursor = client.call("GET", path)["pagination"]["next"]
    return timed_ms(lambda: client.request("GET", f"{path}&cursor={cursor}"))


def requests_per_second(server: Daemon) -> float:
    header = f"Authorization: Bearer {server.token}"
    command = [*LOAD, "--header", header, f"{server.url}/v2/sandboxes/original"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    rate = re.search(r"Requests/sec:\s*([\d.]+)", output)
    if not rate or "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(f"requests failed:\n{output}")
    return float(rate[1])


def measure(report: Report) -> None:
    with daemon(pool_size=0) as small, daemon(pool_size=0) as large:
        clients = {FEW: populate(small, FEW), MANY: populate(large, MANY)}
        pages = {(count, query): Samples() for count in clients for query in QUERIES}
        for _ in range(PAGES):
            for (count, query), samples in pages.items():
                samples.append(time_page(clients[count], query))
        rate = Samples(requests_per_second(large) for _ in range(LOAD_RUNS))

    report.measured("getting a sandbox", rate, "requests/s")
    for count in clients:
        report.measured(f"a list page of 50, with {count:,} stored", pages[count, ""], "ms")
    worst = max(pages[MANY, query].median / pages[FEW, query].median for query in QUERIES)
    report.target("metadata reads", "10,000/s", f"{rate.median:,.0f}/s", rate.median >= 10_000)
    report.target(f"a list page, {MANY:,} against {FEW}", "within 2×", f"{worst:.2f}×", worst <= 2)
