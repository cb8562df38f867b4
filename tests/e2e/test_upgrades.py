"""Whole upgrades under load. `OBJECTS` sets the size of the migration."""

import itertools
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from crdbridge.controlplane.plane import LocalPlane
from tests.support.arranged import NEW, OLD, SPECS, STEPS, Widgets, owners, stored_as
from tests.support.flaky import Flaky
from tests.support.fleet import Fleet
from tests.support.schemas import crd
from tests.support.serving import until, write_app

OBJECTS = int(os.environ.get("OBJECTS", "400"))


@pytest.fixture(scope="module")
def plane():
    with LocalPlane() as plane:
        yield plane


@pytest.fixture
def uncached_plane():
    """The watch cache holds objects already converted, and can see a migration through a webhook's outage."""
    with LocalPlane(apiserver_flags=["--watch-cache=false"]) as plane:
        yield plane


def test_three_releases_replace_a_version_with_no_command_and_no_failed_request(plane, tmp_path):
    def release(number, steps, **arrangement):
        app = write_app(tmp_path / number, crd(group=fleet.group, **arrangement), steps)
        return app, "--release", number

    def versions():
        return {each["name"]: each["served"] for each in fleet.crd()["spec"]["versions"]}

    with Fleet(plane, "--settle", "1s") as fleet:
        fleet.start(2, *release("1.0.0", [], **{OLD: SPECS[OLD]}))
        with fleet.load() as load:
            load.add(OLD, lambda n: {"size": n, "colour": "red"})
            fleet.roll(*release("2.0.0", STEPS, storage=OLD, **SPECS))
            load.add(NEW, lambda n: {"limits": {"size": n}})
            load.run_for(5)
            load.check()
            load.remove(OLD)

            fleet.roll(*release("3.0.0", STEPS, storage=NEW, unserved=[OLD], **SPECS))
            until(lambda: versions() == {OLD: False, NEW: True})
            # At once: its replicas stay unready until the version is cleaned.
            fleet.roll(*release("4.0.0", [], **{NEW: SPECS[NEW]}))
            until(lambda: versions() == {NEW: True})
            load.run_for(2 * len(load.written))
            load.check(except_at=[OLD])

        assert stored_as(plane, fleet.group) == [NEW] * 4
        assert fleet.crd()["status"]["storedVersions"] == [NEW]
        manager = f"{OLD}-0"
        with fleet.load() as load:
            left = load.apply(NEW, f"{manager}-still", {"colour": "red"}, manager).raise_for_status().json()
        assert not left["spec"].get("limits")


class Writers:
    """Label objects all the while, and remember each write that succeeded."""

    def __init__(self, widgets, names):
        self._widgets, self._names, self.written = widgets, names, {}
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()

    def _run(self):
        for turn in itertools.count():
            if self._stopped.wait(0.02):
                return
            name = self._names[turn * 37 % len(self._names)]
            if self._widgets.apply(NEW, name, {"colour": str(turn)}, "bob").is_success:
                self.written[name] = str(turn)


def peak_memory(process):
    """In MiB, by the time that it exits."""
    peak = 0
    while process.poll() is None:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = next((int(line.split()[1]) // 1024 for line in lines if line.startswith("VmHWM")), peak)
        time.sleep(0.1)
    return peak


def test_a_migration_survives_writers_a_kill_and_an_outage(uncached_plane, tmp_path):
    plane = uncached_plane

    def start(kubeconfig):
        flags = ["--app", widgets.app, "--settle", "0s", "--kubeconfig", kubeconfig]
        command = [sys.executable, "-m", "crdbridge", "migrate", widgets.name, *flags]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    @contextmanager
    def migration_paused_at(name):
        """Its write of that object reaches the apiserver only once `resume` is set."""
        resume = threading.Event()
        with Flaky(plane) as proxy:
            pause = proxy.hold(lambda method, path: method == "PATCH" and f"/{name}?" in path, resume)
            with start(proxy.kubeconfig) as process:
                try:
                    until(lambda: pause.hits or process.poll() is not None, 600)
                    assert pause.hits, process.stderr.read()
                    yield process, resume
                finally:
                    process.kill()
                    resume.set()

    with Widgets(plane, tmp_path) as widgets:
        names = widgets.fill(OBJECTS, OLD, {"size": 1, "jobs": [{"name": "a", "timeout": "1m0s"}]})
        widgets.arrange(NEW, unserved=[OLD])
        widgets.all(NEW)
        # A writer stores an object anew, so only those that are left alone are sure to need the webhook.
        contended, left_alone = names[::2], names[1::2]
        with Writers(widgets, contended) as writers:
            with migration_paused_at(left_alone[len(left_alone) // 4]) as (killed, _):
                killed.kill()
            assert widgets.crd()["status"]["storedVersions"] == [OLD, NEW]

            with migration_paused_at(left_alone[len(left_alone) // 2]) as (interrupted, resume):
                widgets.webhook.kill()
                resume.set()
                complaint = interrupted.communicate(timeout=120)[1]
            assert interrupted.returncode == 1 and "conversion fails" in complaint, complaint
            assert widgets.crd()["status"]["storedVersions"] == [OLD, NEW]
            assert set(stored_as(plane, widgets.group)) == {OLD, NEW}

            widgets.start_webhook()
            began = time.monotonic()
            with start(plane.kubeconfig) as last:
                memory, seconds = peak_memory(last), time.monotonic() - began
                assert last.returncode == 0, last.stderr.read()

        assert widgets.crd()["status"]["storedVersions"] == [NEW]
        assert stored_as(plane, widgets.group) == [NEW] * OBJECTS
        assert writers.written
        for obj in widgets.all(NEW):
            colour = writers.written.get(obj["metadata"]["name"])
            assert obj["spec"].get("colour") == colour
            assert owners(obj) == {"alice": NEW} | ({"bob": NEW} if colour else {})
            [alice] = [each for each in obj["metadata"]["managedFields"] if each["manager"] == "alice"]
            assert "f:size" in alice["fieldsV1"]["f:spec"]["f:limits"]
    print(f"\n{OBJECTS} objects in {seconds:.1f} s, {memory} MiB, {len(writers.written)} written meanwhile")
