"""The release's replicas and today's take over from each other under load."""

from tests.support.fleet import Fleet
from tests.support.released import Released
from tests.support.schemas import INTEGER, STRING, crd, fields, keyed
from tests.support.serving import cli, until, write_app

SPECS = {
    "v1": fields(timeout=STRING, old=STRING, jobs=keyed(note=STRING)),
    "v2": fields(seconds=INTEGER, jobs=keyed()),
    "v3": fields(seconds=INTEGER, new=STRING, jobs=keyed()),
}
STEPS = [
    {"between": ["v1", "v2"], "rules": [{"duration": {"from": "spec.timeout", "to": "spec.seconds"}}]},
    {"between": ["v2", "v3"], "rules": []},
]


def write_release(folder, fleet, number, *versions):
    definition = crd(group=fleet.group, **{version: SPECS[version] for version in versions})
    return [write_app(folder / number, definition, STEPS[: len(versions) - 1]), "--release", number]


def carried_spec(n):
    return {"timeout": f"{90 + n}s", "old": f"o{n}", "jobs": [{"name": "a", "note": f"n{n}"}]}


def test_handing_over_and_back_fails_no_request_and_loses_nothing(control_plane, tmp_path):
    released = Released(tmp_path / "released")

    def arrived(release, env):
        """By the other code's `wait`, which has to read these replicas' Leases."""
        done = cli("wait", *release, "--name", fleet.name, "--kubeconfig", control_plane.kubeconfig, env=env)
        assert done.returncode == 0, done.stderr

    def authority():
        return fleet.api.get(f"/api/v1/namespaces/default/secrets/{fleet.name}-tls").json()["data"]

    def serve_a_while():
        load.run_for(len(load.written))
        until(lambda: all(fleet.proxy.handshakes[replica.port] for replica in fleet.replicas))
        load.check()

    with Fleet(control_plane, "--settle", "1s") as fleet:
        first = write_release(tmp_path, fleet, "1.0.0", "v1", "v2")
        second = write_release(tmp_path, fleet, "2.0.0", "v1", "v2", "v3")
        fleet.start(2, *first, env=released.env)
        arrived(first, env=None)
        ca = authority()
        with fleet.load() as load:
            load.add("v1", carried_spec)
            load.add("v2", lambda n: {"seconds": n})
            serve_a_while()

            # Today's code takes over, and brings a new storage version.
            fleet.roll(*second)
            arrived(second, env=released.env)
            load.add("v3", lambda n: {"seconds": n, "new": f"x{n}"})
            until(lambda: fleet.crd()["status"]["storedVersions"] == ["v3"], 120, fleet.logs)
            serve_a_while()
            upgraded = fleet.crd()

            fleet.roll(*second, env=released.env)
            arrived(second, env=None)
            serve_a_while()
        assert fleet.crd()["metadata"]["generation"] == upgraded["metadata"]["generation"]
        assert authority() == ca
    print(f"\n{len(load.failures)} failed, {fleet.proxy.handshakes.total()} handshakes, {dict(load.counts)}")
