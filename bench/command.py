"""What one more command costs above the guest's own fork and exec."""

import subprocess
import time

from harness import ROOT, Report, Samples, daemon, timed_ms

ROUNDS = 10
PER_ROUND = 50


def measure(report: Report) -> None:
    program = ROOT / "build/bench-fork-exec"
    subprocess.run(["cc", "-O2", "-static", "-o", program, ROOT / "bench/fork_exec.c"], check=True)
    own, at_once, after_pause = Samples(), Samples(), Samples()
    with daemon(pool_size=1) as server:
        client = server.connect()
        client.await_full_pool()
        sandbox = client.create()
        name = sandbox["sandbox"]["name"]
        install = "cat > fork-exec && chmod +x fork-exec"
        server.cli("exec", name, "--", "sh", "-c", install, stdin=program.read_bytes())
        client.await_full_pool()
        for _ in range(ROUNDS):
            microseconds = server.cli("exec", name, "--", "./fork-exec", str(PER_ROUND))
            own.extend(int(line) / 1000 for line in microseconds.split())
            for samples, pause in (at_once, 0), (after_pause, 0.02):
                for _ in range(PER_ROUND):
                    time.sleep(pause)
                    samples.append(timed_ms(lambda: client.run_true(sandbox)))

    report.measured("the guest's own fork and exec of `true`", own, "ms")
    for case, samples in ("back to back", at_once), ("20 ms apart", after_pause):
        above = samples.median - own.median
        report.measured(f"one more `true`, {case}", samples, "ms")
        report.target(f"one more `true`, {case}", "2 ms above", f"{above:+.2f} ms", above <= 2)
