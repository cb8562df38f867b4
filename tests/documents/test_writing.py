import json

from hypothesis import given, settings
from hypothesis import strategies as st

from crdbridge.documents.reading import Text, documents_in
from crdbridge.documents.writing import dump_yaml
from crdbridge_converters.values import same

SCALARS = """
y Y n N yes No ON off oN True tRUE null Null ~ = << 0755 0o7 0O7 08 0x1F 0X1f -0x1 0b11 -0b11 1_000
_1 1_ +1 -0 1e3 1E+3 1.e3 .5 -.5 .5e1 .1_0 1. 1.0 1.10 1e-7 1e999 1:30 190:20:30.15 2024-01-02
2024-1-2 2024-01-02T03:04:05Z 1.2.3 9223372036854775807 0xFFFFFFFFFFFFFFFFF .Nan 0x 0b2 500m 1Gi é
""".split()  # noqa: SIM905
TEXTS = [
    "",
    " a",
    "a\n",
    "a\n\n",
    "\n",
    " a\nb",
    "a\n---\nb",
    "a\r\nb",
    "\ta\n",
    "a\x85b",
    "a\u2028",
    "😀\x1b",
    "# a",
]


def read(text):
    return documents_in(Text("f", text))[0].value


def kubectl_reads(control_plane, text):
    head = "apiVersion: files.test/v1\nkind: Any\nmetadata: {name: a}\n"
    output = control_plane.kubectl("label", "--local", "-f", "-", "a=b", "-o", "json", input=head + text)
    return json.loads(output)["spec"]


def test_scalars_keys_and_merges_are_read_as_kubectl_reads_them(control_plane):
    text = "spec:\n" + "".join(f"  k{index}: {scalar}\n" for index, scalar in enumerate(SCALARS))
    text += """\
  keys: {on: 1, 0x10: 2, 1.5: 3, n: 4, 2024-01-02: 5, "<<": 6}
  tags: [!!str 1, !!int "2", !!float 3, !!binary aGk=, ! 4]
  one: &one {a: 1, b: 1}
  two: &two {b: 2, c: 2}
  merge-first: {<<: [*one, *two], a: 0}
  merge-last: {a: 0, <<: *one}
"""
    ours, theirs = read(text)["spec"], kubectl_reads(control_plane, text)
    assert ours == theirs
    assert same(ours, theirs)


def test_kubectl_reads_the_output_to_the_same_values(control_plane):
    spec = {"numbers": [1e-7, 1.5, 1e20, 2**63 - 1, True, None], **{text: text for text in SCALARS + TEXTS}}
    assert kubectl_reads(control_plane, dump_yaml([{"spec": spec}])) == spec


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(st.text(), st.text() | st.integers() | st.floats(allow_nan=False, allow_infinity=False))
)
def test_output_reads_back(value):
    assert same(read(dump_yaml([value])), value)
