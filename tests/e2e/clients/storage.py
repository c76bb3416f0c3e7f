"""Snapshots, forks and drives in vercel-sandbox. Takes "sync" or "async"."""

from datetime import timedelta

from checks import MODE, check, collect, do, entered, equal, raises, run_checks, sdk, sh

GIB = 2**30
HOUR = timedelta(hours=1)
taken = []


def source(snapshot):
    return sdk.SnapshotSource(snapshot_id=snapshot.id)


@check
async def snapshot_stops_the_session_and_the_next_call_resumes(box):
    for text in ("first", "second"):
        await sh(box, f"echo {text} >note")
        session_id = box.current_session_id
        taken.append(await do(box.snapshot(expiration=48 * HOUR)))
        equal((taken[-1].status, taken[-1].source_session_id), ("created", session_id))
        equal(await sh(box, "cat note; echo $KEPT"), f"{text}\nyes")
        assert box.current_session_id != session_id


@check
async def snapshots_are_found_and_listed(box):
    first, second = taken
    equal((await do(sdk.get_snapshot(snapshot_id=second.id))).parent_id, first.id)
    listed = await collect(sdk.query_snapshots(name=box.name, page_size=1))
    equal([each.id for each in listed], [second.id, first.id])


@check
async def a_fork_has_the_last_snapshot_and_the_config(box):
    await sh(box, "echo unsaved >note")
    async with entered(sdk.fork_sandbox(source_sandbox=box.name)) as fork:
        equal(await sh(fork, "cat note; echo $KEPT"), "second\nyes")


@check
async def a_sandbox_made_from_a_snapshot_outlives_it(_):
    first = taken[0]
    async with entered(sdk.create_sandbox(source=source(first))) as child:
        await do(first.delete())
        await do(child.stop())
        equal(await sh(child, "cat note"), "first")
    with raises(sdk.SandboxApiError, status_code=410, code="snapshot_not_found"):
        await do(sdk.create_sandbox(source=source(first)))


@check
async def get_or_create_begins_anew_once_the_snapshot_is_deleted(box):
    await do((await do(box.snapshot())).delete())
    fresh, is_new = await do(sdk.get_or_create_sandbox(name=box.name))
    equal((is_new, await sh(fresh, "ls")), (True, ""))
    await do(fresh.destroy(delete_orphan_snapshots=True))


@check
async def a_drive_is_written_forked_and_read(_):
    drive, is_new = await do(sdk.get_or_create_drive(name=f"{MODE}-data", max_size_bytes=GIB))
    equal((is_new, (await do(sdk.get_drive(name_or_id=drive.id))).max_size_bytes), (True, GIB))
    async with entered(sdk.create_sandbox(mounts={"/data": drive})) as writer:
        await sh(writer, "echo kept >/data/note")
    copy = await do(drive.fork(name=f"{MODE}-copy"))
    equal(copy.parent_drive_id, drive.id)
    query = sdk.DriveQueryByName(name_prefix=f"{MODE}-", sort_order="asc")
    listed = await collect(sdk.query_drives(query=query, page_size=1))
    equal([each.name for each in listed], [copy.name, drive.name])

    mounts = {"/frozen": drive.snapshot(), "/copy": copy}
    async with entered(sdk.create_sandbox(mounts=mounts)) as reader:
        script = "cat /frozen/note /copy/note; touch /copy/new && ! touch /frozen/new"
        equal(await sh(reader, script), "kept\nkept")
    for each in (drive, copy):
        await do(each.delete())
    with raises(sdk.SandboxApiError, status_code=404):
        await do(sdk.get_drive(name_or_id=drive.name))


async def create():
    return await do(
        sdk.create_sandbox(name=f"{MODE}-main", execution_time_limit=HOUR, env={"KEPT": "yes"})
    )


run_checks(create)
