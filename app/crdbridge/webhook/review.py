"""Answering one ConversionReview."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import perf_counter
from typing import Literal

import msgspec

from crdbridge import logs
from crdbridge.webhook.catalog import Catalog, NoConverter
from crdbridge.webhook.exchange import Exchange
from crdbridge.webhook.metrics import Series
from crdbridge_converters.decoding import decode_object
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.values import TOO_DEEP, Object, encode

_YIELD_EVERY_SECONDS = 0.001
_LONG_TURN_SECONDS = 0.05
_LONG_PAUSE_SECONDS = 0.005
"""After a long turn. A new connection, or news of a closed one, takes several rounds of the event loop."""
_OBJECTS = b'"convertedObjects":['
_SUCCESS = b'],"result":{"status":"Success"}}}'
_MOST_HELD_BYTES = 2**20
"""A longer reply is sent as it is made. Its `result` comes last, so that it can still be a Failure."""
_PART_BYTES = 64 * 1024
"""Of the rest of it. Each is copied several times on its way out, which is quick while it is in the cache."""


AnotherMayConvert = Callable[[str, str], Awaitable[bool]]
"""Given an object's apiVersion and the desired one."""


class ForAnotherReplica(Exception):
    """The review names a version that this replica lacks, and a retry may reach one that has it."""


class NotAReview(Exception):
    """The request's body is not a ConversionReview."""


class _Request(msgspec.Struct, rename="camel", gc=False):
    uid: str
    desired: str = msgspec.field(name="desiredAPIVersion")
    # Go writes an empty list as null. Raw leaves each object as bytes until its turn.
    objects: list[msgspec.Raw] | None


class _Review(msgspec.Struct, rename="camel", gc=False):
    api_version: Literal["apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1"]
    kind: Literal["ConversionReview"]
    request: _Request


class _Type(msgspec.Struct, rename="camel", gc=False):
    kind: object = None
    api_version: object = None


_decode_type = msgspec.json.Decoder(_Type).decode
_decode_review = msgspec.json.Decoder(_Review).decode


async def answer(
    catalog: Catalog,
    body: bytes | bytearray,
    another_may_convert: AnotherMayConvert | None = None,
    exchange: Exchange | None = None,
) -> bytes:
    """The reply, less what was already sent through `exchange`. Raises NotAReview or ForAnotherReplica."""
    started = resumed = perf_counter()
    try:
        review = _decode_review(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NotAReview(str(error)[:300]) from None
    except RecursionError:
        raise NotAReview(f"it is {TOO_DEEP}") from None
    request = review.request
    head = _head_of_reply(review)
    objects = request.objects or []
    reply = bytearray(head + _OBJECTS)
    series = catalog.unknown
    notes: list[str] = []
    counts: defaultdict[Series, int] = defaultdict(int)
    most_held = _MOST_HELD_BYTES
    try:
        for index, raw in enumerate(objects):
            if exchange and index:
                if len(reply) > most_held:
                    if another_may_convert and not exchange.has_begun_reply:
                        await _check_types(catalog, objects[index:], request.desired, exchange)
                    await exchange.send_part(reply)
                    reply.clear()
                    most_held = _PART_BYTES
                if perf_counter() - resumed > _YIELD_EVERY_SECONDS:
                    resumed = await _pause(exchange, resumed)
            series = catalog.unknown
            obj = _decode_for_conversion(raw, index)
            pipeline, target, series = catalog.find(obj, request.desired)
            converted = pipeline.convert_json(raw, obj, target, notes)
            if index:
                reply += b","
            reply += converted
            while notes:
                series.notes[notes.pop()].inc()
            counts[series] += 1
        reply += _SUCCESS
    except (ConversionError, NotAReview) as error:
        message = str(error).encode(errors="replace").decode()
        if exchange and exchange.has_begun_reply:
            reply += b"],"
        elif isinstance(error, NotAReview):
            raise
        elif (
            isinstance(error, NoConverter)
            and another_may_convert
            and await another_may_convert(error.source, error.desired)
        ):
            raise ForAnotherReplica(message) from None
        else:
            reply = bytearray(head)
        series.failures.inc()
        logs.warning("conversion failed", uid=request.uid[:64], error=message)
        reply += b'"result":{"status":"Failure","message":%b}}}' % encode(message)
    finally:
        for each, count in counts.items():
            each.objects.inc(count)
    series.reviews.inc()
    series.seconds.observe(perf_counter() - started)
    return bytes(reply)


def answer_one_object(catalog: Catalog, body: bytes) -> bytes | None:
    """What `answer` would give, if that is the Success of one object. Otherwise None, counting nothing."""
    started = perf_counter()
    notes: list[str] = []
    try:
        review = _decode_review(body)
        (raw,) = review.request.objects or []
        obj = decode_object(raw)
        pipeline, target, series = catalog.find(obj, review.request.desired)
        converted = pipeline.convert_json(raw, obj, target, notes)
    except Exception:  # `answer` meets it again, and knows what to say.
        return None
    for note in notes:
        series.notes[note].inc()
    series.objects.inc()
    series.reviews.inc()
    series.seconds.observe(perf_counter() - started)
    return b"".join((_head_of_reply(review), _OBJECTS, converted, _SUCCESS))


def _head_of_reply(review: _Review) -> bytes:
    return b'{"apiVersion":"%b","kind":"ConversionReview","response":{"uid":%b,' % (
        review.api_version.encode(),
        encode(review.request.uid),
    )


async def _pause(exchange: Exchange, resumed: float) -> float:
    """Lets small reviews pass a large one. Gives the time at which this one resumes."""
    await exchange.pause(_LONG_PAUSE_SECONDS if perf_counter() - resumed > _LONG_TURN_SECONDS else 0)
    return perf_counter()


async def _check_types(
    catalog: Catalog, objects: list[msgspec.Raw], desired: str, exchange: Exchange
) -> None:
    """Raises NoConverter ahead of an object's turn, while the reply can still be a 503."""
    resumed = perf_counter()
    for raw in objects:
        # What is malformed is reported in its turn.
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            declared = _decode_type(raw)
            if not catalog.converts(declared.kind, declared.api_version, desired):
                catalog.find(decode_object(raw), desired)
        if perf_counter() - resumed > _YIELD_EVERY_SECONDS:
            resumed = await _pause(exchange, resumed)


def _decode_for_conversion(raw: msgspec.Raw, index: int) -> Object:
    try:
        return decode_object(raw)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NotAReview(f"request.objects[{index}]: {error}") from None
    except RecursionError:
        raise NotAReview(f"request.objects[{index}] is {TOO_DEEP}") from None
