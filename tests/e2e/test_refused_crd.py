"""A role that covers one of a replica's two CRDs, and not the other."""

import json

import pytest

from tests.controller.installation import RULES, Installation, held
from tests.support.flaky import Flaky
from tests.support.serving import until, write_app

READ, WRITE = ["get", "list", "watch"], ["create", "patch", "update"]
CA_SECONDS = 10


class TwoCrds:
    """The role always covers `allowed`. `grant` says what it covers of `refused`."""

    def __init__(self, allowed, refused):
        self.allowed, self.refused, plane = allowed, refused, allowed.plane
        write_app(allowed.app(), refused.manifest(), [{"between": ["v1", "v2"], "rules": RULES["v1", "v2"]}])
        name = allowed.name
        plane.kubectl("create", "serviceaccount", name)
        account = f"--serviceaccount=default:{name}"
        plane.kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", account)
        config = json.loads(plane.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": plane.kubectl("create", "token", name).strip()}
        kubeconfig = allowed.folder / "kubeconfig"
        kubeconfig.write_text(json.dumps(config))
        self.proxy = Flaky(plane, kubeconfig=kubeconfig)

    def grant(self, verbs):
        crds = {"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"]}
        groups = [
            "",
            "coordination.k8s.io",
            "admissionregistration.k8s.io",
            self.allowed.group,
            self.refused.group,
        ]
        rules = [
            {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
            crds | {"resourceNames": [self.allowed.crd_name], "verbs": READ + WRITE},
        ]
        if verbs:
            rules.append(crds | {"resourceNames": [self.refused.crd_name], "verbs": verbs})
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": rules}
        role["metadata"] = {"name": self.allowed.name}
        self.allowed.plane.kubectl("apply", "-f", "-", input=json.dumps(role))
        # A watch that is open outlives its permission.
        self.proxy.hang_up()

    def start(self):
        flags = ["--ca-lifetime", f"{CA_SECONDS}s", "--cert-lifetime", "5s", "--lease-duration", "2s"]
        return self.allowed.start(*flags, kubeconfig=self.proxy.kubeconfig)

    def expect_rotation_despite_the_hold(self, replica):
        self.refused.expect_hold(replica, "refused", self.refused.crd_name)
        old = self.allowed.bundle()
        until(lambda: not old & self.allowed.bundle(), 4 * CA_SECONDS, replica.log)
        until(lambda: self.allowed.trusts(replica, self.allowed.bundle()))
        assert "refused" in held(replica) and replica.ready()

    def expect_recovery(self, replica):
        self.grant(READ + WRITE)
        until(lambda: self.refused.crd() and not held(replica), explain=replica.log)
        until(lambda: self.allowed.trusts(replica, self.refused.bundle()))


@pytest.fixture
def crds(control_plane, tmp_path):
    with Installation(control_plane, tmp_path) as refused, Installation(control_plane, tmp_path) as allowed:
        both = TwoCrds(allowed, refused)
        with both.proxy:
            yield both


def test_a_crd_that_cannot_be_read_is_held_alone_at_the_start_and_later(crds):
    crds.grant([])
    replica = crds.start()
    crds.expect_rotation_despite_the_hold(replica)
    assert crds.refused.crd() is None
    crds.expect_recovery(replica)

    crds.grant([])
    crds.expect_rotation_despite_the_hold(replica)
    crds.expect_recovery(replica)


def test_a_crd_that_cannot_be_written_stops_neither_a_rotation_nor_the_next_replica(crds):
    crds.grant(READ + WRITE)
    first = crds.start()
    crds.grant(READ)
    crds.expect_rotation_despite_the_hold(first)
    first.stop()

    second = crds.start()
    crds.refused.expect_hold(second, "refused", crds.refused.crd_name)
    until(lambda: crds.allowed.trusts(second, crds.allowed.bundle()))
    crds.expect_recovery(second)
