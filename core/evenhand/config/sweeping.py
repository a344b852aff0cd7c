"""Lays out the settings that `[sweep]` gives to attacks."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.component import C, Component
from evenhand.config.spec import Spec
from evenhand.contracts.attack import Attack
from evenhand.errors import ConfigError, suggest
from evenhand.host import Host, as_list
from evenhand.keys import digest


class Variant(NamedTuple):
    attack: Attack
    varied: dict[str, Any]
    """The swept values as reports show them, by names such as `bon.sigma`."""
    tables: dict[str, Any]
    """The same values as an experiment file would give them."""


def axes(spec: Spec) -> dict[str, dict[str, list[Any]]]:
    """For each attack's title, the values of each swept option. A nested one has a dotted name."""
    found: dict[str, dict[str, list[Any]]] = {attack.title: {} for attack in spec.attacks}
    for name, values in _flattened(spec.sweep.attacks):
        title = max((t for t in found if name.startswith(f"{t}.")), key=len, default=None)
        if title is None:
            advice = suggest(name.partition(".")[0], found)
            raise ConfigError(f"sweep: {name!r} is no option of an attack that is listed. {advice}")
        if not values:
            raise ConfigError(f"sweep: {name} has no values")
        found[title][name.removeprefix(f"{title}.")] = values
    return found


def variants(spec: Spec, folder: Path, host: Host) -> Iterator[Variant]:
    swept = axes(spec)
    for base in spec.attacks:
        options, seen = swept[base.title], set()
        for values in product(*options.values()):
            attack = base
            for option, value in zip(options, values, strict=True):
                attack = _with(attack, option.split("."), value, folder, host)
            names = {f"{base.title}.{option}": option.split(".") for option in options}
            varied = {name: _shown(_at(attack.record(), path)) for name, path in names.items()}
            tables = {name: _at(attack.table(), path) for name, path in names.items()}
            if (setting := digest(tables)) not in seen:
                seen.add(setting)
                yield Variant(attack, varied, tables)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", as_list(value)


def _with(component: C, path: list[str], value: Any, folder: Path, host: Host) -> C:
    option, *deeper = path
    if deeper:
        inner = getattr(component, option, None)
        if not isinstance(inner, Component):
            raise ConfigError(f"sweep: {option!r} of {component.name!r} has no options of its own")
        value = _with(inner, deeper, value, folder, host)
    given = {key: getattr(component, key) for key in component.model_fields_set}
    return host.build(type(component), given | {option: value}, folder, f"sweep.{component.name}")


def _at(table: Mapping[str, Any], path: list[str]) -> Any:
    value: Any = table
    for option in path:
        if option not in value:
            raise ConfigError(f"sweep: {option!r} is secret, and cannot name a row")
        value = value[option]
    return value


def _shown(value: Any) -> Any:
    """A file or a component goes by its name, and a list by its items."""
    if isinstance(value, Mapping):
        return value.get("label") or value.get("file") or value.get("use") or digest(value)[:8]
    return "+".join(str(_shown(item)) for item in value) if isinstance(value, list) else value
