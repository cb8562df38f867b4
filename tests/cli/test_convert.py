import json

import pytest
import yaml

from tests.support.serving import cli
from tests.support.widgets import PYTHON, write_app

OLD = """\
# nightly
apiVersion: files.test/v1
kind: Widget
metadata: {name: a}
spec:
  cron: "@daily" # at midnight
  timeout: 1m0s
"""
NEW = OLD.replace("/v1", "/v2").replace("cron", "schedule").replace("timeout: 1m0s", "seconds: 60")
OTHER = "apiVersion: v1\nkind: ConfigMap\ndata: {a: 'on'}\n"


@pytest.fixture
def convert(tmp_path):
    write_app(tmp_path / "app")

    def run(*args, stdin="", app="app"):
        return cli("convert", app, *args, cwd=tmp_path, input=stdin)

    return run


def test_json_is_one_object_a_line_and_other_kinds_pass_through(convert):
    result = convert("-", "--to", "v2", "-o", "json", stdin=f"{OLD}---\n{OTHER}")
    widget, other = map(json.loads, result.stdout.splitlines())
    assert widget["spec"] == {"schedule": "@daily", "seconds": 60}
    assert other == {"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "on"}}


def test_what_converters_print_stays_out_of_the_output(convert, tmp_path):
    app = write_app(
        tmp_path / "py", PYTHON + "print('hi')\nwidget.converter('v1', 'v2')(print)\n", "noisy.py"
    )
    result = convert("-", "--to", "v2", stdin=OLD, app=app)
    assert result.stdout.startswith("apiVersion: files.test/v2\n")


def test_no_carry_leaves_out_the_annotations(convert):
    lossy = f"{OLD}  old: x\n"
    assert "carry.crdbridge/" in convert("-", "--to", "v2", stdin=lossy).stdout
    plain = json.loads(convert("-", "--to", "v2", "--no-carry", "-o", "json", stdin=lossy).stdout)
    assert (plain["metadata"], plain["spec"]) == ({"name": "a"}, {"schedule": "@daily", "seconds": 60})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_in_place_keeps_comments_encoding_mode_and_links(convert, tmp_path, encoding):
    real = tmp_path / "real.yaml"
    real.write_text(f"\ufeff{OLD}---\n{OTHER}", encoding, newline="\r\n")
    real.chmod(0o640)
    (tmp_path / "app/link.yaml").symlink_to(real)
    assert convert("app", "--to", "v2", "--in-place").returncode == 0
    assert real.read_bytes() == f"\ufeff{NEW}---\n{OTHER}".replace("\n", "\r\n").encode(encoding)
    assert real.stat().st_mode & 0o777 == 0o640
    assert (tmp_path / "app/link.yaml").is_symlink()


def test_in_place_keeps_a_list_a_list(convert, tmp_path):
    def listing(version, text):
        return f"apiVersion: files.test/{version}\nkind: WidgetList\nitems:\n- " + text.replace("\n", "\n  ")

    (tmp_path / "l.yaml").write_text(listing("v1", OLD))
    convert("l.yaml", "--to", "v2", "--in-place")
    assert (tmp_path / "l.yaml").read_text() == listing("v2", NEW)


@pytest.mark.parametrize("flags", [[], ["--in-place"]])
def test_one_failure_means_no_output_and_no_changed_file(convert, tmp_path, flags):
    (tmp_path / "a.yaml").write_text(OLD)
    (tmp_path / "b.yaml").write_text(OLD.replace("1m0s", "soon"))
    result = convert("a.yaml", "b.yaml", "--to", "v2", *flags)
    assert (result.returncode, result.stdout) == (1, "")
    assert "b.yaml:7: Widget a, v1 -> v2, spec.timeout" in result.stderr
    assert (tmp_path / "a.yaml").read_text() == OLD


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["-", "--to", "v9"], "has v1, v2"),
        (["-", "--to", "v2", "--in-place"], "not standard input"),
        (["app/rules.yaml", "--to", "v2"], "rules.yaml:1: not a Kubernetes object"),
    ],
)
def test_wrong_usage_exits_2(convert, args, message):
    result = convert(*args)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_misspelt_kind_does_not_pass_through(convert):
    result = convert("-", "--to", "v2", stdin=OLD.replace("Widget", "widget"))
    assert result.returncode == 2
    assert '<stdin>:3: the kind is spelt Widget, not "widget"' in result.stderr


def test_a_folder_is_converted_and_its_other_yaml_is_skipped_with_a_reason(convert, tmp_path):
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests/widget.yaml").write_text(OLD)
    (tmp_path / "manifests/values.yaml").write_text("replicas: 2\n")
    result = convert("manifests", "--to", "v2")
    assert list(yaml.safe_load_all(result.stdout)) == [yaml.safe_load(NEW)]
    assert "skipped manifests/values.yaml:1: not a Kubernetes object" in result.stderr


def test_finding_nothing_to_convert_is_a_warning(convert):
    result = convert("-", "--to", "v2", stdin=OTHER)
    assert result.returncode == 0
    assert "nothing to convert: found no Widget.files.test" in result.stderr
