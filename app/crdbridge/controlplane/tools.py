"""Programs from conda-forge, fetched once into the user's cache."""

import asyncio
import fcntl
import os
import platform
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from crdbridge.controlplane.dev_extra import dev_extra
from crdbridge_converters.errors import CrdbridgeError, InputError

DEFAULT_VERSION = "1.34"
_PROGRAMS = ("etcd", "kube-apiserver", "kubectl")
_OWN_BINARIES = (
    "To use binaries of your own, set KUBEBUILDER_ASSETS to a folder that holds etcd, kube-apiserver "
    "and kubectl. `setup-envtest use -p path` makes one."
)


def kubernetes(version: str | None = None) -> Path:
    """The folder that holds etcd, kube-apiserver and kubectl."""
    wanted = re.fullmatch(r"v?([0-9]\.[0-9]{1,3}(\.[0-9]{1,3})?)", str(version or DEFAULT_VERSION))
    if not wanted:
        raise InputError(f"{version!r} is not a Kubernetes version. Write it as 1.34 or 1.34.3")
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        folder = Path(assets).absolute()
        if missing := [name for name in _PROGRAMS if not shutil.which(folder / name)]:
            raise InputError(f"KUBEBUILDER_ASSETS is {assets}, which has no executable {', '.join(missing)}")
        return folder
    specs = f"kubernetes-server={wanted[1]}", f"kubernetes-client={wanted[1]}", "etcd"
    return install(*specs, advice=_OWN_BINARIES)


def install(*specs: str, advice: str = "") -> Path:
    """The `bin` folder of an environment with these conda packages, such as `kubernetes-helm=3`."""
    with dev_extra():
        import platformdirs

    name = re.sub(r"[^\w.+]", "-", "+".join(specs))
    prefix = platformdirs.user_cache_path("crdbridge") / f"{sys.platform}-{platform.machine()}" / name
    # Packages embed their prefix, so it cannot be renamed into place. A marker, written last, stands in.
    marker = prefix / ".complete"
    if marker.exists():
        return prefix / "bin"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _fetch(specs, prefix, advice)
                marker.touch()
    except OSError as error:
        raise CrdbridgeError(f"cannot write to the cache {prefix.parent}: {error}. {advice}") from None
    return prefix / "bin"


def _fetch(specs: tuple[str, ...], prefix: Path, advice: str) -> None:
    with dev_extra():
        import rattler
        from rattler.exceptions import SolverError

    async def fetch() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())

    wanted = ", ".join(specs)
    print(f"Fetching {wanted} from conda-forge, once", file=sys.stderr, flush=True)
    # A thread of its own, because the caller may be an async test with a loop already running.
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(fetch())
        try:
            thread.submit(loop.run_until_complete, task).result()
        except SolverError:
            raise CrdbridgeError(
                f"conda-forge has no build of {wanted} for {sys.platform} {platform.machine()}. {advice}"
            ) from None
        except Exception as error:  # rattler's errors have no base class of their own
            raise CrdbridgeError(f"cannot fetch {wanted} from conda-forge: {error}. {advice}") from None
        finally:
            loop.call_soon_threadsafe(task.cancel)
