"""`crdbridge serve`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from crdbridge.cli.options import APP_HELP, CLUSTER, seconds, semantic
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show


def _flag(group: str, variable: str, metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    envvar = f"CRDBRIDGE_{variable}"
    return typer.Option(*names, envvar=envvar, metavar=metavar, help=help, rich_help_panel=group, **more)


_address = partial(_flag, "Address options (give one)")
_server = partial(_flag, "Server options")
_release = partial(_flag, "Release options")
_tls = partial(_flag, "Certificate options")
_cluster = partial(_flag, CLUSTER)


def command(
    apps: Annotated[list[str], typer.Argument(metavar="APP...", help=APP_HELP)],
    service: Annotated[
        str | None, _address("SERVICE", "NS/NAME[:PORT]", "The Service that the apiserver calls.")
    ] = None,
    url: Annotated[str | None, _address("URL", "URL", "The URL that it calls, ending in /convert.")] = None,
    standalone: Annotated[
        bool, _address("STANDALONE", None, "Never contact a cluster.", "--standalone")
    ] = False,
    host: Annotated[str, _server("HOST", "ADDRESS", "The address to listen on.")] = "127.0.0.1",
    # The kubelet sets CRDBRIDGE_PORT for a Service named crdbridge.
    port: Annotated[int, _server("LISTEN_PORT", "N", "HTTPS: /convert and /admit.", min=0, max=65535)] = 8443,
    admin_port: Annotated[
        int, _server("ADMIN_PORT", "N", "HTTP: probes and metrics.", min=0, max=65535)
    ] = 8080,
    drain: Annotated[str, _server("DRAIN", "DURATION", "How long to go on answering after SIGTERM.")] = "15s",
    max_body: Annotated[str, _server("MAX_BODY", "SIZE", "The largest review.")] = "256MiB",
    log_format: Annotated[
        Literal["json", "text"], _server("LOG_FORMAT", None, "How to write logs.")
    ] = "json",
    release: Annotated[
        str, _release("RELEASE", "VERSION", "The semantic version of your converters.")
    ] = "0.0.0",
    crds: Annotated[
        Literal["apply", "attach", "observe"],
        _release(
            "CRDS", None, "Install the CRDs, write only spec.conversion, or leave them to OLM or Crossplane."
        ),
    ] = "apply",
    adopt: Annotated[
        bool, _release("ADOPT", None, "Take over a CRD that names another webhook.", "--adopt")
    ] = False,
    allow: Annotated[
        list[str] | None, _release("ALLOW", "ID[:PATH]...", "Waive these findings for this release.")
    ] = None,
    annotate: Annotated[
        list[str] | None, _release("ANNOTATE", "KEY=VALUE", "An annotation to keep on the CRDs.")
    ] = None,
    migrate: Annotated[bool, _release("MIGRATE", None, "Migrate after the storage version changes.")] = True,
    admission: Annotated[
        bool, _release("ADMISSION", None, "Register the admission hook, which guards carried values.")
    ] = True,
    admission_config: Annotated[
        str | None,
        _release("ADMISSION_CONFIG", "NAME", "Its configuration, if not crdbridge.NAMESPACE.NAME."),
    ] = None,
    unready_if_held: Annotated[
        bool,
        _release(
            "UNREADY_IF_HELD",
            None,
            "Stay unready while the release's CRD would be held.",
            "--unready-if-held",
        ),
    ] = False,
    settle: Annotated[str, _release("SETTLE", "DURATION", "How long to wait for writes in flight.")] = "60s",
    tls_cert: Annotated[Path | None, _tls("TLS_CERT", "FILE", "Someone else's certificate.")] = None,
    tls_key: Annotated[Path | None, _tls("TLS_KEY", "FILE", "Its key.")] = None,
    ca_lifetime: Annotated[str, _tls("CA_LIFETIME", "DURATION", "How long a CA is valid.")] = "1825d",
    cert_lifetime: Annotated[
        str, _tls("CERT_LIFETIME", "DURATION", "How long a serving certificate is valid.")
    ] = "30d",
    name: Annotated[str, _cluster("NAME", None, "The installation's name.")] = "crdbridge",
    namespace: Annotated[str | None, _cluster("NAMESPACE", None, "Where its Secret and Leases are.")] = None,
    lease_duration: Annotated[
        str, _cluster("LEASE_DURATION", "DURATION", "When a silent replica counts as gone.")
    ] = "15s",
    kubeconfig: Annotated[
        str | None, _cluster("KUBECONFIG", "FILE", "The kubeconfig, as in kubectl.")
    ] = None,
    context: Annotated[str | None, _cluster("CONTEXT", "NAME", "The kubeconfig's context.")] = None,
    show_values: Annotated[bool, typer.Option("--show-values", hidden=True)] = False,
) -> None:
    """Run the webhook, keep its certificates and own its CRDs.

    Example: crdbridge serve converters.py --service operators/crdbridge --host 0.0.0.0

    Example: crdbridge serve converters.py --standalone --tls-cert tls.crt --tls-key tls.key
    """
    from crdbridge import logs
    from crdbridge.controller.process import run
    from crdbridge.controller.settings import Settings, WebhookAddress
    from crdbridge.findings import waivers
    from crdbridge.lifecycle.ownership import is_observed
    from crdbridge.loader.fingerprint import load_with_fingerprint
    from crdbridge.loader.resource import registry_of

    if [standalone, service is not None, url is not None].count(True) != 1:
        raise InputError("give one of --service, --url and --standalone")
    if bool(tls_cert) != bool(tls_key) or (standalone and not tls_cert):
        raise InputError("--tls-cert and --tls-key go together, and --standalone needs both")
    address = WebhookAddress.of_service if service else WebhookAddress.of_url
    settings = Settings(
        host=host,
        port=port,
        admin_port=admin_port,
        address=None if standalone else address(service or url or ""),
        name=name,
        namespace=namespace,
        release=semantic(release),
        attach=crds == "attach",
        adopt=adopt,
        tls_files=(tls_cert, tls_key) if tls_cert and tls_key else None,
        annotations=_annotations(annotate or []),
        ca_lifetime=seconds("--ca-lifetime", ca_lifetime),
        cert_lifetime=seconds("--cert-lifetime", cert_lifetime),
        lease_duration=seconds("--lease-duration", lease_duration),
        drain=seconds("--drain", drain),
        migrate=migrate,
        admission=admission,
        admission_config=admission_config,
        unready_if_held=unready_if_held,
        settle=seconds("--settle", settle),
        max_body=_size(max_body),
        kubeconfig=kubeconfig,
        context=context,
        allow=waivers(allow, only_known=True),
        shows_values=show_values,
    )
    logs.configure(as_json=log_format == "json")
    resources, fingerprint = load_with_fingerprint(*apps)
    files = [registry_of(each).crd for each in resources]
    if not standalone and is_observed(crds, files):
        settings = replace(settings, attach=True, observe=True)
        if not tls_cert and not all(each.xrd for each in files):
            raise InputError("--crds observe writes no caBundle: give its owner's --tls-cert and --tls-key")
    run(resources, replace(settings, fingerprint=fingerprint))


def _annotations(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair[1:]:
            raise InputError(f"--annotate is KEY=VALUE, not {show(pair)}")
    return dict(pair.split("=", 1) for pair in pairs)


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter

    try:
        if size := TypeAdapter(ByteSize).validate_python(text + "B" if text.endswith("i") else text):
            return int(size)
    except ValueError:
        pass
    raise InputError(f"--max-body is a size such as 64MiB, not {show(text)}")
