"""From create to the exit of `true`, beside a bare process, bubblewrap, gVisor and a cold boot."""

import json
import shlex
from contextlib import ExitStack
from functools import partial

import guest_files
import peers
from harness import Daemon, daemon, scaled
from isolations import CONTAINER, MICROVM, available
from peers import BUBBLEWRAP, GVISOR, NATIVE, time_program
from report import Report
from starter import HIT, MISS, Starter, starters
from turns import Rivals, take_turns

ROUNDS = scaled(25)
ROUNDS_PER_BOOT = 3
COLD = "cold QEMU boot"
IN_IMAGE = f"{BUBBLEWRAP}, the image's `true`"
PROGRAMS = {
    NATIVE: ["true"],
    BUBBLEWRAP: [*peers.bubblewrap(), "true"],
    GVISOR: [*peers.gvisor(), "true"],
}


def time_start(starter: Starter) -> float:
    elapsed, sandbox = starter.start("true")
    starter.discard(sandbox)
    return elapsed


def time_boot(server: Daemon, argv: list[str]) -> float:
    boot = json.loads(server.cli("time-boot", "--json"))
    argv[:] = boot["argv"]
    return float(boot["milliseconds"])


def measure(report: Report) -> None:
    isolations = available(report, "start")
    programs = {name: argv for name, argv in PROGRAMS.items() if peers.installed(argv)}
    rivals: Rivals = {name: partial(time_program, argv) for name, argv in programs.items()}
    if BUBBLEWRAP in programs and CONTAINER in isolations:
        argv = [*peers.bubblewrap(guest_files.root()), "true"]
        rivals[IN_IMAGE] = partial(time_program, argv, guest_files.environment())
    boot_argv: list[str] = []
    with ExitStack() as stack:
        rivals[COLD] = partial(time_boot, stack.enter_context(daemon(pool_size=0)), boot_argv)
        for isolation in isolations:
            with report.attempt(f"{isolation}: start"):
                for path, starter in stack.enter_context(starters(isolation)).items():
                    rivals[f"{isolation}, {path}"] = partial(time_start, starter)
        times = take_turns(report, rivals, ROUNDS, every={COLD: ROUNDS_PER_BOOT})

    for name, samples in times.items():
        what = "to the agent's first word" if name == COLD else "start to exit of `true`"
        report.measured(f"{name}: {what}", samples, "ms")
        if name != IN_IMAGE:
            report.starts[name] = samples.median
    for isolation, path, peer, judge, factor in (
        (CONTAINER, HIT, BUBBLEWRAP, report.within, 1),
        (CONTAINER, MISS, GVISOR, report.faster, 1.5),
        (MICROVM, HIT, COLD, report.faster, 250),
        (MICROVM, HIT, GVISOR, report.faster, 5),
        (MICROVM, MISS, COLD, report.faster, 10),
    ):
        if isolation in isolations:
            ours = f"{isolation}, {path}"
            judge(f"{ours}: `true`, against {peer}", times[ours], times[peer], factor)
    if IN_IMAGE in rivals:
        ours = f"{CONTAINER}, {HIT}"
        report.within(f"{ours}: against {IN_IMAGE}", times[ours], times[IN_IMAGE], None)
    for name in BUBBLEWRAP, GVISOR:
        report.notes.append(f"{name}: `{shlex.join(PROGRAMS[name])}`")
    report.notes.append(f"Cold boot:\n\n```\n{shlex.join(boot_argv)}\n```")
