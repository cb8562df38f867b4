"""From a file of CRDs to a starting project's files."""

import keyword
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from crdbridge import rules
from crdbridge.documents.reading import Document, crd_in, crds_among, read_documents, read_text
from crdbridge.documents.writing import dump_value, one_line
from crdbridge.loader.rules_schema import SHIPPED
from crdbridge.scaffold.differences import Comparison
from crdbridge.scaffold.suggestions import (
    Suggestion,
    as_python,
    as_yaml,
    grouped,
    literal,
    python_import,
    step_lines,
    wrapped_remark,
)
from crdbridge_converters.crd import Crd, in_version_order
from crdbridge_converters.errors import CrdbridgeError, InputError
from crdbridge_converters.registry import Registry

_LONG_LINE = 88
_ADVICE = """\
Conversions between versions. Rules are written once and run both ways.

Each comment in a step is a difference between two schemas, for you to decide.
Uncomment the rules that are right, from the top: a rule uses the paths that
those above it leave. What is "likely" is a guess, so check each one.
"""

_LEARNED = """\
Conversions between versions, learned from a running webhook. Rules run both ways.

The webhook agreed with each rule on every object that was tried, apart from zero
values that Go adds or leaves out. What starts with TO DO is yours to write.
"""

_TEST = """\
import crdbridge.testing


def test_conversions_lose_nothing():
    crdbridge.testing.verify("{app}", strict=True)
"""

_SET_FILE = "#   --set-file 'files.{key}={file}'"
_VALUES = """\
# Values for the crdbridge chart. Hand it the project's files when you install it:
{flags}

# The version of your converters. Raise it with each change to them or to a CRD.
release: 0.1.0

# Fill in the crdbridge image that your cluster pulls. An empty tag means the chart's appVersion.
image:
  repository: ""
  tag: ""
"""


@dataclass(frozen=True)
class Project:
    name: str
    app: str
    """The file that has the steps."""
    files: dict[str, bytes]


@dataclass(frozen=True)
class Convertible:
    """The CRDs of a file that have several versions, by the names that their files get in a project."""

    files: dict[str, Crd]
    texts: dict[str, str]
    skipped: list[str]


Steps = Callable[[Crd], Iterable[tuple[str, str, list[str]]]]
"""Each step's two versions, and the lines of its rules in YAML."""


def convertible_crds(file: str) -> Convertible:
    objects = [obj for document in read_documents(file) for obj in document.objects()]
    found = _distinct_crds(objects, file)
    chosen = [(obj, crd) for obj, crd in found if len(crd.versions) > 1]
    single = [f"{crd.name} has only one version, {crd.storage}" for _, crd in found if len(crd.versions) == 1]
    if not chosen:
        raise InputError(
            f"{'; '.join(single)}: there is nothing to convert. Add the new version to spec.versions first"
        )
    texts: dict[str, str] = {}
    crds: dict[str, Crd] = {}
    for obj, crd in chosen:
        stem = _unused(_plain_name(crd), [each.partition(".")[0] for each in crds])
        name = "crd.yaml" if len(chosen) == 1 else f"{stem}.crd.yaml"
        crds[name] = crd
        is_whole_file = len(objects) == 1 and not obj.prefix
        texts[name] = obj.text.plain().content if is_whole_file else dump_value(obj.value)
    return Convertible(crds, texts, single)


def plan(source: Convertible, *, rules_file: bool = False, learned: Steps | None = None) -> Project:
    """Without `learned` steps, the rules are suggestions in comments."""
    crds, texts = source.files, dict(source.texts)
    app = "rules.yaml" if rules_file else "converters.py"
    if rules_file:
        texts |= {app: _rules_text(crds, learned), SHIPPED.name: SHIPPED.read_text(encoding="utf-8")}
    else:
        texts[app] = _converters_text(crds)
    texts[f"test_{Path(app).stem}.py"] = _TEST.format(app=app)
    flags = [_SET_FILE.format(key=name.replace(".", r"\."), file=name) for name in (app, *crds)]
    texts["values.yaml"] = _VALUES.format(flags="\n".join(flags))
    files = {name: text.encode() for name, text in texts.items()}
    return Project(_plain_name(next(iter(crds.values()))), app, files)


def _distinct_crds(objects: list[Document], file: str) -> list[tuple[Document, Crd]]:
    found: dict[str, tuple[Document, Crd]] = {}
    for obj in crds_among(objects, [file]):
        crd = crd_in(obj)
        if crd.name in found:
            first, _ = found[crd.name]
            raise InputError(f"{obj.where()}: {crd.name} is also at {first.where()}: keep one")
        found[crd.name] = (obj, crd)
    return list(found.values())


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _plain_name(crd: Crd) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", str(crd.plural or crd.kind).lower()))[:63] or "resources"


def new_files(project: Project, folder: Path) -> dict[Path, bytes]:
    """Raises InputError if one is taken. A CRD that is already there, as with `--out .`, is left out."""
    files = {folder / name: content for name, content in project.files.items()}
    crd = folder / "crd.yaml"
    if os.path.isfile(crd) and read_text(crd).plain().content.encode() == files.get(crd):
        del files[crd]
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        raise InputError(f"will not overwrite {', '.join(taken)}: choose another folder with --out")
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise InputError(f"{folder} is not a folder: choose another with --out")
    return files


def write(project: Project, folder: Path) -> list[Path]:
    """All the files or none."""
    files = new_files(project, folder)
    try:
        with ExitStack() as undo:
            for parent in (*reversed(folder.parents), folder):
                if not parent.exists():
                    parent.mkdir()
                    undo.callback(parent.rmdir)
            for path, content in files.items():
                with path.open("xb") as file:
                    undo.callback(path.unlink)
                    file.write(content)
            undo.pop_all()
    except OSError as error:
        raise CrdbridgeError(f"{error.filename or folder}: cannot be written: {error.strerror}") from None
    return list(files)


def _converters_text(crds: dict[str, Crd]) -> str:
    """`crds` is by file name."""
    lines: list[str] = []
    names: list[str] = []
    every: list[Suggestion] = []
    for file, crd in crds.items():
        name = _variable_for(crd, taken=names)
        names.append(name)
        lines += ["", *(line[1:] for line in _left_out(crd)), f"{name} = Resource.from_crd({literal(file)})"]
        for low, high, suggestions in _steps(crd):
            body = [f"{literal(version)}," for version in (low, high)]
            body += step_lines(suggestions, as_python, commented=True)
            lines += ["", f"{name}.between(", *(f"    {line}" for line in body), ")"]
            every += suggestions
    imports = ["from crdbridge import Resource"]
    if statement := python_import(every):
        imports.append(f"{statement}  # noqa: F401")
    waiver = ["# ruff: noqa: E501, RUF100"] if max(map(len, lines)) > _LONG_LINE else []
    return "\n".join([*waiver, f'"""{_ADVICE}"""\n', *imports, *lines, ""])


def _rules_text(crds: dict[str, Crd], learned: Steps | None) -> str:
    """`crds` is by file name."""
    documents: list[str] = []
    for file, crd in crds.items():
        lines = [f"# yaml-language-server: $schema=./{SHIPPED.name}"]
        if not documents:
            lines += ["", *(f"# {line}".rstrip() for line in (_LEARNED if learned else _ADVICE).splitlines())]
        lines += [f"crd: {file}", *_left_out(crd), "steps:"]
        suggested = ((*ends, step_lines(each, as_yaml, commented=True)) for *ends, each in _steps(crd))
        for *ends, body in learned(crd) if learned else suggested:
            lines += [f"  - between: {one_line(ends)}", "    rules:", *(f"      {line}" for line in body)]
        documents.append("\n".join([*lines, ""]))
    return "---\n".join(documents)


def _variable_for(crd: Crd, taken: list[str]) -> str:
    name = re.sub(r"[^a-z0-9]", "", str(crd.kind).lower())
    if not name.isidentifier() or len(name) == 1:
        name = "resource"
    return _unused(name, (*keyword.kwlist, *rules.__all__, "int", "str", *taken))


def _converted_versions(crd: Crd) -> list[str]:
    wanted = {*Registry(crd, carry=True).versions, *crd.stored_versions}
    return in_version_order(version for version in crd.versions if version in wanted)


def _left_out(crd: Crd) -> list[str]:
    unserved = [version for version in crd.versions if version not in _converted_versions(crd)]
    if not unserved:
        return []
    return wrapped_remark(
        f"Not served, so in no step: {', '.join(unserved)}. Add one for a version that a cluster still "
        "has in status.storedVersions or in managedFields."
    )


def _steps(crd: Crd) -> Iterator[tuple[str, str, list[Suggestion]]]:
    for low, high in pairwise(_converted_versions(crd)):
        found = Comparison(crd, low, high).differences(crd.versions[low].schema, crd.versions[high].schema)
        same = Suggestion("The same fields, types, enums and defaults.")
        yield low, high, grouped(found) or [same]
