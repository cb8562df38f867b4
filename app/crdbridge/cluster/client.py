"""Calls to the apiserver, in plain dicts. They block, so a server makes them from threads."""

import ssl
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import urllib3

from crdbridge.clock import SYSTEM, Clock
from crdbridge.cluster import retrying
from crdbridge.cluster.api_errors import (
    ApiError,
    ClusterError,
    ConnectionLost,
    NotConnected,
    NotFound,
    TimedOut,
    Unauthorized,
    Unreachable,
    refusal_in_response,
)
from crdbridge.cluster.connection_settings import JSON, Endpoint
from crdbridge.cluster.pool import Headers
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, dig, encode

MANAGER = "crdbridge"
_JSON_PATCH = "application/json-patch+json"
_PAGE = 250


class Cluster:
    def __init__(
        self, kubeconfig: str | None = None, context: str | None = None, clock: Clock = SYSTEM
    ) -> None:
        self._source = (kubeconfig, context)
        self.clock = clock
        self.endpoint = Endpoint(kubeconfig, context)
        self.namespace = self.endpoint.namespace

    def get(self, path: str, **query: Any) -> Object | None:
        try:
            return self.request("GET", path, **query)
        except NotFound:
            return None

    def create(self, path: str, obj: Object, **query: Any) -> Object:
        return self.request("POST", path, obj, fieldManager=MANAGER, **query)

    def replace(self, path: str, obj: Object, **query: Any) -> Object:
        return self.request("PUT", path, obj, fieldManager=MANAGER, **query)

    def merge(self, path: str, patch: Object, **query: Any) -> Object:
        return self.request(
            "PATCH", path, patch, "application/merge-patch+json", fieldManager=MANAGER, **query
        )

    def create_named(self, path: str, obj: Object, **query: Any) -> Object:
        """Create, or get a 409. Unlike POST, this is allowed by a role that names the object."""
        # An apply creates whatever resourceVersion it names, but updates only the one that it names.
        body = {**obj, "metadata": {**obj["metadata"], "resourceVersion": "1"}}
        return self.request(
            "PATCH", path, body, "application/apply-patch+yaml", fieldManager=MANAGER, **query
        )

    def delete(self, path: str, resource_version: str | None = None) -> None:
        options = {"preconditions": {"resourceVersion": resource_version}} if resource_version else None
        with suppress(NotFound):
            self.request("DELETE", path, options)

    def items(self, path: str, page: int = _PAGE, **query: Any) -> Iterator[Object]:
        """Everything in a collection, a page at a time."""
        token = None
        while True:
            query["continue"] = token
            try:
                found = self.request("GET", path, limit=page, **query)
            except ApiError as error:
                # An expired token's refusal holds another, which goes on from the same key at a later time.
                token = dig(error.status, "metadata", "continue")
                if error.code != 410 or not token:
                    raise
                continue
            yield from found.get("items") or ()
            if not (token := dig(found, "metadata", "continue")):
                return

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = JSON,
        /,
        *,
        timeout: float = 70,
        retries: int = retrying.MOST_RETRIES,
        accept: str = JSON,
        **query: Any,
    ) -> Object:
        """`timeout` is for each try. `retries` can only lower the bounds that `retrying` sets."""

        def send(endpoint: Endpoint) -> Object:
            headers = [("Accept", accept), ("Content-Type", content_type)]
            return _exchange(endpoint, method, endpoint.url(path, query), body, headers, timeout)

        def send_with_current_credentials() -> Object:
            endpoint = self.endpoint
            try:
                return send(endpoint)
            except Unauthorized as error:
                self.reload_credentials(endpoint, error)
                return send(self.endpoint)

        idempotent = bool(query.get("dryRun")) or _is_idempotent(method, body, content_type)
        return retrying.request(
            self.clock, send_with_current_credentials, retries=retries, idempotent=idempotent
        )

    def reload_credentials(self, refused: Endpoint, error: Unauthorized) -> None:
        """Tokens rotate. Callers that were refused together share one reading of the kubeconfig."""
        if refused is not self.endpoint:
            return
        try:
            self.endpoint = Endpoint(*self._source)
        except InputError as cause:
            raise ClusterError(f"{error}, and {cause}") from None


def _is_idempotent(method: str, body: Any, content_type: str) -> bool:
    """Sent twice, does it change no more than when sent once? With generateName it makes two objects."""
    if method == "POST":
        return bool(dig(body, "metadata", "name"))
    return content_type != _JSON_PATCH


def _exchange(
    endpoint: Endpoint, method: str, url: str, body: Any, headers: Headers, timeout: float
) -> Object:
    access = endpoint.access()
    try:
        encoded = None if body is None else encode(body)
        response = access.pool.request(method, url, encoded, [*access.headers, *headers], timeout)
        if response.status < 300:
            return msgspec.json.decode(response.data, type=dict)
    except (urllib3.exceptions.HTTPError, OSError, msgspec.DecodeError) as error:
        raise endpoint.unreachable(_kind_of(error), error.__cause__ or error) from None
    raise refusal_in_response(response.status, response.data, response.headers.get("Retry-After", ""))


def _kind_of(error: Exception) -> type[Unreachable]:
    match error:
        case urllib3.exceptions.ProxyError():
            return _kind_of(error.original_error)
        case urllib3.exceptions.NewConnectionError():
            return NotConnected
        case urllib3.exceptions.ReadTimeoutError():
            return TimedOut
        case urllib3.exceptions.ProtocolError() | ConnectionError() | msgspec.DecodeError():
            return ConnectionLost
        case urllib3.exceptions.SSLError(args=(ssl.SSLEOFError(), *_)):
            return ConnectionLost
        case _:  # Such as an untrusted certificate, or a connection that took too long to open.
            return Unreachable
