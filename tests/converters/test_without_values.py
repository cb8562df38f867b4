"""A failure's message for logs and replies says what is wrong and where, and gives away no value."""

import pytest

from crdbridge import ConversionError, Resource
from crdbridge.rules import cast, duration, fill, index, move, only, under
from crdbridge_converters.carry.entry import INCOMPLETE
from tests.support.rule_samples import SAMPLES
from tests.support.schemas import STRING, crd, fields, two_versions, widget

SECRET = "swordfish"
OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
INTEGER = {"type": "integer"}
SHAPES = [SECRET, f"{SECRET}:" * 5, [SECRET], [[SECRET]], {SECRET: SECRET}, [{"name": [SECRET], "value": 1}]]


def map_of(values):
    return {"type": "object", "additionalProperties": values}


def failure(resource, obj, target="v2"):
    with pytest.raises(ConversionError) as caught:
        resource.convert(obj, target)
    assert SECRET not in caught.value.without_values()
    return caught.value


def with_functions(up, down=lambda obj: None):
    resource = Resource.from_crd(crd(v1=OPEN, v2=OPEN))
    resource.converter("v1", "v2")(up)
    resource.converter("v2", "v1")(down)
    return resource


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_no_rule_gives_away_a_value_or_the_key_of_a_map(sample):
    both = fields(m=map_of(fields(spec=fields(a=sample.old, b=sample.new))))
    resource = two_versions(both, both, under("spec.m.*", sample.rule()), carry=False)
    specs = [{name: value} for name in "ab" for value in SHAPES]
    specs.append({"a": sample.old_values[0], "b": sample.new_values[0]})
    messages = []
    for source, target in [("v1", "v2"), ("v2", "v1")]:
        for spec in specs:
            try:
                resource.convert(widget(source, {"m": {SECRET: {"spec": spec}}}), target)
            except ConversionError as error:
                assert SECRET in str(error)
                messages.append(error.without_values())
    assert messages
    for message in messages:
        assert SECRET not in message
        assert "spec.m.*.spec." in message
        assert "may hold a value" not in message


def test_message_differs_only_by_the_value():
    resource = two_versions(fields(a=STRING), fields(b=INTEGER), duration("spec.a", "spec.b"))
    error = failure(resource, widget("v1", {"a": SECRET}))
    assert f'spec.a: "{SECRET}" is not a duration' in str(error)
    assert error.without_values() == str(error).replace(f'"{SECRET}"', "the value")


@pytest.mark.parametrize(
    "rule",
    [
        move("spec.a", "spec.b", up="string(int(self))"),
        move("spec.a", "spec.b", up="string(duration(self))"),
        move("spec.a", "spec.b", up="string(timestamp(self))"),
        move("spec.a", "spec.b", up="string([1, 2].transformMapEntry(i, n, {self: n}).size())"),
        move("spec.a", "spec.b", when="self.matches('(' + self)"),
        move("spec.a", "spec.b", up=int),
        move("spec.a", "spec.b", up=lambda value: {(value,): 1}),
        fill("spec.b", "v2", expr="string(int(self.a))"),
    ],
)
def test_failing_expression_or_value_function_is_named_by_its_line(rule):
    both = fields(a=STRING, b=STRING)
    error = failure(two_versions(both, both, rule), widget("v1", {"a": SECRET}))
    assert "v1 -> v2, spec." in error.without_values()
    assert "(test_without_values.py:" in error.without_values()


def test_text_that_is_no_json_is_not_quoted():
    resource = two_versions(fields(a=STRING), fields(a=OPEN), cast("spec.a", "spec.a"))
    for text in (SECRET, f'{{"{SECRET}": 1e999}}', f'{{"{SECRET}"'):
        assert "is not an object in JSON" in failure(resource, widget("v1", {"a": text})).without_values()


def test_value_that_became_the_key_of_a_map_is_not_in_the_path():
    old = fields(l={"type": "array", "items": fields(name=STRING, t=STRING)})
    rules = index("spec.l", "spec.l", by="name"), duration("spec.l.*.t", "spec.l.*.t")
    resource = two_versions(old, fields(l=map_of(fields(t=INTEGER))), *rules)
    error = failure(resource, widget("v1", {"l": [{"name": SECRET, "t": "x"}]}))
    assert (error.path, error.public_path) == (f"spec.l.{SECRET}.t", "spec.l.*.t")


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda obj: int(obj["spec"]["a"]), "it raised ValueError (test_without_values.py:"),
        (lambda obj: {}[obj["spec"]["a"]], "it raised KeyError"),
        (
            lambda obj: obj["spec"].update({SECRET: {SECRET}}),
            "spec.*: the converter produced a value of type",
        ),
        (lambda obj: obj["metadata"].update({SECRET: 1}), "metadata.*: the converter changed it"),
        (lambda obj: obj["metadata"].update(name=SECRET), "metadata.name: the converter changed it"),
        (lambda obj: obj["metadata"].update(labels=SECRET), "labels map strings to strings"),
        (lambda obj: obj["metadata"].update(labels={"a": [SECRET]}), "labels map strings to strings"),
        (lambda obj: obj["metadata"].update(labels={"a": f"{SECRET}!"}), "a value is empty, or at most 63"),
        (lambda obj: obj["metadata"].update(labels={f"{SECRET}!": ""}), "must be at most 63"),
        (lambda obj: obj["metadata"].update(labels={f"{SECRET}!/a": ""}), "lower-case DNS name"),
        (lambda obj: obj["metadata"].update(annotations={SECRET: "x" * 2**18}), "the limit is 256 KiB"),
    ],
)
def test_mistake_of_a_function_is_described_without_values(function, said):
    error = failure(with_functions(function), widget("v1", {"a": SECRET}))
    assert SECRET in str(error) or "metadata.name" in str(error)
    assert said in error.without_values()


def test_error_on_the_way_back_has_no_value():
    def refuse(obj):
        int(obj["spec"]["a"])

    errors = []
    for resource, source, target in [
        (with_functions(lambda obj: None, refuse), "v1", "v2"),
        (with_functions(refuse), "v2", "v1"),
    ]:
        try:
            resource.convert(widget(source, {"a": SECRET}), target)
        except ConversionError as error:
            errors.append(error)
    (error,) = errors  # Only a write to the storage version is refused.
    assert SECRET in str(error)
    assert SECRET not in error.without_values()
    assert "would not convert back: it raised ValueError" in error.without_values()


def test_value_that_cannot_be_carried_is_named_without_its_keys():
    own = fields(m=map_of(fields(n=INTEGER)))
    resource = two_versions(own, fields(), only("spec.m", "v1"))
    error = failure(resource, widget("v1", {"m": {SECRET: {"n": SECRET}}}))
    assert "spec.m.*.n: v2 cannot hold this value" in error.without_values()


def test_forged_incomplete_label_is_not_quoted():
    obj = widget("v1", {})
    obj["metadata"]["labels"] = {INCOMPLETE: SECRET}
    assert INCOMPLETE in failure(two_versions(OPEN, OPEN), obj).without_values()


def test_authors_own_error_passes():
    def refuse(obj):
        raise ConversionError("is not a port", "spec.port")

    error = failure(with_functions(refuse), widget("v1", {}))
    assert error.without_values() == str(error)
    assert "spec.port: is not a port" in str(error)


def test_engines_error_that_passes_through_a_function_is_not_its_authors():
    inner = two_versions(fields(a=STRING), fields(b=INTEGER), duration("spec.a", "spec.b"))
    error = failure(with_functions(lambda obj: inner.convert(obj, "v2")), widget("v1", {"a": SECRET}))
    assert "the value is not a duration" in error.without_values()


def test_reason_that_is_not_known_to_be_free_of_values_is_left_out():
    assert SECRET not in ConversionError(SECRET).without_values()
