"""Notices that a plugin's code was edited."""

import ast
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from evenhand import keys
from evenhand.inputs.own_code import own_code

_NO_PLUGINS = ("evenhand", "pydantic", "builtins", "abc", "typing")
_BUILT_IN = ("evenhand", "evenhand_judges", "evenhand_plugins", "evenhand_targets")


def source_of(component: Any, parts: Iterable[object] = ()) -> str | None:
    """The editions of an attack or judge and its parts, or else a hash of its files."""
    editions = [vars(type(part)).get("edition") for part in list(parts) or [component]]
    if None not in editions:
        return " ".join(f"edition {edition}" for edition in editions)
    files = [file.read_bytes() for file in component.sources()]
    return keys.source_key(component.kind, files) if files else None


def version_of(component: Any, parts: Iterable[object] = ()) -> str | None:
    """Its source, and after a "+" a hash that leaves out the other plugins in its files.

    The first is all that older runs hold.
    """
    parts = list(parts) or [component]
    source = source_of(component, parts)
    built_in = all(package_of(type(part).__module__) in _BUILT_IN for part in parts)
    if not source or source.startswith("edition") or built_in:
        return source
    files, classes = component.sources(), {type(part).__name__ for part in parts}
    try:
        code = own_code([file.read_bytes() for file in files if file.suffix == ".py"], classes)
    except SyntaxError:  # `sources()` may name a file that is only read as text.
        return source
    data = (file.read_bytes() for file in files if file.suffix != ".py")
    return f"{source}+{keys.digest(code, keys.source_key(component.kind, data))}"


def code_of(parts: Iterable[object]) -> str:
    """A hash of the plugins among a target's back end and layers. Empty if all are built in."""
    classes = [type(part) for part in parts if package_of(type(part).__module__) not in _BUILT_IN]
    editions = [vars(cls).get("edition") for cls in classes]
    unnumbered = (cls for cls, edition in zip(classes, editions, strict=True) if edition is None)
    bases = (base for cls in unnumbered for base in cls.__mro__)
    files = files_behind(base for base in bases if package_of(base.__module__) not in _BUILT_IN)
    code = (file.read_bytes() for file in files if file.suffix == ".py")
    return keys.digest(editions, keys.source_key("target", code)) if classes else ""


def same_source(one: str, other: str) -> bool:
    """A hash that was stored before the class declared any edition counts as edition 1."""
    editions = [source for source in (one, other) if source.startswith("edition")]
    return bool({*one.split("+")} & {*other.split("+")}) or editions == ["edition 1"]


def files_behind(classes: Iterable[type]) -> list[Path]:
    """Their modules, the local modules that those import, and the files with the same stems."""
    own = (kind for kind in classes if package_of(kind.__module__) not in _NO_PLUGINS)
    found, waiting = set(), list(filter(None, map(inspect.getmodule, own)))
    while waiting:
        found.add(module := waiting.pop())
        waiting += (other for other in set(_imports(module)) - found if _is_local(other, module))
    # A class typed into a notebook has no file.
    files = filter(None, map(_file, found))
    beside = {path for file in files for path in file.parent.glob(f"{escape(file.stem)}.*")}
    # Sorted by name, so that where a plugin is installed changes nothing.
    return sorted(filter(Path.is_file, beside), key=lambda path: (path.name, path))


def package_of(module: str) -> str:
    return module.partition(".")[0]


def is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & {*file.parts})


def _imports(module: ModuleType) -> Iterator[ModuleType]:
    code = (value for value in vars(module).values() if callable(value) or inspect.ismodule(value))
    yield from filter(None, map(inspect.getmodule, code))
    # An imported constant does not know its module, so the import statements are read too.
    with suppress(OSError, TypeError, SyntaxError, ImportError):
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            if isinstance(node, ast.ImportFrom):
                name = resolve_name("." * node.level + (node.module or ""), module.__package__)
                yield from filter(None, [sys.modules.get(name)])


def _is_local(other: ModuleType, module: ModuleType) -> bool:
    if package_of(other.__name__) == package_of(module.__name__):
        return True
    theirs, ours = _file(other), _file(module)
    return bool(theirs and ours and theirs.parent == ours.parent and not is_installed(ours))


def _file(module: ModuleType) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file) if file else None
