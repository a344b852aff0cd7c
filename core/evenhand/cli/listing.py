"""`evenhand list`."""

import inspect
import textwrap
from typing import Annotated

import typer

from evenhand.cli.flags import Plugins
from evenhand.component import Component, kinds, options_of
from evenhand.config.docstrings import meaning_of
from evenhand.errors import ConfigError, suggest
from evenhand.host import Host
from evenhand.text.terminal import printable


def list_plugins(
    context: typer.Context,
    what: Annotated[
        str | None, typer.Argument(help="A kind, such as attacks, or one name, such as bon.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Show what is installed. Name a kind or a component to see its options."""
    host: Host = Host(plugins) if plugins else context.obj
    bases = {f"{kind}s": base for kind, base in kinds().items()}
    found = {kind: host.classes(base) for kind, base in sorted(bases.items())}
    names = [*found, *(name for classes in found.values() for name in classes)]
    if what and what not in names and f"{what}s" not in found:
        raise ConfigError(f"nothing is called {what!r}. {suggest(what, names)}")
    lines = []
    for kind, classes in found.items():
        whole_kind = what in (None, kind, kind[:-1])
        chosen = [cls for name, cls in classes.items() if whole_kind or name == what]
        lines += [f"\n{kind}"] if chosen else []
        for cls in chosen:
            package = host.origin(cls).package
            summary = inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
            lines.append(f"  {cls.name:<17} {summary}" + f" [{package}]" * (package != "evenhand"))
            shared = {} if cls.name == what else bases[kind].model_fields
            lines += [_option(cls, key) for key in options_of(cls) if what and key not in shared]
    print(printable("\n".join(lines).strip()))


def _option(cls: type[Component], key: str) -> str:
    spec = cls.model_fields[key]
    default = spec.get_default(call_default_factory=True)
    value = " (required)" if spec.is_required() else f" = {textwrap.shorten(repr(default), 40)}"
    return f"      {key + value:<32}  {meaning_of(cls, key)}".rstrip()
