"""The fields of a kubeconfig that we use. Like kubectl, we pass over any others."""

from base64 import b64decode
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from crdbridge_converters.errors import InputError


class Extension(Struct):
    name: str = ""
    extension: Any = None


class Server(Struct, rename="kebab"):
    """An entry of `clusters`."""

    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[Extension] = []


class Variable(Struct):
    name: str
    value: str = ""


class Exec(Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = ""


class AuthProvider(Struct):
    name: str
    config: dict[str, str] = {}


class User(Struct, rename="kebab"):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class Context(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class NamedServer(Struct):
    name: str = ""
    cluster: Server = field(default_factory=Server)


class NamedUser(Struct):
    name: str = ""
    user: User = field(default_factory=User)


class NamedContext(Struct):
    name: str = ""
    context: Context = field(default_factory=Context)


class Kubeconfig(Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[NamedServer] = []
    users: list[NamedUser] = []
    contexts: list[NamedContext] = []


def data_or_file(name: str, data: str, path: str) -> bytes:
    """What the field `NAME-data` holds in base64, or else the file that the field `NAME` names."""
    if data:
        try:
            return b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise InputError(f"{name}-data is not base64") from None
    try:
        return Path(path).read_bytes() if path else b""
    except OSError as error:
        raise InputError(f"cannot read {name} {path}: {error.strerror}") from None
