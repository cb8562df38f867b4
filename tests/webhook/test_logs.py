"""No exception's text reaches the log, since it may hold an object's value."""

import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, sys, threading
from crdbridge import logs

def fail():
    try:
        int(sys.argv[1])
    except ValueError as error:
        raise KeyError(sys.argv[1]) from error

async def fail_later():
    fail()

async def forget_a_task():
    asyncio.create_task(fail_later())
    await asyncio.sleep(0)

async def fail_in_a_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(fail_later())

logs.configure(as_json=sys.argv[2] == "json")
threading.Thread(target=fail).start()
asyncio.run(forget_a_task())
try:
    asyncio.run(fail_in_a_group())
except Exception:
    logs.crash("cannot go on")
"""


@pytest.mark.parametrize("form", ["json", "text"])
def test_traceback_has_types_and_lines_and_no_text(form):
    log = subprocess.run(
        [sys.executable, "-c", PROGRAM, "swordfish", form], capture_output=True, text=True
    ).stderr
    assert len(log.splitlines()) == 3 and "swordfish" not in log
    for line in log.splitlines():
        assert "ValueError" in line and "KeyError" in line and "line 7, in fail" in line
