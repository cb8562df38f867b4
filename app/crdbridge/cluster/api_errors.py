"""How a call to the apiserver fails."""

from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object


class ClusterError(CrdbridgeError):
    pass


class Unreachable(ClusterError):
    pass


class ApiError(ClusterError):
    def __init__(self, code: int, status: Object) -> None:
        self.code = code
        self.status = status
        self.message = str(status.get("message") or "no message")
        advice = {401: "the apiserver refused the credentials: ", 403: "permission denied: "}
        super().__init__(advice.get(code, "") + self.message)
