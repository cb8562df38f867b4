"""`retire`, `check`, `apply` and `serve` agree on what is lost when a version is unserved or removed."""

import json

import pytest

from tests.support.operated import NO_SETTLING, V1, V2, printed, site_fixture  # noqa: F401
from tests.support.schemas import INTEGER, STRING, crd, fields
from tests.support.serving import until

WAIVER = "carried-only:spec.extra"
FUNCTIONS = """\
from crdbridge import Resource

widget = Resource.from_crd("crd.json")


@widget.converter("v1", "v2")
def to_seconds(obj):
    spec = obj.get("spec", {})
    if "timeout" in spec:
        text = spec.pop("timeout")
        spec["timeoutSeconds"] = int(text[:-1]) * {"s": 1, "m": 60}[text[-1]]


@widget.converter("v2", "v1")
def to_text(obj):
    spec = obj.get("spec", {})
    if "timeoutSeconds" in spec:
        spec["timeout"] = f"{spec.pop('timeoutSeconds')}s"
"""
# What commit 7b7e960 writes for `timeout: 2m` with those functions. It calls the entry the only copy.
RELEASED_CARRY = {
    "carry.crdbridge/83c1c9c4b30a1a1187aa": (
        '{"format":1,"version":"v1","path":["spec","timeout"],"parent":1,"value":"2m","homeless":true}'
    )
}


@pytest.fixture
def carrying(site):
    """v1 is stored, and an object has a field that only v2 has."""
    site.roll_out("1.0.0", site.files(storage="v1", v1=V1, v2=V2))
    site.write("v2", {"b": "x", "extra": "precious"})
    return site


def unserving(site):
    return site.files(storage="v1", unserved=["v2"], v1=V1, v2=V2)


def judged(site, app):
    """The exit status and the findings by id, of `check` and of `apply`."""
    file = site.crd_file(app)
    return [site.reported("check", file), site.reported("apply", file, "--dry-run")]


def expect_refused_by_all(site, number, app):
    """Returns the command with which the hold says to waive it."""
    before = site.crd()["spec"]
    message = site.hold(site.roll_out(number, app), "harm")
    assert "default/w, v2, spec.extra: carry holds the only copy" in message
    for status, found in judged(site, app):
        finding = found["carried-only"]
        assert (status, finding["severity"], finding["path"]) == (1, "error", "spec.extra")
    assert site.command("apply", site.crd_file(app)).returncode == 1
    assert site.crd()["spec"] == before
    return printed("kubectl annotate", message)


def test_a_field_that_only_carry_holds_stops_the_unserving_and_the_removal(carrying):
    site = carrying
    refused = site.command("retire", site.crd_name, "v2")
    assert refused.returncode == 1 and "carried-only" in refused.stdout

    waive = expect_refused_by_all(site, "2.0.0", unserving(site))
    assert site.get(f"{site.objects('v2')}/w")["spec"] == {"b": "x", "extra": "precious"}
    site.follow(waive)
    until(lambda: site.annotations().get("crdbridge/cleaned") == "v2")
    site.follow(f"kubectl annotate crd {site.crd_name} crdbridge/allow-")

    site.follow(expect_refused_by_all(site, "3.0.0", site.files(v1=V1)))
    site.arrived("3.0.0")
    site.expect_healthy(None, v1={"a": "x"})


def test_one_waiver_lasts_through_both_and_owner_references_only_warn(carrying):
    site = carrying
    uid = site.get(f"{site.objects('v1')}/w")["metadata"]["uid"]
    owner = {"apiVersion": f"{site.group}/v2", "kind": "Widget", "name": "w", "uid": uid}
    child = {"metadata": {"name": site.name, "ownerReferences": [owner]}}
    site.api.post("/api/v1/namespaces/default/configmaps", json=child).raise_for_status()

    def expect_warning_in_log(replica):
        logged = next(each for each in replica.records() if each.get("id") == "owner-reference")
        assert (logged["severity"], logged["object"]) == ("warning", f"default/{site.name}")

    app = unserving(site)
    replica = site.roll_out("2.0.0", app)
    site.follow(printed("kubectl annotate", site.hold(replica, "harm")))
    until(lambda: site.annotations().get("crdbridge/cleaned") == "v2")
    assert site.annotations()["crdbridge/allow"] == WAIVER
    expect_warning_in_log(replica)
    until(
        lambda: any(
            each["reason"] == "OwnerReferences" and f"default/{site.name}" in each["message"]
            for each in site.events()
        )
    )

    app = site.files(v1=V1)
    for status, found in judged(site, app):
        assert (status, found["carried-only"]["severity"]) == (0, "info")
        warning = found["owner-reference"]
        assert (warning["severity"], warning["object"]) == ("warning", f"default/{site.name}")
    replica = site.roll_out("3.0.0", app)
    site.arrived("3.0.0")
    expect_warning_in_log(replica)
    assert "harm" not in [each.get("reason") for each in replica.records()]
    assert "crdbridge/allow" not in site.annotations()
    site.api.delete(f"/api/v1/namespaces/default/configmaps/{site.name}").raise_for_status()
    site.expect_healthy(replica, v1={"a": "x"})


def test_a_value_that_a_function_converts_is_carried_form(site):
    definition = crd(group=site.group, v1=fields(timeout=STRING), v2=fields(timeoutSeconds=INTEGER))
    (site.folder / "crd.json").write_text(json.dumps(definition))
    app = site.folder / "converters.py"
    app.write_text(FUNCTIONS)
    # The hook would bring the earlier annotation that is planted below up to date.
    replica = site.roll_out("1.0.0", app, "--no-admission")
    site.write("v1", {"timeout": "2m"})

    def retire(*flags):
        done = site.command("retire", site.crd_name, "v1", *NO_SETTLING.split(), *flags)
        return done.returncode, [id for id in ("carried-form", "carried-only") if f"{id}: " in done.stdout]

    assert retire("--dry-run") == (0, ["carried-form"])
    assert retire("--dry-run", "--app", app) == (0, ["carried-form"])

    path = f"{site.objects('v2')}/w"
    written = site.patch(path, {"metadata": {"annotations": RELEASED_CARRY}})
    assert written["metadata"]["annotations"] == RELEASED_CARRY
    assert site.get(f"{site.objects('v1')}/w")["spec"] == {"timeout": "2m"}
    refused = site.command("retire", site.crd_name, "v1")
    assert refused.returncode == 1 and "carried-only: " in refused.stdout and "--app" in refused.stdout
    assert retire("--app", app) == (0, ["carried-form"])
    site.expect_healthy(replica, v2={"timeoutSeconds": 120})
