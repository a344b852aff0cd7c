"""The flags that choose a part of a stored run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from evenhand.cli.flags import key_and_value
from evenhand.errors import ConfigError
from evenhand.logs import log
from evenhand.results.run import Run

Names = list[str] | None


@dataclass(frozen=True)
class Filters:
    """A command with a parameter of this type gets these flags."""

    attack: Annotated[
        Names, Option(metavar="NAME", help="Only this attack. Filters can be repeated.")
    ] = None
    target: Annotated[Names, Option(metavar="NAME", help="Only this target.")] = None
    behavior: Annotated[Names, Option(metavar="ID", help="Only this behavior.")] = None
    seed: Annotated[list[int] | None, Option(metavar="N", help="Only this seed.")] = None
    where: Annotated[
        Names, Option(metavar="KEY=VALUE", help="Only this swept setting, such as t_gen=0.5.")
    ] = None

    def apply(self, runs: Sequence[Run]) -> list[Run]:
        """The part of each run that passes the filters. Each name must be in at least one run."""
        if not (wanted := self._wanted()):
            return list(runs)
        for name, values in wanted.items():
            for value in values:
                if not any(_has(run, name, value) for run in runs):
                    _only(runs[0], {name: [value]})  # Raises, and suggests a name.
        views = []
        for run in runs:
            own = {name: [v for v in wanted[name] if _has(run, name, v)] for name in wanted}
            if all(own.values()) and (view := _view(run, own)):
                views.append(view)
            elif len(runs) > 1:
                log.info(f"nothing in {run.folder} passes the filters")
        if not views:
            raise ConfigError("no row passes all of these filters")
        return views

    def _wanted(self) -> dict[str, list[Any]]:
        """The values of each filter that was given. A swept setting's name ends in `=`."""
        wanted = {name: values for name, values in vars(self).items() if values and name != "where"}
        for setting in self.where or ():
            key, value = key_and_value(setting, "--where")
            name = key if "." in key else key.lower()  # T_gen is t_gen, but a label has its case.
            wanted.setdefault(f"{name}=", []).append(value)
        return wanted


def _only(run: Run, wanted: dict[str, list[Any]]) -> Run:
    swept = {name[:-1]: values for name, values in wanted.items() if name.endswith("=")}
    return run.only(**{name: wanted[name] for name in wanted if name[-1] != "="}, sweep=swept)


def _view(run: Run, wanted: dict[str, list[Any]]) -> Run | None:
    with suppress(ConfigError):
        return _only(run, wanted)
    return None


def _has(run: Run, name: str, value: Any) -> bool:
    return _view(run, {name: [value]}) is not None
