"""Reading every stored object at each served version, through the running webhook, a page at a time."""

from collections.abc import Iterator

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import CacheCannotFill, ConversionFailed, TimedOut
from crdbridge.cluster.client import Cluster
from crdbridge.safety.views.comparison import Views
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, dig, name_of

_RETRIES = 4
_TRIES_WITHOUT_ANSWER = 3
_TRIES_WHILE_WRITTEN = 10


class NotAllRead(CrdbridgeError):
    """The running webhook does not answer, or no version can list the objects."""


class _Listing:
    """One version's objects, in the order of their names, for as long as they can be listed."""

    def __init__(self, cluster: Cluster, live: Crd, version: str) -> None:
        self._items = cluster.items(urls.objects(live, version), retries=_RETRIES)
        self.next: Object | None = None
        self.failure: CrdbridgeError | None = None
        self.advance()

    def advance(self) -> None:
        try:
            self.next = next(self._items, None)
        except (ConversionFailed, CacheCannotFill, TimedOut) as error:
            self.next, self.failure = None, error


class LiveViews:
    def __init__(self, cluster: Cluster, live: Crd, versions: list[str]) -> None:
        self._cluster, self._live, self._versions = cluster, live, versions

    def count(self) -> int:
        """About how many objects there are, or 0 if the apiserver does not say."""
        version = self._live.storage if self._live.storage in self._versions else self._versions[0]
        try:
            page = self._cluster.request("GET", urls.objects(self._live, version), limit=1, retries=_RETRIES)
        except (ConversionFailed, CacheCannotFill, TimedOut):
            return 0
        return len(page["items"]) + int(dig(page, "metadata", "remainingItemCount") or 0)

    def __iter__(self) -> Iterator[Views]:
        """Raises NotAllRead."""
        listings = {name: _Listing(self._cluster, self._live, name) for name in self._versions}
        while heads := {name: each.next for name, each in listings.items() if each.next}:
            first = min(heads.values(), key=name_of)
            views = {name: obj for name, obj in heads.items() if name_of(obj) == name_of(first)}
            yield self._completed(views, first)
            for name in views:
                listings[name].advance()
        failures = [each.failure for each in listings.values() if each.failure]
        if len(failures) == len(listings):
            raise NotAllRead(str(failures[0]))

    def _completed(self, listed: Views, obj: Object) -> Views:
        """The lists were made at different moments, and one object that does not convert ends a list."""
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
            try:
                listed = self._cluster.request(
                    "GET", path, fieldSelector=selector, retries=_RETRIES, **exactly
                )
            except (ConversionFailed, CacheCannotFill):
                continue
            if listed["items"]:
                views[version] = listed["items"][0]
        return views if _are_of_one_moment(views) else {}

    def _get(self, obj: Object, version: str) -> Object | None:
        """None if it is gone, or the running webhook refuses it."""
        silence: CrdbridgeError | None = None
        for _ in range(_TRIES_WITHOUT_ANSWER):
            try:
                return self._cluster.get(urls.one_object(self._live, version, obj), retries=_RETRIES)
            except TimedOut as error:
                raise NotAllRead(str(error)) from None
            except ConversionFailed as error:
                if not error.no_verdict:
                    return None
                silence = error
                self._cluster.clock.sleep(0.5)
        raise NotAllRead(str(silence))


def _are_of_one_moment(views: Views) -> bool:
    return len({view["metadata"]["resourceVersion"] for view in views.values()}) <= 1
