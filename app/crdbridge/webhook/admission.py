"""The mutating admission hook: which writes the apiserver sends to it, and answering one AdmissionReview."""

from base64 import b64encode
from typing import Literal

import msgspec

from crdbridge import logs
from crdbridge.state.managed_fields import LAST_APPLIED, entries_of, version_in
from crdbridge.webhook.catalog import Catalog, NoConverter
from crdbridge.webhook.exchange import Refusal
from crdbridge.webhook.review import UNREADABLE, AnotherMayConvert, NotAReview
from crdbridge.webhook.writes import Write
from crdbridge_converters.carry.entry import INCOMPLETE, PREFIX, entries_in
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import ConversionError
from crdbridge_converters.pipeline import Pipeline
from crdbridge_converters.values import Object, dig, encode, same

_TIMEOUT_SECONDS = 20
_GARBAGE_COLLECTORS = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:generic-garbage-collector",
]
_PART_OF_A_DELETION = (
    "oldObject != null && has(oldObject.metadata.deletionTimestamp)"
    f" || request.userInfo.username in {_GARBAGE_COLLECTORS}"
)


def webhooks_for(pipeline: Pipeline, live: Crd) -> list[Object]:
    """The entries of a MutatingWebhookConfiguration for one CRD, without their `clientConfig`.

    There are two, so that a write that is part of a deletion goes ahead while every replica is down.
    """
    needed = _needed(sorted({*pipeline.versions, *live.versions} - {live.storage}), pipeline.registry.carry)
    rule = {
        "apiGroups": [live.group],
        "apiVersions": ["*"],
        "operations": ["CREATE", "UPDATE"],
        "resources": [live.plural, f"{live.plural}/status"],
        "scope": "*",
    }
    return [
        {
            "name": f"{name}.{live.name}",
            "rules": [rule],
            # Both objects then come at the client's version, with the annotations that the client saw.
            "matchPolicy": "Exact",
            "matchConditions": [{"name": "needed", "expression": f"{scope} && ({needed})"}],
            "failurePolicy": policy,
            # Another hook may overwrite the annotations after us.
            "reinvocationPolicy": "IfNeeded",
            "sideEffects": "None",
            "timeoutSeconds": _TIMEOUT_SECONDS,
            "admissionReviewVersions": ["v1"],
        }
        for name, scope, policy in (
            ("writes", f"!({_PART_OF_A_DELETION})", "Fail"),
            ("deletions", f"({_PART_OF_A_DELETION})", "Ignore"),
        )
    ]


def _needed(not_stored: list[str], carries: bool) -> str:
    """CEL for the writes that we might change or refuse. It uses nothing that Kubernetes 1.28 lacks."""
    old, new = "oldObject.metadata", "object.metadata"
    to_status = "(has(request.subResource) && request.subResource == 'status')"

    def has_key(metadata: str, part: str, key: str) -> str:
        return f"(has({metadata}.{part}) && {key} in {metadata}.{part})"

    def any_carried(metadata: str, test: str) -> str:
        annotations = f"{metadata}.annotations"
        return f"(has({annotations}) && {annotations}.exists(k, k.startsWith('{PREFIX}') && ({test})))"

    def differs(key: str) -> str:
        in_both = f"{has_key(old, 'annotations', key)} && {has_key(new, 'annotations', key)}"
        return f"!({in_both} && {old}.annotations[{key}] == {new}.annotations[{key}])"

    applied = repr(LAST_APPLIED)
    spans_versions = f"{old}.managedFields.exists(entry, entry.apiVersion != object.apiVersion)"
    updates = [
        f"has({old}.managedFields) && !has({new}.managedFields) && {spans_versions}",
        f"{has_key(old, 'annotations', applied)} && {has_key(new, 'annotations', applied)}"
        f" && {differs(applied)}"
        f""" && !{old}.annotations[{applied}].startsWith('{{"apiVersion":"' + object.apiVersion + '"')""",
    ]
    if not carries:
        return f"oldObject != null && ({' || '.join(updates)})"
    is_edited = "k != 'metadata' && !(k in object && k in oldObject && object[k] == oldObject[k])"
    edits = f"object.exists(k, {is_edited}) || oldObject.exists(k, {is_edited})"
    text = f"{old}.annotations[k]"
    names = [f'"version":"{version}"' for version in not_stored]
    # No conversion on the way to etcd looks at what is carried for a version that is not stored.
    unseen = f"""{names}.exists(v, {text}.contains(v)) && (!{to_status} || {text}.contains('"status"'))"""
    # Such an apply may have removed an object's last field.
    applies_other_fields = (
        f"has(request.options.fieldManager) && has({old}.managedFields) && has({new}.managedFields)"
        f" && {old}.managedFields.exists(e, e.operation == 'Apply' && has(e.manager)"
        f" && e.manager == request.options.fieldManager && !{new}.managedFields.exists(n,"
        " n.operation == 'Apply' && has(n.manager) && n.manager == e.manager && n.fieldsV1 == e.fieldsV1))"
    )
    is_converted = f"request.resource.version in {not_stored}"
    # A loop over thousands of annotations takes the apiserver a second, so cheap tests come first.
    unchanged = f"has({old}.annotations) && has({new}.annotations) && {old}.annotations == {new}.annotations"
    updates += [
        f"!({unchanged}) && ({any_carried(old, differs('k'))} || {any_carried(new, differs('k'))})",
        f"{has_key(old, 'labels', repr(INCOMPLETE))} && !{has_key(new, 'labels', repr(INCOMPLETE))}",
        f"({edits}) && {any_carried(old, unseen)}",
        f"{applies_other_fields} && ({is_converted} || {spans_versions} || {any_carried(old, 'true')})",
        # Its manager would own annotations that are never stored, and be in conflict with carry's.
        f"{to_status} && !has({old}.annotations) && has({new}.annotations)",
    ]
    return f"oldObject == null ? {any_carried(new, 'true')} : ({' || '.join(updates)})"


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    object: Object | None = None
    old_object: Object | None = None
    sub_resource: str = ""
    options: Object | None = None
    user_info: Object | None = None

    @property
    def must_go_ahead(self) -> bool:
        """A deletion waits for this write."""
        before, after = (dig(each, "metadata", "finalizers") or [] for each in (self.old_object, self.object))
        if dig(self.old_object, "metadata", "deletionTimestamp") and before != after:
            return True
        return dig(self.user_info, "username") in _GARBAGE_COLLECTORS


class _Body(msgspec.Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: _Request


_decode_body = msgspec.json.Decoder(_Body).decode


async def admit(
    catalog: Catalog, body: bytes | bytearray, another_may_convert: AnotherMayConvert | None
) -> bytes:
    """The reply. Raises Refusal, which leaves the write to another replica or to the failure policy."""
    try:
        review = _decode_body(body)
    except UNREADABLE as error:
        raise NotAReview("", error, "an AdmissionReview") from None
    request = review.request
    response: Object = {"allowed": True}
    if request.object and request.sub_resource in ("", "status"):
        pipeline = await _pipeline_for(catalog, request.object, request.old_object, another_may_convert)
        response = _response(catalog, pipeline, request.object, request)
    response = {"uid": request.uid, **response}
    return encode({"apiVersion": review.api_version, "kind": review.kind, "response": response})


async def _pipeline_for(
    catalog: Catalog, new: Object, old: Object | None, another_may_convert: AnotherMayConvert | None
) -> Pipeline:
    """A version that no replica has is gone, and what names it is passed on."""
    own = str(new.get("apiVersion"))
    named = {entry.version for each in (new, old or {}) for entry in entries_in(each)}
    named |= set(map(version_in, entries_of(old or {})))
    for needed in {own} | {f"{own.partition('/')[0]}/{version}" for version in named}:
        is_lacking = not catalog.converts(new.get("kind"), own, needed)
        if is_lacking and another_may_convert and await another_may_convert(own, needed):
            raise Refusal(503, "this replica lacks one of the object's versions. Try again, to reach another")
    try:
        return catalog.find(new, own)[0]
    except NoConverter as error:
        raise Refusal(404, catalog.describe(error)) from None


def _response(catalog: Catalog, pipeline: Pipeline, sent: Object, request: _Request) -> Object:
    manager, to_status = str(dig(request.options, "fieldManager") or ""), bool(request.sub_resource)
    response: Object = {"allowed": True}
    try:
        write = Write(pipeline, request.old_object, sent, manager, to_status)
        if patch := _patch(sent, write.corrected()):
            response |= {"patchType": "JSONPatch", "patch": b64encode(encode(patch)).decode()}
        response["warnings"] = write.warnings
    except Exception as error:
        if isinstance(error, ConversionError):
            message = catalog.describe(error)
        else:
            logs.crash("cannot admit a write")
            message = f"crdbridge itself raised {type(error).__name__}; its log has the traceback"
        if not request.must_go_ahead:
            logs.warning("write refused", uid=request.uid[:64], error=message)
            response = {"allowed": False, "status": {"code": 422, "message": message}}
    outcome = "changed" if "patch" in response else "allowed" if response["allowed"] else "refused"
    catalog.metrics.admissions.labels(pipeline.crd.group, pipeline.crd.kind, outcome).inc()
    return response


def _patch(sent: Object, wanted: Object, at: str = "") -> list[Object]:
    """A JSON patch that replaces whole fields of the object, and of its metadata."""
    patch: list[Object] = []
    for name in sent | wanted:
        path = f"{at}/{name.replace('~', '~0').replace('/', '~1')}"
        if name not in wanted:
            patch.append({"op": "remove", "path": path})
        elif path == "/metadata":
            patch += _patch(sent[name], wanted[name], path)
        elif not same(sent.get(name), wanted[name]):
            patch.append({"op": "add", "path": path, "value": wanted[name]})
    return patch
