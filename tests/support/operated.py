"""An installation as its operator meets it: releases, commands, and the fixes that they print."""

import json
import os
import re
import subprocess
import sys

import pytest

from crdbridge.cluster.client import Cluster
from crdbridge.controlplane import tools
from crdbridge.controlplane.processes import free_ports
from crdbridge.doctor.all_checks import examine
from crdbridge.doctor.checked_crd import Shell
from tests.controller.installation import Installation, held
from tests.support.api import apply
from tests.support.schemas import STRING, crd, fields, widget
from tests.support.serving import Serve, cli, unique, until, write_app

V1, V2 = fields(a=STRING), fields(b=STRING, extra=STRING)
STEP = {"between": ["v1", "v2"], "rules": [{"move": {"from": "spec.a", "to": "spec.b"}}]}
NO_SETTLING = "--settle 0s"


def printed(start, message):
    """The command that begins so, up to the end of its sentence."""
    found = re.search(rf"{start}.*?(?=\. |, |$)", message)
    assert found, message
    return found[0]


class Operated(Installation):
    def files(self, **options):
        """A release's folder. Takes what `crd` takes."""
        steps = [STEP] if {"v1", "v2"} <= options.keys() else []
        steps += [{"between": ["v2", "v3"]}] if {"v2", "v3"} <= options.keys() else []
        return write_app(self.folder / unique(), crd(group=self.group, **options), steps)

    def crd_file(self, app):
        return app / f"{self.crd_name}.json"

    def launch_release(self, number, app, *flags, port=None):
        """On a port that the apiserver does not call, unless it is given `self.port`."""
        cluster = ["--url", self.url, "--name", self.name, "--kubeconfig", self.plane.kubeconfig]
        flags = ["--release", number, *NO_SETTLING.split(), *flags]
        self._started.append(Serve(app, *cluster, *flags, port=port or free_ports(1)[0]))
        return self._started[-1]

    def stop_all(self):
        for replica in self._started:
            replica.stop()

    def roll_out(self, number, app, *flags):
        self.stop_all()
        return self.launch_release(number, app, *flags, port=self.port).wait_ready()

    def arrived(self, number):
        until(lambda: self.annotations().get("crdbridge/release") == number, explain=self._started[-1].log)

    def served(self):
        return {each["name"]: each["served"] for each in self.crd()["spec"]["versions"]}

    def write(self, version, spec, **metadata):
        obj = widget(version, spec, self.group, **metadata)
        until(lambda: apply(self.api, f"{self.objects(version)}/w", obj, "operator").is_success)

    def command(self, *args):
        return cli(*args, "--kubeconfig", self.plane.kubeconfig)

    def reported(self, *args):
        """A command's exit status, and its findings by id."""
        done = self.command(*args, "--output", "json")
        assert done.stdout, done.stderr
        return done.returncode, {each["id"]: each for each in json.loads(done.stdout)["findings"]}

    def follow(self, fix):
        """In a shell, with this cluster as the current one."""
        path = os.pathsep.join([str(tools.kubernetes(None)), os.path.dirname(sys.executable), os.defpath])
        env = os.environ | {"PATH": path, "HOME": str(self.folder), "KUBECONFIG": str(self.plane.kubeconfig)}
        done = subprocess.run(
            ["sh", "-c", fix], cwd=self.folder, env=env, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, f"{fix}\n{done.stdout}{done.stderr}"
        return done.stdout

    def hold(self, replica, reason):
        """Its message, once the metric has it."""
        replica.logged("held back")
        until(lambda: reason in held(replica), explain=replica.log)
        logged = [each for each in replica.records() if each["message"] == "held back"]
        return [each["detail"] for each in logged if each["reason"] == reason][-1]

    def diagnosis(self, *wanted):
        """Doctor's warnings and errors by id, once they are exactly these."""
        found = []

        def matches():
            kubeconfig = str(self.plane.kubeconfig)
            findings = examine(Cluster(kubeconfig), [self.crd_name], Shell(kubeconfig), 60)
            found[:] = [each for each in findings if each.severity != "info"]
            return {each.id for each in found} == set(wanted)

        until(matches, explain=lambda: "\n".join(map(str, found)))
        return {each.id: each for each in found}

    def expect_healthy(self, replica, **specs):
        """Exactly these versions are served, and at each the object has this spec and can be applied."""
        until(lambda: self.served() == dict.fromkeys(specs, True), explain=self.served)
        if replica:
            until(lambda: replica.ready() and not held(replica), explain=replica.log)
        self.diagnosis()
        for version, spec in specs.items():
            assert [each["spec"] for each in self.get(self.objects(version))["items"]] == [spec]
            obj = widget(version, spec, self.group)
            apply(self.api, f"{self.objects(version)}/w", obj, "operator", dryRun="All").raise_for_status()


@pytest.fixture(name="site")
def site_fixture(control_plane, tmp_path):
    with Operated(control_plane, tmp_path) as site:
        yield site
        # A killed replica leaves its Lease, and the next test's doctor would wait to see it renewed.
        site.stop_all()
