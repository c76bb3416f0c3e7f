"""Places that stay up and run shell lines: a sandbox, or a peer with a shell on its stdin."""

import select
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import guest_files
from harness import HOUR_MS, PATIENCE_SECONDS, daemon, timed_ms
from isolations import setting

MARK = "exit-status:"
SHELL_LOOP = (
    f"echo {MARK}0; while read -r line; do"
    f' sh -c "$line" </dev/null 2>&1; printf "\\n{MARK}%d\\n" $?; done'
)


@dataclass
class Place:
    # Takes a line, and returns its milliseconds by the host's clock.
    run: Callable[[str], float]
    # As the place sees them: a folder to make on its disk, and the archive that it was given.
    folder: str
    archive: str


@contextmanager
def shell(argv: list[str], ends_with_input: bool = True) -> Iterator[Callable[[str], float]]:
    """Speaks to a program that runs SHELL_LOOP."""
    variables = [f"{name}={value}" for name, value in guest_files.environment().items()]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True) as peer:
        stdin, stdout = peer.stdin, peer.stdout
        assert stdin and stdout

        def await_status(what: str) -> None:
            output = b""
            while b"\n" not in (status := output.partition(MARK.encode())[2]):
                ready = select.select([stdout], [], [], PATIENCE_SECONDS)[0]
                if not (more := stdout.read(65536) if ready else b""):
                    break
                output += more
            if status.split()[:1] != [b"0"]:
                raise RuntimeError(f"{what} failed: {output[-2000:].decode(errors='replace')}")

        def run(line: str) -> None:
            command = shlex.join(["exec", "env", "-i", *variables, "sh", "-c", line])
            stdin.write(f"{command}\n".encode())
            await_status(line)

        try:
            await_status(argv[0])
            yield lambda line: timed_ms(lambda: run(line))
        finally:
            # Only a peer that ends by itself removes its own state.
            stdin.close()
            with suppress(subprocess.TimeoutExpired):
                peer.wait(60 if ends_with_input else 0)
            peer.kill()


@contextmanager
def in_image(enter: Callable[[Path], list[str]], archive: bytes) -> Iterator[Place]:
    """A peer on the host's kernel, whose root is the unpacked image."""
    root = guest_files.root()
    with tempfile.TemporaryDirectory(dir=root / "var/tmp") as outside:
        Path(outside, "kit.tar").write_bytes(archive)
        inside = f"/{Path(outside).relative_to(root)}"
        with shell([*enter(root), "sh", "-c", SHELL_LOOP]) as run:
            yield Place(run, f"{inside}/kit", f"{inside}/kit.tar")


@contextmanager
def in_sandbox(isolation: str, archive: bytes) -> Iterator[Place]:
    with daemon(0, setting(isolation)) as server:
        client = server.connect()
        sandbox = client.create(timeout=HOUR_MS, networkPolicy={"mode": "deny-all"})
        name = sandbox["sandbox"]["name"]
        server.cli("exec", name, "--", "sh", "-c", "cat > /var/tmp/kit.tar", stdin=archive)

        def run(line: str) -> float:
            return client.timed_ms(lambda: client.run(sandbox, "sh", "-c", line))

        yield Place(run, "/var/tmp/kit", "/var/tmp/kit.tar")
        client.delete(sandbox)
