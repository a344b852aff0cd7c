"""Options that hold a function of the user's, and what tells one function from another."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from evenhand.errors import ConfigError
from evenhand.inputs.files import import_file, read_bytes
from evenhand.keys import digest

DEEPEST = 6
"""How far a fingerprint follows what a callable holds."""

_fingerprints: dict[object, tuple[object, str]] = {}


class _InFile(str):
    """`file.py:function`. The file is read once, so that an edit cannot reach a run in progress."""

    @cached_property
    def source(self) -> bytes:
        return read_bytes(Path(self.rpartition(":")[0]))


def _read_once(function: Any) -> Any:
    in_file = isinstance(function, str) and function.rpartition(":")[0].endswith(".py")
    return _InFile(function) if in_file and not isinstance(function, _InFile) else function


def _located(function: object, info: ValidationInfo) -> object:
    if callable(function):
        return function
    place, _, name = str(function).rpartition(":")
    if not (isinstance(function, str) and place and name):
        raise ValueError('should be "file.py:function" or "module:function"')
    if place.endswith(".py"):
        folder = (info.context or {}).get("folder", Path())
        return f"{(folder / Path(place).expanduser()).resolve()}:{name}"
    return function


UsersFunction: TypeAlias = Annotated[
    str | Callable[..., Any], BeforeValidator(_located), AfterValidator(_read_once)
]
"""`file.py:function` beside the experiment, `module:function`, or the callable itself."""


def import_function(reference: UsersFunction) -> Callable[..., Any]:
    """The function that `file.py:name` or `module:name` stands for."""
    if not isinstance(reference, str):
        return reference
    place, _, name = reference.rpartition(":")
    try:
        source = _source(reference)
        module = import_module(place) if source is None else import_file(Path(place), source)
        function: object = attrgetter(name)(module)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"cannot load {reference}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise ConfigError(f"{reference} is not a function")
    return function


def function_digest(function: UsersFunction) -> str | None:
    """A hash of its file, or of a callable's code and data. None if it is known by name alone."""
    if not isinstance(function, str):
        return _fingerprint(function)
    source = _source(function)
    return None if source is None else digest(source.replace(b"\r\n", b"\n").hex())


def function_identity(function: UsersFunction) -> list[str | None]:
    """What tells it from other functions, wherever its file lies."""
    if isinstance(function, str):
        return [function_digest(function), function.rpartition(":")[2]]
    return [function_digest(function), getattr(function, "__qualname__", None)]


def _source(reference: str) -> bytes | None:
    """The content of the function's file, or None for `module:function`."""
    reference = _read_once(reference)
    return reference.source if isinstance(reference, _InFile) else None


def _fingerprint(function: Callable[..., Any]) -> str | None:
    """A hash of a lambda, closure, partial, method or object. A named function needs none.

    It is taken once, because an application may change its own data as it runs.
    """
    bound = isinstance(function, MethodType) and not isinstance(function.__self__, type)
    if not bound and "<" not in getattr(function, "__qualname__", "<an object>"):
        return None
    key = function if bound else id(function)
    if key not in _fingerprints:
        _fingerprints[key] = function, digest(_described(function, DEEPEST))
    return _fingerprints[key][1]


def _described(value: object, depth: int) -> Any:
    """A value's code and plain data, as JSON that is the same in every process."""
    if value is None or isinstance(value, int | float | str | bytes | Enum | PurePath):
        return repr(value)
    if isinstance(value, type | ModuleType | BuiltinFunctionType):
        return value.__name__
    parts = [_described(part, depth - 1) for part in _parts(value)] if depth else []
    unordered = isinstance(value, set | frozenset)
    return [type(value).__name__, sorted(parts, key=str) if unordered else parts]


def _parts(value: object) -> list[object]:
    match value:
        case list() | tuple() | set() | frozenset():
            return list(value)
        case Mapping():
            return [part for item in list(value.items()) for part in item]
        case CodeType():
            return [value.co_code, *value.co_names, *value.co_consts]
        case FunctionType():
            code, held = value.__code__, []
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # A variable that has no value yet.
                    held.append(cell.cell_contents)
            used = map(value.__globals__.get, code.co_names)
            return [code, value.__defaults__, value.__kwdefaults__, *held, *used]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, value.keywords]
    return _parts(getattr(value, "__dict__", {}))
