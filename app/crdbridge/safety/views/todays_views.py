"""Today's views: read through the running webhook, or worked out from the old converters."""

import heapq
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import CacheCannotFill, ClusterError, ConversionFailed, NotFound, TimedOut
from crdbridge.cluster.client import PAGE, Cluster
from crdbridge.safety.views.comparison import Views, view_of
from crdbridge.state.live_crds import count_objects
from crdbridge.state.managed_fields import version_in
from crdbridge.threads import start
from crdbridge_converters.carry.entry import INCOMPLETE
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.schema.pruning import as_stored
from crdbridge_converters.values import Object, clone, dig, name_of

_RETRIES = 4
_TRIES_WITHOUT_ANSWER = 3
_TRIES_WHILE_WRITTEN = 10


class LiveViews:
    def __init__(self, cluster: Cluster, live: Crd, versions: list[str]) -> None:
        self._cluster, self._live, self._versions = cluster, live, versions

    def count(self) -> int:
        """About how many objects there are, or 0 if the apiserver does not say."""
        version = self._live.storage if self._live.storage in self._versions else self._versions[0]
        try:
            return count_objects(self._cluster, self._live, version, retries=_RETRIES)
        except (ConversionFailed, CacheCannotFill):
            return 0

    def __iter__(self) -> Iterator[Views]:
        """Raises ClusterError rather than leave an object out."""
        failures: list[ClusterError] = []
        listings = [self._listing(version, failures) for version in self._versions]
        for _, listed in groupby(heapq.merge(*listings, key=name_of), name_of):
            yield self._completed({version_in(view): view for view in listed})
        # One list that is read to its end has named every object.
        if len(failures) == len(listings):
            raise failures[0]

    def _listing(self, version: str, failures: list[ClusterError]) -> Iterator[Object]:
        """In the order of their names, for as long as they can be listed."""
        try:
            objects = self._cluster.items(urls.objects(self._live, version), retries=_RETRIES)
            page = list(islice(objects, PAGE))
            while len(page) == PAGE:
                # The apiserver makes the next page while this one is compared.
                _, following = start(lambda: list(islice(objects, PAGE)))
                yield from page
                page = following.result()
            yield from page
        except (ConversionFailed, CacheCannotFill, TimedOut) as error:
            failures.append(error)

    def _completed(self, listed: Views) -> Views:
        """The lists were made at different moments, and one object that does not convert ends a list."""
        obj = next(iter(listed.values()))
        views = {name: view for name in self._versions if (view := listed.get(name) or self._get(obj, name))}
        return views if _are_of_one_moment(views) else self.read_again(obj)

    def read_again(self, obj: Object) -> Views:
        """A list may come from the apiserver's cache, but a get is converted there and then."""
        views: dict[str, Object] = {}
        for _ in range(_TRIES_WHILE_WRITTEN):
            views = {name: view for name in self._versions if (view := self._get(obj, name))}
            if _are_of_one_moment(views):
                return views
        return self._of_one_revision(obj, views)

    def _of_one_revision(self, obj: Object, latest: Views) -> Views:
        """For an object that is written faster than we can read it."""
        revision = next(iter(latest.values()))["metadata"]["resourceVersion"]
        exactly = {"resourceVersion": revision, "resourceVersionMatch": "Exact"}
        views = {}
        for version in latest:
            path = urls.objects(self._live, version, dig(obj, "metadata", "namespace"))
            selector = f"metadata.name={obj['metadata']['name']}"
            listed = self._cluster.request("GET", path, fieldSelector=selector, retries=_RETRIES, **exactly)
            if listed["items"]:
                views[version] = listed["items"][0]
        return views

    def _get(self, obj: Object, version: str) -> Object | None:
        """None if it is gone, or the running webhook refuses it."""
        path = urls.one_object(self._live, version, obj)
        for tries_left in reversed(range(_TRIES_WITHOUT_ANSWER)):
            try:
                return self._cluster.request("GET", path, retries=_RETRIES)
            except NotFound as error:
                # A proxy says 404 too, as does an apiserver that does not serve the version yet.
                if dig(error.status, "details", "name") != obj["metadata"]["name"]:
                    raise
                break
            except ConversionFailed as error:
                if not error.no_verdict:
                    break
                if not tries_left:
                    raise
                self._cluster.clock.sleep(0.5)
        return None


def _are_of_one_moment(views: Views) -> bool:
    return len({view["metadata"]["resourceVersion"] for view in views.values()}) <= 1


def views_once_written(crd: Crd, pipeline: Pipeline, obj: Object) -> Views:
    """What an apiserver would give, with these converters as its webhook. None if it cannot be stored."""
    version = crd.version_of(obj)
    if version not in crd.versions:
        return {}
    try:
        written = pipeline.convert(as_stored(crd.versions[version].schema, obj), crd.storage)
    except ConversionError:
        return {}
    stored = as_stored(crd.versions[crd.storage].schema, written)
    views = {}
    for name in crd.served:
        with suppress(ConversionError):
            views[name] = view_of(stored, name, pipeline)
    for view in views.values():
        _label_if_unwritable(view, pipeline)
    return views


def _label_if_unwritable(view: Object, pipeline: Pipeline) -> None:
    """As carry does where it is on, so that a write that fails today is not blamed on the release."""
    if pipeline.registry.carry:
        return
    try:
        pipeline.convert(clone(view), pipeline.storage)
    except ConversionError:
        metadata = view["metadata"]
        metadata["labels"] = (metadata.get("labels") or {}) | {INCOMPLETE: pipeline.storage}
