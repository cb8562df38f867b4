"""Finding a cluster as kubectl does: the flag, KUBECONFIG, ~/.kube/config, then the pod's account."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import msgspec
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.incluster_config import InClusterConfigLoader
from kubernetes.config.kube_config import ConfigNode, KubeConfigMerger
from yaml import MarkedYAMLError, YAMLError

from crdbridge.documents.reading import read_text
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import Object, show

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_SECTIONS = ("cluster", "user", "context")


def _mapping(*texts: str, **others: Any) -> Any:
    """The type of a mapping whose fields are all optional. In a keyword, `_` stands for `-`."""
    fields = dict.fromkeys(texts, str) | {name.replace("_", "-"): kind for name, kind in others.items()}
    return TypedDict("Fields", fields, total=False)  # type: ignore[operator]


def _named(**fields: Any) -> Any:
    return list[_mapping("name", **fields)]  # type: ignore[misc]


# The package checks no types, so `insecure-skip-tls-verify: "false"` would turn the checks off.
_TLS = ("certificate-authority", "certificate-authority-data", "tls-server-name")
_CLUSTER = _mapping(
    "server", "proxy-url", *_TLS, insecure_skip_tls_verify=bool, extensions=_named(extension=Any)
)
_EXEC = _mapping(
    *("command", "apiVersion", "installHint", "interactiveMode"),
    args=list[str],
    env=_named(value=str),
    provideClusterInfo=bool,
)
_USER = _mapping(
    *("token", "tokenFile", "username", "password", "as", "as-uid"),
    *("client-certificate", "client-certificate-data", "client-key", "client-key-data"),
    exec=_EXEC,
    auth_provider=_mapping("name", config=dict[str, str]),
    as_groups=list[str],
    as_user_extra=dict[str, list[str]],
)
_FILE = _mapping(
    "current-context",
    clusters=_named(cluster=_CLUSTER),
    users=_named(user=_USER),
    contexts=_named(context=_mapping("cluster", "user", "namespace")),
)


@dataclass(frozen=True)
class Source:
    """Where a cluster was found. With no files, it is the pod's service account."""

    files: tuple[Path, ...] = ()
    context: str = "pod"

    def __str__(self) -> str:
        return ", ".join(map(str, self.files)) or "the pod's service account"


def find(kubeconfig: str | None, context: str | None) -> tuple[Source, Object]:
    """The source, and what `load` gives for it."""
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    wanted = [kubeconfig] if kubeconfig else [name for name in listed.split(os.pathsep) if name]
    paths = dict.fromkeys(Path(os.path.abspath(os.path.expanduser(name))) for name in wanted)
    files = tuple(filter(os.path.exists, paths))
    config = _merged(files)
    if files and (context := context or config["current-context"]):
        return Source(files, context), config
    if not context and not kubeconfig and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return Source(), _service_account()
    if not files:
        raise InputError(f"no kubeconfig at {', '.join(wanted)}: name one with --kubeconfig or KUBECONFIG")
    raise InputError(f"cannot use {Source(files)}: no current-context is set: name a context with --context")


def load(source: Source) -> Object:
    """One kubeconfig for the package's loader, with absolute paths."""
    return _merged(source.files) if source.files else _service_account()


def _merged(files: tuple[Path, ...]) -> Object:
    """The first file to define a name, or `current-context`, wins. The package would take the last."""
    configs = {file: read(file) for file in files}
    current = (config.get("current-context") for config in configs.values())
    merged: Object = {"current-context": next(filter(None, current), "")}
    for section in _SECTIONS:
        nodes: dict[str, ConfigNode] = {}
        for file, config in configs.items():
            for entry in config.get(f"{section}s", ()):
                name = entry.setdefault("name", "")
                _make_paths_absolute(entry.setdefault(section, {}), file.parent)
                # Errors quote a node's name, and the package's own merger puts the credentials in it.
                first = nodes.setdefault(name, ConfigNode(name, entry, file))
                if first.path == file and first.value is not entry:
                    raise InputError(f"cannot use {file}: 2 {section}s are named {show(name)}")
        merged[f"{section}s"] = list(nodes.values())
    return merged


def read(file: Path) -> Object:
    text = read_text(file).content
    if text.lstrip().startswith("{"):
        text = text.expandtabs()  # JSON may be indented with tabs, which the package's parser refuses.
    try:
        value = msgspec.to_builtins(KubeConfigMerger(io.StringIO(text)).config)
        config: Object = msgspec.convert(_without_unset(value), _FILE)
    except ConfigException:  # The file is empty.
        return {}
    except MarkedYAMLError as error:  # Its whole text quotes the line, which may hold a key.
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"cannot use {file}{line}: not valid YAML: {error.problem}") from None
    except msgspec.ValidationError as error:
        raise InputError(f"cannot use {file}: {error}") from None
    except (YAMLError, ValueError, TypeError, LookupError, RecursionError):
        raise InputError(f"cannot use {file}: not valid YAML") from None
    return config


def _without_unset(value: Any) -> Any:
    """kubectl takes null and "" for not set. An extension is another program's, and stays whole."""
    if isinstance(value, list):
        return [_without_unset(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if key == "extension" else _without_unset(item)
        for key, item in value.items()
        if item not in (None, "")
    }


def _make_paths_absolute(fields: Object, folder: Path) -> None:
    for name in fields.keys() & FILE_FIELDS:
        fields[name] = os.path.normpath(folder / fields[name])
    plugin = fields.get("exec", {})
    if os.path.dirname(plugin.get("command", "")):  # A bare name is looked for in PATH.
        plugin["command"] = os.path.normpath(folder / plugin["command"])


def _service_account() -> Object:
    token, authority = str(SERVICE_ACCOUNT / "token"), str(SERVICE_ACCOUNT / "ca.crt")
    try:
        InClusterConfigLoader(token, authority).load_and_set(found := Configuration())
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except (ConfigException, OSError, ValueError) as error:
        raise InputError(f"cannot use {Source()} in {SERVICE_ACCOUNT}: {error}") from None
    name = Source().context
    return {
        "clusters": [{"name": name, "cluster": {"server": found.host, "certificate-authority": authority}}],
        "users": [{"name": name, "user": {"tokenFile": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
    }
