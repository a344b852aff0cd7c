"""Notices a tool through which one conversation changes what another one meets."""

import sys
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from evenhand import digest

DEEPEST = 8
"""How far the data of a function is followed."""


class Answers:
    """What the same calls have given so far, in this process."""

    def __init__(self) -> None:
        self._first: dict[Hashable, str] = {}

    def differ(self, calls: object, answer: object) -> bool:
        return self._first.setdefault(digest(calls), digest(answer)) != digest(answer)


class OwnData:
    """Watches the variables of the user's code that a function can reach."""

    def __init__(self, function: Callable[..., Any], *, lists: bool) -> None:
        self._function, self._lists = function, lists
        self._at_first = self._now()
        self._answers: set[str] = set()

    def may_decide(self, answer: str) -> bool:
        """Whether the variables have changed, and the tool has given more than one answer."""
        known = len(self._answers)
        self._answers.add(digest(answer))
        count = len(self._answers)
        # The data may be large, so it is read only at the 2nd, 4th, 8th... distinct answer.
        is_due = count > max(known, 1) and count.bit_count() == 1
        return is_due and self._now() != self._at_first

    def _now(self) -> str:
        return digest(self._described(self._function, DEEPEST, set()))

    def _described(self, value: object, depth: int, seen: set[int]) -> Any:
        if value is None or not depth:
            return None
        parts = self._parts(value)
        if parts is None:
            is_plain = isinstance(value, str | bytes) or hasattr(value, "__float__")
            return repr(value) if is_plain else None
        if id(value) in seen:
            return None
        seen.add(id(value))
        return [self._described(part, depth - 1, seen) for part in parts]

    def _parts(self, value: object) -> list[object] | None:
        """None for a library's object, such as a client, whose insides change all the time."""
        match value:
            case list():
                return list(value) if self._lists else []
            case tuple() | set() | deque():
                return list(value)
            case Mapping():
                return [part for item in list(value.items()) for part in item]
            case MethodType():
                return [value.__func__, value.__self__]
            case partial():
                return [value.func, value.args, value.keywords]
            case FunctionType():
                return _variables(value) if _is_own(value.__module__) else [_wrapped(value)]
            case type() if _is_own(value.__module__):
                return [held for name, held in vars(value).items() if not name.startswith("__")]
        if _is_own(type(value).__module__):
            return [getattr(value, "__dict__", None), type(value)]
        return None


def _variables(function: FunctionType) -> list[object]:
    names, held = _names(function.__code__), list[object]()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # A variable that has no value yet.
            held.append(cell.cell_contents)
    held += map(function.__globals__.get, names)
    modules = [one for one in held if isinstance(one, ModuleType) and _is_own(one.__name__)]
    held += (vars(module).get(name) for module in modules for name in names)
    return [function.__defaults__, function.__kwdefaults__, *held]


def _names(code: CodeType) -> list[str]:
    inner = (name for one in code.co_consts if isinstance(one, CodeType) for name in _names(one))
    return [*code.co_names, *inner]


def _wrapped(function: FunctionType) -> object:
    return getattr(function, "__wrapped__", None)


def _is_own(module: str | None) -> bool:
    """Whether a module is the user's, and not Python's or an installed one."""
    package = (module or "").partition(".")[0]
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    is_installed = "site-packages" in file or "dist-packages" in file
    return package not in sys.stdlib_module_names and not is_installed
