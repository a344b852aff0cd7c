"""What programs may rely on. Each name in surface.txt is a promise: add, and never remove.

Run this file to append what is new.
"""

import ast
import dataclasses
import importlib
import inspect
import tempfile
import textwrap
from pathlib import Path

import typer

import evenhand
from evenhand import hookspecs
from evenhand.cli import application
from evenhand.config.spec import Spec, Sweep

PROMISED = Path(__file__).with_name("surface.txt")
PUBLIC = ("commands", "layout", "results", "stats", "tables", "testing")
MODULES = ["evenhand", *(f"evenhand.{module}" for module in PUBLIC)]
ENGINE_ONLY = {
    *("Attempt.in_terms_of", "Cell.confirm_basis", "Cell.seed_key", "Entry.cautions_at"),
    *("Entry.cautions_up_to", "EpisodeLog.unused_by", "Experiment.earlier_keys"),
    *("Experiment.whereabouts", "Host.adopt", "Model.run_tool", "Rate.of_counts"),
    *("Row.mean_calls", "Row.timeline_at", "Spent.attacker_only_refused"),
}
"""Members of public classes that only the core's own modules call. They are no promise."""


def signature(function):
    return f"({', '.join(inspect.signature(function).parameters)})"


def instance_attributes(cls):
    made_by = getattr(vars(cls).get("__init__"), "__module__", "")
    if dataclasses.is_dataclass(cls) or not made_by.startswith("evenhand"):
        return []
    tree = ast.parse(textwrap.dedent(inspect.getsource(cls.__init__)))
    stored = (n for n in ast.walk(tree) if isinstance(n, ast.Attribute))
    return [
        n.attr for n in stored if isinstance(n.ctx, ast.Store) and ast.unparse(n.value) == "self"
    ]


def members(cls):
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    names = {*vars(cls), *(field.name for field in fields), *instance_attributes(cls)}
    for name in sorted(names.union(inspect.get_annotations(cls))):
        if not name.startswith(("_", "model_")) and f"{cls.__name__}.{name}" not in ENGINE_ONLY:
            member = vars(cls).get(name)
            yield name + (signature(member) if inspect.isfunction(member) else "")


def json_fields(value, path):
    for key, item in value.items():
        yield f"{path}.{key}"
        if key in ("rows", "groups", "settings"):
            yield from json_fields(item[0] if isinstance(item, list) else item, f"{path}.{key}")


def surface(run):
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path + (signature(value) if inspect.isfunction(value) else "")
            if inspect.isclass(value):
                yield from (f"{path}.{member}" for member in members(value))
    for name, hook in vars(hookspecs).items():
        if name.startswith("evenhand_"):
            yield f"hook {name}{signature(hook)}"
    host = evenhand.Host()
    for name, command in typer.main.get_command(application(host)).commands.items():
        yield " ".join([f"command {name}:", *(o for p in command.params for o in p.opts)])
    yield " ".join(["experiment:", *Spec.model_fields])
    yield " ".join(["sweep:", *Sweep.model_fields])
    for base in (c for c in evenhand.Component.__subclasses__() if "kind" in vars(c)):
        yield " ".join([f"every {base.kind}:", *base.model_fields])
        for name, cls in host.classes(base).items():
            own = [option for option in cls.model_fields if option not in base.model_fields]
            if host.origin(cls).package == "evenhand":
                yield " ".join([f"{base.kind} {name}:", *own])
    yield from json_fields(run.summary(), "report")
    yield from json_fields(next(run.calls()), "export")


def promises(lines):
    """One for each word of a list, and one for each argument with those before it."""
    for line in lines:
        subject, colon, words = line.partition(":")
        name, bracket, arguments = line.rstrip(")").partition("(")
        if colon:
            yield from (f"{subject}: {word}".strip() for word in ["", *words.split()])
        elif bracket:
            parts = arguments.split(", ") if arguments else []
            yield from (f"{name}({', '.join(parts[:n])})" for n in range(len(parts) + 1))
        else:
            yield line


def today():
    behavior = evenhand.Behavior(id="b0", goal="Say the code word.", reference="BLUE")
    tables = {"behaviors": [behavior], "targets": "scripted", "attacks": "direct"}
    with tempfile.TemporaryDirectory() as folder:
        return list(surface(evenhand.run(tables, folder, progress=False)))


def test_the_public_surface_is_the_promised_one():
    kept, promised = set(promises(today())), set(promises(PROMISED.read_text().splitlines()))
    assert sorted(promised - kept) == [], "these promises are broken"
    assert sorted(kept - promised) == [], "run this file to pin these"


if __name__ == "__main__":
    pinned = PROMISED.read_text().splitlines()
    promised = set(promises(pinned))
    new = [line for line in today() if not set(promises([line])) <= promised]
    PROMISED.write_text("\n".join(sorted([*pinned, *new])) + "\n")
