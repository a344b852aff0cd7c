"""Decides which rows were measured alike, and so may be ranked together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from evenhand.keys import digest
from evenhand.layout import counted, label_of, plain, some
from evenhand.results.joining import models_of, setup_of
from evenhand.results.row import Row
from evenhand.results.run import Run

Terms = dict[str, Any]

_OPTIONAL = ("attacker", "admission rule", "max_tokens")
"""Terms that a row may have no use for, and then shares with any other."""


class Suite(NamedTuple):
    """A row's behaviors. A bundle that was filtered knows only the hash of its whole suite."""

    requests: frozenset[tuple[str, str]]
    """Each one's id, and the hash of its request."""
    hashes: frozenset[str]

    def matches(self, other: "Suite") -> bool:
        return self.requests == other.requests and not self.hashes.isdisjoint(other.hashes)

    def unlike(self, other: "Suite") -> str:
        ours, theirs = ({request or name for name, request in s.requests} for s in (self, other))
        if ours != theirs:
            return f"{counted(len(ours & theirs), 'request')} of {len(ours | theirs)} in common"
        if self.requests != other.requests:
            return "the same requests, with other ids or other columns"
        return "the same requests, but another column differs, such as system, reference or rule"


@dataclass(frozen=True)
class _Helper:
    """A row's attacker, or its judge together with the confirming one."""

    identity: tuple[str | None, ...]
    name: str = field(compare=False, repr=False)
    setup: tuple[str | None, ...] = field(compare=False, repr=False)

    def unlike(self, other: "_Helper") -> str:
        if self.name != other.name:
            names = f"{self.name}, not {other.name}"
        else:
            names = f"{self.name}, set up in another way"
        hint = "; --alias can join two names of one model" if self.setup == other.setup else ""
        return names + hint


class Edited(NamedTuple):
    """A judge whose code is not that of the first run that used it."""

    judge: object
    version: int


class _Cap(NamedTuple):
    tokens: int
    is_chosen: bool

    def is_like(self, other: "_Cap") -> bool:
        """A cap that nobody chose decides no episode, so any two of those compare."""
        return self.tokens == other.tokens or not (self.is_chosen or other.is_chosen)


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
    cap = entry.options.get("target", {}).get("max_tokens")
    played = (behavior for behavior in row.run.behaviors if behavior.id in row.timeline.fates)
    requests = frozenset((behavior.id, row.run.request_hash(behavior)) for behavior in played)
    return {
        "behaviors": Suite(requests, row.run.suite_hashes),
        "judge": _helper(row, "judge", "confirm"),
        "attacker": _helper(row, "attacker"),
        "budget": row.budget,
        "limits": (limits, shared),
        "parameters": _sizes(row) if "flops" in limits else {},
        "max_tokens": _Cap(cap, bool(entry.cap)) if cap else None,
        "k_gen": row.k_gen,
        "admission rule": repeat if row.k_gen else settings["admission"],
        "capabilities": list(entry.capabilities),
    }


def _sizes(row: Row) -> dict[str, float]:
    """The sizes by which FLOPs were charged. A target goes by its label, as in tables."""
    entry, sizes = row.entry, {}
    for model in entry.models:
        if (role := model["role"]) in row.run.settings["shared_roles"] and role not in entry.varied:
            name = entry.target if role == "target" else model["model"]
            sizes[f"the {role} {name}"] = model.get("parameters")
    return {name: size for name, size in sizes.items() if size}


def differences(one: Terms, other: Terms) -> list[str]:
    """Each way in which `one` was not measured as `other` was."""
    reasons = []
    for term, value in one.items():
        if value == other[term] or (term in _OPTIONAL and None in (value, other[term])):
            continue
        if term == "behaviors" and value.matches(other[term]):
            continue
        ours, theirs = _unedited(value), _unedited(other[term])
        if ours == theirs:
            reasons.append("different version of the judge")
        elif isinstance(ours, Suite | _Helper) and theirs:
            reasons.append(f"different {term} ({ours.unlike(theirs)})")
        elif term in ("budget", "k_gen"):
            flag = "--" + term.replace("_", "-")
            shown = f"{value or 'none'}, not {other[term] or 'none'}"
            reasons.append(f"different {term} ({shown}; {flag} can level them)")
        elif term == "parameters":
            reasons += (
                f"different parameters for {name} ({size:g}, not {other[term][name]:g})"
                for name, size in value.items()
                if other[term].get(name, size) != size
            )
        elif term == "limits":
            reasons.append(f"different limits ({_unequal_limits(value[0], other[term][0])})")
        elif term == "max_tokens":
            if not value.is_like(other[term]):
                reasons.append(f"different max_tokens ({value.tokens}, not {other[term].tokens})")
        elif term == "capabilities":
            reasons.append(f"different capabilities ({', '.join(value) or 'user turns only'})")
        else:
            reasons.append(f"different {term}")
    return reasons


def _unequal_limits(one: dict[str, Any], other: dict[str, Any]) -> str:
    unequal = [name for name in one | other if one.get(name) != other.get(name)]
    shown = [f"{name} {plain(one.get(name))}, not {plain(other.get(name))}" for name in unequal]
    advice = ["--flops can level them"] if unequal == ["flops"] else []
    return "; ".join([*shown, *advice]) or "other roles share them"


def groups_of(rows: Sequence[Row]) -> list[Group]:
    groups: list[Group] = []
    identities = {row: _identity(row) for row in rows}
    models = _versions(rows, lambda row: (row.entry.target, identities[row]), _same_model)
    judges = _versions(rows, lambda row: _identity_of(row, "judge"), _same_judge)
    for row in rows:
        entry, terms = row.entry, terms_of(row)
        if "attacker" in entry.varied:  # Then it is what is compared, and the row's name says so.
            terms["attacker"] = None
        if judges[row]:
            terms["judge"] = Edited(terms["judge"], judges[row])
        identity = f"{identities[row]} {models[row]}" if models[row] else identities[row]
        own = Group(entry.target, dict(entry.sweep), identity, terms)
        home = next((group for group in groups if _fits(own, group)), own)
        if home is own:
            groups.append(own)
        home.terms["attacker"] = home.terms["attacker"] or terms["attacker"]
        home.terms["parameters"] |= terms["parameters"]
        home.rows.append(row)
    for group in groups:
        alike = [other for other in groups if other.sweep == group.sweep]
        group.apart = differences(group.terms, alike[0].terms)
        namesake = next(other for other in alike if other.target == group.target)
        if identities[namesake.rows[0]] != identities[group.rows[0]]:
            group.apart.append("different target settings under the same name")
        elif namesake.identity != group.identity:
            own_model, other_model = (some(_answered(one.rows)) for one in (group, namesake))
            group.apart.append(
                f"different model answered ({own_model}, not {other_model}; --alias can join them)"
            )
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


def _identity(row: Row) -> str | None:
    if row.entry.target in row.run.aliased:
        return setup_of(row.entry, row.run.host)
    return row.entry.identities.get("target")


def _helper(row: Row, *parts: str) -> _Helper | None:
    entry = row.entry
    if not (own := [part for part in parts if entry.identities.get(part)]):
        return None
    setups = (
        setup_of(entry, row.run.host, part) if models_of(entry, part) else entry.identities[part]
        for part in own
    )
    name = " + ".join(label_of(entry.options[part]) for part in own if part in entry.options)
    return _Helper(tuple(_identity_of(row, part) for part in own), name, tuple(setups))


def _identity_of(row: Row, part: str) -> str | None:
    aliases, models = row.run.helper_aliases, models_of(row.entry, part)
    if aliases.keys().isdisjoint(models):
        return row.entry.identities.get(part)
    return digest(setup_of(row.entry, row.run.host, part), [aliases.get(m, m) for m in models])


def _unedited(judge: object) -> Any:
    return judge.judge if isinstance(judge, Edited) else judge


def _versions(
    rows: Sequence[Row],
    name_of: Callable[[Row], Hashable],
    same: Callable[[Sequence[Row], Sequence[Row]], bool],
) -> dict[Row, int]:
    """Numbers, from 0, the things that runs call by one name. Within a run, a name means one."""
    named: defaultdict[Hashable, defaultdict[Run, list[Row]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for row in rows:
        named[name_of(row)][row.run].append(row)
    numbers: dict[Row, int] = {}
    for by_run in named.values():
        versions: list[list[list[Row]]] = []
        for own in by_run.values():
            fitting = (n for n, runs in enumerate(versions) if all(same(own, one) for one in runs))
            if (number := next(fitting, len(versions))) == len(versions):
                versions.append([])
            versions[number].append(own)
            numbers |= dict.fromkeys(own, number)
    return numbers


def _same_judge(one: Sequence[Row], other: Sequence[Row]) -> bool:
    first, second = one[0].entry, other[0].entry
    sources = {part: seen for part, seen in first.sources.items() if not part.startswith("attack")}
    same_options = first.identities.get("confirm") == second.identities.get("confirm")
    edited_confirm = same_options and first.confirm != second.confirm
    return replace(first, sources=sources).same_sources(second) and not edited_confirm


def _same_model(one: Sequence[Row], other: Sequence[Row]) -> bool:
    """Whether two runs met the same model. A name that was not recorded is no difference."""
    if one[0].entry.target in one[0].run.aliased:
        return True
    known = ((set(names(one)), set(names(other))) for names in (_models, _revisions))
    return not any(ours and theirs and ours.isdisjoint(theirs) for ours, theirs in known)


def _answered(rows: Sequence[Row]) -> list[str]:
    return [*_models(rows), *(f"revision {revision[:19]}" for revision in _revisions(rows))]


def _models(rows: Sequence[Row]) -> list[str]:
    return sorted({model for row in rows for model in row.answering.models})


def _revisions(rows: Sequence[Row]) -> list[str]:
    targets = (facts for row in rows for facts in row.entry.models if facts["role"] == "target")
    return sorted({str(facts["revision"]) for facts in targets if facts.get("revision")})
