"""The pytest plugin behind `make quick`: `--quick` runs the tests that need no apiserver and are not slow.

A test has the mark `apiserver` if it uses a fixture whose name ends in `plane`. One that starts an apiserver
some other way must be marked by hand, and fails under `--quick` until it is.
"""

import os
import shlex
import tempfile
from pathlib import Path

import pytest

LEFT_OUT = ("apiserver", "slow")
_STARTED = pytest.StashKey[Path]()
"""A file that exists once a stand-in has been run."""


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out tests marked apiserver or slow.")


def pytest_configure(config):
    if config.getoption("quick"):
        folder = tempfile.TemporaryDirectory(prefix="stand-ins-")
        config.add_cleanup(folder.cleanup)
        config.stash[_STARTED] = _install_stand_ins(Path(folder.name))


def _install_stand_ins(folder):
    """Every control plane, in this process or a child, takes its programs from KUBEBUILDER_ASSETS."""
    started = folder / "started"
    for program in ("etcd", "kube-apiserver", "kubectl"):
        (folder / program).write_text(f"#!/bin/sh\n: > {shlex.quote(str(started))}\nexit 1\n")
        (folder / program).chmod(0o755)
    os.environ["KUBEBUILDER_ASSETS"] = str(folder)
    return started


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if any(name.endswith("plane") for name in item.fixturenames):
            item.add_marker("apiserver")
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if _is_left_out(item)])
        items[:] = [item for item in items if not _is_left_out(item)]


def _is_left_out(item):
    return any(item.get_closest_marker(name) for name in LEFT_OUT)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    """It fails even a test that expected an error, and so took the stand-in's for its own."""
    result = yield
    started = item.config.stash.get(_STARTED, None)
    if started and started.exists():
        started.unlink()
        pytest.fail("this test starts an apiserver: give it @pytest.mark.apiserver", pytrace=False)
    return result
