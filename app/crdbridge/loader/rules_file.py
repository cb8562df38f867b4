"""The rules file: `between` and its rules as YAML. Reading one never runs code."""

from pathlib import Path

from crdbridge.documents.reading import Document, read_crd
from crdbridge.loader.resource import Resource, pipeline_of
from crdbridge.loader.rules_definitions import Namespace, is_definitions
from crdbridge.loader.rules_lists import RuleLists, origin_at
from crdbridge.loader.rules_models import File, Step, validated
from crdbridge_converters.errors import InputError, RegistryError
from crdbridge_converters.registry import Registry
from crdbridge_converters.values import dig


def rules_among(documents: list[Document]) -> list[Document]:
    """Those that describe a resource and, if there are any, those with definitions for them."""
    if not any(map(_is_resource, documents)):
        return []
    return [document for document in documents if _is_resource(document) or is_definitions(document)]


def _is_resource(document: Document) -> bool:
    """Chart values and CI pipelines may have one of the two keys, but not in this shape."""
    value = document.value
    return "kind" not in value and (
        isinstance(value.get("crd"), str) or bool(dig(value, "steps", 0, "between"))
    )


def resources_in(documents: list[Document]) -> list[tuple[Resource, Document]]:
    """The checked resources that the documents of one rules file describe."""
    namespace = Namespace(documents)
    lists = RuleLists(namespace.defined)
    return [
        (_resource(document, lists, namespace.included), document)
        for document in documents
        if not is_definitions(document)
    ]


def _resource(document: Document, lists: RuleLists, included: list[str]) -> Resource:
    file = validated(File, document, ())
    try:
        registry = Registry(read_crd(Path(document.source).parent / file.crd), file.carry)
    except (InputError, ValueError) as error:
        raise InputError(f"{error} ({origin_at(document, ('crd',))})") from None
    for index in range(len(file.steps or ())):
        place = ("steps", index)
        low, high = validated(Step, document, place).between
        rules = tuple(lists.at(document, (*place, "rules")))
        registry.add_rules(low, high, rules, origin_at(document, (*place, "between")))
    resource = Resource(registry, included)
    try:
        pipeline_of(resource)
    except RegistryError as error:
        error.origin = error.origin or origin_at(document, ("steps",))
        raise
    return resource
