"""`--help` as kubectl lays it out, in plain text: description, examples, flags in groups, and usage.

A command's docstring is its description, and each paragraph of it that starts with `Example: ` is an example.
A flag's `rich_help_panel` names its group.
"""

import shutil
import textwrap
from typing import Any, Literal, get_args, get_origin, get_type_hints

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

_EXAMPLE = "Example: "
_WIDEST = 110


class Command(TyperCommand):
    def get_usage(self, ctx: Any) -> str:
        arguments = [str(each.metavar) for each in self.params if isinstance(each, TyperArgument)]
        required = [self._spelling(each) for each in self._flags() if each.required]
        # What follows `--` is another program's, so our flags come before it.
        ours = [each for each in arguments if not each.startswith("[-- ")]
        words = [ctx.command_path, *ours, *required, "[options]", *arguments[len(ours) :]]
        return f"Usage:\n  {' '.join(words)}"

    def get_help(self, ctx: Any) -> str:
        description = []
        sections: dict[str, list[str]] = {"Examples": [], "Arguments": [], "Options": []}
        for text in (self.help or "").split("\n\n"):
            if text.startswith(_EXAMPLE):
                sections["Examples"].append(f"  {text.removeprefix(_EXAMPLE)}")
            else:
                description.append(_wrapped(text))
        for each in self.params:
            if isinstance(each, TyperArgument):
                sections["Arguments"].append(_entry(str(each.metavar), each.help or ""))
        for flag in self._flags():
            group = sections.setdefault(flag.rich_help_panel or "Options", [])
            group.append(_entry(self._spelling(flag), _explanation(flag)))
        return "\n\n".join([*description, *_titled(sections), self.get_usage(ctx)])

    def _flags(self) -> list[TyperOption]:
        return [each for each in self.params if isinstance(each, TyperOption) and not each.hidden]

    def _spelling(self, flag: TyperOption) -> str:
        """Such as `-o, --output text|json`."""
        names = ", ".join([*sorted(flag.opts, key=len), *flag.secondary_opts])
        if flag.is_flag:
            return names
        choices = _choices(get_type_hints(self.callback)[str(flag.name)])
        return f"{names} {flag.metavar or '|'.join(choices) or str(flag.name).upper()}"


class Commands(TyperGroup):
    def get_usage(self, ctx: Any) -> str:
        return f"Usage:\n  {ctx.command_path} COMMAND [options]\n  {ctx.command_path} --version"

    def get_help(self, ctx: Any) -> str:
        sections: dict[str, list[str]] = {}
        for name, command in self.commands.items():
            assert isinstance(command, Command)
            summary = (command.help or "").partition("\n")[0].partition(". ")[0].rstrip(".")
            sections.setdefault(str(command.rich_help_panel), []).append(_wrapped(summary, f"  {name:<13}"))
        more = f'Use "{ctx.command_path} COMMAND --help" for more about a command.'
        return "\n\n".join([str(self.help), *_titled(sections), self.get_usage(ctx), more])


def _choices(annotation: Any) -> list[str]:
    """From the annotation, since typer's releases each keep them elsewhere."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _explanation(flag: TyperOption) -> str:
    sentences = [flag.help or ""]
    if flag.secondary_opts:
        sentences.append(f"Default: {flag.opts[0] if flag.default else flag.secondary_opts[0]}.")
    elif flag.default is not None and not flag.is_flag:
        sentences.append(f"Default: {flag.default}.")
    if flag.envvar:
        sentences.append(f"Variable: {flag.envvar}.")
    return " ".join(sentences)


def _titled(sections: dict[str, list[str]]) -> list[str]:
    return ["\n".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]


def _entry(name: str, explanation: str) -> str:
    return f"  {name}\n{_wrapped(explanation, ' ' * 6)}"


def _wrapped(text: str, start: str = "") -> str:
    """`text` after `start`, with further lines indented as far."""
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    return textwrap.fill(
        text,
        width,
        initial_indent=start,
        subsequent_indent=" " * len(start),
        break_long_words=False,
        break_on_hyphens=False,
    )
