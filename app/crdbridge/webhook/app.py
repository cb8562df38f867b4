"""The routes of the webhook's port, of the admin port, and of `create_app`."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.types import ASGIApp, Receive, Scope, Send

from crdbridge.loader.resource import Resource, pipeline_of, with_claim
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.endpoint import DEFAULT_MAX_BODY, Endpoint


def create_app(*resources: Resource, max_body: int = DEFAULT_MAX_BODY) -> FastAPI:
    """`/convert`, `/healthz`, `/readyz`, `/version` and `/metrics`, for an ASGI server of your own.

    TLS, caBundle and the CRDs are then yours to keep.
    """
    catalog = Catalog(pipeline_of(each) for resource in resources for each in with_claim(resource))
    app = admin_app(catalog, unready=lambda: None, unhealthy=lambda: None, release=None)
    app.add_route("/convert", Endpoint(catalog, max_body))  # type: ignore[arg-type]
    return app


def admin_app(
    catalog: Catalog,
    unready: Callable[[], str | None],
    unhealthy: Callable[[], str | None],
    release: str | None,
) -> FastAPI:
    """`unready` and `unhealthy` give the reason, if there is one."""
    app = FastAPI(title="crdbridge", openapi_url=None)
    about = {
        "version": version("crdbridge"),
        "release": release,
        "resources": {name: pipeline.versions for name, pipeline in catalog.pipelines.items()},
    }

    @app.get("/healthz")
    async def healthz() -> Response:
        return _probe_reply(unhealthy())

    @app.get("/readyz")
    async def readyz() -> Response:
        return _probe_reply(unready())

    @app.get("/version")
    async def get_version() -> dict[str, object]:
        return dict(about)

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(catalog.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app


def _probe_reply(fault: str | None) -> Response:
    return PlainTextResponse(f"{fault or 'ok'}\n", 503 if fault else 200)


def webhook_app(endpoint: Endpoint) -> ASGIApp:
    """What the TLS port serves. Reviews go ahead of FastAPI's middleware."""
    rest = FastAPI(openapi_url=None)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].endswith(("/convert", "/admit")):
            await endpoint(scope, receive, send)
        else:
            await rest(scope, receive, send)

    return app
