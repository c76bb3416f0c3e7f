"""What vercel-sandbox offers. Takes "sync" or "async": the same checks drive both of its APIs."""

import hashlib
import os
import re
import subprocess
from datetime import timedelta

from checks import (
    ASYNC,
    MODE,
    bash,
    check,
    collect,
    do,
    entered,
    equal,
    raises,
    run_checks,
    sdk,
    sh,
)


async def send(stream, data):
    await do(stream.send(data) if ASYNC else stream.write(data))


async def read_until(stream, pattern):
    seen = b""
    while not re.search(pattern, seen):
        chunk = await do(stream.receive() if ASYNC else stream.read(4096))
        assert chunk, seen
        seen += chunk


@check
async def create_describes_the_sandbox(box):
    equal((box.status, box.persistent, box.vcpus, box.cwd), ("running", True, 2, "/vercel"))
    equal(box.tags, {"suite": MODE})


@check
async def a_waited_process_has_its_output_and_exit_code(box):
    done = await bash(box, r"printf '\xe2\x82'; sleep .1; printf '\xac\xff\0'; echo e >&2; exit 3")
    equal((done.returncode, done.stdout, done.stderr), (3, "€\ufffd\0", "e\n"))
    with raises(subprocess.CalledProcessError, returncode=1):
        await do(box.run_process("false", check=True))
    with raises(sdk.SandboxApiError, code="executable_not_found"):
        await do(box.run_process("no-such-program"))


@check
async def env_cwd_and_sudo(box):
    script, env = "echo $KEPT $HIDDEN $PWD $(id -un)", {"HIDDEN": "command"}
    equal(await sh(box, script, env=env, cwd="/etc"), "sandbox command /etc ubuntu")
    equal(await sh(box, script, env=env, sudo=True), "sandbox command /vercel root")


@check
async def a_process_is_followed_listed_signalled_and_replayed(box):
    script = "trap 'echo got; exit 7' USR1; echo ready; while :; do sleep 0.1; done"
    process = await do(box.create_process("bash", ["-c", script]))
    equal(await do(process.stdout.readline()), "ready\n")
    listed = await do(box.query_processes())
    equal([(each.id, each.returncode) for each in listed][-1], (process.id, None))
    await do(process.send_signal("SIGUSR1"))
    equal(await do(process.wait()), 7)
    again = await do(box.get_process(process.id, wait=True))
    equal((again.returncode, await do(again.stdout.read())), (7, "ready\ngot\n"))


@check
async def terminate_kill_and_kill_after(box):
    for method, status in (("terminate", 143), ("kill", 137)):
        process = await do(box.create_process("sleep", ["600"]))
        await do(getattr(process, method)())
        equal(await do(process.wait()), status)
    equal((await bash(box, "sleep 600", kill_after=0.3)).returncode, 137)


@check
async def stdin_is_given_whole_or_piece_by_piece(box):
    data = os.urandom(1_500_000)
    equal(await sh(box, "sha256sum", input=data), f"{hashlib.sha256(data).hexdigest()}  -")
    cat = await do(box.create_process("cat", stdin=subprocess.PIPE))
    await send(cat.stdin, b"one\n")
    equal(await do(cat.stdout.readline()), "one\n")
    equal(await do(cat.communicate("two\n")), ("two\n", ""))
    equal(cat.returncode, 0)


@check
async def files_keep_bytes_modes_and_names(box):
    data, path = os.urandom(3_000_000), f"/tmp/new/{'é' * 100}/日本語 {'n' * 120}"
    await do(box.fs.write_bytes(path, data))
    equal(await do(box.fs.read_bytes(path)), data)
    async with entered(box.fs.batch()) as batch:
        batch.write_text("bin/hello", "#!/bin/sh\necho hello", mode=0o750)
        batch.write_bytes("empty", b"")
    equal(await sh(box, "bin/hello; stat -c '%a %s' bin/hello empty"), "hello\n750 20\n644 0")
    with raises(sdk.SandboxPathNotFoundError):
        await do(box.fs.read_text("missing"))
    with raises(sdk.SandboxFilesystemWriteError):
        await do(box.fs.write_text("/etc/new", "x"))


@check
async def files_are_streamed(box):
    async with entered(box.fs.open("note", "w")) as file:
        await do(file.writelines(["one\n", "two\n"]))
    async with entered(box.fs.open("note")) as file:
        equal(await collect(file), ["one\n", "two\n"])
    piece = os.urandom(300_000)
    async with entered(box.fs.open("sized", "wb", size=3 * len(piece))) as file:
        for _ in range(3):
            await do(file.write(piece))
    async with entered(box.fs.open("sized", "rb")) as file:
        equal(await do(file.read(10)), piece[:10])


@check
async def folders_are_made_listed_renamed_and_removed(box):
    fs = box.fs
    await do(fs.mkdir("tree/a/b"))
    with raises(sdk.SandboxPathNotFoundError):
        await do(fs.mkdir("tree/no/parent", recursive=False))
    await do(fs.write_text("old", "x", cwd="tree"))
    await do(fs.rename("old", "two\nlines", cwd="tree"))
    entries = sorted((entry.path, entry.kind) for entry in await do(fs.listdir("tree")))
    equal(entries, [("a", "directory"), ("two\nlines", "file")])
    equal((await do(fs.is_dir("tree/a")), await do(fs.is_file("tree/a"))), (True, False))
    await do(fs.remove("tree", recursive=True))
    equal(await do(fs.exists("tree")), False)


@check
async def one_user_can_neither_list_nor_read_the_home_of_another(box):
    alice, bob = await do(box.create_user("alice")), await do(box.create_user("bob"))
    with raises(sdk.SandboxUserAlreadyExistsError):
        await do(box.create_user("bob"))
    await do(alice.fs.write_text("secret", "mine"))
    equal(
        await sh(box.as_user("alice"), "echo $(id -un) $PWD $(<secret)"), "alice /home/alice mine"
    )
    denied = await sh(bob, "! ls /home/alice 2>&1 && ! cat /home/alice/secret 2>&1")
    equal(denied.count("Permission denied"), 2)


@check
async def a_terminal_has_its_size_an_interrupt_and_an_exit_code(box):
    options = {"cols": 100, "rows": 30, "cwd": "/etc", "env": {"PS1": "ready>"}}
    async with entered(box.open_interactive("sh", **options)) as terminal:
        stream = terminal.stream
        await send(stream, b"echo $(stty size) $TERM $PWD $KEPT\n")
        await read_until(stream, rb"30 100 xterm-256color /etc sandbox\r\n")
        await do(terminal.resize(120, 40))
        await send(stream, b"sh -c 'stty size; exec sleep 600'\n")
        await read_until(stream, rb"40 120\r\n")
        await send(stream, b"\x03")
        await read_until(stream, rb"ready>")
        await send(stream, b"exit $(($? - 100))\n")
        equal(await do(terminal.wait()), 30)


@check
async def update_and_extend_take_effect(box):
    session = await do(box.extend_execution_time_limit(timedelta(minutes=1)))
    equal(session.execution_time_limit, timedelta(minutes=21))
    await do(box.update(tags={"suite": MODE, "step": "two"}, env={"KEPT": "updated"}))
    await do(box.update_network_policy(sdk.NetworkPolicy.deny_all()))
    found = await do(sdk.get_sandbox(name=box.name))
    equal((found.tags["step"], found.network_policy.mode), ("two", "deny-all"))
    equal(await sh(found, "echo $KEPT/$HIDDEN"), "updated/")


@check
async def get_or_create_creates_once_and_lists_page(box):
    options = {"name": f"{MODE}-b", "tags": {"suite": MODE}, "persistent": False}
    other, created = await do(sdk.get_or_create_sandbox(**options))
    equal((created, (await do(sdk.get_or_create_sandbox(**options)))[1]), (True, False))
    by_name = sdk.SandboxQueryByName(sort_order="asc", name_prefix=f"{MODE}-")
    by_age = sdk.SandboxQueryByCreatedAt(tag=sdk.TagFilter(key="suite", value=MODE))
    for query, expected in ((by_name, [box, other]), (by_age, [other, box])):
        found = await collect(sdk.query_sandboxes(query=query, page_size=1))
        equal([each.name for each in found], [each.name for each in expected])
    await do(other.destroy())


@check
async def a_stopped_sandbox_resumes_but_its_session_does_not(box):
    session = await do(box.session())
    await do(box.stop())
    with raises(sdk.SandboxApiError, code="sandbox_stopped"):
        await do(session.run_process("true"))
    equal(await do(box.fs.read_text("note")), "one\ntwo\n")
    sessions = await collect(sdk.query_sessions(name=box.name, page_size=1))
    equal(
        [(each.id, each.status) for each in sessions],
        [(box.current_session_id, "running"), (session.id, "stopped")],
    )


@check
async def a_managed_sandbox_is_deleted_on_leaving(box):
    async with entered(sdk.create_sandbox(persistent=False)) as managed:
        equal(await sh(managed, "echo inside"), "inside")
    with raises(sdk.SandboxApiError, status_code=404):
        await do(sdk.get_sandbox(name=managed.name))


@check
async def what_is_not_supported_fails_clearly(box):
    with raises(sdk.SandboxApiError, "source.url", status_code=400):
        await do(sdk.create_sandbox(source=sdk.TarballSource(url="ftp://files.test/a.tar.gz")))


@check
async def destroy_deletes_a_running_sandbox(box):
    await do(box.destroy(delete_orphan_snapshots=True))
    with raises(sdk.SandboxApiError, code="not_found"):
        await do(sdk.get_sandbox(name=box.name))


async def create():
    return await do(
        sdk.create_sandbox(
            name=f"{MODE}-a",
            execution_time_limit=timedelta(minutes=20),
            env={"KEPT": "sandbox", "HIDDEN": "sandbox"},
            tags={"suite": MODE},
        )
    )


run_checks(create)
