"""What the programs that use vercel-sandbox share. Their argument is "sync" or "async"."""

import asyncio
import importlib
import inspect
import json
import re
import sys
import traceback
from contextlib import asynccontextmanager, contextmanager

import loopback_only

loopback_only.install()
MODE = sys.argv[1]
ASYNC = MODE == "async"
sdk = importlib.import_module("vercel.sandbox" if ASYNC else "vercel.sandbox.sync")
checks = []
check = checks.append


async def do(result):
    assert inspect.isawaitable(result) == ASYNC, result
    return await result if ASYNC else result


async def collect(items):
    return [item async for item in items] if ASYNC else list(items)


@asynccontextmanager
async def entered(manager):
    if ASYNC:
        async with manager as value:
            yield value
    else:
        with manager as value:
            yield value


def equal(actual, expected):
    assert actual == expected, f"{actual!r:.500} is not {expected!r:.500}"


@contextmanager
def raises(kind, message="", **attributes):
    try:
        yield
    except kind as error:
        equal({name: getattr(error, name) for name in attributes}, attributes)
        assert re.search(message, str(error)), error
    else:
        raise AssertionError(f"no {kind.__name__}")


async def bash(runner, script, **options):
    return await do(runner.run_process("bash", ["-c", script], capture_output=True, **options))


async def sh(runner, script, **options):
    done = await bash(runner, script, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


async def report(create):
    box = await create()
    print(len(checks))
    for run in checks:
        error = None
        try:
            await run(box)
        except Exception:
            error = traceback.format_exc()
        print(json.dumps({"name": run.__name__.replace("_", " "), "error": error}), flush=True)


def run_checks(create):
    """Runs each check on the sandbox that `create` makes, and prints what reportChecks reads."""
    if ASYNC:
        asyncio.run(report(create))
    else:
        # With no event loop, as in a real synchronous program: nothing in it ever suspends.
        with raises(StopIteration):
            report(create).send(None)
