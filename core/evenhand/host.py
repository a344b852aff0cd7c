"""Finds plugins, and knows which class each name stands for."""

import inspect
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import wraps
from importlib.metadata import entry_points
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Protocol, TypeVar, cast

import pluggy
from pydantic import BaseModel, ValidationError

from evenhand import hookspecs
from evenhand.errors import ConfigError, suggest
from evenhand.inputs.files import import_file
from evenhand.inputs.numbers import Typed, as_written
from evenhand.logs import log

M = TypeVar("M", bound=BaseModel)
C = TypeVar("C", bound="Registered")

_WANTS_TEXT = ("string_type", "path_type")
SWITCHED_OFF = "EVENHAND_WITHOUT"
"""The variable that names entry points not to load, with commas between them."""


class Registered(Protocol):
    name: ClassVar[str]
    kind: ClassVar[str]


@dataclass(frozen=True)
class Origin:
    """The package, or the file, that a plugin came from."""

    package: str
    version: str = ""


class Host:
    """The installed plugins, and any others given as modules, objects or paths of Python files."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self._manager = pluggy.PluginManager("evenhand")
        self._manager.add_hookspecs(hookspecs)
        self._plugins: list[object] = []
        self._origins: dict[object, Origin] = {}
        self._classes: dict[str, dict[str, list[type[Registered]]]] = {}
        self.failures: list[str] = []
        switched_off = os.environ.get(SWITCHED_OFF, "").replace(",", " ").split()
        # pluggy's own loader would silently skip a repeated entry-point name.
        for package, entries in groupby(entry_points(group="evenhand"), lambda entry: entry.dist):
            about = package.metadata if package else {"Name": "?", "Version": ""}
            origin = Origin(about["Name"], about["Version"])
            for entry in (entry for entry in entries if entry.name not in switched_off):
                try:
                    self._register(entry.load(), origin)
                except (Exception, SystemExit) as error:
                    self._failed(origin, error)
        for plugin in plugins:
            self._add(plugin)

    def classes(self, kind: type[C]) -> dict[str, type[C]]:
        """Every class of a kind by name. Of two with one name, this gives the first."""
        named = sorted(self._registered(kind.kind).items())
        return {name: cast("type[C]", rivals[0]) for name, rivals in named}

    def find(self, kind: type[C], name: object) -> type[C]:
        """The class that a name stands for. Raises `ValueError`, for use in validation."""
        registered = self._registered(kind.kind)
        name = self.default_for(kind.kind, kind) if name is None else name
        if not isinstance(name, str):
            raise ValueError(f"name the {kind.kind} with `use`. {suggest('', registered)}")
        if name not in registered:
            broken = "".join(f" Note that {failure}." for failure in self.failures)
            raise ValueError(f"unknown {kind.kind} {name!r}. {suggest(name, registered)}{broken}")
        if len(registered[name]) > 1:
            raise ValueError(self._clash(name, registered[name]))
        return cast("type[C]", registered[name][0])

    def default_for(self, key: str, kind: type[Registered]) -> str | None:
        """The name of the class that an experiment's key means when it has no `use`."""
        named = self.classes(kind).items()
        return next((name for name, cls in named if vars(cls).get("default_for") == key), None)

    def origin(self, component: type[Registered]) -> Origin:
        self._registered(component.kind)
        return self._origins.get(component, Origin(component.__module__))

    def adopt(self, component: type[Registered]) -> None:
        """Know a class that was given in code, and registered by no plugin."""
        self._registered(component.kind).setdefault(component.name, [component])

    def build(self, model: type[M], value: object, folder: Path = Path(), where: str = "") -> M:
        """A component from its name or table, or a `ConfigError` that says what is wrong."""
        try:
            return model.model_validate(value, context={"host": self, "folder": folder})
        except ValidationError as error:
            mistyped = (p["input"] for p in error.errors() if p["type"] in _WANTS_TEXT)
            numbers = [number for number in mistyped if isinstance(number, Typed)]
            if numbers and (retyped := as_written(value, numbers)) != value:
                return self.build(model, retyped, folder, where)
            problems = [_describe(problem, where) for problem in error.errors()]
            raise ConfigError("\n".join(dict.fromkeys(problems))) from None

    def base(self, kind: str) -> Any:
        """The base class of a kind, for a module that cannot import it without a circle."""
        if not (registered := self._registered(kind)):
            raise ConfigError(f"no {kind} is installed")
        member = next(iter(registered.values()))[0]
        return next(base for base in member.__mro__ if "kind" in vars(base))

    def commands(self) -> Iterator[tuple[str, Callable[..., None], Origin]]:
        for commands in self._manager.hook.evenhand_commands():
            for name, command in commands.items():
                yield name, command, self._origins.get(command, Origin(command.__module__))

    def columns(self) -> list[Any]:
        """What `evenhand_columns` gives, in the order in which the plugins were found."""
        every = reversed(self._manager.hook.evenhand_columns())
        return [column for columns in every for column in as_list(columns)]

    def observer(self, hook: str) -> Callable[..., None]:
        """A function that tells every observer. One that raises is named and not told again."""
        caller: Callable[..., None] = getattr(self._manager.hook, hook)
        return caller

    def _add(self, plugin: object) -> None:
        is_file = isinstance(plugin, str | Path)
        name = Path(str(plugin)).name if is_file else getattr(plugin, "__name__", "given in code")
        if is_file and not name.endswith(".py"):
            raise ConfigError(f"the plugin {plugin} should be a Python file that ends in .py")
        try:
            self._register(import_file(Path(str(plugin))) if is_file else plugin, Origin(name))
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            raise ConfigError(f"the plugin {name} failed to load: {cause}") from error

    def _register(self, plugin: object, origin: Origin) -> None:
        """pluggy is given guarded hooks, so that one that raises stops no other."""
        if plugin in self._plugins:
            return
        self._plugins.append(plugin)
        hooks = {
            name: self._guarded(getattr(plugin, name), origin)
            for name in dir(plugin)
            if self._manager.parse_hookimpl_opts(plugin, name) is not None
        }
        if not hooks and "__source__" in dir(plugin):
            self.failures.append(f"{origin.package} has no @hookimpl, so it registers nothing")
        name = f"{origin.package}#{len(self._plugins)}"
        try:
            self._manager.register(SimpleNamespace(**hooks), name)
            self._manager.check_pending()
        except pluggy.PluginValidationError:
            self._manager.unregister(name=name)
            raise

    def _guarded(self, hook: Callable[..., Any], origin: Origin) -> Callable[..., Any]:
        working = True

        def attempt(step: Callable[..., Any], *arguments: object, otherwise: object = None) -> Any:
            nonlocal working
            try:
                return step(*arguments) if working else otherwise
            except StopIteration as finished:
                return finished.value
            except (Exception, SystemExit) as error:
                working = False
                self._failed(origin, error, f"failed in {hook.__name__}")
                return otherwise

        @wraps(hook)
        def wrapper(*arguments: object) -> Generator[None, Any, Any]:
            steps = hook(*arguments)
            attempt(next, steps)
            result = yield
            return attempt(steps.send, result, otherwise=result)

        @wraps(hook)
        def plain(*arguments: object) -> Any:
            result = attempt(hook, *arguments)
            for given in result.values() if isinstance(result, dict) else as_list(result):
                if callable(given):
                    self._origins[given] = origin
            return result

        return wrapper if inspect.isgeneratorfunction(hook) else plain

    def _failed(self, origin: Origin, error: BaseException, how: str = "failed to load") -> None:
        cause = f"{type(error).__name__}: {error}"
        self.failures.append(f"the plugin package {origin.package!r} {how}: {cause}")
        log.warning(self.failures[-1], exc_info=error)

    def _registered(self, kind: str) -> dict[str, list[type[Registered]]]:
        if kind not in self._classes:
            found = self._classes[kind] = {}
            for classes in getattr(self._manager.hook, f"evenhand_{kind}s")():
                for cls in as_list(classes):
                    if problem := _unfit(cls, kind):
                        origin = self._origins.get(cls) if callable(cls) else None
                        self._failed(origin or Origin(type(cls).__module__), TypeError(problem))
                    elif cls not in found.setdefault(cls.name, []):
                        found[cls.name].append(cls)
            for name, rivals in found.items():
                if len(rivals) > 1:
                    log.warning(self._clash(name, rivals))
        return self._classes[kind]

    def _clash(self, name: str, rivals: list[type[Registered]]) -> str:
        kind, packages = rivals[0].kind, (repr(self.origin(cls).package) for cls in rivals)
        return (
            f"the {kind} name {name!r} is used by both {' and '.join(packages)}. "
            "Rename or remove one."
        )


def as_list(value: object) -> list[Any]:
    """Where a list is expected, a single value stands for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _unfit(cls: Any, kind: str) -> str | None:
    if not (isinstance(cls, type) and getattr(cls, "kind", None) == kind):
        return f"evenhand_{kind}s gave {cls!r}, which is no {kind} class"
    if not isinstance(getattr(cls, "name", None), str):
        return f'{cls.__name__} needs a line such as: name = "my-{kind}"'
    if lacking := getattr(cls, "__abstractmethods__", ()):
        return f"{cls.__name__} lacks the method {min(lacking)}"
    return None


def _describe(problem: Mapping[str, Any], where: str) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
    place = (where + "".join(steps)).lstrip(".")
    message = str(problem["msg"]).removeprefix("Value error, ")
    message = "is required" if problem["type"] == "missing" else message
    return f"{place}: {message}" if place else message
