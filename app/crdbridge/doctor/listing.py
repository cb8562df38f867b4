"""Reading a kind's objects at one version, as far as the apiserver lets us."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ApiError, Unreachable
from crdbridge.doctor.reader import Reader
from crdbridge_converters.crd import Crd
from crdbridge_converters.values import Object, dig, name_of

PAGE = 250
_NO_VERDICT = re.compile(
    r'conversion webhook for [^:]* failed: (Post "?https:|the server |an error on the server)'
)
_READ_TIMEOUT = re.compile(r"[Rr]ead (operation )?timed out")
_REMOVED = re.compile(r"convert CR from an invalid group/version: [-.a-z0-9]+/([a-z][-a-z0-9]*)")


@dataclass(frozen=True)
class Failure:
    cause: str
    token: str | None = None
    """What asks for the page that failed."""
    after: str = ""
    """The last object before that page, as `namespace/name`."""
    timed_out: bool = False

    @property
    def is_outage(self) -> bool:
        """The webhook gave no verdict, so no object is to blame."""
        return self.timed_out or bool(_NO_VERDICT.search(self.cause))

    @property
    def removed_version(self) -> str | None:
        match = _REMOVED.search(self.cause)
        return match[1] if match else None


class Kind:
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
    if isinstance(error, Unreachable):
        if not _READ_TIMEOUT.search(str(error)):
            raise error
        return Failure("it did not answer in time, as when a webhook hangs", token, after, timed_out=True)
    # A watch cache that cannot fill answers 429, and gives its reason.
    if error.code < 500 and "failed to list" not in error.message:
        raise error
    return Failure(error.message, token, after)
