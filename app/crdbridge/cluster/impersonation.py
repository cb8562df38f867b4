"""The headers that ask an apiserver to act as another user."""

import re
from urllib.parse import quote

from crdbridge.cluster.kubeconfig_fields import User
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show

_LEGAL_IN_A_NAME = "!#$&'*+^`|"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def headers(user: User) -> list[tuple[str, str]]:
    if not user.as_user:
        if user.as_uid or user.as_groups or user.as_user_extra:
            raise InputError("as-uid, as-groups and as-user-extra need a user in `as`")
        return []
    found = [("Impersonate-User", user.as_user)]
    if user.as_uid:
        found.append(("Impersonate-Uid", user.as_uid))
    found += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        found += [(f"Impersonate-Extra-{quote(key, safe=_LEGAL_IN_A_NAME)}", value) for value in values]
    for _, value in found:
        if _CONTROL_CHARACTER.search(value):
            raise InputError(f"cannot act as {show(value)}, which has a control character")
    return found
