"""Finding a cluster as kubectl does: the flag, KUBECONFIG, ~/.kube/config, then the pod's account."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from crdbridge.cluster.kubeconfig_fields import (
    Kubeconfig,
    NamedContext,
    NamedServer,
    NamedUser,
    Server,
    User,
    data_or_file,
)
from crdbridge.documents.reading import read_text
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_Entry = TypeVar("_Entry", NamedContext, NamedServer, NamedUser)


@dataclass(frozen=True, repr=False)
class Selection:
    """What one context names. Its paths are absolute."""

    source: str
    server: Server
    user: User
    namespace: str
    user_name: str = ""
    user_file: Path | None = None
    """The kubeconfig that defines the user."""


def select(kubeconfig: str | None, context: str | None) -> Selection:
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    wanted = [kubeconfig] if kubeconfig else [name for name in listed.split(os.pathsep) if name]
    paths = dict.fromkeys(Path(os.path.abspath(os.path.expanduser(name))) for name in wanted)
    files = {path: read(path) for path in paths if os.path.exists(path)}
    context = context or next((each.current_context for each in files.values() if each.current_context), "")
    if not context and not kubeconfig and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _service_account()
    if not files:
        raise InputError(f"no kubeconfig at {', '.join(wanted)}: name one with --kubeconfig or KUBECONFIG")
    source = ", ".join(map(str, files))
    try:
        return _merged(source, files, context)
    except InputError as error:
        raise InputError(f"cannot use {source}: {error}") from None


def read(path: Path) -> Kubeconfig:
    text = read_text(path).content
    try:
        # Not as a manifest is read: in a kubeconfig kubectl allows a repeated key, and takes the last.
        value = next(yaml.load_all(text, yaml.CSafeLoader), None) or {}
        config = msgspec.convert(_without_nulls(msgspec.to_builtins(value)), Kubeconfig)
    except yaml.MarkedYAMLError as error:  # Its whole text quotes the line, which may hold a key.
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"cannot use {path}{line}: not valid YAML: {error.problem}") from None
    except msgspec.ValidationError as error:
        raise InputError(f"cannot use {path}: {error}") from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError, RecursionError):
        raise InputError(f"cannot use {path}: not valid YAML") from None
    for section in ("clusters", "users", "contexts"):
        for name, count in Counter(entry.name for entry in getattr(config, section)).items():
            if count > 1:
                raise InputError(f"cannot use {path}: {count} {section} are named {show(name)}")
    _make_paths_absolute(config, path.parent)
    return config


def _without_nulls(value: Any) -> Any:
    """kubectl writes `null` for what is not set. An extension is another program's, and stays whole."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if key == "extension" else _without_nulls(item)
        for key, item in value.items()
        if item is not None
    }


def _make_paths_absolute(config: Kubeconfig, folder: Path) -> None:
    def absolute(path: str) -> str:
        return path and os.path.normpath(folder / path)

    for server in (entry.cluster for entry in config.clusters):
        server.certificate_authority = absolute(server.certificate_authority)
    for user in (entry.user for entry in config.users):
        user.client_certificate = absolute(user.client_certificate)
        user.client_key = absolute(user.client_key)
        user.token_file = absolute(user.token_file)
        if user.exec and os.path.dirname(user.exec.command):  # A bare name is looked for in PATH.
            user.exec.command = absolute(user.exec.command)


def _merged(source: str, files: dict[Path, Kubeconfig], context_name: str) -> Selection:
    if not context_name:
        raise InputError("no current-context is set: name a context with --context")
    _, named_context = _first(context_name, {path: each.contexts for path, each in files.items()})
    if not named_context:
        raise InputError(f"no context is named {show(context_name)}")
    context = named_context.context
    _, named_server = _first(context.cluster, {path: each.clusters for path, each in files.items()})
    if not named_server:
        raise InputError(f"no cluster is named {show(context.cluster)}")
    if not named_server.cluster.server:
        raise InputError(f"the cluster {show(context.cluster)} has no server")
    user_file, named_user = _first(context.user, {path: each.users for path, each in files.items()})
    user = named_user.user if named_user else User()
    return Selection(
        source, named_server.cluster, user, context.namespace or "default", context.user, user_file
    )


def _first(name: str, entries: dict[Path, list[_Entry]]) -> tuple[Path, _Entry] | tuple[None, None]:
    """The first file that has the name gives the whole entry."""
    found = ((path, entry) for path in entries for entry in entries[path] if entry.name == name)
    return next(found, (None, None))


def _service_account() -> Selection:
    source = "the pod's service account"
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    server = Server(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"),
    )
    try:
        namespace = data_or_file("the file", "", str(SERVICE_ACCOUNT / "namespace")).decode().strip()
    except InputError as error:
        raise InputError(f"cannot use {source}: {error}") from None
    return Selection(source, server, User(token_file=str(SERVICE_ACCOUNT / "token")), namespace)
