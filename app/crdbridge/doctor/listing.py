"""Reading a kind's objects at one version, as far as the apiserver lets us."""

from collections.abc import Callable
from dataclasses import dataclass

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError, CacheCannotFill, ConversionFailed, TimedOut, Unreachable
from crdbridge.doctor.reader import Reader
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object, dig, name_of

PAGE = 250


@dataclass(frozen=True)
class Failure:
    cause: str
    token: str | None = None
    """What asks for the page that failed."""
    after: str = ""
    """The last object before that page, as `namespace/name`."""
    is_outage: bool = False
    """The webhook gave no verdict, so no object is to blame."""
    removed_version: str | None = None
    """The version that an object is stored at, if the CRD no longer has it."""


class KindReader:
    def __init__(self, reader: Reader, crd: Crd) -> None:
        self._reader, self.crd = reader, crd

    def page(self, version: str, limit: int, token: str | None, after: str = "") -> Object | Failure:
        path = urls.objects(self.crd, version)
        try:
            found = self._reader.page(self.crd.name, path, token, limit=limit)
        except (ApiError, Unreachable) as error:
            return _failure(error, token, after)
        return found or Failure("the apiserver does not serve it", token, after)

    def read(self, version: str, key: str) -> Failure | None:
        """Why an object cannot be read. One that is gone is no failure."""
        namespace, _, name = key.rpartition("/")
        obj = {"metadata": {"namespace": namespace, "name": name}}
        try:
            self._reader.get(self.crd.name, urls.one_object(self.crd, version, obj))
        except (ApiError, Unreachable) as error:
            return _failure(error, None, "")
        return None

    def walk(
        self, version: str, visit: Callable[[Object], None], start: Failure | None = None, limit: int = PAGE
    ) -> Failure | None:
        token, after = (start.token, start.after) if start else (None, "")
        while True:
            found = self.page(version, limit, token, after)
            if isinstance(found, Failure):
                return found
            for obj in found.get("items") or ():
                visit(obj)
                after = name_of(obj)
            if not (token := dig(found, "metadata", "continue")):
                return None


def _failure(error: ApiError | Unreachable, token: str | None, after: str) -> Failure:
    """Raises what is no fault of the kind's."""
    if isinstance(error, TimedOut):
        return Failure("it did not answer in time, as when a webhook hangs", token, after, is_outage=True)
    if isinstance(error, ConversionFailed):
        return Failure(error.message, token, after, error.no_verdict, error.removed_version)
    if isinstance(error, CacheCannotFill) or (isinstance(error, ApiError) and error.code >= 500):
        return Failure(error.message, token, after)
    raise error
