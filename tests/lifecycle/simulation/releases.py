"""The releases of one CRD. Each version has a field that no other has, so the others must carry it."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from crdbridge import Resource
from crdbridge.lifecycle.crd_bodies import ReleaseFile
from crdbridge.loader.resource import registry_of
from tests.support.schemas import STRING, crd, fields

NAME = "widgets.test.io"
VERSIONS = ("v1", "v2", "v3", "v4")


def own_field(version):
    return f"{version}Only"


@dataclass(frozen=True)
class Image:
    """What a replica runs: a release's number, its CRD file and its converters."""

    number: int
    versions: tuple[str, ...]
    storage: str
    unserved: tuple[str, ...] = ()

    @property
    def registry(self):
        return _registry(self.versions, self.storage, self.unserved)

    @property
    def file(self):
        return _file(self.registry, self.number)


@cache
def _file(registry, number):
    return ReleaseFile.of(registry, f"{number}.0.0")


@cache
def _registry(versions, storage, unserved):
    specs = {name: fields(size=STRING, **{own_field(name): STRING}) for name in versions}
    resource = Resource.from_crd(crd(storage, unserved=unserved, **specs))
    for pair in pairwise(versions):
        resource.between(*pair)
    return registry_of(resource)


def successor(image, random):
    """The next release. Nothing says that it is safe: it may remove a version that is served or stored."""
    versions, storage, unserved = set(image.versions), image.storage, set(image.unserved)
    absent = [name for name in VERSIONS if name not in versions]
    others = sorted(versions - {storage})
    change = random.choice(
        ["add", "add", "store", "store", "unserve", "unserve", "serve", "remove", "remove"]
    )
    if absent and random.random() < 0.08:
        storage = random.choice(absent)
        versions = {storage}
    elif absent and (change == "add" or not others):
        versions.add(absent[0])
    elif change == "store":
        storage = random.choice(others)
    elif change == "unserve":
        unserved.add(random.choice(others))
    elif change == "serve":
        unserved.clear()
    else:
        versions.remove(random.choice(sorted(unserved) or others))
    unserved = (unserved & versions) - {storage}
    return Image(image.number + 1, tuple(sorted(versions)), storage, tuple(sorted(unserved)))
