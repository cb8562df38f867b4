"""How a call to the apiserver fails. Only this file reads the apiserver's messages."""

import re

import msgspec

from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object

_AUTHORIZER_REFUSED = re.compile(r'(?:\S+ (?:"[^"]*" )?is )?forbidden: User "((?:[^"\\]|\\.)*)" cannot ')
_CONVERSION = re.compile(r"conversion webhook for |convert CR (from|to) an invalid group/version")
_NO_VERDICT = re.compile(
    r'conversion webhook for [^:]* failed: (Post "?https:|the server |an error on the server)'
)
_REMOVED = re.compile(r"convert CR from an invalid group/version: [-.a-z0-9]+/([a-z][-a-z0-9]*)")


class ClusterError(CrdbridgeError):
    pass


class Unreachable(ClusterError):
    """No answer came. If the request was a write, it may have taken effect."""


class NotConnected(Unreachable):
    """The connection was refused, or the host's name was not found. Nothing was sent."""


class ConnectionLost(Unreachable):
    """The connection was reset, or the answer was cut short."""


class TimedOut(Unreachable):
    """The apiserver took the connection, and did not answer in time."""


class ApiError(ClusterError):
    """The apiserver's refusal. `refusal` makes one of the right subclass."""

    _preamble = ""

    def __init__(self, code: int, status: Object, retry_after: int | None = None) -> None:
        self.code = code
        self.status = status
        self.retry_after = retry_after
        """How many seconds the apiserver asked us to wait."""
        self.message = str(status.get("message") or "no message")
        super().__init__(self._preamble + self.message)


class Unauthorized(ApiError):
    _preamble = "the apiserver refused the credentials: "


class Forbidden(ApiError):
    _preamble = "permission denied: "

    @property
    def user(self) -> str | None:
        """Who lacks the permission. Admission does not say."""
        match = _AUTHORIZER_REFUSED.match(self.message)
        return re.sub(r'\\(["\\])', r"\1", match[1]) if match else None

    @property
    def by_rbac(self) -> bool:
        """False when admission refused, which no role would mend."""
        return self.user is not None


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """The object has changed since it was read, or exists already."""

    may_be_own_write = False
    """An earlier try of this request got no clear answer, so the change may be its own."""


class ConversionFailed(ApiError):
    @property
    def no_verdict(self) -> bool:
        """The webhook gave no answer, so no object is to blame."""
        return bool(_NO_VERDICT.search(self.message))

    @property
    def removed_version(self) -> str | None:
        """The version that an object is stored at, if the CRD no longer has it."""
        match = _REMOVED.search(self.message)
        return match[1] if match else None


class CacheCannotFill(ApiError):
    """A watch cache cannot list its kind, for a reason other than conversion."""


_BY_CODE = {401: Unauthorized, 403: Forbidden, 404: NotFound, 409: Conflict}


def refusal(code: int, status: Object, retry_after: int | None = None) -> ApiError:
    message = str(status.get("message"))
    from_watch_cache = code == 429 and "failed to list" in message
    if (code == 500 or from_watch_cache) and _CONVERSION.search(message):
        return ConversionFailed(code, status, retry_after)
    if from_watch_cache:
        return CacheCannotFill(code, status, retry_after)
    return _BY_CODE.get(code, ApiError)(code, status, retry_after)


def refusal_in_response(code: int, body: bytes, retry_after: str = "") -> ApiError:
    try:
        status = msgspec.json.decode(body, type=dict)
    except msgspec.DecodeError:  # A proxy's error page.
        status = {"message": body[:200].decode(errors="replace").strip()}
    return refusal(code, status, int(retry_after) if retry_after.isdecimal() else None)
