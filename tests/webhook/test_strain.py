"""A real `serve --standalone`, with slow converters, slow clients and large replies."""

import http.client
import json
import os
import signal
import ssl
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from bench.servers import mebibytes
from crdbridge.loader.resource import pipeline_of
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.endpoint import DEFAULT_MAX_BODY, Endpoint
from tests.support.schemas import FREE, two_versions, widget
from tests.support.serving import Serve, review, until, write_certificate

APP = Path(__file__).with_name("strained_app.py")
ENV = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    with Serve(APP, "--standalone", *write_certificate(folder), env=ENV) as server:
        server.trust = ssl.create_default_context(cafile=folder / "ca.crt")
        yield server


def connect(server):
    return http.client.HTTPSConnection("127.0.0.1", server.port, context=server.trust, timeout=60)


def send(server, specs):
    connection = connect(server)
    objects = [widget("v1", spec, namespace="ns") for spec in specs]
    connection.request("POST", "/convert", json.dumps(review(objects, "test.io/v2")).encode())
    return connection


def response_to(connection):
    with closing(connection):
        return json.load(connection.getresponse())["response"]


def convert(server, specs):
    return response_to(send(server, specs))


def forget_peak(server):
    """Gives the memory in use, from which the peak starts again."""
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    return mebibytes(server.process.pid, "VmRSS")


@pytest.mark.parametrize("place", ["raise", "raiseInRule"])
@pytest.mark.parametrize(
    "error", ["SystemExit", "KeyboardInterrupt", "GeneratorExit", "CancelledError", "BaseException"]
)
def test_whatever_a_function_raises_is_a_named_failure(server, place, error):
    message = convert(server, [{place: error}])["result"]["message"]
    assert message.startswith("Widget ns/w, v1 -> v2") and error in message and "strained_app.py:" in message


@pytest.mark.parametrize("error", ["SystemExit", "KeyboardInterrupt"])
def test_what_the_way_back_raises_does_not_break_the_reply(server, error):
    assert convert(server, [{"raiseGoingBack": error}])["uid"] == "u-1"


@pytest.mark.parametrize("others", [[], [{}]], ids=["alone", "in a list"])
def test_converter_that_raises_runs_once(server, tmp_path, others):
    tally = tmp_path / "tally"
    assert convert(server, [*others, {"tally": str(tally), "number": "x"}])["result"]["status"] == "Failure"
    assert tally.read_text() == "."


@pytest.mark.parametrize("others", [[], [{}], [{"grow": 100_000}] * 30], ids=["alone", "in a list", "late"])
def test_value_at_fault_is_in_no_reply_log_or_metric(server, others):
    message = convert(server, [*others, {"number": "swordfish"}])["result"]["message"]
    assert message.startswith("Widget ns/w, v1 -> v2: it raised ValueError (strained_app.py:")
    assert "crdbridge convert" in message and message in server.log()
    assert "swordfish" not in message + server.log() + server.admin("/metrics").text


def test_ctrl_c_still_ends_a_conversion_outside_the_server():
    widgets = two_versions(FREE, FREE)

    @widgets.converter("v1", "v2")
    def interrupted(obj):
        raise KeyboardInterrupt

    # A shell's background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            pipeline_of(widgets).convert(widget("v1", {}), "v2")
    finally:
        signal.signal(signal.SIGINT, before)


def test_stuck_conversion_is_logged_while_healthz_answers_and_then_fails_the_probes(server, tmp_path):
    release = tmp_path / "release"
    body = json.dumps(review([], "test.io/v2")).encode()
    bystander = connect(server)
    bystander.request("POST", "/convert", headers={"Content-Length": str(len(body))})
    stuck = send(server, [{"until": str(release)}])
    try:
        server.logged("a conversion is blocking")
        assert server.admin("/healthz").status_code == 200
        until(lambda: server.admin("/healthz").status_code == 503)
        assert "blocked" in server.admin("/readyz").text
        until(lambda: int(server.admin("/healthz").text.split()[-2]) > 6)
        bystander.send(body)
    finally:
        release.touch()
    # On a busy machine, an earlier test's review may have been logged too.
    record = [record for record in server.records() if "blocking" in record["message"]][-1]
    line = next(n for n, text in enumerate(APP.read_text().splitlines(), 1) if "while not" in text)
    assert (record["object"], record["step"]) == ("Widget ns/w", "v1 -> v2")
    assert record["line"] == f"strained_app.py:{line}"
    assert response_to(stuck)["result"] == response_to(bystander)["result"] == {"status": "Success"}
    until(lambda: server.admin("/healthz").is_success and server.ready())


def test_headers_with_no_body_get_408(server):
    with closing(connect(server)) as connection:
        connection.request("POST", "/convert", headers={"Content-Length": "100"})
        assert connection.getresponse().status == 408


def test_review_whose_client_left_is_not_converted_further(server, tmp_path):
    tally = tmp_path / "tally"
    with closing(send(server, [{"tally": str(tally)}] * 200)):
        until(tally.exists)
    server.logged("a client left")
    converted = len(tally.read_text())
    assert convert(server, [{}])["result"] == {"status": "Success"}
    assert len(tally.read_text()) == converted < 50


def test_reply_far_larger_than_its_request_is_not_held_and_lets_a_small_one_pass(server):
    before = forget_peak(server)
    large = send(server, [{"grow": 100_000}] * 800)
    assert convert(server, [{}])["result"] == {"status": "Success"}
    assert [len(obj["spec"]["grown"]) for obj in response_to(large)["convertedObjects"]] == [100_000] * 800
    assert mebibytes(server.process.pid, "VmHWM") - before < 20


def test_reviews_just_under_a_mebibyte_wait_their_turn_or_are_told_to_retry(server):
    # The first eight hold their slots, since nobody reads their replies yet.
    specs = [{"text": "x" * 2000, "grow": 30_000}] * 450
    connections = [send(server, specs) for _ in range(8)]
    with ThreadPoolExecutor(32) as pool:
        connections += pool.map(lambda _: send(server, specs), range(24))
        until(lambda: 'code="503"} 8.0' in server.admin("/metrics").text)
        assert convert(server, [{}])["result"] == {"status": "Success"}
        outcomes = Counter(pool.map(outcome, connections))
    assert outcomes == {(200, None): 24, (503, "1"): 8}


def outcome(connection):
    with closing(connection):
        response = connection.getresponse()
        response.read()
        return response.status, response.getheader("retry-after")


def test_failure_after_the_reply_began_is_still_named(server):
    result = convert(server, [{"grow": 100_000}] * 30 + [{"raise": "SystemExit"}])["result"]
    assert result["status"] == "Failure" and "SystemExit" in result["message"]


def test_unknown_version_late_in_a_long_list_is_still_referred_to_another_replica():
    async def another_may_convert(source, desired):
        return source == "test.io/v3"

    catalog = Catalog([pipeline_of(two_versions(FREE, FREE))])
    client = TestClient(Endpoint(catalog, DEFAULT_MAX_BODY, another_may_convert))
    objects = [widget("v1", {"text": "x" * 100_000})] * 30 + [widget("v3", {})]
    assert client.post("/convert", json=review(objects, "test.io/v2")).status_code == 503
