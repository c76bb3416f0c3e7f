"""What one more command costs above the guest's own fork and exec."""

import subprocess
import time

from harness import ROOT, Report, Samples, daemon, timed_ms

ROUNDS = 25
PER_ROUND = 20
PAUSES_US = {"back to back": 0, "20 ms apart": 20000}


def measure(report: Report) -> None:
    program = ROOT / "build/bench-fork-exec"
    subprocess.run(["cc", "-O2", "-static", "-o", program, ROOT / "bench/fork_exec.c"], check=True)
    own = {case: Samples() for case in PAUSES_US}
    ours = {case: Samples() for case in PAUSES_US}
    with daemon(pool_size=1) as server:
        client = server.connect()
        client.await_full_pool()
        sandbox = client.create()
        name = sandbox["sandbox"]["name"]
        install = "cat > fork-exec && chmod +x fork-exec"
        server.cli("exec", name, "--", "sh", "-c", install, stdin=program.read_bytes())
        client.await_full_pool()
        for _ in range(ROUNDS):
            for case, pause in PAUSES_US.items():
                times = server.cli("exec", name, "--", "./fork-exec", str(PER_ROUND), str(pause))
                own[case].extend(int(line) / 1000 for line in times.split())
                for _ in range(PER_ROUND):
                    time.sleep(pause / 1e6)
                    ours[case].append(timed_ms(lambda: client.run_true(sandbox)))

    for case in PAUSES_US:
        above = ours[case].median - own[case].median
        report.measured(f"one more `true`, {case}", ours[case], "ms")
        report.measured(f"the guest's own fork and exec, {case}", own[case], "ms")
        report.target(f"one more `true`, {case}", "2 ms above", f"{above:+.2f} ms", above <= 2)
