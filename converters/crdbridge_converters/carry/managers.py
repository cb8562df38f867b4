"""What an object's managedFields tell of a server-side apply that may be converting it.

A conversion is not told why it is called. These signs keep the annotations that only an apply needs off most
objects.
"""

import re
from typing import Any, NamedTuple

from crdbridge_converters.values import encode

FEW_FIELDS = 300
_API_VERSION = re.compile(rb'"apiVersion":"[^"]*"')


class Managers(NamedTuple):
    entries: Any
    """The managedFields, decoded or not."""
    is_part: bool
    """It may be what an apply keeps of an object. That loses its managedFields, or all of its metadata."""

    @property
    def may_span_versions(self) -> bool:
        return self.is_part or len(set(_API_VERSION.findall(encode(self.entries)))) > 1

    @property
    def owned_fields(self) -> int:
        """No apply removes more."""
        return encode(self.entries).count(b"{}")

    @property
    def may_own_many_fields(self) -> bool:
        return self.is_part or self.owned_fields > FEW_FIELDS
