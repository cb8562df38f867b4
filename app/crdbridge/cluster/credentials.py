"""Finding a cluster as kubectl does: the flag, KUBECONFIG, ~/.kube/config, then the pod's account."""

import os
from pathlib import Path
from typing import Any

from crdbridge.cluster.api_errors import ClusterError
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import dig

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def load(kubeconfig: str | None, context: str | None) -> tuple[Any, str]:
    """A `kubernetes` Configuration, and the default namespace."""
    from kubernetes import client, config

    wanted = (
        [kubeconfig] if kubeconfig else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    )
    files = [path for name in wanted if name and (path := Path(name).expanduser()).exists()]
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not kubeconfig
    if not files and not in_pod:
        raise InputError(f"no kubeconfig at {', '.join(wanted)}: name one with --kubeconfig or KUBECONFIG")
    configuration = client.Configuration()
    try:
        if not files:
            config.load_incluster_config(configuration)
            return configuration, _POD_NAMESPACE.read_text().strip()
        merged = config.kube_config.KubeConfigMerger(os.pathsep.join(map(str, files)))
        # The library lets the last file name the current context. kubectl lets the first.
        current = (contents.get("current-context") for contents in merged.config_files.values())
        loader = config.kube_config.KubeConfigLoader(
            merged.config, context or next(filter(None, current), None)
        )
        loader.load_and_set(configuration)
        return configuration, loader.current_context["context"].get("namespace") or "default"
    except Exception as error:  # The library lets through whatever a malformed file provokes.
        source = ", ".join(map(str, files)) or "the pod's service account"
        # A YAML error quotes the line, which may hold a key.
        cause = getattr(error, "problem", None) or error
        raise InputError(f"cannot use {source}: {cause}") from None


def authorization(configuration: Any) -> str:
    """The header's value, if there is a token. The library renews one that is due."""
    try:
        value = dig(configuration.auth_settings(), "BearerToken", "value") or ""
    except Exception as error:
        raise ClusterError(f"cannot renew the token: {error}") from None
    # The library keeps a token file's line ends, and http.client would quote the token in refusing them.
    return " ".join(value.split())


def pool(configuration: Any) -> Any:
    from kubernetes.client.rest import RESTClientObject

    configuration.connection_pool_maxsize = 32
    return RESTClientObject(configuration).pool_manager
