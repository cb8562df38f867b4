"""What proves to an apiserver who we are: the `kubernetes` package's loader, corrected to act as kubectl."""

import copy
import os
import shutil
import subprocess
import sys
import time
from base64 import b64decode, b64encode, urlsafe_b64decode
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import msgspec
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigLoader
from urllib3 import make_headers

from crdbridge import logs
from crdbridge.cluster import kubeconfig
from crdbridge.cluster.api_errors import Unreachable
from crdbridge.cluster.connections import Headers, Pool, Route
from crdbridge.documents.editing import edited
from crdbridge.documents.parsing import Unreadable, parse
from crdbridge.documents.reading import read_documents
from crdbridge.documents.replacing import replace_files
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.values import Object, dig, encode, show

_OIDC_EARLY_SECONDS = 10
"""So that a token does not expire on its way to the apiserver."""
_OIDC_ANSWER_SECONDS = 30


@dataclass(frozen=True, repr=False)
class Credential:
    authorization: str = ""
    """The header's value."""
    certificate_and_key: bytes = b""
    """In PEM."""
    expires: float = inf
    """When to get another, in seconds since 1970."""


class Login(KubeConfigLoader):  # type: ignore[misc]
    """One context. The package picks the way to authenticate, and calls the `_load_` method for it."""

    def __init__(self, config: Object, context: str) -> None:
        super().__init__(config, context)
        self.server: str = self._cluster["server"]
        self.cluster: Object = self._cluster.value
        self.user: Object = self._user.value if self._user else {}
        self.namespace: str = self.current_context["context"].get("namespace", "default")
        self._oidc_is_saved = True

    def credential(self) -> Credential:
        """A fresh one. It may run a program, or call an identity provider."""
        self.token = ""
        self.expiry: datetime | None = None
        self._pair = b""
        if certificate := data_or_file(self.user, "client-certificate"):
            self._pair = certificate + b"\n" + (data_or_file(self.user, "client-key") or b"")
        self._load_authentication()
        # A file's token ends its line, and an HTTP library would quote the token in refusing that.
        authorization = " ".join(self.token.split())
        if not (authorization.isascii() and authorization.isprintable()):
            raise InputError("the token has characters that an HTTP header cannot hold")
        return Credential(authorization, self._pair, self.expiry.timestamp() if self.expiry else inf)

    def _load_auth_provider_token(self) -> bool:
        """The package goes on anonymously after a provider that it does not know."""
        if "auth-provider" not in self.user or self.user.keys() & {"token", "tokenFile"}:
            return False
        provider = self.user["auth-provider"]
        provider.setdefault("config", {})
        try:
            if super()._load_auth_provider_token():
                return True
        except (ConfigException, OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"the auth-provider gave no token ({error}): use an exec plugin") from None
        raise InputError(
            f"the auth-provider {show(provider.get('name'))} is not supported: use an exec plugin"
        )

    def _refresh_gcp_token(self) -> None:
        """With no command, the package would take whichever Google account the machine has."""
        if "cmd-path" not in self.user["auth-provider"]["config"]:
            raise InputError("the auth-provider gcp has no valid token: use gke-gcloud-auth-plugin")
        super()._refresh_gcp_token()

    def _load_user_token(self) -> bool:
        """The file wins, where the package prefers `token`."""
        if file := self.user.get("tokenFile"):
            problem = "it is empty"
            try:
                if token := Path(file).read_text("utf-8-sig", "replace").strip():
                    self.token = f"Bearer {token}"
                    return True
            except OSError as error:
                problem = str(error.strerror)
            if "token" not in self.user:
                raise InputError(f"cannot read tokenFile {file}: {problem}")
        return bool(super()._load_user_token())

    def _load_user_pass_token(self) -> None:
        """In UTF-8, where the package sends Latin-1."""
        if "username" in self.user:
            login = f"{self.user['username']}:{self.user.get('password', '')}"
            self.token = f"Basic {b64encode(login.encode()).decode()}"

    def _load_from_exec_plugin(self) -> bool:
        """The package goes on anonymously if a plugin fails, and drops a certificate beside a token."""
        if "exec" not in self.user or self._pair or "username" in self.user:
            return False
        plugin = self._user["exec"]
        command, version = plugin["command"], plugin["apiVersion"]
        try:
            status = _status_in(_run_plugin(plugin.value, self.cluster), version)
        except InputError as error:
            raise InputError(f"the kubeconfig's plugin {command} {error}") from None
        if status.token:
            self.token = f"Bearer {status.token}"
        if status.client_key_data:
            self._pair = f"{status.client_certificate_data}\n{status.client_key_data}".encode()
        self.expiry = status.expiration_timestamp
        return True

    def _load_oid_token(self, provider: Object) -> bool:
        """The package's refresh skips TLS checks and needs a client secret, and it saves with no lock."""
        config, file = provider["config"].value, self._user.path
        user = self.current_context["context"]["user"]
        if _oidc_expiry(config) <= time.time() and self._oidc_is_saved:
            # kubectl may have refreshed the token since, and many providers take a refresh token only once.
            with suppress(InputError):
                config |= _oidc_config(kubeconfig.read(file), user)
        if _oidc_expiry(config) <= time.time():
            try:
                config |= (tokens := _refreshed_oidc_tokens(config))
            except (InputError, Unreachable) as error:
                raise InputError(f"cannot refresh the OIDC token of {show(user)}: {error}") from None
            try:
                _save_oidc_tokens(file, user, tokens)
                self._oidc_is_saved = True
            except (CrdbridgeError, OSError) as error:
                self._oidc_is_saved = False
                logs.warning(
                    f"cannot save the refreshed OIDC token, so you may have to log in again: {error}"
                )
        self.token = f"Bearer {config['id-token']}"
        if (expires := _oidc_expiry(config)) < inf:
            self.expiry = datetime.fromtimestamp(expires, UTC)
        return True


def data_or_file(fields: Object, name: str) -> bytes | None:
    """What the field `NAME-data` holds in base64, or else the file that the field `NAME` names.

    The package would write a private key to a temporary file, which a pod cannot and a crash leaves behind.
    """
    try:
        if data := fields.get(f"{name}-data"):
            return b64decode("".join(data.split()), validate=True)
        return Path(fields[name]).read_bytes() if name in fields else None
    except ValueError:
        raise InputError(f"{name}-data is not base64") from None
    except OSError as error:
        raise InputError(f"cannot read {name} {fields[name]}: {error.strerror}") from None


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


def _run_plugin(plugin: Object, cluster: Object) -> bytes:
    """Gives its output. It may be waiting for someone to log in, so it has our stderr and no time limit."""
    mode, has_terminal = plugin.get("interactiveMode"), bool(sys.stdin and sys.stdin.isatty())
    if mode == "Always" and not has_terminal:
        raise InputError("needs a terminal, since its interactiveMode is Always")
    spec: Object = {"interactive": has_terminal and mode != "Never"}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"kind": "ExecCredential", "apiVersion": plugin["apiVersion"], "spec": spec}
    variables = {each.get("name", ""): each.get("value", "") for each in plugin.get("env", ())}
    try:
        done = subprocess.run(
            # Like kubectl, look in our own PATH, not in one that the kubeconfig sets for the plugin.
            [shutil.which(plugin["command"]) or plugin["command"], *plugin.get("args", ())],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": encode(request).decode()},
            stdin=None if spec["interactive"] else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except FileNotFoundError:
        raise InputError(f"was not found\n{plugin.get('installHint', '')}".strip()) from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be run: {getattr(error, 'strerror', error)}") from None
    if done.returncode:
        raise InputError(f"failed with exit status {done.returncode}")
    return done.stdout


def _cluster_info(cluster: Object) -> Object:
    passed_on = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
    info = {name: cluster[name] for name in passed_on if cluster.get(name)}
    if authority := data_or_file(cluster, "certificate-authority"):
        info["certificate-authority-data"] = b64encode(authority).decode()
    extensions = {each.get("name"): each.get("extension") for each in cluster.get("extensions", ())}
    return info | {"config": extensions.get("client.authentication.k8s.io/exec")}


def _status_in(output: bytes, version: str) -> _Status:
    try:
        documents = parse(output.decode("utf-8-sig", "replace"))
        answer = msgspec.convert(documents[0].value if documents else None, _ExecCredential)
    except Unreadable:  # Its text may quote a token.
        raise InputError("printed no ExecCredential: its output is neither JSON nor YAML") from None
    except msgspec.ValidationError as error:
        raise InputError(f"printed no ExecCredential: {error}") from None
    if answer.api_version != version:
        raise InputError(f"answered in {answer.api_version}, not the kubeconfig's {version}")
    status = answer.status
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise InputError("gave only one of clientCertificateData and clientKeyData")
    if not status.token and not status.client_key_data:
        raise InputError("gave neither a token nor a client certificate")
    return status


def _oidc_expiry(config: Object) -> float:
    try:
        _, claims, _ = config.get("id-token", "").split(".")
        expires = msgspec.json.decode(urlsafe_b64decode(claims + "=="), type=dict).get("exp", inf)
        return float(expires) - _OIDC_EARLY_SECONDS
    except (ValueError, TypeError):
        return 0


def _oidc_config(file: Object, user: str) -> Object:
    for entry in dig(file, "users") or ():
        config: Object | None = dig(entry, "user", "auth-provider", "config")
        if config and entry.get("name") == user:
            return config
    raise InputError(f"the kubeconfig no longer has the user {show(user)}")


def _refreshed_oidc_tokens(config: Object) -> dict[str, str]:
    for name in ("refresh-token", "idp-issuer-url", "client-id"):
        if name not in config:
            raise InputError(f"the kubeconfig has no {name}. Log in again")
    authority = data_or_file(config, "idp-certificate-authority")
    issuer = config["idp-issuer-url"].rstrip("/")
    _, provider = _call_provider(f"{issuer}/.well-known/openid-configuration", authority)
    if not isinstance(url := provider.get("token_endpoint"), str):
        raise InputError(f"{issuer} names no token_endpoint")
    grant = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    client, secret = config["client-id"], config.get("client-secret", "")
    login = make_headers(basic_auth=f"{quote_plus(client)}:{quote_plus(secret)}")
    status, answer = _call_provider(url, authority, grant, list(login.items()))
    if status != 200:  # Some providers want the client named in the form. kubectl tries both, too.
        named = {"client_id": client} | ({"client_secret": secret} if secret else {})
        status, answer = _call_provider(url, authority, grant | named)
    if status != 200:
        reasons = [show(answer[key]) for key in ("error", "error_description") if key in answer]
        raise InputError(f"{', '.join([f'{url} answered {status}', *reasons])}. Log in again")
    if not answer.get("id_token"):
        raise InputError(f"{url} gave no id_token. Log in again, with the scope openid")
    refresh_token = answer.get("refresh_token") or config["refresh-token"]
    return {"id-token": str(answer["id_token"]), "refresh-token": str(refresh_token)}


def _call_provider(
    url: str, authority: bytes | None, form: Object | None = None, headers: Headers = ()
) -> tuple[int, Object]:
    headers = [
        *headers,
        ("Accept", "application/json"),
        ("Content-Type", "application/x-www-form-urlencoded"),
    ]
    body = urlencode(form).encode() if form else None
    with closing(Pool(Route.to("the identity provider", url), authority)) as pool:
        response = pool.request("POST" if form else "GET", url, body, headers, _OIDC_ANSWER_SECONDS)
    try:
        return response.status, msgspec.json.decode(response.data, type=dict)
    except msgspec.DecodeError:
        return response.status, {}


def _save_oidc_tokens(file: Path, user: str, tokens: dict[str, str]) -> None:
    lock = file.with_name(f"{file.name}.lock")  # kubectl holds this file while it writes a kubeconfig.
    for _ in range(10):
        if lock.exists():
            time.sleep(0.05)
    lock.touch(exist_ok=False)
    try:
        documents = read_documents(file)
        values = [copy.deepcopy(document.value) for document in documents]
        _oidc_config(dig(values, 0), user).update(tokens)
        replace_files({documents[0].text: edited(documents, values)})
    finally:
        lock.unlink()
