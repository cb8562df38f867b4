"""A replica's life: listen, join the cluster, drain, stop."""

import asyncio
import ctypes
import platform
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from prometheus_client import Gauge

from crdbridge import logs
from crdbridge.controller.settings import Settings
from crdbridge.loader.resource import Resource, pipeline_of
from crdbridge.webhook.app import admin_app, webhook_app
from crdbridge.webhook.catalog import Catalog
from crdbridge.webhook.endpoint import Endpoint
from crdbridge.webhook.listener import Listener
from crdbridge.webhook.tls import Expiry, GivenCertificate, Tls
from crdbridge.webhook.watchdog import Watchdog

try:
    from uvloop import run as run_loop
except ImportError:  # Windows has none.
    from asyncio import run as run_loop  # type: ignore[assignment, unused-ignore]

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BYTES = 4 * 2**20
_SWITCH_SECONDS = 0.0005
"""How long a review may wait for a thread that is scanning or migrating objects."""


def run(resources: list[Resource], settings: Settings) -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    run_loop(_serve(Catalog(map(pipeline_of, resources), show_values=settings.shows_values), settings))


async def _serve(catalog: Catalog, settings: Settings) -> None:
    _map_large_buffers()
    tls, is_draining = Tls(), False
    renew = GivenCertificate(settings.tls_files, tls).reload if settings.tls_files else None
    catalog.metrics.registry.register(Expiry("certificate", lambda: tls.expires))
    membership = None
    if settings.address:
        # Here, since the clients of a cluster take 20 MiB.
        from crdbridge.controller.certificates import OwnTrust
        from crdbridge.controller.membership import Membership

        membership = Membership(catalog, tls, settings.address, settings)
        if isinstance(membership.trust, OwnTrust):
            renew = membership.trust.renew
            catalog.metrics.registry.register(Expiry("ca", membership.trust.expires))
    referral = membership.referral.another_may_convert if membership else None
    endpoint = Endpoint(catalog, settings.max_body, referral)
    watchdog = Watchdog()

    def unready() -> str | None:
        if is_draining:
            return "draining"
        if membership and membership.unready:
            return membership.unready
        return "the certificate has expired" if tls.expires <= time.time() else watchdog.unready()

    ready = Gauge("crdbridge_ready", "1 while /readyz passes.", registry=catalog.metrics.registry)
    ready.set_function(lambda: unready() is None)

    def readiness_changed() -> None:
        is_behind = bool(membership and membership.unready)
        endpoint.closes_connections = is_draining or is_behind
        if is_behind:
            webhook.dismiss_idle_connections()

    webhook = Listener(
        webhook_app(endpoint), settings.host, settings.port, tls.context, endpoint.answer_at_once
    )
    admin = Listener(
        admin_app(catalog, unready, watchdog.unhealthy, settings.release), settings.host, settings.admin_port
    )
    signals: asyncio.Queue[int] = asyncio.Queue()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        try:
            loop.add_signal_handler(number, signals.put_nowait, number)
        except NotImplementedError:  # On Windows.
            signal.signal(number, lambda received, _: loop.call_soon_threadsafe(signals.put_nowait, received))
    listening = asyncio.create_task(webhook.listen())
    # On a thread of its own, so that probes are answered while a converter runs.
    threading.Thread(
        target=lambda: run_loop(_serve_admin(admin, watchdog)), name="admin", daemon=True
    ).start()
    logs.info("listening", host=settings.host, port=settings.port, crds=list(catalog.pipelines))
    tasks = [asyncio.create_task(membership.run(readiness_changed))] if membership else []
    tasks.append(asyncio.create_task(watchdog.mark_progress()))
    if renew:
        tasks.append(asyncio.create_task(_repeat(renew, min(0.5, settings.cert_lifetime / 10))))
    # A replica that was never ready has no clients to wait for.
    if await signals.get() == signal.SIGTERM and (membership is None or membership.has_been_ready):
        is_draining = endpoint.closes_connections = True
        logs.info("draining", seconds=settings.drain)
        if membership:
            tasks.append(asyncio.create_task(membership.drain()))
        with suppress(TimeoutError):
            await asyncio.wait_for(signals.get(), settings.drain)
    webhook.should_exit = admin.should_exit = True
    await listening
    for task in tasks:
        task.cancel()
    if membership:
        await membership.leave()


async def _serve_admin(admin: Listener, watchdog: Watchdog) -> None:
    watching = asyncio.create_task(watchdog.watch())
    await admin.listen()
    watching.cancel()


async def _repeat(renew: Callable[[], None], seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            renew()
        except Exception:
            logs.crash("cannot renew the certificate")


def _map_large_buffers() -> None:
    """Has glibc give the memory of a large review back.

    Otherwise it comes to grow bodies of up to 32 MiB in its heap, and keeps the outgrown copies.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BYTES)
