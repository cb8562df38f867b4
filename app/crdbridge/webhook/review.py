"""Answering one ConversionReview."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import perf_counter
from typing import Literal

import msgspec

from crdbridge import logs
from crdbridge.webhook.catalog import Catalog, NoConverter, Series
from crdbridge.webhook.exchange import Exchange, Refusal
from crdbridge_converters.decoding import decode_object
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.values import TOO_DEEP, encode

_OBJECTS = b'"convertedObjects":['
_SUCCESS = b'],"result":{"status":"Success"}}}'
_MOST_HELD_BYTES = 2**20
"""A longer reply is sent as it is made. Its `result` comes last, so that it can still be a Failure."""
_PART_BYTES = 64 * 1024
"""Of the rest of it. Each is copied several times on its way out, which is quick while it is in the cache."""
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

AnotherMayConvert = Callable[[str, str], Awaitable[bool]]
"""Given an object's apiVersion and the desired one."""


class NotAReview(Refusal):
    def __init__(self, part: str, error: Exception, expected: str = "a ConversionReview") -> None:
        # msgspec names places and types, and quotes only the review's own apiVersion and kind.
        reasons = {RecursionError: TOO_DEEP, UnicodeDecodeError: "a string is not UTF-8"}
        reason = reasons.get(type(error)) or str(error)[:300]
        super().__init__(400, f"the body is not {expected}: {part}{reason}")


class _Request(msgspec.Struct, rename="camel", gc=False):
    uid: str
    desired: str = msgspec.field(name="desiredAPIVersion")
    # Go writes an empty list as null. Raw leaves each object as bytes until its turn.
    objects: list[msgspec.Raw] | None


class _Body(msgspec.Struct, rename="camel", gc=False):
    api_version: Literal["apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1"]
    kind: Literal["ConversionReview"]
    request: _Request


class _Type(msgspec.Struct, rename="camel", gc=False):
    kind: object = None
    api_version: object = None


_decode_type = msgspec.json.Decoder(_Type).decode
_decode_body = msgspec.json.Decoder(_Body).decode


class _Review:
    """Converts a review's objects one at a time, and logs and counts the outcome."""

    def __init__(self, catalog: Catalog, body: bytes | bytearray) -> None:
        self._started = perf_counter()
        try:
            decoded = _decode_body(body)
        except UNREADABLE as error:
            raise NotAReview("", error) from None
        self._catalog, self._uid = catalog, decoded.request.uid
        self.desired, self.objects = decoded.request.desired, decoded.request.objects or []
        self.head = b'{"apiVersion":"%b","kind":"ConversionReview","response":{"uid":%b,' % (
            decoded.api_version.encode(),
            encode(self._uid),
        )
        self.series = catalog.unknown
        """That of the last object."""

    def convert(self, index: int) -> bytes:
        """Raises ConversionError. Before any converter has run, it may raise NotAReview or NoConverter."""
        raw, self.series = self.objects[index], self._catalog.unknown
        try:
            obj = decode_object(raw)
        except UNREADABLE as error:
            raise NotAReview(f"request.objects[{index}]: ", error) from None
        pipeline, target, self.series = self._catalog.find(obj, self.desired)
        notes: list[str] = []
        try:
            converted = pipeline.convert_json(raw, obj, target, notes)
        except ConversionError:
            raise
        except Exception as error:
            logs.crash("cannot convert an object")
            reason = f"crdbridge itself raised {type(error).__name__}; its log has the traceback"
            raise ConversionError.plain(reason) from None
        for note in notes:
            self.series.notes[note].inc()
        return converted

    def success(self) -> bytes:
        """The end of the reply, after its last object."""
        self._count()
        return _SUCCESS

    def failure(self, error: ConversionError) -> bytes:
        """The end of the reply, after its head or its list of objects."""
        message = self._catalog.describe(error)
        logs.warning("conversion failed", uid=self._uid[:64], error=message)
        self.series.failures.inc()
        self._count()
        return b'"result":{"status":"Failure","message":%b}}}' % encode(message)

    def _count(self) -> None:
        self.series.reviews.inc()
        self.series.seconds.observe(perf_counter() - self._started)


def answer_one_object(catalog: Catalog, body: bytes) -> bytes | None:
    """What `answer` would give. None, with no converter run, unless there is one object and it has one."""
    try:
        review = _Review(catalog, body)
        if len(review.objects) != 1:
            return None
        converted = review.convert(0)
    except (NotAReview, NoConverter):
        return None
    except ConversionError as error:
        return review.head + review.failure(error)
    review.series.objects.inc()
    return b"".join((review.head, _OBJECTS, converted, review.success()))


async def answer(
    catalog: Catalog,
    body: bytes | bytearray,
    another_may_convert: AnotherMayConvert | None = None,
    exchange: Exchange | None = None,
) -> bytes:
    """The reply, less what was already sent through `exchange`. Raises Refusal."""
    review = _Review(catalog, body)
    reply = bytearray(review.head + _OBJECTS)
    counts: defaultdict[Series, int] = defaultdict(int)
    most_held = _MOST_HELD_BYTES
    try:
        for index in range(len(review.objects)):
            if exchange and index:
                if len(reply) > most_held:
                    if another_may_convert and not exchange.has_begun_reply:
                        await _check_types(catalog, review.objects[index:], review.desired, exchange)
                    await exchange.send_part(reply)
                    reply.clear()
                    most_held = _PART_BYTES
                if perf_counter() > exchange.turn_ends:
                    await exchange.pause()
            converted = review.convert(index)
            if index:
                reply += b","
            reply += converted
            counts[review.series] += 1
        return b"".join((reply, review.success()))
    except NotAReview as error:
        if exchange and exchange.has_begun_reply:
            return bytes(reply + b"]," + review.failure(ConversionError.plain(str(error))))
        raise
    except ConversionError as error:
        if exchange and exchange.has_begun_reply:
            return bytes(reply + b"]," + review.failure(error))
        if (
            isinstance(error, NoConverter)
            and another_may_convert
            and await another_may_convert(error.source, error.desired)
        ):
            raise Refusal(503, f"{catalog.describe(error)}. Try again, to reach another replica") from None
        return review.head + review.failure(error)
    finally:
        for series, count in counts.items():
            series.objects.inc(count)


async def _check_types(
    catalog: Catalog, objects: list[msgspec.Raw], desired: str, exchange: Exchange
) -> None:
    """Raises NoConverter ahead of an object's turn, while the reply can still be a 503."""
    for raw in objects:
        # What is malformed is reported in its turn.
        with suppress(*UNREADABLE):
            declared = _decode_type(raw)
            if not catalog.converts(declared.kind, declared.api_version, desired):
                catalog.find(decode_object(raw), desired)
        if perf_counter() > exchange.turn_ends:
            await exchange.pause()
