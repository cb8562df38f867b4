"""Running every check on every CRD, so that no failure hides another."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from hashlib import sha256

from crdbridge.catalogue import Id
from crdbridge.cluster import urls
from crdbridge.cluster.client import Cluster
from crdbridge.doctor.checked_crd import CheckedCrd, Shell
from crdbridge.doctor.hook_health import check_hooks
from crdbridge.doctor.object_reads import ObjectReads
from crdbridge.doctor.reader import Denied, Installations, OutOfTime, Reader, installations
from crdbridge.doctor.replica_health import check_absent, check_replicas
from crdbridge.doctor.stanza_health import check_bundle, check_service, check_writers
from crdbridge.doctor.version_list import check_legacy, check_versions
from crdbridge.findings import Finding, waive
from crdbridge.safety.references import References
from crdbridge.state.live_crds import read_crd
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError
from crdbridge_converters.values import Object

_AT_ONCE = 8
_CRDS_A_PAGE = 50
_OF_ONE_ID = 10
_MESSAGE_LENGTH = 1500


def examine(cluster: Cluster, names: list[str], shell: Shell, seconds: float) -> list[Finding]:
    """Of every CRD, unless some are named. Each gets that many seconds."""
    named = [read_crd(cluster, name).raw for name in dict.fromkeys(names)]
    crds = named or list(cluster.items(urls.crds(), page=_CRDS_A_PAGE))
    everywhere = None
    # Each owned CRD then asks its owner's namespace, and reports what it is refused.
    with suppress(CrdbridgeError):
        everywhere = installations(Reader(cluster, seconds))
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        each = pool.map(lambda raw: _examine_one(raw, Reader(cluster, seconds), shell, everywhere), crds)
        found = [one for findings in each for one in findings]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    # A kind that has only ever had one version is seldom worth a reading of every other kind.
    if converted := [crd for crd in map(Crd, crds) if named or crd.has_webhook or len(crd.versions) > 1]:
        found += _bounded(_references(cluster, converted, shell, seconds))
    if everywhere and not names:
        found += _bounded(check_absent(everywhere, {raw["metadata"]["name"] for raw in crds}, shell))
    if everywhere is not None:
        # Few roles may list them. For the others, no-replicas names the same cause.
        with suppress(CrdbridgeError):
            found += check_hooks(Reader(cluster, seconds), everywhere, names, shell)
    return found


def _references(cluster: Cluster, crds: list[Crd], shell: Shell, seconds: float) -> Iterator[Finding]:
    try:
        references = References(cluster, seconds)
    except CrdbridgeError as error:
        yield _unfinished(crds[0].name, "what names its versions", error, shell, seconds)
        return
    flags = shell("kubectl").removeprefix("kubectl")
    for crd in crds:
        for each in waive(references.of_unserved(crd), (), crd):
            is_command = "kubectl " in str(each.fix) or "crdbridge " in str(each.fix)
            yield each.model_copy(update={"fix": f"{each.fix}{flags if is_command else ''}"})


def _examine_one(raw: Object, reader: Reader, shell: Shell, known: Installations | None) -> list[Finding]:
    found: list[Finding] = []

    @contextmanager
    def checking(subject: str) -> Iterator[None]:
        """Whatever one check provokes, the rest go on."""
        try:
            yield
        except Exception as error:
            found.append(_unfinished(raw["metadata"]["name"], subject, error, shell, reader.seconds))

    with checking("the CRD"):
        checked, live = CheckedCrd(Crd(raw), shell, reader), known or {}
        with checking("its Service"):
            found += check_service(checked)
        with checking("its replicas"):
            if known is None and checked.owner:
                live = installations(reader, checked.owner[0])
            found += check_replicas(checked, live)
        replicas = list(live.get(checked.owner, {}).values()) if checked.owner else []
        objects = ObjectReads(checked, has_replicas=bool(replicas))
        with checking("its objects"):
            found += objects.check()
        found += objects.broken_by_release()
        with checking("its caBundle"):
            found += check_bundle(checked, bool(replicas), objects.converts)
        with checking("its versions"):
            found += check_versions(checked)
        with checking("what it would prune"):
            found += check_legacy(checked)
        with checking("its writers"):
            found += check_writers(checked, replicas)
        found = waive(_without_blameless_objects(found), (), checked.crd)
    return _bounded(found)


def _without_blameless_objects(found: list[Finding]) -> list[Finding]:
    """Every object fails at a version that has no converter, and no edit of one would help."""
    unconverted = {each.version for each in found if each.id == Id.VERSION_NOT_CONVERTED}
    return [each for each in found if each.id != Id.UNLISTABLE_OBJECT or each.version not in unconverted]


def _bounded(findings: Iterable[Finding]) -> list[Finding]:
    """Each once, and a few of each id. The last that is kept says how many were not."""
    unique = sorted(dict.fromkeys(findings), key=lambda each: each.severity != "error")
    totals = Counter((each.crd, each.id) for each in unique)
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for each in unique:
        seen[key := (each.crd, each.id)] += 1
        message = each.message[:_MESSAGE_LENGTH] + ("..." if each.message[_MESSAGE_LENGTH:] else "")
        if seen[key] == _OF_ONE_ID < totals[key]:
            message += f" (and {totals[key] - _OF_ONE_ID} more like it)"
        if seen[key] <= _OF_ONE_ID:
            kept.append(each.model_copy(update={"message": message}))
    return kept


def _unfinished(crd: str, subject: str, error: Exception, shell: Shell, seconds: float) -> Finding:
    if isinstance(error, Denied):
        message = f"cannot check {subject} without permission to {error.verb} {error.resource}: {error}"
        return Finding.of(Id.FORBIDDEN, crd, message, fix=_granting(error, shell))
    if isinstance(error, OutOfTime):
        fix = shell("crdbridge", "doctor", crd, f"--timeout={max(10 * seconds, 60):.0f}s")
        return Finding.of(Id.NOT_CHECKED, crd, f"did not finish with {subject}: {error}", fix=fix)
    message = f"cannot check {subject}: {error if isinstance(error, CrdbridgeError) else repr(error)}"
    return Finding.of(Id.NOT_CHECKED, crd, message, "error", fix=shell("crdbridge", "doctor", crd))


def _granting(denied: Denied, shell: Shell) -> str:
    user, verb, resource = denied.user, denied.verb, denied.resource
    if not user:
        return shell("kubectl", "auth", "can-i", verb, resource, "--all-namespaces")
    role = f"crdbridge-doctor-{sha256(f'{user} {verb} {resource}'.encode()).hexdigest()[:8]}"
    create = ("kubectl", "create", "clusterrole", role, f"--verb={verb}", f"--resource={resource}")
    bind = ("kubectl", "create", "clusterrolebinding", role, f"--clusterrole={role}", f"--user={user}")
    return shell.chain(create, bind)
