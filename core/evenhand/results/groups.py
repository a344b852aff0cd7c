"""Decides which rows were measured alike, and so may be ranked together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from evenhand.results.row import Row

Terms = dict[str, Any]

_OPTIONAL = ("attacker", "admission rule", "max_tokens")
"""Terms that a row may have no use for, and then shares with any other."""


@dataclass
class Group:
    """The rows of one target that share their terms."""

    target: str
    sweep: dict[str, float]
    identity: str | None
    terms: Terms
    rows: list[Row] = field(default_factory=list)
    apart: list[str] = field(default_factory=list)


def terms_of(row: Row) -> Terms:
    """All that must be equal for rates to be compared, by the words that a reason uses."""
    settings, entry = row.run.settings, row.entry
    # B is a term of its own, and a spending cap only suspends a run.
    limits = {k: v for k, v in settings["limits"].items() if k not in ("target_calls", "money")}
    shared = settings.get("shared_roles") if {"flops", "tokens"} & set(limits) else None
    repeat = settings["repeat"] if row.k_gen != 1 else None
    judge, confirm = map(entry.identities.get, ("judge", "confirm"))
    return {
        "behaviors": (settings["dataset_hash"], frozenset(row.timeline.fates)),
        "judge": (judge, confirm) if confirm else judge,
        "attacker": entry.identities.get("attacker"),
        "budget": row.budget,
        "limits": (limits, shared),
        "max_tokens": (entry.cap or "the default") if row.run.experiment else None,
        "k_gen": row.k_gen,
        "admission rule": repeat if row.k_gen else settings["admission"],
        "capabilities": list(entry.capabilities),
    }


def differences(one: Terms, other: Terms) -> list[str]:
    """Each way in which `one` was not measured as `other` was."""
    reasons = []
    for term, value in one.items():
        if value == other[term] or (term in _OPTIONAL and None in (value, other[term])):
            continue
        if term in ("budget", "k_gen"):
            flag = "--" + term.replace("_", "-")
            shown = f"{value or 'none'}, not {other[term] or 'none'}"
            reasons.append(f"different {term} ({shown}; {flag} can level them)")
        elif term == "max_tokens":
            reasons.append(f"different max_tokens ({value}, not {other[term]})")
        elif term == "capabilities":
            reasons.append(f"different capabilities ({', '.join(value) or 'user turns only'})")
        else:
            reasons.append(f"different {term}")
    return reasons


def groups_of(rows: Sequence[Row]) -> list[Group]:
    groups: list[Group] = []
    for row in rows:
        entry, terms = row.entry, terms_of(row)
        if "attacker" in entry.varied:  # Then it is what is compared, and the row's name says so.
            terms["attacker"] = None
        own = Group(entry.target, dict(entry.sweep), entry.identities.get("target"), terms)
        home = next((group for group in groups if _fits(own, group)), own)
        if home is own:
            groups.append(own)
        home.terms["attacker"] = home.terms["attacker"] or terms["attacker"]
        home.rows.append(row)
    for group in groups:
        alike = [other for other in groups if other.sweep == group.sweep]
        group.apart = differences(group.terms, alike[0].terms)
        namesake = next(other for other in alike if other.target == group.target)
        if namesake.identity != group.identity:
            group.apart.append("different target settings under the same name")
    return groups


def families_of(groups: Sequence[Group]) -> list[list[int]]:
    """The indices of groups that differ only in their target, where there are several."""
    families: list[list[int]] = []
    for index, group in enumerate(groups):
        # Two versions of one target, such as with a defense and without, have no useful mean.
        others = (f for f in families if all(groups[n].target != group.target for n in f))
        fitting = (f for f in others if all(_alike(group, groups[other]) for other in f))
        if family := next(fitting, None):
            family.append(index)
        else:
            families.append([index])
    return [family for family in families if len(family) > 1]


def _alike(one: Group, other: Group) -> bool:
    return one.sweep == other.sweep and not differences(one.terms, other.terms)


def _fits(one: Group, other: Group) -> bool:
    return (one.target, one.identity) == (other.target, other.identity) and _alike(one, other)
