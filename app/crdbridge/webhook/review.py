"""Answering one ConversionReview."""

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Literal

import msgspec

from crdbridge import logs
from crdbridge.webhook.catalog import Catalog, NoConverter
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.values import TOO_DEEP, Object, encode

_YIELD_EVERY_SECONDS = 0.001
_BRACE = ord("{")
_PIECE_BYTES = 256 * 1024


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


_decode_review = msgspec.json.Decoder(_Review).decode
_decode_parts = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_object = msgspec.json.Decoder(dict).decode


async def answer(
    catalog: Catalog, body: bytes | bytearray, another_may_convert: AnotherMayConvert | None = None
) -> list[bytes]:
    """The reply, in pieces. Raises NotAReview or ForAnotherReplica."""
    started = resumed = perf_counter()
    try:
        review = _decode_review(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NotAReview(str(error)[:300]) from None
    except RecursionError:
        raise NotAReview(f"it is {TOO_DEEP}") from None
    request = review.request
    head = b'{"apiVersion":"%b","kind":"ConversionReview","response":{"uid":%b,' % (
        review.api_version.encode(),
        encode(request.uid),
    )
    pieces: list[bytes] = []
    piece = bytearray(head + b'"result":{"status":"Success"},"convertedObjects":[')
    series = catalog.unknown
    notes: list[str] = []
    try:
        for index, raw in enumerate(request.objects or ()):
            series = catalog.unknown
            obj = _decode_for_conversion(raw, index)
            pipeline, target, series = catalog.find(obj, request.desired)
            if index:
                piece += b","
            piece += encode(pipeline.convert(obj, target, notes))
            while notes:
                series.notes[notes.pop()].inc()
            series.objects.inc()
            if len(piece) > _PIECE_BYTES:
                pieces.append(bytes(piece))
                piece.clear()
            if index and perf_counter() - resumed > _YIELD_EVERY_SECONDS:
                await asyncio.sleep(0)  # Lets small reviews pass a large one.
                resumed = perf_counter()
        pieces.append(bytes(piece + b"]}}"))
    except ConversionError as error:
        message = str(error).encode(errors="replace").decode()
        if (
            isinstance(error, NoConverter)
            and another_may_convert
            and await another_may_convert(error.source, error.desired)
        ):
            raise ForAnotherReplica(message) from None
        series.failures.inc()
        logs.warning("conversion failed", uid=request.uid[:64], error=message)
        pieces = [head + b'"result":{"status":"Failure","message":%b}}}' % encode(message)]
    series.reviews.inc()
    series.seconds.observe(perf_counter() - started)
    return pieces


def _decode_for_conversion(raw: msgspec.Raw, index: int) -> Object:
    try:
        parts = _decode_parts(raw)
        # managedFields is half of a typical object and no converter sees it, so it stays as bytes.
        has_metadata_object = memoryview(parts.get("metadata", b" "))[0] == _BRACE
        metadata = _decode_parts(parts["metadata"]) if has_metadata_object else {}
        if (managed := metadata.pop("managedFields", None)) is None:
            return _decode_object(raw)
        obj = _decode_object(encode(parts | {"metadata": metadata}))
        obj["metadata"]["managedFields"] = managed
        return obj
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NotAReview(f"request.objects[{index}]: {error}") from None
    except RecursionError:
        raise NotAReview(f"request.objects[{index}] is {TOO_DEEP}") from None
