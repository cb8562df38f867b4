"""Paths of managedFields, from one version to another."""

from crdbridge.lifecycle.rewriting.repair import Repairer, as_path, parse, serialise
from crdbridge.loader.resource import pipeline_of
from crdbridge.rules import move, only, split
from crdbridge_converters.crd import Crd
from tests.support.schemas import STRING, array, crd, fields, keyed, mapping, two_versions, widget


def tree(*paths):
    return serialise(
        {("f:spec", *(p if p[1:2] == ":" else f"f:{p}" for p in path.split())) for path in paths}
    )


def repair(old, new, rules, spec, served=False, converters=True, **managers):
    resource = two_versions(old, new, *rules)
    obj = resource.convert(widget("v1", spec), "v2")
    obj["metadata"]["managedFields"] = [
        {"manager": name, "operation": "Apply", "apiVersion": "test.io/v1", "fieldsV1": owned}
        for name, owned in managers.items()
    ]
    live = Crd(crd(unserved=() if served else ["v1"], v1=old, v2=new))
    return Repairer(live, "v2", pipeline_of(resource) if converters else None).repair(obj)


def owned(result):
    return {each["manager"]: sorted(map(as_path, parse(each["fieldsV1"]))) for each in result.entries}


def test_a_field_set_survives_parsing():
    given = {"f:a": {".": {}, 'k:{"n":1,"p":"x"}': {".": {}, "f:n": {}}}, "f:b": {'v:"s"': {}}}
    assert serialise(set(parse(given))) == given


def test_a_split_field_gives_its_owner_every_part():
    rules = [split("spec.address", ["spec.host", "spec.port"], ":")]
    result = repair(
        fields(address=STRING),
        fields(host=STRING, port=STRING),
        rules,
        {"address": "db:1"},
        a=tree("address"),
    )
    assert owned(result) == {"a": ["spec.host", "spec.port"]}


def test_a_value_made_from_two_managers_fields_belongs_to_both():
    old, new = fields(host=STRING, port=STRING), fields(address=STRING)
    resource = two_versions(old, new)

    @resource.converter("v1", "v2")
    def join(obj):
        if "host" in obj.get("spec", {}):
            obj["spec"] = {"address": "{host}:{port}".format(**{"port": "80"} | obj["spec"])}

    @resource.converter("v2", "v1")
    def part(obj):
        if "address" in obj.get("spec", {}):
            obj["spec"] = dict(zip(("host", "port"), obj["spec"]["address"].split(":"), strict=True))

    entries = [
        {"manager": name, "operation": "Apply", "apiVersion": "test.io/v1", "fieldsV1": tree(name)}
        for name in ("host", "port")
    ]
    obj = widget("v2", {"address": "db:1"}, managedFields=entries)
    result = Repairer(Crd(crd(unserved=["v1"], v1=old, v2=new)), "v2", pipeline_of(resource)).repair(obj)
    assert all("spec.address" in paths for paths in owned(result).values()) and len(result.entries) == 2


def test_owning_a_field_of_anothers_item_does_not_claim_the_item():
    spec, rules = {"l": [{"name": "n", "x": "1"}]}, [move("spec.l", "spec.m")]
    result = repair(
        fields(l=keyed(x=STRING)), fields(m=keyed(x=STRING)), rules, spec, a=tree('l k:{"name":"n"} x')
    )
    assert owned(result) == {"a": ["spec.m[].x"]}


def test_map_values_and_set_items_keep_their_own_owners():
    tags = array(STRING) | {"x-kubernetes-list-type": "set"}
    result = repair(
        fields(m=mapping(STRING), s=tags),
        fields(n=mapping(STRING), t=tags),
        [move("spec.m", "spec.n"), move("spec.s", "spec.t")],
        {"m": {"x": "1", "y": "2"}, "s": ["p", "q"]},
        a=tree("m x", 's v:"p"'),
        b=tree("m y", 's v:"q"'),
    )
    assert [each["fieldsV1"] for each in result.entries] == [tree("n x", 't v:"p"'), tree("n y", 't v:"q"')]


def test_without_converters_a_list_that_became_atomic_is_owned_whole():
    old, new = fields(l=keyed()), fields(l=array(fields(name=STRING)))
    result = repair(old, new, [], {"l": [{"name": "n"}]}, converters=False, a=tree('l k:{"name":"n"} name'))
    assert owned(result) == {"a": ["spec.l"]} and not result.dropped


def test_an_entry_of_a_served_version_moves_only_if_nothing_is_carried_or_dropped():
    old, new = fields(a=STRING, gone=STRING), fields(b=STRING)
    given = (old, new, [move("spec.a", "spec.b"), only("spec.gone", "v1")], {"a": "1", "gone": "2"})
    result = repair(*given, served=True, plain=tree("a"), carried=tree("gone"))
    assert [each["apiVersion"] for each in result.entries] == ["test.io/v1"] * 2 and not result.changed
    assert repair(*given, served=True, plain=tree("a")).entries[0]["apiVersion"] == "test.io/v2"
    assert not repair(*given, served=True, converters=False, plain=tree("a")).changed


def test_an_entry_at_a_served_version_moves_with_a_stale_one_or_nothing_does():
    live = Crd(
        crd(unserved=["v1"], storage="v3", v1=fields(a=STRING), v2=fields(b=STRING), v3=fields(a=STRING))
    )

    def repaired(path):
        entries = [
            {"manager": manager, "operation": "Apply", "apiVersion": f"test.io/{name}", "fieldsV1": owns}
            for manager, name, owns in (("stale", "v1", tree("a")), ("served", "v2", tree(path)))
        ]
        return Repairer(live, "v3", None).repair(widget("v3", {"a": "x"}, managedFields=entries))

    assert [each["apiVersion"] for each in repaired("a").entries] == ["test.io/v3"] * 2
    assert not repaired("b").changed and repaired("b").harmed == {("served", "v2")}
