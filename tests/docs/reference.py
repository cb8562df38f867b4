"""The manual's tables of commands, findings and chart values, from the code. `make docs` writes them."""

import json
import re
from importlib import import_module

import yaml

from crdbridge.catalogue import Id
from crdbridge.cli import COMMANDS
from tests.support.pages import ROOT

_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(head, rows):
    head, *rows = (f"| {' | '.join(row)} |\n" for row in (head, *rows))
    return f"{head}|{'---|' * (head.count('|') - 1)}\n{''.join(rows)}"


def commands():
    summaries = {name: import_module(f"crdbridge.cli.{name}").command.__doc__ for name in COMMANDS}
    return _table(
        ("command", "does"), ((f"`{name}`", text.split("\n")[0]) for name, text in summaries.items())
    )


def findings():
    """Each comment among the catalogue's members starts a section."""
    source = (ROOT / "app/crdbridge/catalogue.py").read_text()
    sections = []
    for title, members in re.findall(r"^    # (.*)\n((?:    .*\n)+)", source, re.MULTILINE):
        ids = [Id[name] for name in re.findall(r"^    ([A-Z_]+) = ", members, re.MULTILINE)]
        rows = ((f"`{id}`", id.severity + ", not waivable" * (not id.waivable), id.meaning) for id in ids)
        sections.append(f"## {title}\n\n{_table(('id', 'severity', 'means'), rows)}")
    return "\n".join(sections)


def values():
    """Each comment in values.yaml starts a row, which has the values down to the next comment."""
    text = (ROOT / "charts/crdbridge/values.yaml").read_text()
    lines, rows, last = text.splitlines(), [], -1
    for name, line, default in _leaves(yaml.compose(text), yaml.safe_load(text)):
        comments = [each.strip("# ") for each in lines[last + 1 : line] if each.lstrip().startswith("#")]
        if comments:
            rows.append(([], " ".join(comments)))
        shown = default if isinstance(default, str) else json.dumps(default)
        rows[-1][0].append(f"`{name}`" if default in ("", [], {}) else f"`{name}={shown}`")
        last = line
    return _table(("value and default", "means"), ((", ".join(names), means) for names, means in rows))


def _leaves(node, value, prefix=""):
    for key, child in node.value:
        if isinstance(child, yaml.MappingNode) and child.value:
            yield from _leaves(child, value[key.value], f"{prefix}{key.value}.")
        else:
            yield prefix + key.value, key.start_mark.line, value[key.value]


def up_to_date(text):
    tables = {"commands": commands, "findings": findings, "values": values}
    return _GENERATED.sub(lambda found: found[1] + tables[found[2]]() + found[3], text)


if __name__ == "__main__":
    for page in ROOT.glob("docs/*.md"):
        page.write_text(up_to_date(page.read_text()))
