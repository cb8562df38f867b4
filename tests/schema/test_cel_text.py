import pytest

from crdbridge_converters.schema.cel_text import CelRule


@pytest.mark.parametrize(
    ("text", "field", "expected"),
    [
        ("has(self.spec.port)", "port", True),
        ("self.ports.size() > 0", "port", False),
        ("self.a__dash__b == 1", "a-b", True),
        ("self.a__underscores__b == 1", "a__b", True),
        ("self.__namespace__ != ''", "namespace", True),
        ("'a.b/c' in self", "a.b/c", True),
        ("self.a == 'no port' // port", "port", False),
    ],
)
def test_a_rule_mentions_a_field_by_its_escaped_name_or_as_a_key(text, field, expected):
    assert CelRule(text).mentions(field) == expected


def test_a_rule_about_the_old_value_runs_on_create_only_if_that_is_optional():
    assert not CelRule("self.a == oldSelf.a").runs_on_create
    assert CelRule("self.a == oldSelf.a", optional_old_self=True).runs_on_create
    assert CelRule("self.a != 'oldSelf'").runs_on_create
