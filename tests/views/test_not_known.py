"""A replica that cannot finish the comparison is held, unless the kind is down already."""

import json
import time

import pytest

from tests.controller.installation import held
from tests.support.flaky import Flaky
from tests.support.schemas import STRING
from tests.support.serving import until
from tests.views.rollout_site import REWRITTEN, V1, WRONG_FACTOR, hold_of, running_site

NOT_KNOWN = "Found: views-not-compared"
HANGING = {'int(spec["port"], 0)': '__import__("time").sleep(3600)'}


@pytest.fixture
def site(control_plane, tmp_path):
    with running_site(control_plane, tmp_path) as site:
        yield site


@pytest.fixture
def proxy(control_plane):
    with Flaky(control_plane) as proxy:
        yield proxy


def of_objects(site):
    return lambda method, path: path.startswith(f"/apis/{site.fleet.group}/")


def event(site, reason, words=""):
    def found():
        return [each for each in site.fleet.events() if each["reason"] == reason and words in each["message"]]

    return until(found, explain=site.fleet.logs)[0]["message"]


def stays_held(replica, tries=2):
    """Through further comparisons, and through the turns between them."""

    def has_tried_again():
        assert not replica.ready(), replica.log()
        return time.monotonic() > deadline

    deadline = time.monotonic() + 2 * tries
    until(has_tried_again)


class Account:
    """It may do all that a replica needs, apart from what `deny` names."""

    def __init__(self, site, folder):
        self._site, self._plane, name = site, site.plane, site.fleet.name
        self._plane.kubectl("create", "serviceaccount", name)
        binding = ["clusterrolebinding", name, f"--clusterrole={name}", f"--serviceaccount=default:{name}"]
        self._plane.kubectl("create", *binding)
        config = json.loads(self._plane.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": self._plane.kubectl("create", "token", name).strip()}
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))

    def deny(self, group):
        built_in = {"", "coordination.k8s.io", "apiextensions.k8s.io", "admissionregistration.k8s.io"}
        groups = {*built_in, self._site.fleet.group} - {group}
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
        role["metadata"] = {"name": self._site.fleet.name}
        role["rules"] = [{"apiGroups": sorted(groups), "resources": ["*"], "verbs": ["*"]}]
        self._plane.kubectl("apply", "-f", "-", input=json.dumps(role))


@pytest.mark.parametrize("unread", ["objects", "CRD"])
def test_replica_that_may_not_read_is_held_until_it_may_and_is_right(site, tmp_path, unread):
    account = Account(site, tmp_path)
    account.deny(site.fleet.group if unread == "objects" else "apiextensions.k8s.io")
    with (
        site.candidate(*site.release(WRONG_FACTOR), kubeconfig=account.kubeconfig) as wrong,
        site.candidate(*site.release(REWRITTEN), kubeconfig=account.kubeconfig) as right,
    ):
        for replica in (wrong, right):
            hold = hold_of(replica, NOT_KNOWN)
            assert "403" in hold and "--allow views-not-compared" in hold and "views" in held(replica)
        assert "403" in event(site, "HeldBack", NOT_KNOWN)
        stays_held(wrong)
        assert site.cli("doctor", site.fleet.crd_name).returncode == 1
        account.deny(None)
        right.wait_ready()
        stays_held(wrong)
        assert "value-changes: default/timed" in hold_of(wrong, "value-changes")
    assert site.read("timed", "v2") == {"seconds": 120}


@pytest.mark.parametrize("fault", [500, 504, 429, "reset"])
def test_list_that_fails_holds_a_release_and_a_rollback(site, proxy, fault):
    if fault == "reset":
        proxy.reset(of_objects(site), times=10_000)
    else:
        proxy.answer(fault, of_objects(site), times=10_000)
    with (
        site.candidate(*site.release(WRONG_FACTOR), kubeconfig=proxy.kubeconfig) as later,
        site.candidate(*site.release(WRONG_FACTOR, "0.9.0"), kubeconfig=proxy.kubeconfig) as earlier,
    ):
        hold_of(later, NOT_KNOWN)
        hold_of(earlier, NOT_KNOWN)
        stays_held(later, tries=1)


def test_waiver_or_the_last_ready_replica_going_lets_it_go_ahead_with_an_event(site, proxy):
    proxy.answer(403, of_objects(site), times=10_000)
    waived = [*site.release(REWRITTEN), "--allow", "views-not-compared"]
    with site.candidate(*waived, kubeconfig=proxy.kubeconfig) as replica:
        replica.wait_ready()
        assert "release 2.0.0 went ahead unproved" in event(site, "Unproved", "(waived)")
    with site.candidate(*site.release(REWRITTEN), kubeconfig=proxy.kubeconfig) as replica:
        hold_of(replica, NOT_KNOWN)
        site.fleet.stop(site.running)
        replica.wait_ready()
        assert "release 3.0.0" in event(site, "Unproved", "no other replica is ready")


def test_first_install_is_not_called_unproved(site):
    site.running.logged('"ready"')
    with site.candidate(*site.release(WRONG_FACTOR)) as replica:
        hold_of(replica)
        event(site, "HeldBack")
    assert "Unproved" not in [each["reason"] for each in site.fleet.events()]


def test_webhook_that_gives_no_answer_for_a_minute_holds_no_longer(site):
    # The replica lives, and its Lease says that it is ready, but no request reaches it.
    site.fleet.proxy.remove(site.running.port)
    until(lambda: site.fleet.proxy.hang_up() or site.fleet.api.get(site.path("v2", "timed")).is_error)
    began = time.monotonic()
    # Lists may come from the apiserver's cache. A view that differs is asked of the webhook again.
    with site.candidate(*site.release(WRONG_FACTOR)) as replica:
        assert "gave no answer" in hold_of(replica, NOT_KNOWN)
        until(replica.ready, 150, replica.log)
        assert time.monotonic() - began > 60
        event(site, "Unproved", "no answer for 60 s")


def test_converter_that_never_returns_is_named_and_blocks_no_mended_release(site):
    release = site.release(HANGING)
    with site.candidate(*release) as replica:
        hold = hold_of(replica, NOT_KNOWN)
        assert "default/hex, v1 -> v2: the converter has not returned" in hold and "converters.py:16" in hold
        examined = site.cli("doctor", site.fleet.crd_name)
        assert examined.returncode == 1 and "default/hex" in examined.stdout
        mended = site.release(REWRITTEN, v1=V1 | {"note": STRING})
        site.fleet.start(1, *mended)
        site.fleet.stop(site.running)
        arrived = site.cli("wait", *mended, "--name", site.fleet.name, "--timeout", "30s")
        assert arrived.returncode == 0, arrived.stderr
        assert not replica.ready()
