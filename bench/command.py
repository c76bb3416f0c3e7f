"""What one more command costs above the guest's own fork and exec."""

import time

from harness import HOUR_MS, daemon, scaled, static_program
from isolations import CONTAINER, MICROVM, available, setting
from report import Report, Samples

ROUNDS = scaled(20)
PER_ROUND = 20
PAUSES_US = {"back to back": 0, "20 ms apart": 20000}
MOST_ADDED_MS = {CONTAINER: 1.0, MICROVM: 1.5}


def compare(report: Report, isolation: str, program: bytes) -> None:
    own = {case: Samples() for case in PAUSES_US}
    ours = {case: Samples() for case in PAUSES_US}
    with daemon(1, setting(isolation)) as server:
        client = server.connect()
        client.await_full_pool()
        sandbox = client.create(timeout=HOUR_MS)
        name = sandbox["sandbox"]["name"]
        install = "cat > fork-exec && chmod +x fork-exec"
        server.cli("exec", name, "--", "sh", "-c", install, stdin=program)
        client.await_full_pool()
        for _ in range(ROUNDS):
            for case, pause in PAUSES_US.items():
                times = server.cli("exec", name, "--", "./fork-exec", str(PER_ROUND), str(pause))
                own[case].extend(int(line) / 1000 for line in times.split())
                for _ in range(PER_ROUND):
                    time.sleep(pause / 1e6)
                    ours[case].append(client.timed_ms(lambda: client.run_true(sandbox)))

    most = MOST_ADDED_MS[isolation]
    for case in PAUSES_US:
        above = ours[case].median - own[case].median
        label = f"{isolation}: one more `true`, {case}"
        report.measured(label, ours[case], "ms")
        report.measured(f"{isolation}: the guest's own fork and exec, {case}", own[case], "ms")
        report.target(label, f"under {most:g} ms above", f"{above:+.2f} ms", above < most)


def measure(report: Report) -> None:
    program = static_program("fork_exec.c")
    for isolation in available(report, "command"):
        with report.attempt(f"{isolation}: command"):
            compare(report, isolation, program)
