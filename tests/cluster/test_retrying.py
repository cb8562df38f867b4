"""The retry policy, with faults put between the client and a real apiserver."""

import json
import threading
from math import inf

import pytest

from crdbridge.cluster import retrying
from crdbridge.cluster.api_errors import (
    ApiError,
    Conflict,
    ConnectionLost,
    ConversionFailed,
    NotConnected,
    NotFound,
    TimedOut,
    Unreachable,
)
from crdbridge.cluster.client import Cluster
from tests.support.flaky import Flaky
from tests.support.serving import unique

NAMESPACE = "/api/v1/namespaces/default"
MAPS = f"{NAMESPACE}/configmaps"


def always(method, path):
    return True


def config_map(**metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


@pytest.mark.parametrize("fault", [Flaky.reset, Flaky.lose_reply, Flaky.cut_short])
def test_lost_connection_is_retried_after_growing_waits(flaky, cluster, clock, fault):
    fault(flaky, always, times=3)
    assert cluster.get(NAMESPACE)["kind"] == "Namespace"
    assert len(clock.waits) == 3
    assert 0 < clock.waits[0] < clock.waits[1] < clock.waits[2]


@pytest.mark.parametrize("code", [429, 500, 502, 503, 504])
def test_passing_refusal_is_retried(flaky, cluster, code):
    flaky.answer(code, always, times=2)
    assert cluster.get(NAMESPACE)["kind"] == "Namespace"
    assert len(flaky.requests) == 3


@pytest.mark.parametrize("code", [400, 403, 409, 422, 501])
def test_lasting_refusal_is_not_retried(flaky, cluster, code):
    flaky.answer(code, always)
    with pytest.raises(ApiError) as caught:
        cluster.get(NAMESPACE)
    assert caught.value.code == code


def test_failed_conversion_is_not_retried(flaky, cluster):
    flaky.answer(500, always, message="conversion webhook for a.io/v1, Kind=A failed: no port")
    with pytest.raises(ConversionFailed):
        cluster.get(NAMESPACE)


@pytest.mark.parametrize(("asked", "waits"), [(1, [1] * 20), (3600, [10] * 6)])
def test_retry_after_is_obeyed_within_a_count_and_a_time(flaky, cluster, clock, asked, waits):
    flaky.answer(429, always, times=inf, retry_after=asked)
    with pytest.raises(ApiError):
        cluster.get(NAMESPACE)
    assert clock.waits == waits


def test_reset_after_long_throttling_is_still_retried(flaky, cluster):
    flaky.answer(429, always, times=10, retry_after=1)
    flaky.reset(always)
    assert cluster.get(NAMESPACE)["kind"] == "Namespace"


def test_faults_that_do_not_pass_end_within_seconds(flaky, cluster, clock):
    flaky.reset(always, times=inf)
    with pytest.raises(ConnectionLost):
        cluster.get(NAMESPACE)
    assert len(flaky.requests) == 5 and clock.now < 3


def test_slow_faults_are_bounded_in_time(flaky, cluster, clock):
    def after_ten_seconds(method, path):
        clock.now += 10
        return True

    flaky.answer(500, after_ten_seconds, times=inf)
    with pytest.raises(ApiError):
        cluster.get(NAMESPACE)
    assert len(flaky.requests) == 2


def test_dead_apiserver_fails_within_seconds(control_plane, clock):
    with Flaky(control_plane) as gone:
        cluster = Cluster(str(gone.kubeconfig), clock=clock)
    with pytest.raises(NotConnected, match="cannot reach the apiserver"):
        cluster.get(NAMESPACE)
    assert 0 < clock.now < 3


def test_untrusted_certificate_is_not_retried(control_plane, flaky, clock):
    config = json.loads(control_plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = flaky.url
    flaky.kubeconfig.write_text(json.dumps(config))
    with pytest.raises(Unreachable, match="certificate"):
        Cluster(str(flaky.kubeconfig), clock=clock).get(NAMESPACE)
    assert clock.waits == []


def test_read_time_out_is_not_retried(flaky, cluster, clock):
    flaky.hold(always, released := threading.Event())
    with pytest.raises(TimedOut):
        cluster.get(NAMESPACE, timeout=0.2)
    released.set()
    assert clock.waits == []


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_limits_the_tries(flaky, cluster, retries):
    flaky.reset(always, times=inf)
    with pytest.raises(ConnectionLost):
        cluster.get(NAMESPACE, retries=retries)
    assert len(flaky.requests) == retries + 1


def test_page_is_retried_alone(flaky, cluster, api):
    label = unique()
    names = [f"{label}-{number}" for number in range(3)]
    for name in names:
        api.post(MAPS, json=config_map(name=name, labels={label: ""})).raise_for_status()
    flaky.cut_short(lambda method, path: "continue=" in path)
    assert [obj["metadata"]["name"] for obj in cluster.items(MAPS, page=1, labelSelector=label)] == names
    assert flaky.requests[1] == flaky.requests[2] and len(set(flaky.requests)) == len(flaky.requests) - 1


def test_generated_name_is_sent_again_only_if_it_had_no_effect(flaky, cluster, api):
    label = unique()
    flaky.answer(429, always)
    flaky.lose_reply(always)
    with pytest.raises(ConnectionLost):
        cluster.create(MAPS, config_map(generateName="a-", labels={label: ""}))
    assert len(api.get(MAPS, params={"labelSelector": label}).json()["items"]) == 1


def test_delete_whose_reply_was_lost_succeeds(flaky, cluster):
    cluster.create(MAPS, config_map(name=(name := unique())))
    flaky.lose_reply(always)
    cluster.delete(f"{MAPS}/{name}")
    assert cluster.get(f"{MAPS}/{name}") is None


def test_on_conflict_reads_afresh_and_keeps_the_other_write(cluster, clock):
    cluster.create(MAPS, config_map(name=(name := unique())))
    path, rivals = f"{MAPS}/{name}", ["a", "b"]

    def attempt():
        current = cluster.get(path)
        if rivals:
            cluster.merge(path, {"data": {rivals.pop(): ""}})
        return cluster.replace(path, current | {"data": current.get("data", {}) | {"mine": ""}})

    assert retrying.on_conflict(clock, attempt)["data"].keys() == {"a", "b", "mine"}


@pytest.mark.parametrize(("error", "waits"), [(Conflict(409, {}), 29), (NotFound(404, {}), 0)])
def test_on_conflict_is_bounded_and_retries_nothing_else(clock, error, waits):
    def attempt():
        raise error

    with pytest.raises(type(error)):
        retrying.on_conflict(clock, attempt)
    assert len(clock.waits) == waits and clock.now < 8
