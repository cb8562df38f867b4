"""The auth-provider `oidc`: an ID token, which is refreshed when it expires and saved in the kubeconfig."""

import copy
import time
from base64 import urlsafe_b64decode
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import msgspec
import tenacity
import urllib3

from crdbridge import logs
from crdbridge.cluster import client_tls, kubeconfig, proxies
from crdbridge.cluster.credentials import Credential, NoCredential, bearer
from crdbridge.cluster.kubeconfig_fields import data_or_file
from crdbridge.cluster.pool import Headers, Pool, parse_address
from crdbridge.documents.editing import edited
from crdbridge.documents.reading import read_documents
from crdbridge.documents.replacing import replace_files
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import Object, show

_EARLY_SECONDS = 10
"""So that a token does not expire on its way to the apiserver."""
_ANSWER_SECONDS = 30
_AUTHORITY = "idp-certificate-authority"


class _Claims(msgspec.Struct):
    exp: float = float("inf")


class OidcLogin:
    def __init__(self, selection: kubeconfig.Selection, config: dict[str, str]) -> None:
        assert selection.user_file
        self._file, self._user, self._config = selection.user_file, selection.user_name, config
        self._is_saved = True

    def credential(self) -> Credential:
        if self._expires() <= time.time() and self._is_saved:
            self._read_again()
        if self._expires() <= time.time():
            try:
                tokens = self._refresh()
            except InputError as error:
                raise NoCredential(f"cannot refresh the OIDC token of {show(self._user)}: {error}") from None
            self._config |= tokens
            self._save(tokens)
        return Credential(bearer(self._config["id-token"]), expires=self._expires())

    def _expires(self) -> float:
        try:
            _, claims, _ = self._config.get("id-token", "").split(".")
            return msgspec.json.decode(urlsafe_b64decode(claims + "=="), type=_Claims).exp - _EARLY_SECONDS
        except (ValueError, msgspec.DecodeError):
            return 0

    def _read_again(self) -> None:
        """kubectl may have refreshed the token since, and many providers take a refresh token only once."""
        with suppress(InputError):
            for entry in kubeconfig.read(self._file).users:
                if entry.name == self._user and entry.user.auth_provider:
                    self._config = entry.user.auth_provider.config

    def _refresh(self) -> dict[str, str]:
        config = self._config
        for name in ("refresh-token", "idp-issuer-url", "client-id"):
            if not config.get(name):
                raise InputError(f"the kubeconfig has no {name}. Log in again")
        _, provider = self._call(f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration")
        if not isinstance(url := provider.get("token_endpoint"), str):
            raise InputError(f"{config['idp-issuer-url']} names no token_endpoint")
        grant = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
        client, secret = config["client-id"], config.get("client-secret", "")
        login = urllib3.make_headers(basic_auth=f"{quote_plus(client)}:{quote_plus(secret)}")
        status, answer = self._call(url, grant, list(login.items()))
        if status != 200:  # Some providers want the client named in the form. kubectl tries both, too.
            named = {"client_id": client} | ({"client_secret": secret} if secret else {})
            status, answer = self._call(url, grant | named)
        if status != 200:
            reasons = [show(answer[key]) for key in ("error", "error_description") if key in answer]
            raise InputError(f"{', '.join([f'{url} answered {status}', *reasons])}. Log in again")
        if not answer.get("id_token"):
            raise InputError(f"{url} gave no id_token. Log in again, with the scope openid")
        refresh_token = answer.get("refresh_token") or config["refresh-token"]
        return {"id-token": str(answer["id_token"]), "refresh-token": str(refresh_token)}

    def _call(self, url: str, form: Object | None = None, headers: Headers = ()) -> tuple[int, Object]:
        address = parse_address(url)
        authority = data_or_file(
            _AUTHORITY, self._config.get(f"{_AUTHORITY}-data", ""), self._config.get(_AUTHORITY, "")
        )
        pool = Pool(address, client_tls.client_context(authority), proxies.from_environment(address))
        headers = [*headers, ("Accept", "application/json")]
        if form:
            headers.append(("Content-Type", "application/x-www-form-urlencoded"))
        try:
            body = urlencode(form).encode() if form else None
            response = pool.request("POST" if form else "GET", url, body, headers, _ANSWER_SECONDS)
            return response.status, msgspec.json.decode(response.data, type=dict)
        except msgspec.DecodeError:
            return response.status, {}
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise InputError(f"cannot reach {url}: {error.__cause__ or error}") from None
        finally:
            pool.close()

    def _save(self, tokens: dict[str, str]) -> None:
        try:
            _write_tokens(self._file, self._user, tokens)
            self._is_saved = True
        except (CrdbridgeError, OSError) as error:
            self._is_saved = False
            logs.warning(f"cannot save the refreshed OIDC token, so you may have to log in again: {error}")


def _write_tokens(file: Path, user: str, tokens: dict[str, str]) -> None:
    lock = file.with_name(f"{file.name}.lock")  # kubectl holds this file while it writes a kubeconfig.
    tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(FileExistsError),
        stop=tenacity.stop_after_attempt(10),
        wait=tenacity.wait_fixed(0.05),
        reraise=True,
    )(lock.touch, exist_ok=False)
    try:
        documents = read_documents(file)
        values = [copy.deepcopy(document.value) for document in documents]
        try:
            entry = next(entry for entry in values[0]["users"] if entry["name"] == user)
            entry["user"]["auth-provider"]["config"] |= tokens
        except (LookupError, TypeError, StopIteration):
            raise InputError(f"{file} no longer has the user {show(user)}") from None
        replace_files({documents[0].text: edited(documents, values)})
    finally:
        lock.unlink()
