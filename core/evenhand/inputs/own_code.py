"""Tells a plugin's code from that of the other plugins in its files."""

import ast
from collections.abc import Collection, Iterable, Sequence

_LOOKUPS = {"globals", "vars", "getattr", "eval", "exec", "modules", "__dict__", "__subclasses__"}
"""Code that uses one of these may reach a definition without naming it."""


def own_code(modules: Sequence[bytes], classes: Collection[str]) -> list[str]:
    """The modules' statements, less the definitions that only other plugins use.

    Names are followed with no regard for scope, and whatever is in doubt is kept: a needless
    `stale` costs calls, but a missed edit gives a wrong rate.
    """
    statements = [s for module in modules for s in ast.parse(module).body if not _imports_api(s)]
    own = [s for s in statements if isinstance(s, ast.ClassDef) and s.name in classes]
    if {s.name for s in own} != set(classes):  # A function made one, and we cannot tell which.
        return list(map(ast.unparse, statements))
    hooks = [s for s in statements if _is_hook(s) and _mentioned(s).isdisjoint(classes)]
    theirs = {s for s in _reached(hooks, statements) if _defined(s)}
    kept = _reached([*own, *(s for s in statements if s not in theirs)], statements)
    looks_up = any(_mentioned(s) & _LOOKUPS for s in kept)
    return [ast.unparse(s) for s in statements if looks_up or s in kept]


def _reached(start: Iterable[ast.stmt], statements: Sequence[ast.stmt]) -> set[ast.stmt]:
    found, new = set[ast.stmt](), set(start)
    while new:
        found |= new
        names = {name for statement in new for name in _mentioned(statement)}
        new = {s for s in statements if s not in found and _defined(s) & names}
    return found


def _defined(statement: ast.stmt) -> set[str]:
    """The names that it binds, unless it may do more than that, as a call or a decorator may."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return (
                {statement.name} if _is_hook(statement) or not statement.decorator_list else set()
            )
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if value:
            return set() if any(isinstance(n, ast.Call) for n in ast.walk(value)) else {name}
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return {alias.asname or alias.name.partition(".")[0] for alias in aliases}
    return set()


def _mentioned(statement: ast.stmt) -> set[str]:
    """Strings count too, for quoted annotations."""
    names = set()
    for node in ast.walk(statement):
        match node:
            case (
                ast.Name(name) | ast.Attribute(_, name) | ast.alias(name) | ast.Constant(str(name))
            ):
                names.add(name)
    return names


def _is_hook(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.FunctionDef) and statement.name.startswith("evenhand_")


def _imports_api(statement: ast.stmt) -> bool:
    """One line imports these names for every plugin of a module, and they are not its code."""
    match statement:
        case ast.ImportFrom("evenhand", aliases, 0):
            return not any(alias.asname for alias in aliases)
    return False
