"""`verify --webhook`, and what every command does with a webhook that cannot be used."""

import json
import time

import pytest

from crdbridge.cluster import webhook_client
from crdbridge.cluster.webhook_client import Webhook, WebhookError
from tests.support import go_webhook
from tests.support.any_webhook import Refusal, omitting_zeros, reviewing, run_against, serving
from tests.support.schemas import BOOLEAN, INTEGER, STRING, array, crd, fields, mapping, widget
from tests.support.serving import cli, free_ports

VERIFY = ("verify", "crd.yaml", "--webhook", "WEBHOOK", "-o", "json")
SAME = fields(name=STRING, size=INTEGER, tls=fields(key=STRING, ca=STRING), tags=array(STRING))


def found(folder, convert, old=SAME, new=SAME):
    done = run_against(reviewing(convert), folder, *VERIFY, definition=crd(v1=old, v2=new))
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == any(each["severity"] == "error" for each in findings), done.stderr
    assert all(each["file"] is None for each in findings)
    return [
        (each["id"], each["version"], each["path"], (each["object"] or {}).get("spec")) for each in findings
    ]


def changing(change, towards="v2"):
    def convert(obj, version):
        if version == towards:
            change(obj.get("spec") or {})
        return obj

    return convert


def test_go_webhook_that_keeps_everything_has_no_finding(tmp_path):
    assert found(tmp_path, go_webhook.convert, go_webhook.V1, go_webhook.V2) == []


def test_zero_values_nulls_and_respellings_are_no_finding(tmp_path):
    def convert(obj, version):
        obj = omitting_zeros(obj)
        spec = {"wait": "0s", "mode": "", "inner": {}, "tags": None} | obj.get("spec", {})
        spec["wait"] = {"90s": "1m30s"}.get(spec["wait"], spec["wait"])
        return obj | {
            "spec": spec,
            "status": {},
            "metadata": obj.get("metadata", {}) | {"creationTimestamp": None},
        }

    inner = fields(policy=STRING | {"default": "Never"})
    both = fields(wait=STRING, mode=STRING | {"enum": ["a"]}, inner=inner, tags=array(STRING), size=INTEGER)
    both["required"] = ["size"]
    assert found(tmp_path, convert, both, both) == []


def test_false_that_omitempty_turns_into_a_default_of_true_is_found(tmp_path):
    both = fields(on=BOOLEAN | {"default": True})
    faults = found(tmp_path, lambda obj, version: {"spec": {}} | omitting_zeros(obj), both, both)
    assert faults == [("round-trip-differs", version, "spec.on", {"on": False}) for version in ("v1", "v2")]


def test_a_lost_object_is_one_finding_with_the_smallest_object(tmp_path):
    (fault,) = found(
        tmp_path,
        changing(lambda spec: spec.pop("tls", None)),
        new=fields(name=STRING, size=INTEGER, tags=array(STRING)),
    )
    assert fault[:3] == ("round-trip-differs", "v1", "spec.tls")
    assert len(json.dumps(fault[3])) <= len('{"tls": {"key": "a"}}')


def test_refusals_in_the_same_words_are_told_apart_by_their_field(tmp_path):
    def parse(spec):
        for text in (spec.get("name"), (spec.get("tls") or {}).get("ca")):
            if text and " " in text:
                raise Refusal(f'invalid duration "{text}"')

    faults = found(tmp_path, changing(parse, "v1"))
    assert [each[:3] for each in faults if each[0] == "stored-object-refused"] == [
        ("stored-object-refused", "v2", "spec.name"),
        ("stored-object-refused", "v2", "spec.tls.ca"),
    ]


def test_a_panic_on_a_missing_field_is_a_crash(tmp_path):
    faults = found(tmp_path, changing(lambda spec: "tls" in spec and spec["tls"]["key"]))
    assert faults == [("converter-crash", "v1", "spec.tls", {"tls": {}})]


def test_a_panic_that_only_a_partial_object_causes_is_found(tmp_path):
    required = fields(size=INTEGER) | {"required": ["size"]}

    def convert(obj, version):
        return obj | {"spec": {"size": obj["spec"]["size"]}} if obj.get("spec") is not None else obj

    assert {each[0] for each in found(tmp_path, convert, required, required)} == {"converter-crash"}


def test_invalid_output_wrong_types_and_dropped_labels_are_found(tmp_path):
    def convert(obj, version):
        obj.get("metadata", {}).pop("labels", None)
        return obj

    faults = found(
        tmp_path, convert, fields(a=STRING, b=INTEGER), fields(a=INTEGER, b=INTEGER | {"maximum": 5})
    )
    assert {(each[0], each[2]) for each in faults} == {
        ("wrong-type", "spec.a"),
        ("invalid-output", "spec.b"),
        ("round-trip-differs", "metadata.labels"),
    }


def test_an_answer_that_varies_is_found(tmp_path):
    both = fields(at=STRING, limits=mapping(STRING))
    faults = found(tmp_path, changing(lambda spec: spec.update(at=str(time.time()))), both, both)
    assert [each[:3] for each in faults] == [("not-deterministic", "v2", "spec.at")]


def answering(**response):
    def answer(review):
        request = review["request"]
        fine = {
            "uid": request["uid"],
            "result": {"status": "Success"},
            "convertedObjects": request["objects"],
        }
        return 200, json.dumps({"response": fine | response}).encode()

    return answer


def refuse(obj, version):
    raise Refusal("no kind Widget is registered")


UNUSABLE = {
    "no ConversionReview": lambda review: (200, b"<html>\x1b[31m\xff"),
    "does not answer ConversionReviews: HTTP 404": lambda review: (404, b"404 page not found"),
    "does not answer ConversionReviews: the connection was closed": lambda review: 1 / 0,
    "another uid": answering(uid="x"),
    "does not hold the": answering(convertedObjects=[]),
    "is not at test.io/v": answering(),
    "converts no object: no kind Widget": reviewing(refuse),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_an_unusable_webhook_gets_a_clear_error_and_no_file(tmp_path, cause):
    command = ("init", "crd.yaml", "--webhook", "WEBHOOK", "--out", "out")
    done = run_against(UNUSABLE[cause], tmp_path, *command, definition=crd(v1=SAME, v2=SAME))
    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert "\x1b" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_an_untrusted_or_absent_webhook_gets_a_clear_error(tmp_path):
    (tmp_path / "crd.yaml").write_text(json.dumps(crd(v1=SAME, v2=SAME)))
    with serving(answering(), tmp_path) as url:
        cases = {
            url: "--webhook-ca",
            f"https://127.0.0.1:{free_ports(1)[0]}": "refused",
            "localhost": "https://",
        }
        for address, cause in cases.items():
            done = cli("verify", "crd.yaml", "--webhook", address, cwd=tmp_path)
            assert done.returncode
            assert cause in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("limit", "cause"), [("_TIMEOUT", "gave no answer"), ("_SLOW_SECONDS", "is too slow")]
)
def test_a_slow_webhook_is_given_up(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(webhook_client, limit, 0.01)
    with serving(reviewing(lambda obj, version: time.sleep(0.1) or obj), tmp_path) as url:
        webhook = Webhook.at(url, (tmp_path / "ca.crt").read_bytes())
        with pytest.raises(WebhookError, match=cause):
            [webhook.convert([widget("v1", {})], "test.io/v2") for _ in range(3)]
