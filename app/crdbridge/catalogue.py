"""Every finding: its id, its usual severity, its meaning, and whether a user can waive it.

An id is its member's name in lower case, with hyphens: CRD_NEW is `crd-new`. Users' waivers and scripts name
these ids, so none may change or go. `make docs` writes docs/findings.md from this file.
"""

from enum import StrEnum, auto
from typing import Literal

Severity = Literal["error", "warning", "info"]
_Entry = tuple[auto, Severity, str, bool]


def _error(meaning: str, *, waivable: bool = True) -> _Entry:
    return auto(), "error", meaning, waivable


def _warning(meaning: str) -> _Entry:
    return auto(), "warning", meaning, True


def _info(meaning: str) -> _Entry:
    return auto(), "info", meaning, True


class Id(StrEnum):
    severity: Severity
    """The usual one. `meaning` says when it is another."""
    meaning: str
    waivable: bool

    @staticmethod
    def _generate_next_value_(name: str, *_: object, **__: object) -> str:
        return name.lower().replace("_", "-")

    def __new__(
        cls, text: str, severity: Severity = "error", meaning: str = "", waivable: bool = True
    ) -> "Id":
        member = str.__new__(cls, text)
        member._value_ = text
        member.severity, member.meaning, member.waivable = severity, meaning, waivable
        return member

    # A change of a CRD
    CRD_NEW = _info("there is no old CRD of that name")
    CRD_OMITTED = _warning("the old file has a CRD that the new one lacks")
    CRD_REFUSED = _error("the apiserver refuses the CRD, in a dry run or with `--exact`")
    CRD_NOT_TRIED = _info("you may not patch the CRD, so the apiserver gave no dry run")
    BUNDLE_GAP = _error(
        "OLM would serve or store a version before any pod converts it. It says how to split the bundle"
    )
    CRD_OWNED = _warning("`apply` is writing a CRD that a `serve` installation owns")
    STANZA_KEPT = _warning("the file has strategy `None`, and `apply` keeps the live webhook")
    SCOPE_CHANGED = _error("Namespaced to Cluster, or the reverse")
    NAMES_CHANGED = _error(
        "another group, kind or plural. A warning for a lost short name, category, singular or list kind"
    )
    NO_SHARED_VERSION = _error("old and new have no version in common")
    VERSION_REMOVED = _error(
        "it is still in use. A warning if it is unserved and the old file has no `status.storedVersions`"
    )
    VERSION_UNSERVED = _warning("clients that name it stop working")
    STORAGE_CHANGED = _info("objects must migrate before the old version can go")
    SUBRESOURCE_CHANGED = _error(
        "`status` or `scale` is removed, or `scale` names other fields. A warning if `status` is added"
    )
    SELECTOR_REMOVED = _error("a field leaves `selectableFields`")
    NO_WEBHOOK = _error(
        "two versions newly differ, with no webhook, so that a field is lost or a type or a whole enum "
        "conflicts. A warning for other differences"
    )
    FIELD_REMOVED = _error("the field's values are pruned")
    FIELD_DECLARED = _warning("a free-form field gains a schema")
    PRUNING_ENABLED = _error(
        "unknown fields were kept, as in any `v1beta1` CRD by default, and no longer are"
    )
    TYPE_CHANGED = _error(
        "a type is no longer accepted. A warning if it only spells out what `properties` or `items` implied"
    )
    NULLABLE_REMOVED = _error("null is dropped or refused")
    REQUIRED_ADDED = _error("a field is newly required. A warning for a new field with a default")
    ENUM_TIGHTENED = _error("an enum is new or lost a value")
    BOUND_TIGHTENED = _error("a limit on a number, a length or a count, or `multipleOf`")
    PATTERN_TIGHTENED = _error("a string that matched may no longer match")
    FORMAT_TIGHTENED = _error("a format that the apiserver checks is new. A warning for `int32`")
    LOGIC_TIGHTENED = _error("`allOf`, `anyOf`, `oneOf` or `not` may refuse more")
    CEL_TIGHTENED = _error("a CEL rule does not follow from the old ones")
    DEFAULT_CHANGED = _error("an existing field's default is added, changed or removed")
    LIST_TYPE_CHANGED = _error("another `x-kubernetes-list-type`, or other keys")
    MAP_TYPE_CHANGED = _error("another `x-kubernetes-map-type`")
    OBJECT_REJECTED = _error(
        "the new schema refuses the object at this path. A warning at a version that is neither served nor "
        "stored"
    )
    OBJECT_PRUNED = _error("the object loses this value, or a carried value loses its field")
    OBJECT_UNCONVERTIBLE = _error(
        "an object does not convert to a new or newly stored version, or to one that it converts to today. A "
        "warning otherwise"
    )
    OBJECT_MANAGED_FIELDS = _error("managedFields name a removed version, which breaks server-side apply")
    OBJECT_CARRIED = _warning("an object carries a value of a removed version")
    OBJECT_ALREADY_INVALID = _warning("the old schema refused the object too")
    OBJECTS_UNREAD = _error("the objects cannot be listed. A warning if no version is served")
    OBJECTS_NOT_CONVERTED = _warning("objects were not judged at every version, for want of `--app`")
    CEL_NOT_EVALUATED = _info("a CEL rule could not be evaluated, so it counts as met")

    # Views
    VALUE_CHANGES = _error("a field of a view would have another value")
    VALUE_DISAPPEARS = _error("a field of a view, or some of a list's items, would be gone")
    WRITE_CHANGES = _error(
        "a client that writes today's view back, unedited, would change the stored object, or fail"
    )
    ZERO_VALUES = _info(
        "some differences are only between an absent field and a zero value. Waiving this waives those"
    )
    VIEWS_NOT_COMPARED = _error(
        "the objects cannot all be read, or a converter does not return. A warning if the kind is down "
        "already"
    )

    # Migrating and retiring
    REWRITE_FAILED = _error(
        "the apiserver or an admission webhook refused the object, or its managedFields cannot move",
        waivable=False,
    )
    CONVERSION_FAILS = _error(
        "the apiserver cannot read an object at a version that stays served. A warning in `check` "
        "and `apply`",
        waivable=False,
    )
    MANIFEST_SERVES_AGAIN = _warning(
        "Argo CD, Flux or Helm installs the CRD, and would undo `detach --unserve` by applying it again"
    )
    WEBHOOK_NEEDED = _error(
        "`detach` would take the webhook from a version that is in use and has a schema of its own",
        waivable=False,
    )
    REWRITE_PRUNES = _error("there is no webhook, and the storage version has no place for this field")
    OWNERSHIP_DROPPED = _warning("nothing translates this path, so its manager no longer owns it")
    CARRIED_ONLY = _error(
        "a field's only copy is in a carry annotation, and its version is being unserved or removed. In "
        "`verify`, a warning that no `only` rule declares such a field: often a forgotten mapping"
    )
    CARRIED_FORM = _warning("carry holds that version's own form of a value, such as `90s` for `1m30s`")
    CARRIED_WAITING = _error(
        "a carried value waits for a field at the version that would store it, where no later release could "
        "restore it"
    )
    INCOMPLETE = _error("the object cannot be converted whole to the version that would store it")
    OWNER_REFERENCE = _warning(
        "objects name the version in ownerReferences, and would no longer be garbage collected"
    )
    OWNER_REFERENCE_UNKNOWN = _warning("some kinds could not be listed to look for references to the version")
    POLICY_REFERENCE = _error(
        "an admission policy, a binding or a webhook configuration matches the kind only at this version, or "
        "takes its parameters from it. A warning while it still applies"
    )
    POLICIES_UNKNOWN = _error("policies could not be listed. A warning if the version is only unserved")
    AUTOSCALER_REFERENCE = _warning("an autoscaler's target names the version")

    # doctor
    SERVICE_MISSING = _error("the CRD's webhook is a Service that does not exist")
    SERVICE_PORT_MISSING = _error("the Service lacks the port that the CRD names")
    NO_READY_ENDPOINT = _error(
        "no EndpointSlice is ready for that port. Endpoints count where there are no slices, and an "
        "ExternalName Service needs neither"
    )
    CA_BUNDLE_EMPTY = _error("no caBundle. Only info if the apiserver's own roots are seen to work")
    CA_BUNDLE_INVALID = _error("the caBundle holds no PEM certificate")
    CA_BUNDLE_EXPIRED = _error("all its certificates have expired")
    CA_BUNDLE_EXPIRING = _warning(
        "the last expires within 28 days. Not while crdbridge's rotator runs and is on time"
    )
    PROBE_FAILED = _error("a read at a served version fails or hangs, and no one object is to blame")
    NOT_PROBED = _info(
        "no read would call the webhook: the kind is empty, is not established or serves fewer than two "
        "versions"
    )
    UNLISTABLE_OBJECT = _error("the named object does not convert, which fails every list at that version")
    STRANDED_OBJECTS = _error("objects are stored at a version that the CRD no longer has")
    STALE_STORED_VERSIONS = _warning("`status.storedVersions` lists more than the storage version")
    STALE_MANAGED_FIELDS = _error(
        "managedFields name a removed version, so server-side apply fails. A warning while the version is "
        "only unserved"
    )
    MIGRATION_OWNS_FIELDS = _warning(
        "a migration by crdbridge 0.1.0 owns defaults that it filled in, so an apply of one conflicts"
    )
    PRESERVE_UNKNOWN_FIELDS = _warning(
        "the CRD was made through `v1beta1` and can have no webhook. It names what turning that off would "
        "prune"
    )
    VERSIONS_DIFFER = _error(
        "a served or stored version differs from the storage version, with no webhook. A warning if no field"
        " can be lost, or the CRD does not prune"
    )
    TWO_WRITERS = _error(
        "two of crdbridge, cert-manager, OpenShift's service CA and OLM keep the caBundle. A warning where "
        "managedFields show two managers of the caBundle or of `spec.versions`"
    )
    MANIFEST_WITHOUT_STANZA = _warning("with `--crds attach`, the installed manifest names no webhook")
    MANIFEST_HAS_CA_BUNDLE = _warning("the installed manifest has a `caBundle`, while someone else keeps it")
    CRD_DELETING = _error("the CRD is being deleted, with all its objects")
    NO_REPLICAS = _warning("the CRD's owner has no ready replica")
    HOOK_UNANSWERED = _warning("an admission hook is registered, and no ready replica answers it")
    VERSION_NOT_CONVERTED = _error(
        "a ready replica cannot convert a version in use, as when an attached CRD came before its converters"
    )
    REPLICA_STALLED = _error("a replica stays unready because it lacks a version, as in a rollback")
    RETIREMENT_UNFINISHED = _warning("`retire` has begun on a version that the CRD still has")
    HELD_BACK = _warning(
        "a replica holds a change back. Info during a rollout or for a detached CRD, and an error for "
        "`views` and `certificate`"
    )
    FORBIDDEN = _warning("you lack the verb and resource that it names")
    NOT_CHECKED = _warning("a CRD's time ran out. An error if a check failed in another way")

    # verify
    CONVERTER_CRASH = _error(
        "a converter raised something other than `ConversionError`, returned what JSON cannot hold, or "
        "changed metadata other than labels and annotations"
    )
    NOT_DETERMINISTIC = _error("the same object gave two results, at once or a second later")
    UNDECLARED_FIELD = _error("the output has a field that the version doesn't declare")
    WRONG_TYPE = _error("the output has a value of the wrong type")
    ROUND_TRIP_DIFFERS = _error(
        "the object comes back changed, cannot come back, or gets the label `carry.crdbridge/incomplete`. "
        "Where carry is off, what `only` or `fill` declares may be lost"
    )
    STORED_OBJECT_REFUSED = _error(
        "`ConversionError` on a valid object of the storage version. One such object makes the kind "
        "unlistable, so keep it out with a pattern or a CEL rule"
    )
    OBJECT_REFUSED = _warning("`ConversionError` at another version, which fails only that write")
    PARTIAL_OBJECT_REFUSED = _warning(
        "`ConversionError` on a part of an object, which fails a server-side apply"
    )
    INVALID_OUTPUT = _warning("the output breaks an enum, a bound, a pattern, a format or `required`")
    KEYLESS_CARRY = _warning(
        "something is carried in a list whose items have no key, so an unclear edit to it is refused"
    )
    DEFAULT_DIFFERS = _warning(
        "the two ends of a step default a field differently, or only one does. `fill` mends the latter"
    )
    CRD_PATH_WRONG = _error(
        "a path of `scale` names no field, or one that the value does not convert to. A warning for a "
        "printer column or a selectable field"
    )
    INVALID_OBJECT = _warning(
        "a real object breaks its own schema, or has a field that the apiserver would drop"
    )
    GOLDEN_DIFFERS = _error("one file of a golden does not convert to another")
    DIRECTIONS_DISAGREE = _warning(
        "without carry, a value changes on two round trips in a row, as with `self * 60` up and `self / 6` "
        "down. Rounding changes it only once"
    )
    EDIT_IGNORED = _warning(
        "a field is mapped, but in some objects an edit of it changes no field of the next version, as with "
        '`move(one_way=True, on_conflict="keep")`'
    )
    UNUSED_WAIVER = _warning("a waiver matches no finding")
    NOT_GENERATED = _info(
        "no valid object with this field turned up, or none on which a rule with `when` or a picked item "
        "acts, so it was not tested"
    )
