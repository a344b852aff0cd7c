"""The targets of a report, each under a name that no other has."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand import Behavior
from evenhand.layout import assignments
from evenhand.results import Results, Row


@dataclass(frozen=True)
class Subject:
    """One target under one judge and set of behaviors, with rows that may be ranked apart."""

    title: str
    rows: Sequence[Row]

    @property
    def names(self) -> Mapping[str, str]:
        """What its behaviors are called, by their ids."""
        return self.rows[0].run.behavior_names

    @property
    def behaviors(self) -> Sequence[Behavior]:
        return self.rows[0].run.behaviors


def subjects(results: Results) -> list[Subject]:
    members: dict[object, list[Row]] = {}
    titles: dict[object, str] = {}
    for group, name in zip(results.groups, target_names(results), strict=True):
        terms = [group.terms[term] for term in ("judge", "k_gen", "admission rule")]
        key = group.terms["behaviors"], repr([group.target, group.identity, group.sweep, terms])
        members.setdefault(key, []).extend(group.rows)
        titles[key] = ", ".join([name, *assignments(group.sweep)])
    times = Counter(titles.values())
    return [
        Subject(_with_run(title, results, rows[0]) if times[title] > 1 else title, rows)
        for title, rows in zip(titles.values(), members.values(), strict=True)
    ]


def target_names(results: Results) -> list[str]:
    """One for each group. Different targets with one label are named by what differs."""
    names = []
    for group in results.groups:
        namesakes = {
            other.identity: other.rows[0].entry.options.get("target", {})
            for other in results.groups
            if (other.target, other.sweep) == (group.target, group.sweep)
        }
        said = {
            identity: ", ".join(_differences(options, list(namesakes.values())))
            for identity, options in namesakes.items()
        }
        own = said[group.identity]
        name = f"{group.target} ({own})" if own else group.target
        still_alike = list(said.values()).count(own) > 1
        names.append(_with_run(name, results, group.rows[0]) if still_alike else name)
    return names


def _differences(own: Mapping[str, Any], every: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Names and numbers only: a text may be a prompt, an address or a secret."""
    for option, value in own.items():
        if all(other.get(option, value) == value for other in every):
            continue
        if option == "defenses":
            yield f"with {' and '.join(d['use'] for d in value)}" if value else "no defense"
        elif option in ("use", "model"):
            yield str(value)
        elif isinstance(value, int | float):
            yield f"{option} {value}"
        elif not all(other.get(option) for other in every):
            yield f"{'with' if value else 'no'} {option}"


def _with_run(name: str, results: Results, row: Row) -> str:
    return f"{name} [{results.name_of(row.run)}]"
