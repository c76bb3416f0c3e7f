"""From create to the exit of `true`, beside a cold boot and gVisor."""

import json
import os
import shlex
import subprocess
import time

from harness import Client, Report, Samples, daemon, timed_ms

ROUNDS = 15
STARTS_PER_ROUND = 3
RUNSC = ["runsc", "--network=none", *(["--rootless"] if os.geteuid() else []), "do", "true"]


def time_start(client: Client) -> float:
    created = []

    def start() -> None:
        created.append(client.create())
        client.run_true(created[0])

    # Let the last sandbox's exit and the pool's refill finish first.
    client.await_full_pool()
    time.sleep(0.1)
    elapsed = timed_ms(start)
    client.delete(created[0])
    client.await_full_pool()
    return elapsed


def measure(report: Report) -> None:
    hit, miss, cold, runsc = Samples(), Samples(), Samples(), Samples()
    with daemon(pool_size=2) as pooled, daemon(pool_size=0) as unpooled:
        with_pool, without_pool = pooled.connect(), unpooled.connect()
        with_pool.await_full_pool()
        # Peers take turns, so that a change in the host's load touches all alike.
        for _ in range(ROUNDS):
            boot = json.loads(unpooled.cli("time-boot", "--json"))
            cold.append(boot["milliseconds"])
            for _ in range(STARTS_PER_ROUND):
                runsc.append(timed_ms(lambda: subprocess.run(RUNSC, check=True)))
                hit.append(time_start(with_pool))
                miss.append(time_start(without_pool))
        if with_pool.pool()["misses"] or without_pool.pool()["hits"]:
            raise RuntimeError("a start did not take the path that it was meant to")

    report.measured("create to exit of `true`, from the pool", hit, "ms")
    report.measured("the same, pool empty", miss, "ms")
    report.measured("cold boot, to the agent's first word", cold, "ms")
    report.measured("`runsc do true`", runsc, "ms")
    report.faster("from the pool, against the cold boot", hit, cold, 100)
    report.faster("from the pool, against `runsc`", hit, runsc, 5)
    report.faster("pool empty, against the cold boot", miss, cold, 8)
    report.notes.append(f"gVisor: `{shlex.join(RUNSC)}`")
    report.notes.append(f"Cold boot:\n\n```\n{shlex.join(boot['argv'])}\n```")
