"""How a call to the apiserver fails. Only this file reads the apiserver's messages."""

import re
from http.client import responses

import msgspec

from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object, dig

_AUTHORIZER_REFUSED = re.compile(r'(?:\S+ (?:"[^"]*" )?is )?forbidden: User "((?:[^"\\]|\\.)*)" cannot ')
_CONVERSION = re.compile(r"conversion webhook for |convert CR (from|to) an invalid group/version")
_NO_VERDICT = re.compile(
    r'conversion webhook for [^:]* failed: (Post "?https:|the server |an error on the server'
    r"|(unexpected|stream) error when reading response body|expected (response\.uid|webhook response))"
)
_REMOVED = re.compile(r"convert CR from an invalid group/version: [-.a-z0-9]+/([a-z][-a-z0-9]*)")
# Admission may choose any code, but the apiserver always says that the text is admission's.
_BY_ADMISSION = re.compile(r"admission webhook |AdmissionPolicy ")
_CODES_THAT_QUOTE_NO_OBJECT = (401, 404, 408, 409, 429, 504)
_FIELD_PATH = re.compile(r"[-\w./\[\]]+")


class ClusterError(CrdbridgeError):
    retry_after: int | None = None
    """How many seconds the apiserver asked us to wait."""


class Unreachable(ClusterError):
    """No answer came. If the request was a write, it may have taken effect."""


class NotConnected(Unreachable):
    """The connection was refused, or the host's name was not found. Nothing was sent."""


class Untrusted(Unreachable):
    """The server's certificate was refused."""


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
        # An error within a watch has no headers, and says this in its details.
        in_details = dig(status, "details", "retryAfterSeconds")
        self.retry_after = in_details if retry_after is None and isinstance(in_details, int) else retry_after
        self.message = str(status.get("message") or "no message")
        super().__init__(self._preamble + self.message)

    def without_values(self) -> str:
        if self._quotes_no_object():
            return str(self)
        # Not the status's own `reason`, where an admission webhook may put any text.
        text = f"the apiserver answered {self.code} {responses.get(self.code, '')}".strip()
        if _BY_ADMISSION.search(self.message):
            text += " from admission"
        causes = dig(self.status, "details", "causes")
        fields = [str(dig(cause, "field") or "") for cause in causes] if isinstance(causes, list) else []
        paths = ", ".join(dict.fromkeys(filter(_FIELD_PATH.fullmatch, fields)))
        return f"{text}, about {paths}" if paths else text

    def _quotes_no_object(self) -> bool:
        code = self.status.get("code", self.code)  # A caller may have raised the status under another code.
        return code in _CODES_THAT_QUOTE_NO_OBJECT and not _BY_ADMISSION.search(self.message)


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

    def _quotes_no_object(self) -> bool:
        return self.by_rbac


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """The object has changed since it was read, or exists already."""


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

    def without_values(self) -> str:
        if self.removed_version:
            return f"an object is stored at {self.removed_version}, which the CRD no longer has"
        outcome = "gave no answer" if self.no_verdict else "failed"
        return f"the apiserver answered {self.code}: the conversion webhook {outcome}"


class CacheCannotFill(ApiError):
    """A watch cache cannot list its kind, for a reason other than conversion."""

    def without_values(self) -> str:
        return f"the apiserver answered {self.code}: its watch cache cannot list the kind"


_BY_CODE = {401: Unauthorized, 403: Forbidden, 404: NotFound, 409: Conflict}


def refusal(code: int, status: Object, retry_after: int | None = None) -> ApiError:
    message = str(status.get("message"))
    from_watch_cache = code == 429 and "failed to list" in message
    if (code == 500 or from_watch_cache) and _CONVERSION.search(message):
        return ConversionFailed(code, status, retry_after)
    if from_watch_cache:
        return CacheCannotFill(code, status, retry_after)
    if code == 409 and _BY_ADMISSION.search(message):  # Reading afresh would not help.
        return ApiError(code, status, retry_after)
    return _BY_CODE.get(code, ApiError)(code, status, retry_after)


def refusal_in_response(code: int, body: bytes, retry_after: str = "") -> ApiError:
    try:
        status = msgspec.json.decode(body, type=dict)
    except msgspec.DecodeError:  # A proxy's error page.
        status = {"message": body[:200].decode(errors="replace").strip()}
    return refusal(code, status, int(retry_after) if retry_after.isdecimal() else None)
