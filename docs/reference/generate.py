"""Rewrite the reference's tables from the code. `make docs` runs this.

A page asks for a table with a comment such as `<!-- generated: options judge vote -->`, whose words
name a function below and its arguments. All up to the next `<!-- end -->` is replaced.
"""

import importlib
import inspect
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel

import evenhand
from evenhand.cli import application
from evenhand.component import Component, kinds, options_of
from evenhand.config import spec
from evenhand.config.docstrings import docstrings_of, meaning_of
from evenhand_plugins.agents import Server, Tool

Row = tuple[str, ...]

BLOCK = re.compile(r"(<!-- generated: ([^>]*) -->\n).*?(<!-- end -->)", re.S)
HOST = evenhand.Host()
KINDS = kinds()
TABLES: dict[str, type[BaseModel]] = {
    "experiment": spec.Spec,
    "sweep": spec.Sweep,
    "learning": spec.LearningPhase,
    "stop": spec.Stop,
    "tools": Tool,
    "mcp": Server,
}
PUBLIC = [
    importlib.import_module(f"evenhand{name}")
    for name in ("", ".charts", ".commands", ".layout", ".results", ".stats", ".tables", ".testing")
]
OPTION_HEADER = ("Option", "Default", "Meaning")
FLAG_HEADER = ("Flag", "Meaning")
SHARED_BY = 3
"""An option that so many components have alike is listed once, by `shared`."""


def keys(name: str) -> Iterator[str]:
    yield _table(("Key", "Default", "Meaning"), _rows(TABLES[name]))


def names(kind: str) -> Iterator[str]:
    rows = [(f"`{name}`", _summary(cls)) for name, cls in built_in(kind).items()]
    yield _table(("Name", "Meaning"), rows)


def options(kind: str, *chosen: str) -> Iterator[str]:
    """A section for each chosen component, or for all of the kind."""
    classes, common = built_in(kind), _common(kind)
    for name in chosen or classes:
        yield f"### `{name}`"
        yield _text(_summary(classes[name]))
        if own := [row for row in _rows(classes[name]) if row not in common]:
            yield _table(OPTION_HEADER, own)


def shared(kind: str) -> Iterator[str]:
    groups: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row, takers in _common(kind).items():
        groups[takers].append(row)
    for takers, rows in sorted(groups.items(), key=lambda group: -len(group[0])):
        everyone = len(takers) == len(built_in(kind))
        yield "For all of them:" if everyone else f"For {_quoted(takers)}:"
        yield _table(OPTION_HEADER, rows)


def commands(*chosen: str) -> Iterator[str]:
    """A section for each chosen command, or else the flags that go before any.

    A flag that several commands have alike is described under the first of them.
    """
    program: Any = typer.main.get_command(application(HOST))
    if not chosen:
        yield _table(FLAG_HEADER, _flags(program))
    first: dict[Row, str] = {}
    for name, command in program.commands.items():
        first |= {row: name for row in _flags(command) if row not in first}
    for name in chosen:
        command, own, elsewhere = program.commands[name], [], defaultdict(list)
        for row, flag in _flags(command).items():
            if first[row] == name or not flag.startswith("-"):
                own.append(row)
            else:
                elsewhere[first[row]].append(flag)
        yield f"### `evenhand {name}`"
        yield _text(_summary(command.callback))
        yield _table(FLAG_HEADER, own)
        for other, flags in elsewhere.items():
            yield f"As for [`{other}`](#evenhand-{other}): {_quoted(flags)}."


def columns() -> Iterator[str]:
    about = docstrings_of(evenhand.Behavior)
    parts = [part.name for part in fields(evenhand.Behavior)]
    rows = [(f"`{part}`", _described(about.get(part), f"Behavior.{part}")) for part in parts]
    yield _table(("Column", "Meaning"), rows)


def members(name: str, *chosen: str) -> Iterator[str]:
    """The chosen members of a class, or else all that are public and have a docstring."""
    cls = getattr(evenhand, name)
    about, rows = docstrings_of(cls), {}
    for key in {**inspect.get_annotations(cls), **vars(cls)}:
        member = vars(cls).get(key)
        member = getattr(cls, key) if isinstance(member, classmethod) else member
        if key.startswith(("_", "model_post_init")) or hasattr(member, "__final__"):
            continue
        if key in about:
            rows[key] = f"`{key}`", " ".join(about[key].split())
        elif (callable(member) or isinstance(member, property)) and member.__doc__:
            rows[key] = f"`{key}{_parameters(member)}`", _summary(member)
    yield _table((f"On `{name}`", "Meaning"), (rows[key] for key in chosen or rows))


def exports() -> Iterator[str]:
    """Every public name, by the module that it is imported from."""
    rows = [(f"`{module.__name__}`", _quoted(module.__all__)) for module in PUBLIC]
    yield _table(("Module", "Names"), rows)


def built_in(kind: str) -> dict[str, type[Component]]:
    found = HOST.classes(KINDS[kind])
    return {name: cls for name, cls in found.items() if HOST.origin(cls).package == "evenhand"}


def regenerated(page: str) -> str:
    every = (keys, names, options, shared, commands, columns, members, exports)
    writers: dict[str, Any] = {writer.__name__: writer for writer in every}

    def fill(block: re.Match[str]) -> str:
        writer, *arguments = block[2].split()
        return block[1] + "\n" + "\n\n".join(writers[writer](*arguments)) + "\n\n" + block[3]

    return BLOCK.sub(fill, page)


def _common(kind: str) -> dict[Row, tuple[str, ...]]:
    takers: dict[Row, tuple[str, ...]] = defaultdict(tuple)
    for name, cls in built_in(kind).items():
        for row in _rows(cls):
            takers[row] += (name,)
    return {row: those for row, those in takers.items() if len(those) >= SHARED_BY}


def _rows(cls: type[BaseModel]) -> Iterator[Row]:
    for key, field in ((key, cls.model_fields[key]) for key in options_of(cls)):
        meaning = _described(meaning_of(cls, key), f"{cls.__name__}.{key}")
        choices = _choices(field.annotation)
        if any(f"`{choice}`" not in meaning for choice in choices):
            meaning += f" Choices: {_quoted(choices)}."
        default = field.get_default(call_default_factory=True)
        yield f"`{key}`", "required" if field.is_required() else _value(default), meaning


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [str(choice) for choice in get_args(annotation)]
    inner = get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]
    return [choice for part in inner for choice in _choices(part)]


def _value(default: Any) -> str:
    if isinstance(default, Component):
        default = default.name
    if isinstance(default, BaseModel) or default in (None, "", [], (), {}):
        return ""
    return f"`{json.dumps(default, ensure_ascii=False)}`"


def _flags(command: Any) -> dict[Row, str]:
    """Each flag's row, with its longest spelling."""
    rows: dict[Row, str] = {}
    for flag in command.params:
        written, meaning = flag.get_help_record(typer.Context(command))
        _described(flag.help, f"{command.name} {written}")
        if flag.param_type_name == "argument":
            written = written.split()[0].upper()
        rows[f"`{written}`", " ".join(meaning.split())] = max(flag.opts, key=len)
    return rows


def _parameters(member: Any) -> str:
    if isinstance(member, property):
        return ""
    given = [one for one in inspect.signature(member).parameters.values() if one.name != "self"]
    bare = (str(one.replace(annotation=one.empty)) for one in given)
    return f"({', '.join(bare)})"


def _summary(thing: Any) -> str:
    return _described(inspect.cleandoc(thing.__doc__ or "").partition("\n")[0], repr(thing))


def _described(description: str | None, what: str) -> str:
    if not description:
        raise LookupError(f"{what} has no description. Give it a docstring, or a flag its help.")
    return description


def _table(header: Row, rows: Iterable[Row]) -> str:
    lines = (" | ".join(_text(cell).replace("|", r"\|") for cell in row) for row in rows)
    top = f"| {' | '.join(header)} |\n{'|---' * len(header)}|"
    return "\n".join([top, *(f"| {line} |" for line in lines)])


def _text(text: str) -> str:
    """Outside code, Markdown would take `<think>` for a tag."""
    return re.sub(r"`[^`]*`|<", lambda found: found[0] if found[0] != "<" else r"\<", text)


def _quoted(words: Sequence[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        path.write_text(regenerated(path.read_text("utf-8")), "utf-8")
