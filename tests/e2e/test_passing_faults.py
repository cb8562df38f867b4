"""Faults that pass, between crdbridge and a real apiserver, undo no work and fail no command."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crdbridge.controlplane.plane import LocalPlane
from tests.controller.installation import Installation, held
from tests.support.arranged import NEW, OLD, Widgets, owners, stored_as
from tests.support.flaky import Flaky
from tests.support.serving import cli, until


@pytest.fixture(scope="module")
def plane():
    with LocalPlane() as plane:
        yield plane


@pytest.fixture
def proxy(plane):
    with Flaky(plane) as flaky:
        yield flaky


@pytest.fixture
def widgets(plane, tmp_path):
    with Widgets(plane, tmp_path) as arranged:
        yield arranged


@pytest.fixture
def site(plane, tmp_path):
    with Installation(plane, tmp_path) as installation:
        yield installation


def request_for(wanted_method, name):
    return lambda method, path: method == wanted_method and path.split("?")[0].endswith(f"/{name}")


def writes_of(proxy, names):
    return [sum(request_for("PATCH", name)(*request) for request in proxy.requests) for name in names]


def break_three_writes(proxy, names):
    """Returns how often each object is then written, if only the broken writes are made again."""
    proxy.reset(request_for("PATCH", names[1]))
    proxy.lose_reply(request_for("PATCH", names[2]))
    proxy.cut_short(request_for("PATCH", names[3]))
    return [1, 2, 2, 2] + [1] * len(names[4:])


def migrate(widgets, proxy):
    flags = ["--app", widgets.app, "--settle", "0s", "--kubeconfig", proxy.kubeconfig]
    return cli("migrate", widgets.name, *flags)


def test_the_probe_takes_another_object_when_its_own_is_deleted(widgets, proxy):
    probed, other = widgets.fill(2, OLD, {"size": 1})
    widgets.arrange(NEW)
    deleted = threading.Event()
    probe = proxy.hold(request_for("GET", probed), deleted)
    with ThreadPoolExecutor() as pool:
        migration = pool.submit(migrate, widgets, proxy)
        until(lambda: probe.hits)
        widgets.api.delete(widgets.path(NEW, probed)).raise_for_status()
        deleted.set()
    assert migration.result().returncode == 0, migration.result().stderr
    assert ("GET", f"{widgets.path(OLD, other)}?") in proxy.requests
    assert widgets.crd()["status"]["storedVersions"] == [NEW]


def test_a_broken_connection_does_not_restart_migrate(widgets, proxy):
    names = widgets.fill(5, OLD, {"size": 1})
    widgets.arrange(NEW, unserved=[OLD])
    expected = break_three_writes(proxy, names)
    trim = proxy.lose_reply(request_for("PATCH", "status"))
    done = migrate(widgets, proxy)
    assert done.returncode == 0, done.stdout + done.stderr
    assert writes_of(proxy, names) == expected and trim.hits
    assert stored_as(widgets.plane, widgets.group) == [NEW] * len(names)
    assert [owners(obj) for obj in widgets.all(NEW)] == [{"alice": NEW}] * len(names)
    assert widgets.crd()["status"]["storedVersions"] == [NEW]


def test_a_broken_connection_does_not_restart_the_migration_of_serve(site, proxy):
    names = [f"w{number}" for number in range(5)]
    first = site.start()
    for name in names:
        site.store(name)
    first.stop()
    expected = break_three_writes(proxy, names)
    replica = site.start("--settle", "1s", versions=("v1", "v2", "v3"), kubeconfig=proxy.kubeconfig)
    replica.logged('"migrated"')
    assert site.crd()["status"]["storedVersions"] == ["v3"]
    assert writes_of(proxy, names) == expected
    assert stored_as(site.plane, site.group) == ["v3"] * len(names)
    assert not held(replica)


def test_wait_outlasts_more_server_errors_than_one_request_retries(site, proxy):
    site.start()
    faults = [
        proxy.answer(503, request_for("GET", "leases"), times=6),
        proxy.answer(500, request_for("GET", site.crd_name), times=6),
    ]
    done = cli("wait", site.app(), "--name", site.name, "--timeout", "60s", "--kubeconfig", proxy.kubeconfig)
    assert done.returncode == 0, done.stderr
    assert [fault.hits for fault in faults] == [6, 6]
