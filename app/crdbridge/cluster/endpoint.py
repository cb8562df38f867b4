"""One apiserver, and how to reach it as credentials and authorities change. Calls and watches share it."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from urllib.parse import quote, urlencode

from kubernetes.config import ConfigException

from crdbridge import logs
from crdbridge.cluster import kubeconfig
from crdbridge.cluster.api_errors import ClusterError, Unauthorized
from crdbridge.cluster.connections import Headers, Pool, Route
from crdbridge.cluster.credentials import Login, data_or_file
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, show

_LEGAL_IN_A_HEADERS_NAME = "!#$&'*+^`|"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, repr=False)
class Access:
    """What a call needs. It serves until it expires, or the files that it was made from change."""

    headers: Headers
    pool: Pool
    expires: float
    files: list[bytes | None]


class Endpoint:
    """The context and the route are settled once, so that no command goes on in another cluster."""

    def __init__(self, kubeconfig_path: str | None, context: str | None) -> None:
        self._source, config = kubeconfig.find(kubeconfig_path, context)
        self._renewing = threading.Lock()
        self._access: Access | None = None
        with self._naming_the_source():
            self._login = login = Login(config, self._source.context)
            self.route, self.namespace = _route(login), login.namespace
            # Running a plugin or calling a provider may take minutes, so that waits for the first call.
            if not login.user.keys() & {"exec", "auth-provider"}:
                self._access = self._new_access(login)

    def url(self, path: str, query: Object) -> str:
        given = {key: value for key, value in query.items() if value is not None}
        return f"{str(self.route.server).rstrip('/')}{path}?{urlencode(given)}"

    def current_access(self) -> Access | None:
        """None if it is due for renewal. It never waits."""
        access = self._access
        if access and time.time() < access.expires and access.files == _files_of(self._login):
            return access
        return None

    def access(self) -> Access:
        """Renews it if that is due. Callers that come together share one renewal."""
        if access := self.current_access():
            return access
        with self._renewing:
            if access := self.current_access():
                return access
            files = _files_of(self._login)
            try:
                with self._naming_the_source():
                    self._access = self._new_access(self._login)
            except InputError as error:
                if not self._access or self._access.expires <= time.time():
                    raise ClusterError(str(error)) from None
                # A file may be half written, or a certificate replaced before its key.
                logs.warning(f"{error}. What was read before stays in use")
                self._access = replace(self._access, files=files)
            return self._access

    def access_after(self, error: Unauthorized, refused: Access) -> Access:
        """Tokens rotate. Callers that were refused together share one reading of the kubeconfig."""
        with self._renewing:
            if self._access and self._access is not refused:
                return self._access
            try:
                config = kubeconfig.load(self._source)
                with self._naming_the_source():
                    login = Login(config, self._source.context)
                    if _route(login) != self.route:
                        raise InputError(
                            f"its context {show(self._source.context)} no longer names {self.route}"
                        )
                    self._login, self._access = login, self._new_access(login)
            except InputError as cause:
                raise ClusterError(f"{error.without_values()}, and {cause}") from None
            return self._access

    def _new_access(self, login: Login) -> Access:
        files = _files_of(login)  # First, so that a change from here on is noticed.
        headers = [("User-Agent", "crdbridge"), *_impersonation(login.user)]
        if self.route.server.scheme == "http":  # kubectl sends no credential where anyone could read it.
            return Access(headers, Pool(self.route, None), inf, files)
        authority = data_or_file(login.cluster, "certificate-authority")
        verify = not login.cluster.get("insecure-skip-tls-verify")
        if authority and not verify:
            raise InputError("insecure-skip-tls-verify is set beside a certificate authority: remove one")
        credential = login.credential()
        if credential.authorization:
            headers.append(("Authorization", credential.authorization))
        # A new pool, since an open connection would go on presenting the old certificate.
        pool = Pool(self.route, authority, credential.certificate_and_key, verify)
        return Access(headers, pool, credential.expires, files)

    @contextmanager
    def _naming_the_source(self) -> Iterator[None]:
        try:
            yield
        except (InputError, ConfigException) as error:
            raise InputError(f"cannot use {self._source}: {error}") from None


def _route(login: Login) -> Route:
    cluster = login.cluster
    return Route.to(
        "the apiserver", login.server, cluster.get("proxy-url", ""), cluster.get("tls-server-name")
    )


def _files_of(login: Login) -> list[bytes | None]:
    fields = login.cluster | login.user
    return [_content(fields[name]) for name in kubeconfig.FILE_FIELDS if name in fields]


def _content(file: str) -> bytes | None:
    try:
        return Path(file).read_bytes()
    except (OSError, ValueError):
        return None


def _impersonation(user: Object) -> Headers:
    """The package ignores these fields, and would act with the user's own rights."""
    found = [("Impersonate-Uid", user["as-uid"])] if "as-uid" in user else []
    found += [("Impersonate-Group", group) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        found += [(f"Impersonate-Extra-{quote(key, safe=_LEGAL_IN_A_HEADERS_NAME)}", each) for each in values]
    if "as" in user:
        found.append(("Impersonate-User", user["as"]))
    elif found:
        raise InputError("as-uid, as-groups and as-user-extra need a user in `as`")
    for _, value in found:
        if _CONTROL_CHARACTER.search(value):
            raise InputError(f"cannot act as {show(value)}, which has a control character")
    return found
