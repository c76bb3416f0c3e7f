"""From create to the end of a real program: `node -v`, and one that no pool exercises."""

import shlex
from functools import partial

import guest_files
import peers
from harness import daemon, scaled
from isolations import CONTAINER, MICROVM, available, setting
from peers import BUBBLEWRAP, GVISOR, time_program
from report import Report, Samples
from starter import HIT, MISS, Starter, starters
from turns import Rivals, take_turns

ROUNDS = {CONTAINER: scaled(15), MICROVM: scaled(7)}
JUDGED, UNEXERCISED = ["node", "-v"], ["python3", "-c", "pass"]
MOST_TIMES = {CONTAINER: 1.2, MICROVM: 1.5}
ROUNDS_PER_GVISOR = 3
WARM_RUNS = 2


def time_first(starter: Starter, command: list[str], warm: Samples | None) -> float:
    elapsed, sandbox = starter.start(*command)
    if warm is not None:
        run = partial(starter.client.run, sandbox, *command)
        # Warm means on each vCPU, and with the refill out of the way.
        run()
        for _ in range(WARM_RUNS):
            starter.settle()
            warm.append(starter.client.timed_ms(run))
    starter.discard(sandbox)
    return elapsed


def compare(report: Report, isolation: str, paths: dict[str, Starter], command: list[str]) -> None:
    shown, warm = f"`{shlex.join(command)}`", Samples()
    hit, miss = f"{isolation}, {HIT}", f"{isolation}, {MISS}"
    rivals: Rivals = {
        hit: partial(time_first, paths[HIT], command, warm),
        miss: partial(time_first, paths[MISS], command, None),
    }
    if isolation == CONTAINER:
        root, variables = guest_files.root(), guest_files.environment()
        for peer, argv in (BUBBLEWRAP, peers.bubblewrap(root)), (GVISOR, peers.gvisor(root)):
            if peers.installed(argv):
                rivals[peer] = partial(time_program, argv + command, variables)
    times = take_turns(report, rivals, ROUNDS[isolation], every={GVISOR: ROUNDS_PER_GVISOR})

    for name, samples in times.items():
        report.measured(f"{name}: start to the end of {shown}", samples, "ms")
    if warm:
        report.measured(f"{isolation}: a warm {shown}", warm, "ms")
    against, base = (
        (BUBBLEWRAP, times[BUBBLEWRAP]) if isolation == CONTAINER else ("a warm one", warm)
    )
    for ours in hit, miss:
        factor = MOST_TIMES[isolation] if ours == hit and command == JUDGED else None
        report.within(f"{ours}: {shown}, against {against}", times[ours], base, factor)


def measure_alone(report: Report) -> None:
    """Containers share the image's page cache, which goes with the last of them."""
    with daemon(0, setting(CONTAINER)) as server:
        starter = Starter(server, "misses")
        for command in ["true"], JUDGED:
            times = Samples(time_first(starter, command, None) for _ in range(ROUNDS[CONTAINER]))
            name = f"{CONTAINER}, {MISS} and no other running: start to the end of"
            report.measured(f"{name} `{shlex.join(command)}`", times, "ms")


def measure(report: Report) -> None:
    for isolation in available(report, "interactive"):
        with report.attempt(f"{isolation}: interactive"), starters(isolation) as paths:
            for command in JUDGED, UNEXERCISED:
                compare(report, isolation, paths, command)
        if isolation == CONTAINER:
            with report.attempt(f"{isolation}: a start with no other running"):
                measure_alone(report)
