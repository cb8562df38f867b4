"""`crdbridge detach`."""

from crdbridge.cli.options import Context, CrdName, Kubeconfig
from crdbridge_converters.errors import CrdbridgeError


def command(name: CrdName, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Take the webhook out of a CRD that no longer needs one, before an uninstall.

    Example: crdbridge detach crontabs.example.com
    """
    from crdbridge.cli.progress import Display
    from crdbridge.cluster.client import Cluster
    from crdbridge.lifecycle.goals.detachment import Detachment
    from crdbridge.lifecycle.runner import Audience, Runner, Unsafe

    with Display() as display:
        try:
            Runner(Cluster(kubeconfig, context), name, Audience(display)).run(Detachment())
        except Unsafe as unsafe:
            [finding] = unsafe.errors
            raise CrdbridgeError(
                f"{name} still needs its webhook: {finding.message}. First run: {finding.fix}"
            ) from None
    print(f"Detached {name}: it has no webhook and no owner")
