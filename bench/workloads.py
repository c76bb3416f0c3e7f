"""Real work in a sandbox that is already running, beside the same work in each peer."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

import kit
import peers
from harness import QUICK, scaled
from isolations import CONTAINER, MICROVM, available
from peers import BUBBLEWRAP, GVISOR, NATIVE
from places import Place, in_image, in_sandbox
from report import Report, Samples
from stock_qemu import in_stock_qemu
from turns import Rivals, take_turns

STOCK = "stock QEMU"
TINY = kit.Size(npm_packages=2, node_modules=2, python_modules=2, c_modules=1)
FULL = TINY if QUICK else kit.Size(40, 200, 200, 32)
# Emulation would take minutes for each sample of the full size.
SMALL = TINY if QUICK else kit.Size(4, 20, 20, 3)
ROUNDS = {CONTAINER: scaled(5), MICROVM: scaled(3)}
# gVisor is far slower, and far from any target.
EVERY = {GVISOR: 3}
HOST_PEERS: dict[str, Callable[[Path], list[str]]] = {
    NATIVE: peers.chroot,
    BUBBLEWRAP: peers.writable_bubblewrap,
    GVISOR: peers.gvisor,
}
PROBES = {NATIVE: ["unshare"], BUBBLEWRAP: peers.bubblewrap(), GVISOR: peers.gvisor()}

Openers = dict[str, Callable[[bytes], AbstractContextManager[Place]]]


def set_up(place: Place) -> None:
    unpack = f"tar -x --no-same-owner -m -f {place.archive}"
    place.run(f"mkdir {place.folder} && cd {place.folder} && {unpack} && {kit.SERVE}")
    # A sandbox's template has read this already.
    place.run("node -e 1")


def time_workload(place: Place, workload: kit.Workload) -> float:
    """Each starts with nothing cached by an earlier one, and no writes of another's pending."""
    folder = f"{place.folder}/run"
    place.run(f"rm -rf {folder} && mkdir -p {folder}/tmp && cd {folder} && {workload.prepare}")
    place.run(f"sync -f {folder}")
    enter = f"cd {folder} && export HOME=$PWD TMPDIR=$PWD/tmp"
    elapsed = place.run(f"{enter} && {{ {workload.timed}; }} >log 2>&1 || ! tail {folder}/log")
    place.run(f"sync -f {folder}")
    return elapsed


def host_peers(*names: str) -> Openers:
    usable = [name for name in names if os.geteuid() == 0 and peers.installed(PROBES[name])]
    return {name: partial(in_image, HOST_PEERS[name]) for name in usable}


def judge(report: Report, isolation: str, workload: str, times: dict[str, Samples]) -> None:
    name, ours = f"{isolation}: {workload}, against", times[isolation]
    if isolation == CONTAINER:
        report.within(f"{name} {NATIVE}", ours, times[NATIVE], 1.2)
        report.faster(f"{name} {GVISOR}", ours, times[GVISOR], 1)
    else:
        report.within(f"{name} {NATIVE}", ours, times[NATIVE], None)
        report.faster(f"{name} {STOCK}", ours, times[STOCK], 1.3)


def compare(report: Report, isolation: str, size: kit.Size, others: Openers) -> None:
    archive = kit.archive(size)
    places = {}
    with ExitStack() as stack:
        for name, opener in ({isolation: partial(in_sandbox, isolation)} | others).items():
            with report.attempt(f"{name}: setting up the workloads"):
                place = stack.enter_context(opener(archive))
                set_up(place)
                places[name] = place
        for title, workload in kit.WORKLOADS.items():
            rivals: Rivals = {
                name: partial(time_workload, place, workload) for name, place in places.items()
            }
            times = take_turns(report, rivals, ROUNDS[isolation], EVERY)
            shown = title if isolation == CONTAINER else f"{title}, small"
            for name, samples in times.items():
                report.measured(f"{name}: {shown}", samples, "ms")
                if NATIVE in times and name != NATIVE:
                    ratio = samples.median / times[NATIVE].median
                    report.slowdowns.setdefault(title, {})[name] = ratio
            judge(report, isolation, shown, times)


def measure(report: Report) -> None:
    for isolation in available(report, "workloads"):
        with report.attempt(f"{isolation}: workloads"):
            if isolation == CONTAINER:
                compare(report, isolation, FULL, host_peers(NATIVE, BUBBLEWRAP, GVISOR))
            else:
                emulated = report.microvm_engine == "qemu-emulated"
                stock: Openers = {STOCK: partial(in_stock_qemu, report)} if emulated else {}
                compare(report, isolation, SMALL, host_peers(NATIVE) | stock)
