"""From a file of CRDs to a starting project's files."""

import os
import re
from collections.abc import Container
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from crdbridge.documents.reading import Document, crd_in, crds_among, read_documents, read_text
from crdbridge.documents.writing import dump_value
from crdbridge.loader.rules_schema import SHIPPED
from crdbridge.scaffold.templates import TEST, converters_text, rules_text, values_text
from crdbridge_converters.crd import Crd
from crdbridge_converters.errors import CrdbridgeError, InputError


@dataclass(frozen=True)
class Project:
    name: str
    app: str
    """The file that has the steps."""
    files: dict[str, bytes]
    skipped: list[str]
    """The CRDs that have one version."""


def plan(file: str, *, rules_file: bool = False) -> Project:
    objects = [obj for document in read_documents(file) for obj in document.objects()]
    found = _distinct_crds(objects, file)
    chosen = [(obj, crd) for obj, crd in found if len(crd.versions) > 1]
    single = [f"{crd.name} has only one version, {crd.storage}" for _, crd in found if len(crd.versions) == 1]
    if not chosen:
        raise InputError(
            f"{'; '.join(single)}: there is nothing to convert. Add the new version to spec.versions first"
        )
    files: dict[str, bytes] = {}
    crds: dict[str, Crd] = {}
    for obj, crd in chosen:
        name = "crd.yaml" if len(chosen) == 1 else _free_file_name(crd, taken=crds)
        crds[name] = crd
        files[name] = _copy(obj, alone=len(objects) == 1)
    if rules_file:
        app, texts = (
            "rules.yaml",
            {"rules.yaml": rules_text(crds), SHIPPED.name: SHIPPED.read_text(encoding="utf-8")},
        )
    else:
        app, texts = "converters.py", {"converters.py": converters_text(crds)}
    texts[f"test_{Path(app).stem}.py"] = TEST.format(app=app)
    texts["values.yaml"] = values_text([app, *crds])
    files |= {name: text.encode() for name, text in texts.items()}
    return Project(_plain_name(chosen[0][1]), app, files, single)


def _distinct_crds(objects: list[Document], file: str) -> list[tuple[Document, Crd]]:
    found: dict[str, tuple[Document, Crd]] = {}
    for obj in crds_among(objects, [file]):
        crd = crd_in(obj)
        if crd.name in found:
            first, _ = found[crd.name]
            raise InputError(f"{obj.where()}: {crd.name} is also at {first.where()}: keep one")
        found[crd.name] = (obj, crd)
    return list(found.values())


def _free_file_name(crd: Crd, taken: Container[str]) -> str:
    stem = _plain_name(crd)
    while f"{stem}.crd.yaml" in taken:
        stem += "_"
    return f"{stem}.crd.yaml"


def _plain_name(crd: Crd) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", str(crd.plural or crd.kind).lower()))[:63] or "resources"


def _copy(obj: Document, *, alone: bool) -> bytes:
    if alone and not obj.prefix:
        return obj.text.plain().content.encode()
    return dump_value(obj.value).encode()


def write(project: Project, folder: Path) -> list[Path]:
    """All the files or none. A CRD that is already there, as with `--out .`, is left as it is."""
    files = {folder / name: content for name, content in project.files.items()}
    try:
        crd = folder / "crd.yaml"
        if crd.is_file() and read_text(crd).plain().content.encode() == files.get(crd):
            del files[crd]
        if taken := [str(path) for path in files if os.path.lexists(path)]:
            raise InputError(f"will not overwrite {', '.join(taken)}: choose another folder with --out")
        if os.path.lexists(folder) and not folder.is_dir():
            raise InputError(f"{folder} is not a folder: choose another with --out")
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
