"""`crdbridge serve`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from crdbridge.cli.options import APP_HELP, seconds, semantic
from crdbridge_converters.errors import InputError
from crdbridge_converters.values import show


def _flag(name: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, envvar=f"CRDBRIDGE_{name}", help=help, **more)


def command(
    apps: Annotated[list[str], typer.Argument(metavar="APP...", help=APP_HELP)],
    host: Annotated[str, _flag("HOST", "The address to listen on.")] = "127.0.0.1",
    # The kubelet sets CRDBRIDGE_PORT for a Service named crdbridge.
    port: Annotated[int, _flag("LISTEN_PORT", "HTTPS: /convert.", min=0, max=65535)] = 8443,
    admin_port: Annotated[int, _flag("ADMIN_PORT", "HTTP: probes and metrics.", min=0, max=65535)] = 8080,
    service: Annotated[str | None, _flag("SERVICE", "NS/NAME[:PORT] that the apiserver calls.")] = None,
    url: Annotated[str | None, _flag("URL", "Or the URL that it calls, ending in /convert.")] = None,
    name: Annotated[str, _flag("NAME", "The installation's name.")] = "crdbridge",
    namespace: Annotated[str | None, _flag("NAMESPACE", "Where its Secret and Leases are.")] = None,
    release: Annotated[str, _flag("RELEASE", "The semantic version of your converters.")] = "0.0.0",
    crds: Annotated[
        Literal["apply", "attach"], _flag("CRDS", "Install the CRDs, or write only spec.conversion.")
    ] = "apply",
    adopt: Annotated[bool, _flag("ADOPT", "Take over a CRD that names another webhook.", "--adopt")] = False,
    allow: Annotated[
        list[str] | None, _flag("ALLOW", "Waive these findings for this release.", metavar="ID[:PATH]...")
    ] = None,
    tls_cert: Annotated[Path | None, _flag("TLS_CERT", "Someone else's certificate.")] = None,
    tls_key: Annotated[Path | None, _flag("TLS_KEY", "Its key.")] = None,
    annotate: Annotated[
        list[str] | None, _flag("ANNOTATE", "An annotation to keep on the CRDs.", metavar="KEY=VALUE")
    ] = None,
    standalone: Annotated[bool, _flag("STANDALONE", "Never contact a cluster.", "--standalone")] = False,
    ca_lifetime: Annotated[str, _flag("CA_LIFETIME", "How long a CA is valid.")] = "1825d",
    cert_lifetime: Annotated[str, _flag("CERT_LIFETIME", "How long a serving certificate is valid.")] = "30d",
    lease_duration: Annotated[str, _flag("LEASE_DURATION", "When a silent replica counts as gone.")] = "15s",
    drain: Annotated[str, _flag("DRAIN", "How long to go on answering after SIGTERM.")] = "15s",
    migrate: Annotated[bool, _flag("MIGRATE", "Migrate after the storage version changes.")] = True,
    settle: Annotated[str, _flag("SETTLE", "How long to wait for writes in flight.")] = "60s",
    max_body: Annotated[str, _flag("MAX_BODY", "The largest review.")] = "256MiB",
    log_format: Annotated[Literal["json", "text"], _flag("LOG_FORMAT", "How to write logs.")] = "json",
    kubeconfig: Annotated[str | None, _flag("KUBECONFIG", "The kubeconfig, as in kubectl.")] = None,
    context: Annotated[str | None, _flag("CONTEXT", "The kubeconfig's context.")] = None,
) -> None:
    """Run the webhook, keep its certificates and own its CRDs.

    Example: crdbridge serve converters.py --service operators/crdbridge --host 0.0.0.0
    """
    from crdbridge import logs
    from crdbridge.controller.process import run
    from crdbridge.controller.settings import Address, Settings
    from crdbridge.findings import waivers
    from crdbridge.loader.fingerprint import load_with_fingerprint

    if [standalone, service is not None, url is not None].count(True) != 1:
        raise InputError("give one of --service, --url and --standalone")
    if bool(tls_cert) != bool(tls_key) or (standalone and not tls_cert):
        raise InputError("--tls-cert and --tls-key go together, and --standalone needs both")
    settings = Settings(
        host=host,
        port=port,
        admin_port=admin_port,
        address=None if standalone else Address.of_service(service) if service else Address.of_url(url or ""),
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
        settle=seconds("--settle", settle),
        max_body=_size(max_body),
        kubeconfig=kubeconfig,
        context=context,
        allow=waivers(allow, only_known=True),
    )
    logs.configure(as_json=log_format == "json")
    resources, fingerprint = load_with_fingerprint(*apps)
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
