"""A value that waits for a schema that accepts it is never stored at its own version unasked."""

from tests.support.operated import NO_SETTLING, V1, V2, site_fixture  # noqa: F401
from tests.support.schemas import STRING, fields
from tests.support.serving import until

NARROW = fields(b=STRING, extra=STRING | {"enum": ["plain"]})
HIDING = ["--allow", "enum-tightened:spec.extra", "value-disappears:spec.extra", "object-rejected:spec.extra"]


def read_at_v2(site):
    return site.get(f"{site.objects('v2')}/w").get("spec")


def test_release_that_would_store_a_waiting_values_version_is_held_until_it_accepts_the_value(site):
    site.roll_out("1.0.0", site.files(storage="v1", v1=V1, v2=V2))
    site.write("v2", {"b": "x", "extra": "precious"})
    site.roll_out("2.0.0", site.files(storage="v1", v1=V1, v2=NARROW), *HIDING)
    until(lambda: read_at_v2(site) == {"b": "x"})

    app = site.files(storage="v2", v1=V1, v2=NARROW)
    message = site.hold(site.roll_out("3.0.0", app), "harm")
    assert "default/w, v2, spec.extra: a carried value waits" in message and "precious" not in message
    status, found = site.reported("check", site.crd_file(app))
    assert (status, found["carried-waiting"]["path"]) == (1, "spec.extra")

    site.roll_out("4.0.0", site.files(storage="v2", v1=V1, v2=V2))
    until(lambda: site.crd()["status"]["storedVersions"] == ["v2"])
    assert read_at_v2(site) == {"b": "x", "extra": "precious"}


def test_migration_does_not_store_a_value_that_began_to_wait_after_storage_moved(site):
    site.roll_out("1.0.0", site.files(storage="v1", v1=V1, v2=V2))
    site.write("v2", {"b": "x", "extra": "precious"})
    site.roll_out(
        "2.0.0", site.files(storage="v2", v1=V1, v2=NARROW), "--no-migrate", *HIDING, "carried-waiting"
    )
    until(lambda: read_at_v2(site) == {"b": "x"})

    refused = site.command("migrate", site.crd_name, *NO_SETTLING.split())
    assert refused.returncode == 1 and "carried-waiting" in refused.stdout
    site.roll_out("3.0.0", site.files(storage="v2", v1=V1, v2=V2))
    until(lambda: read_at_v2(site) == {"b": "x", "extra": "precious"})
