"""Calls to the apiserver, in plain dicts. They block, so a server makes them from threads."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from crdbridge.clock import SYSTEM, Clock
from crdbridge.cluster import retrying
from crdbridge.cluster.api_errors import ApiError, ConnectionLost, NotFound, Unauthorized, refusal_in_response
from crdbridge_converters.values import Object, dig, encode

if TYPE_CHECKING:
    from crdbridge.cluster.endpoint import Access

MANAGER = "crdbridge"
JSON = "application/json"
_JSON_PATCH = "application/json-patch+json"
PAGE = 250


class Cluster:
    def __init__(
        self, kubeconfig: str | None = None, context: str | None = None, clock: Clock = SYSTEM
    ) -> None:
        # Here, so that a command that calls no cluster does not wait for the `kubernetes` package to load.
        from crdbridge.cluster.endpoint import Endpoint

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

    def apply(self, path: str, obj: Object, **query: Any) -> Object:
        return self.request("PATCH", path, obj, "application/apply-patch+yaml", fieldManager=MANAGER, **query)

    def create_named(self, path: str, obj: Object, **query: Any) -> Object:
        """Create, or get a 409. Unlike POST, this is allowed by a role that names the object."""
        # An apply creates whatever resourceVersion it names, but updates only the one that it names.
        body = {**obj, "metadata": {**obj["metadata"], "resourceVersion": "1"}}
        return self.apply(path, body, **query)

    def delete(self, path: str, resource_version: str | None = None) -> None:
        options = {"preconditions": {"resourceVersion": resource_version}} if resource_version else None
        with suppress(NotFound):
            self.request("DELETE", path, options)

    def items(self, path: str, page: int = PAGE, **query: Any) -> Iterator[Object]:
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
        url, encoded = self.endpoint.url(path, query), None if body is None else encode(body)

        def send(access: "Access") -> Object:
            headers = [*access.headers, ("Accept", accept), ("Content-Type", content_type)]
            reply = access.pool.request(method, url, encoded, headers, timeout)
            if reply.status >= 300:
                raise refusal_in_response(reply.status, reply.data, reply.headers.get("Retry-After", ""))
            try:
                return msgspec.json.decode(reply.data, type=dict)
            except msgspec.DecodeError as error:
                raise ConnectionLost(f"cannot reach {self.endpoint.route}: {error}") from None

        def send_with_current_credentials() -> Object:
            access = self.endpoint.access()
            try:
                return send(access)
            except Unauthorized as error:
                return send(self.endpoint.access_after(error, access))

        idempotent = bool(query.get("dryRun")) or _is_idempotent(method, body, content_type)
        return retrying.request(
            self.clock, send_with_current_credentials, retries=retries, idempotent=idempotent
        )


def _is_idempotent(method: str, body: Any, content_type: str) -> bool:
    """Sent twice, does it change no more than when sent once? With generateName it makes two objects."""
    if method == "POST":
        return bool(dig(body, "metadata", "name"))
    return content_type != _JSON_PATCH
