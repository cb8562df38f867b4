"""One apiserver, and how to reach it as credentials and authorities change. Calls and watches share it."""

import asyncio
import re
import threading
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from kubernetes.config import ConfigException

from crdbridge import logs
from crdbridge.cluster import kubeconfig
from crdbridge.cluster.api_errors import ClusterError, Unauthorized
from crdbridge.cluster.client_tls import client_context
from crdbridge.cluster.connections import Caller, Headers, Route
from crdbridge.cluster.credentials import Login, data_or_file
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, show

if TYPE_CHECKING:
    from aiohttp import StreamReader

_LEGAL_IN_A_HEADERS_NAME = "!#$&'*+^`|"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_RENEWALS = ThreadPoolExecutor(2, thread_name_prefix="renewal")
"""For watches. A plugin may take minutes, which neither the loop nor its lookups can wait."""


@dataclass(frozen=True, repr=False)
class Access:
    """What a call needs. It serves until it expires, or the files that it was made from change."""

    caller: Caller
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

    def call(
        self, method: str, path: str, query: Object, headers: Headers, body: bytes | None, seconds: float
    ) -> Object:
        """It blocks. After a 401 it is made once more, with fresh credentials."""
        url, access = self._url(path, query), self._valid_access()
        try:
            return access.caller.call(method, url, headers, body, seconds)
        except Unauthorized as error:
            return self._access_after(error, access).caller.call(method, url, headers, body, seconds)

    @asynccontextmanager
    async def stream(self, path: str, query: Object, seconds: float) -> AsyncIterator["StreamReader"]:
        """As `call`, for a GET on the event loop."""
        request = "GET", self._url(path, query), [("Accept", "application/json")], None, seconds
        if not (access := self._current_access()):
            access = await asyncio.wrap_future(_RENEWALS.submit(self._valid_access))
        async with AsyncExitStack() as stack:
            try:
                response = await stack.enter_async_context(access.caller.open(*request))
            except Unauthorized as error:
                access = await asyncio.wrap_future(_RENEWALS.submit(self._access_after, error, access))
                response = await stack.enter_async_context(access.caller.open(*request))
            yield response.content

    def _url(self, path: str, query: Object) -> str:
        given = {key: value for key, value in query.items() if value is not None}
        return f"{str(self.route.server).rstrip('/')}{path}?{urlencode(given)}"

    def _current_access(self) -> Access | None:
        """None if it is due for renewal. It never waits."""
        access = self._access
        if access and time.time() < access.expires and access.files == _files_of(self._login):
            return access
        return None

    def _valid_access(self) -> Access:
        """Renews it if that is due. Callers that come together share one renewal."""
        if access := self._current_access():
            return access
        with self._renewing:
            if access := self._current_access():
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

    def _access_after(self, error: Unauthorized, refused: Access) -> Access:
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
            return Access(Caller(self.route, client_context(None), headers), inf, files)
        authority = data_or_file(login.cluster, "certificate-authority")
        verify = not login.cluster.get("insecure-skip-tls-verify")
        if authority and not verify:
            raise InputError("insecure-skip-tls-verify is set beside a certificate authority: remove one")
        login.authenticate()
        if login.token:
            headers.append(("Authorization", login.token))
        proxy = self.route.proxy
        name_behind_socks = self.route.tls_server_name if proxy and proxy.is_socks else None
        tls = client_context(authority, login.certificate_and_key, verify, name_behind_socks)
        expires = login.expiry.timestamp() if login.expiry else inf
        return Access(Caller(self.route, tls, headers), expires, files)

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
