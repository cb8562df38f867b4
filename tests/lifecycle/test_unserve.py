"""`detach --unserve`, on a real apiserver. tests/controller/test_leaving.py has the replicas' part."""

import pytest

from tests.support.arranged import NEW, OLD, SPECS, owners, stored_as
from tests.support.serving import until

TWIN = "v1beta1"
"""It has the storage version's schema."""
SPEC = {"size": 1, "colour": "red", "legacy": "precious"}


def unserve(widgets, *flags):
    return widgets.run("detach", "--unserve", "--settle=200ms", *flags)


def store_only_at_new(widgets):
    widgets.arrange(NEW)
    widgets.patch_crd({"status": {"storedVersions": [NEW]}}, "/status")


def served(widgets):
    return [version["name"] for version in widgets.crd()["spec"]["versions"] if version["served"]]


def assert_usable(widgets):
    """As kubectl and the namespace controller use them."""
    assert widgets.crd()["spec"]["conversion"] == {"strategy": "None"}
    assert [each["spec"]["limits"] for each in widgets.all(NEW)] == [{"size": 1}]
    assert widgets.apply(NEW, "w", {"colour": "blue"}, "alice").raise_for_status().json()["spec"]["colour"]
    widgets.apply(NEW, "other", {"colour": "blue"}, "bob").raise_for_status()
    widgets.api.delete(widgets.path(NEW)).raise_for_status()
    assert stored_as(widgets.plane, widgets.group) == []


def test_it_migrates_unserves_repairs_and_detaches_as_its_dry_run_says(widgets):
    widgets.apply(OLD, "w", SPEC, "alice").raise_for_status()
    widgets.arrange(NEW)
    before = widgets.crd(), widgets.get(NEW, "w")
    plan = unserve(widgets, "--dry-run")
    assert [line.split()[1] for line in plan.stdout.splitlines()[1:]] == ["rewrite", "stop", "move", "take"]
    assert (widgets.crd(), widgets.get(NEW, "w")) == before

    done = unserve(widgets, "--app", widgets.app)
    assert done.returncode == 0 and "ownership-dropped" not in done.stdout, done.stdout + done.stderr
    widgets.webhook.kill()
    assert served(widgets) == stored_as(widgets.plane, widgets.group) == [NEW]
    obj = widgets.get(NEW, "w")
    assert owners(obj) == {"alice": NEW}
    assert obj["metadata"]["annotations"] == before[1]["metadata"]["annotations"] != {}
    detached = widgets.crd()
    assert unserve(widgets).returncode == 0 and widgets.crd() == detached
    assert_usable(widgets)


@pytest.mark.parametrize("has_converters", [pytest.param(True, marks=pytest.mark.soak), False])
def test_with_the_webhook_gone_it_keeps_managed_fields(widgets, has_converters):
    store_only_at_new(widgets)
    widgets.apply(OLD, "w", SPEC, "alice").raise_for_status()
    widgets.update(NEW, "w", {"metadata": {"labels": {"a": "b"}}}, "bob").raise_for_status()
    widgets.webhook.kill()
    assert widgets.apply(NEW, "w", {"colour": "blue"}, "alice").is_error

    done = unserve(widgets, *(["--app", widgets.app] if has_converters else []))
    assert done.returncode == 0, done.stdout + done.stderr
    assert ("ownership-dropped" in done.stdout) != has_converters
    assert owners(widgets.get(NEW, "w")) == {"alice": NEW, "bob": NEW}
    assert widgets.apply(NEW, "w", {"colour": "green"}, "carol").status_code == 409
    widgets.apply(NEW, "w", {"limits": {"size": 1}}, "carol").raise_for_status()
    assert_usable(widgets)


def test_with_the_webhook_gone_a_version_like_the_stored_one_stays_served(widgets):
    widgets.specs = SPECS | {TWIN: SPECS[NEW]}
    store_only_at_new(widgets)
    obj = widgets.apply(NEW, "w", {"limits": {"size": 1}}, "alice").raise_for_status().json()
    # This webhook does not convert the twin, so its entry is written while no webhook is asked.
    conversion = widgets.crd()["spec"]["conversion"]
    widgets.patch_crd({"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    until(lambda: widgets.update(TWIN, "w", {"spec": {"colour": "red"}}, "bob").is_success)
    widgets.webhook.kill()
    widgets.patch_crd({"spec": {"conversion": conversion}})
    until(lambda: widgets.api.get(widgets.path(TWIN, obj["metadata"]["name"])).is_error)

    done = unserve(widgets)
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(served(widgets)) == {NEW, TWIN}
    assert owners(widgets.get(NEW, "w")) == {"alice": NEW, "bob": NEW}


def test_with_the_webhook_gone_and_two_versions_stored_it_changes_nothing(widgets):
    widgets.apply(OLD, "w", SPEC, "alice").raise_for_status()
    widgets.arrange(NEW)
    widgets.webhook.kill()
    before = widgets.crd()
    refused = unserve(widgets)
    assert refused.returncode == 1 and "Install its webhook again" in refused.stderr, refused.stderr
    assert widgets.crd() == before
    advice = widgets.run("doctor").stdout
    assert "only a webhook can read them all" in " ".join(advice.split()) and "--unserve" not in advice
