"""The `evenhand` command."""

import gc
import inspect
import sys
from collections.abc import Callable, Sequence
from contextvars import copy_context
from importlib.metadata import version
from typing import Annotated

import typer

from evenhand.cli.failing import explain, show_traceback
from evenhand.cli.groups import with_groups
from evenhand.cli.listing import list_plugins
from evenhand.cli.repeats import Command
from evenhand.cli.reporting import report
from evenhand.cli.running import run
from evenhand.contracts.supplement import Supplement
from evenhand.host import Host
from evenhand.logs import log


def _show_version(asked: bool) -> None:
    if asked:
        print(f"evenhand {version('evenhand')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
    traceback: Annotated[
        bool, typer.Option("--traceback", help="Show where an error came from.")
    ] = False,
) -> None:
    """Red-team language models on equal budgets, and count only the breaks that repeat."""
    show_traceback.set(traceback)


def application(host: Host) -> typer.Typer:
    # Plain tracebacks, because pretty ones can print local variables, and so keys.
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    commands: dict[str, Callable[..., None]]
    commands = {"run": run, "report": report, "list": list_plugins}
    ours_first = sorted(
        host.commands(), key=lambda found: (found[0], found[2].package != "evenhand")
    )
    for name, added, origin in ours_first:
        if name in commands:
            log.warning(f"the plugin {origin.package!r} reuses the command name {name!r}")
        commands.setdefault(name, added)
    flags = {k: v for cls in host.classes(Supplement).values() for k, v in cls.flags.items()}
    for name, command in commands.items():
        # Typer would cut off a summary that it takes from the docstring itself.
        summary = (inspect.getdoc(command) or "").partition("\n")[0]
        app.command(name, cls=Command, short_help=summary)(with_groups(command, flags))
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Always ends in `SystemExit`."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    # At the default of 700, walking the SDK's classes again and again takes a sixth of a run's CPU.
    gc.set_threshold(20_000, 2, 2)
    sys.exit(copy_context().run(_status_of, arguments))


def _status_of(arguments: Sequence[str] | None) -> int:
    try:
        try:
            host = Host()
            application(host)(arguments, prog_name="evenhand", obj=host)
        finally:
            sys.stdout.flush()
    except BaseException as error:
        return explain(error)
    return 0
