"""Container images, built by buildah with no registry."""

import json
import shutil

import platformdirs

from tests.pods.programs import run

BASE = "localhost/base:latest"
SANDBOX = "localhost/sandbox:latest"
# Its Python is 3.13, as in the Dockerfile's default base.
_DEBIAN = "trixie"


def base_files():
    """A tar file of Debian with Python, made once and kept in the user's cache."""
    archive = platformdirs.user_cache_path("crdbridge", ensure_exists=True) / f"debian-{_DEBIAN}.tar"
    if not archive.exists():
        root, partial = archive.with_suffix(".root"), archive.with_suffix(".partial")
        # A mount namespace takes debootstrap's mounts with it, even if it is interrupted.
        debootstrap = "unshare", "--mount", "debootstrap", "--variant=minbase"
        shutil.rmtree(root, ignore_errors=True)
        run(*debootstrap, "--include=python3-venv,ca-certificates", _DEBIAN, root)
        run("tar", "--create", "--file", partial, "--directory", root, "--exclude=*.deb", ".")
        partial.rename(archive)
        shutil.rmtree(root)
    return archive


class Images:
    """A store of its own, which starts with the base and the image that holds a pod's namespaces."""

    def __init__(self, folder):
        self._folder = folder
        # The mount namespace takes buildah's mounts with it.
        store = f"--root={folder / 'store'}", f"--runroot={folder / 'run'}", "--storage-driver=overlay"
        self.buildah = ["unshare", "--mount", "buildah", *store]
        # pip then trusts what the machine trusts, as behind a company's proxy.
        trust = "--volume=/etc/ssl/certs:/etc/ssl/certs:ro"
        self.builder = [*self.buildah, "build", "--isolation=chroot", trust, f"--build-arg=BASE={BASE}"]
        """The command that takes the place of `docker build`."""

        container = run(*self.buildah, "from", "scratch").strip()
        run(*self.buildah, "add", container, base_files(), "/")
        run(*self.buildah, "config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", container)
        run(*self.buildah, "commit", "--rm", container, BASE)
        container = run(*self.buildah, "from", BASE).strip()
        run(*self.buildah, "config", '--entrypoint=["sleep", "infinity"]', container)
        run(*self.buildah, "commit", "--rm", container, SANDBOX)

    def save(self, image):
        archive = self._folder / "image.tar"
        archive.unlink(missing_ok=True)
        run(*self.buildah, "push", image, f"docker-archive:{archive}:{image}")
        return archive

    def size(self, image):
        """The bytes in its layers, uncompressed."""
        manifest = json.loads(run(*self.buildah, "inspect", "--type=image", image))["Manifest"]
        return sum(layer["size"] for layer in json.loads(manifest)["layers"])
