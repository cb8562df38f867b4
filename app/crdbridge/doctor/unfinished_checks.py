"""Turning a check that cannot finish into a finding, so that the rest go on."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256

from crdbridge.catalogue import Id
from crdbridge.doctor.checked_crd import Shell, finding
from crdbridge.doctor.reader import Denied, OutOfTime
from crdbridge.findings import Finding
from crdbridge_converters.errors import CrdbridgeError


class UnfinishedChecks:
    def __init__(self, crd: str, shell: Shell, seconds: float) -> None:
        self._crd, self._shell, self._seconds = crd, shell, seconds
        self.found: list[Finding] = []

    @contextmanager
    def __call__(self, subject: str) -> Iterator[None]:
        crd, shell = self._crd, self._shell
        try:
            yield
        except Denied as error:
            self.found.append(_forbidden(crd, subject, error, shell))
        except OutOfTime as error:
            fix = shell("crdbridge", "doctor", crd, f"--timeout={max(10 * self._seconds, 60):.0f}s")
            message = f"did not finish with {subject}: {error}"
            self.found.append(finding(crd, Id.NOT_CHECKED, message, fix))
        except Exception as error:  # Whatever one CRD provokes, the others are still examined.
            cause = str(error) if isinstance(error, CrdbridgeError) else repr(error)
            fix = shell("crdbridge", "doctor", crd)
            self.found.append(finding(crd, Id.NOT_CHECKED, f"cannot check {subject}: {cause}", fix, "error"))


def _forbidden(crd: str, subject: str, error: Denied, shell: Shell) -> Finding:
    verb, resource = error.verb, error.resource
    if user := error.user:
        role = f"crdbridge-doctor-{sha256(f'{user} {verb} {resource}'.encode()).hexdigest()[:8]}"
        create = shell("kubectl", "create", "clusterrole", role, f"--verb={verb}", f"--resource={resource}")
        bind = ["clusterrolebinding", role, f"--clusterrole={role}", f"--user={user}"]
        fix = f"{create} && {shell('kubectl', 'create', *bind)}"
    else:
        fix = shell("kubectl", "auth", "can-i", verb, resource, "--all-namespaces")
    message = f"cannot check {subject} without permission to {verb} {resource}: {error}"
    return finding(crd, Id.FORBIDDEN, message, fix)
