"""Asking anyone's conversion webhook to convert objects, as an apiserver does. It sends only reviews."""

import time
from collections.abc import Callable

import msgspec
import urllib3

from crdbridge.cluster import urls
from crdbridge.cluster.api_errors import ConnectionLost, TimedOut, Unreachable, Untrusted
from crdbridge.cluster.client import JSON, Cluster
from crdbridge.cluster.connections import Headers, Pool, Route
from crdbridge_converters.errors import ConversionError, ConverterBug, CrdbridgeError
from crdbridge_converters.values import Object, dig, encode, show, too_deep

_HEADERS = [("Content-Type", JSON), ("Accept", JSON)]
_TIMEOUT = 15
_SLOW_SECONDS, _MOST_SLOW = 2, 3
"""Thousands of requests at that pace would take hours."""
_DIRECT_RATE, _PROXIED_RATE = 500, 100
_MOST_FAILURES_AT_FIRST = 300
_SHOWN = 300

Answer = Object | ConversionError
"""The error is a ConverterBug if the webhook gave no review, and did not merely refuse the object."""


class WebhookError(CrdbridgeError):
    """The webhook cannot be asked at all."""


class Webhook:
    def __init__(self, name: str, send: Callable[[bytes], urllib3.BaseHTTPResponse], rate: int) -> None:
        """`rate` is the most requests in a second."""
        self.name, self._send, self._pause = name, send, 1 / rate
        self.review_version = "v1"
        self.progress: Callable[[int], None] = lambda objects: None
        self._requests = self._converted = self._failed = self._slow = 0
        self._next_request = 0.0
        self._answered: tuple[list[Object], str] | None = None

    @classmethod
    def at(cls, url: str, authority: bytes | None) -> "Webhook":
        route = Route.to("the webhook", url)
        pool, address = Pool(route, authority), str(route.server)
        return cls(
            str(route), lambda body: pool.request("POST", address, body, _HEADERS, _TIMEOUT), _DIRECT_RATE
        )

    @classmethod
    def behind(cls, cluster: Cluster, service: Object) -> "Webhook":
        """Through the apiserver's proxy, which takes the right to create `services/proxy`."""
        namespace, name = service["namespace"], service["name"]
        path = urls.core("services", namespace, f"https:{name}:{service.get('port') or 443}")
        url = cluster.endpoint.url(f"{path}/proxy{service.get('path') or '/'}", {})

        def send(body: bytes) -> urllib3.BaseHTTPResponse:
            access = cluster.endpoint.access()
            headers: Headers = [*access.headers, *_HEADERS]
            return access.pool.request("POST", url, body, headers, _TIMEOUT)

        return cls(f"the webhook behind the Service {namespace}/{name}", send, _PROXIED_RATE)

    def convert(self, objects: list[Object], api_version: str) -> list[Answer]:
        """One object fails a whole review, so a review that fails is halved."""
        try:
            converted = self._review(objects, api_version)
        except ConversionError as error:
            if half := len(objects) // 2:
                return self.convert(objects[:half], api_version) + self.convert(objects[half:], api_version)
            self._failed += 1
            if isinstance(error, ConverterBug):
                self._expect_alive(api_version)
            if self._failed >= _MOST_FAILURES_AT_FIRST and not self._converted:
                raise WebhookError(f"{self.name} converts no object: {error.reason}") from None
            return [error]
        self._answered = objects[:1], api_version
        self._converted += len(objects)
        self.progress(self._converted + self._failed)
        return list(converted)

    def _expect_alive(self, api_version: str) -> None:
        """An object is to blame for a crash only if the webhook still answers without it."""
        try:
            self._review(*(self._answered or ([], api_version)))
        except ConverterBug as error:
            raise WebhookError(f"{self.name} does not answer ConversionReviews: {error.reason}") from None
        except ConversionError:
            pass

    def _review(self, objects: list[Object], api_version: str) -> list[Object]:
        self._requests += 1
        uid = f"00000000-0000-4000-8000-{self._requests:012}"
        request = {"uid": uid, "desiredAPIVersion": api_version, "objects": objects}
        head = {"apiVersion": f"apiextensions.k8s.io/{self.review_version}", "kind": "ConversionReview"}
        reply = self._reply_to(encode(head | {"request": request}), len(objects))
        text = show(reply.data[:_SHOWN].decode(errors="replace").strip(), _SHOWN)
        if not 200 <= reply.status < 300:
            raise ConverterBug(f"HTTP {reply.status}: {text}")
        try:
            response = dig(msgspec.json.decode(reply.data), "response")
        except (msgspec.DecodeError, RecursionError):
            response = None
        if not isinstance(response, dict) or too_deep(response):
            raise WebhookError(f"{self.name} answers with what is no ConversionReview: {text}")
        if dig(response, "result", "status") != "Success":
            raise ConversionError(str(dig(response, "result", "message") or "it gives no reason")[:_SHOWN])
        converted = response.get("convertedObjects") or []
        if response.get("uid") != uid:
            problem = "has another uid than the request"
        elif not isinstance(converted, list) or len(converted) != len(objects):
            problem = f"does not hold the {len(objects)} objects of the request"
        elif any(dig(each, "apiVersion") != api_version for each in converted):
            problem = f"holds an object that is not at {api_version}"
        else:
            return converted
        raise WebhookError(f"{self.name} gives an answer that {problem}, which an apiserver refuses")

    def _reply_to(self, body: bytes, objects: int) -> urllib3.BaseHTTPResponse:
        time.sleep(max(0, self._next_request - time.monotonic()))
        started = time.monotonic()
        self._next_request = started + self._pause
        try:
            reply = self._send(body)
        except ConnectionLost:  # As Go's HTTP server does when a handler panics.
            raise ConverterBug("the connection was closed with no answer") from None
        except TimedOut:
            raise WebhookError(f"{self.name} gave no answer in {_TIMEOUT} s") from None
        except Untrusted as error:
            raise WebhookError(f"{error}. Name its certificate authority with --webhook-ca") from None
        except Unreachable as error:
            hint = (
                ". It answered until now, so an object may have stopped it: see its log"
                if self._answered
                else ""
            )
            raise WebhookError(f"{error}{hint}") from None
        is_slow = time.monotonic() - started > _SLOW_SECONDS + objects / 50
        self._slow = self._slow + 1 if is_slow else 0
        if self._slow >= _MOST_SLOW:
            raise WebhookError(
                f"{self.name} is too slow: {_MOST_SLOW} answers each took over {_SLOW_SECONDS} s"
            )
        return reply
