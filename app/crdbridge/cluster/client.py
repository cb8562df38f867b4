"""Calls to the apiserver, in plain dicts. They block, so a server makes them from threads."""

import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3

from crdbridge.cluster import credentials
from crdbridge.cluster.api_errors import ApiError, ClusterError, Unreachable
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, decode, dig, encode

MANAGER = "crdbridge"
_JSON = "application/json"
_PAGE = 250
_RETRIES = 20
_CONNECT_SECONDS = 5
_WATCH_SECONDS = 60


class Cluster:
    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._source = (kubeconfig, context)
        self._connect()

    def _connect(self) -> None:
        self._configuration, self.namespace = credentials.load(*self._source)
        self._pool = credentials.pool(self._configuration)

    def get(self, path: str, **query: Any) -> Object | None:
        try:
            return self.request("GET", path, **query)
        except ApiError as error:
            if error.code != 404:
                raise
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
        try:
            self.request("DELETE", path, options)
        except ApiError as error:
            if error.code != 404:
                raise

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

    def watch(self, path: str, resource_version: str, **query: Any) -> Iterator[tuple[str, Object]]:
        """Events, until the apiserver ends the watch."""
        query |= {"watch": "true", "resourceVersion": resource_version, "timeoutSeconds": _WATCH_SECONDS}
        response = self._open("GET", path, None, _JSON, query, _WATCH_SECONDS + 10)
        try:
            for line in response:
                event = decode(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"].get("code", 500), event["object"])
                yield event["type"], event["object"]
        except (urllib3.exceptions.HTTPError, msgspec.DecodeError) as error:
            raise self._unreachable(error) from None
        finally:
            response.close()
            response.release_conn()

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = _JSON,
        /,
        *,
        timeout: float = 70,
        retries: int = _RETRIES,
        accept: str = _JSON,
        **query: Any,
    ) -> Object:
        response = self._open(method, path, body, content_type, query, timeout, retries, accept)
        try:
            return msgspec.json.decode(response.read(), type=dict)
        except (urllib3.exceptions.HTTPError, msgspec.DecodeError) as error:
            raise self._unreachable(error) from None

    def _open(
        self,
        method: str,
        path: str,
        body: Any,
        content_type: str,
        query: Object,
        timeout: float,
        retries: int = 0,
        accept: str = _JSON,
    ) -> Any:
        """Waits out a 429, and reads the credentials again after a 401, since tokens rotate."""
        target = f"{path}?{urlencode({key: value for key, value in query.items() if value is not None})}"
        reloaded = False
        while True:
            headers = {"Accept": accept, "Content-Type": content_type, "User-Agent": MANAGER}
            if token := credentials.authorization(self._configuration):
                headers["Authorization"] = token
            try:
                response = self._pool.request(
                    method,
                    self._configuration.host + target,
                    body=None if body is None else encode(body),
                    headers=headers,
                    timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=timeout),
                    retries=False,
                    preload_content=False,
                )
                if response.status < 300:
                    return response
                error = ApiError(response.status, _status(response.read()))
            except (urllib3.exceptions.HTTPError, OSError) as cause:
                raise self._unreachable(cause) from None
            wait = response.headers.get("Retry-After", "")
            if error.code == 401 and not reloaded:
                reloaded = True
                try:
                    self._connect()
                except InputError as cause:
                    raise ClusterError(f"{error}, and {cause}") from None
            elif (error.code == 429 or wait) and retries > 0:
                retries -= 1
                time.sleep(min(int(wait), 10) if wait.isdigit() else 1)
            else:
                raise error

    def _unreachable(self, cause: Exception) -> Unreachable:
        return Unreachable(
            f"cannot reach the apiserver at {self._configuration.host}: {cause.__cause__ or cause}"
        )


def _status(body: bytes) -> Object:
    try:
        return msgspec.json.decode(body, type=dict)
    except msgspec.DecodeError:
        return {"message": body[:200].decode(errors="replace").strip()}
