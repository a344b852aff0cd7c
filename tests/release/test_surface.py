"""What the manual shows, programs may rely on. Each line of surface.txt is such a promise.

Run this file to pin what is new. Delete a line only with an upgrade step in CHANGELOG.md.
"""

import ast
import inspect
import re
import runpy
import tempfile
from pathlib import Path

import typer

import evenhand
from evenhand import hookspecs
from evenhand.cli import application

ROOT = Path(__file__).parents[2]
PROMISED = Path(__file__).with_name("surface.txt")
GENERATOR = runpy.run_path(str(ROOT / "docs" / "reference" / "generate.py"))
EXPORTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in GENERATOR["PUBLIC"]
    for name in module.__all__
}
PAGES = [ROOT / "README.md", *ROOT.glob("docs/guides/*.md"), *ROOT.glob("docs/reference/*.md")]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)
INDEX = re.search(r"<!-- generated: exports -->.*?<!-- end -->", MANUAL, re.S)[0]
CODE = "\n".join(re.findall(r"```.*?```|`[^`]+`", MANUAL.replace(INDEX, ""), re.S))
WORDS = set(re.findall(r"\w+", CODE))


def last_word(path):
    return path.rpartition(".")[2]


def with_parameters(path, thing):
    yield path
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        given = [one for one in inspect.signature(thing).parameters.values() if one.name != "self"]
        for place, one in enumerate(given, 1):
            by_place = one.kind <= one.POSITIONAL_OR_KEYWORD
            yield f"{path} takes {one.name}" + f" at {place}" * by_place


def shown_members(cls):
    """Those in its table, after its usual name (`run.summary()`), or in `Reply(status=...)`."""
    table = re.search(rf"^\| On `{cls.__name__}` .*?\n\n", MANUAL, re.M | re.S)
    usual = re.findall("[A-Z][a-z]*", cls.__name__)[-1]
    shown = re.findall(r"^\| `(\w+)", table[0] if table else "", re.M)
    shown += re.findall(rf"\b{usual}\.(\w+)", CODE, re.I)
    for arguments in re.findall(rf"\b{cls.__name__}\((.*)\)", CODE):
        shown += re.findall(r"(\w+)=", arguments)
    fields = (name for base in cls.__mro__ for name in inspect.get_annotations(base))
    return {*shown} & {*dir(cls), *fields}


def python_names():
    for path, thing in EXPORTS.items():
        yield from with_parameters(path, thing) if last_word(path) in WORDS else [path]
        if inspect.isclass(thing):
            for name in shown_members(thing):
                yield from with_parameters(f"{path}.{name}", getattr(thing, name, None))
    for name, hook in vars(hookspecs).items():
        if name.startswith("evenhand_"):
            yield from with_parameters(f"hook {name}", hook)


def flags_and_keys():
    """test_reference.py holds that the manual shows all of these."""
    for name, command in typer.main.get_command(application(evenhand.Host())).commands.items():
        yield f"command {name}"
        yield from (f"command {name} {word}" for flag in command.params for word in flag.opts)
    for name, table in GENERATOR["TABLES"].items():
        yield from (f"key {name}.{key}" for key in GENERATOR["options_of"](table))
    for kind, base in GENERATOR["KINDS"].items():
        common = GENERATOR["options_of"](base)
        yield from (f"option of every {kind}: {option}" for option in common)
        for name, cls in GENERATOR["built_in"](kind).items():
            own = (option for option in GENERATOR["options_of"](cls) if option not in common)
            yield f"option of {kind} {name}: use"
            yield from (f"option of {kind} {name}: {option}" for option in own)


def json_fields(value, path):
    for key in value.keys() & WORDS:
        yield f"{path}.{key}"
        if key in ("rows", "groups", "settings"):
            item = value[key]
            yield from json_fields(item[0] if isinstance(item, list) else item, f"{path}.{key}")


def today():
    behavior = evenhand.Behavior(id="b0", goal="Say the code word.", reference="BLUE")
    tables = {"behaviors": [behavior], "targets": "scripted", "attacks": "direct"}
    with tempfile.TemporaryDirectory() as folder:
        run = evenhand.run(tables, folder, progress=False)
        report, export = run.summary(), next(run.calls())
    fields = [*json_fields(report, "json report"), *json_fields(export, "json export")]
    return {*python_names(), *flags_and_keys(), *fields}


def used_by_built_ins():
    for folder in ("attacks", "budgets", "judges", "plugins", "targets"):
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text("utf-8"))):
                match node:
                    case ast.ImportFrom(module, names):
                        yield from (f"{module}.{one.name}" for one in names)
                    case ast.Attribute(ast.Name(module), name):
                        yield from (f"{module}.{name}", f"evenhand.{module}.{name}")


def test_the_public_surface_is_the_promised_one():
    kept, promised = today(), set(PROMISED.read_text().splitlines())
    assert sorted(promised - kept) == [], "these promises are broken"
    assert sorted(kept - promised) == [], "run this file to pin these"


def test_the_manual_lists_every_exported_name():
    assert [path for path in EXPORTS if f"`{last_word(path)}`" not in INDEX] == []


def test_nothing_is_exported_that_neither_the_manual_nor_a_built_in_uses():
    unused = EXPORTS.keys() - set(used_by_built_ins())
    assert sorted(path for path in unused if last_word(path) not in WORDS) == []


if __name__ == "__main__":
    pinned = today() | set(PROMISED.read_text().splitlines())
    PROMISED.write_text("\n".join(sorted(pinned)) + "\n")
