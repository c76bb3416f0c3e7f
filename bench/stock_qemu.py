"""Plain QEMU with `-cpu max`, on a sandbox's kernel, image, vCPUs and memory."""

import json
import shlex
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import guest_files
from harness import ROOT, daemon, static_program
from places import SHELL_LOOP, Place, shell
from report import Report

# Without these the kernel may distrust the emulated clock, and a slow one would count against it.
CLOCK_ARGUMENTS = ("tsc=", "tsc_early_khz=", "no_timer_check")


def _cpio(files: dict[str, bytes]) -> bytes:
    """In the kernel's "newc" format."""
    packed = b""
    for inode, (name, data) in enumerate([*files.items(), ("TRAILER!!!", b"")], 1):
        fields = [inode, stat.S_IFREG | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
        head = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
        for part in head.encode(), data:
            packed += part + bytes(-len(part) % 4)
    return packed


def _initramfs() -> bytes:
    modules = {path.name: path.read_bytes() for path in guest_files.kernel().glob("boot-modules/*")}
    script = f"export PATH=/usr/bin:/usr/sbin; ip link set lo up || exit; {SHELL_LOOP}\n"
    return _cpio(modules | {"init": static_program("stock_init.c"), "script": script.encode()})


def _command_line(folder: Path) -> list[str]:
    with daemon(pool_size=0) as server:
        ours = json.loads(server.cli("time-boot", "--json"))["argv"]
    given = dict(zip(ours, ours[1:], strict=False))
    clock = [word for word in given["-append"].split() if word.startswith(CLOCK_ARGUMENTS)]
    argv = [ours[0], "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"]
    argv += ["-machine", "microvm,acpi=on,rtc=on", "-accel", "tcg", "-cpu", "max"]
    argv += ["-smp", given["-smp"], "-m", given["-m"], "-serial", "stdio"]
    disks = {guest_files.squashfs(): "on", folder / "disk": "off", folder / "kit.tar": "on"}
    for number, (path, read_only) in enumerate(disks.items()):
        argv += ["-drive", f"if=none,id=d{number},format=raw,readonly={read_only},file={path}"]
        argv += ["-device", f"virtio-blk-device,drive=d{number}"]
    argv += ["-kernel", str(guest_files.kernel() / "vmlinux"), "-initrd", str(folder / "initramfs")]
    return [*argv, "-append", " ".join(["console=ttyS0 quiet panic=-1 reboot=t", *clock])]


@contextmanager
def in_stock_qemu(report: Report, archive: bytes) -> Iterator[Place]:
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as name:
        folder = Path(name)
        (folder / "initramfs").write_bytes(_initramfs())
        (folder / "kit.tar").write_bytes(archive)
        (folder / "disk").touch()
        subprocess.run(["mke2fs", "-qF", "-text4", folder / "disk", "4G"], check=True)
        argv = _command_line(folder)
        shown = shlex.join(argv)
        for path in folder, guest_files.kernel(), guest_files.squashfs().parent:
            shown = shown.replace(f"{path}/", "")
        report.notes.append(f"Stock QEMU:\n\n```\n{shown}\n```")
        with shell(argv, ends_with_input=False) as run:
            yield Place(run, "/var/tmp/kit", "/dev/vdc")
