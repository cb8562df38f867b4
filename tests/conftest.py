import os

from crdbridge.controlplane import tools

pytest_plugins = ["tests.support.quick"]
# It needs root. `make pods` names it, and so collects it.
collect_ignore = ["pods"]


def pytest_configure():
    # No test may reach the user's own cluster. Subprocesses inherit this.
    os.environ["KUBECONFIG"] = os.devnull
    for name in list(os.environ):
        if name.startswith(("KUBERNETES_SERVICE_", "KUBERNETES_MASTER", "HELM_KUBE", "CRDBRIDGE_")):
            del os.environ[name]
    # For `make kubernetes-versions`.
    tools.DEFAULT_VERSION = os.environ.get("KUBERNETES", tools.DEFAULT_VERSION)


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left alone with one at the end."""
    with_apiserver = {item.path for item in items if item.get_closest_marker("apiserver")}
    items.sort(key=lambda item: (item.path.parent.name != "e2e", item.path not in with_apiserver))
