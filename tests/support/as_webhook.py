"""Converting as the webhook does, from bytes to bytes, with its short cuts."""

import msgspec

from crdbridge_converters.decoding import decode_object
from crdbridge_converters.values import decode, encode


def convert_as_webhook(pipeline, obj, target, notes=None):
    data = msgspec.Raw(encode(obj))
    return decode(pipeline.convert_json(data, decode_object(data), target, [] if notes is None else notes))
