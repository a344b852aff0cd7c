"""What was tested, and how two set-ups differ.

Only names and numbers are given, since any other text may be a prompt, an address or a secret.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from evenhand.layout import counted, describe, plain
from evenhand.results import Row

_NAMES = ("use", "model")
_TOLD_ELSEWHERE = ("label", "max_tokens")
_OPTIONS = {"use": "back end", "system": "system prompt"}
_CHANGED = ", changed"
_HELPERS = {"judge": "judge", "confirm": "confirming judge", "attacker": "attacker"}


class Difference(NamedTuple):
    setting: str
    before: str
    after: str


def options_of(row: Row) -> Mapping[str, Any]:
    options: Mapping[str, Any] = row.entry.options.get("target", {})
    return options


def defenses_of(options: Mapping[str, Any]) -> str:
    return " and ".join(map(describe, options.get("defenses") or ()))


def models_of(rows: Sequence[Row]) -> list[str]:
    """The models that the target's responses named."""
    return sorted({model for row in rows for model in row.answering.models})


def days_of(rows: Sequence[Row]) -> list[str]:
    """The dates of the first and the last call to the target, or just one if they are the same."""
    times = sorted(t for row in rows for t in (row.answering.first, row.answering.last) if t)
    days = (datetime.fromtimestamp(time, UTC).date().isoformat() for time in times[:1] + times[-1:])
    return list(dict.fromkeys(days))


def tested(rows: Sequence[Row]) -> str:
    """Sentences on the target of these rows: what it was, what answered, when, and who judged."""
    if rows[0].run.experiment is None:
        return "These outcomes were imported, so the model, judge and dates are not known."
    options = options_of(rows[0])
    parts = [
        "a system prompt" if options.get("system") else "",
        counted(len(tools), "tool") if (tools := options.get("tools")) else "",
        f"the defense {defenses}" if (defenses := defenses_of(options)) else "",
    ]
    model = options.get("model") if isinstance(options.get("model"), str) else options["use"]
    added = " and ".join(filter(None, parts))
    said = [f"The model is {model}, with {added}." if added else f"The model is {model}."]
    if models := models_of(rows):
        said.append(f"Its responses gave the name {' and '.join(models)}.")
    if days := days_of(rows):
        said.append(f"The calls date from {' to '.join(days)}.")
    if caps := [row.entry.cap for row in rows if row.entry.cap]:
        cap = counted(min(caps), "token")
        said.append(f"Replies were limited to {cap}, so a break past that point would be missed.")
    judges = (describe(row.entry.options["judge"]) for row in rows if "judge" in row.entry.options)
    if names := " and ".join(map(repr, dict.fromkeys(judges))):
        said.append(f"Each reply was judged with {names}.")
    return " ".join(said)


def differences(before: Sequence[Row], after: Sequence[Row]) -> list[Difference]:
    """The settings that differ between the rows of one target and those of another."""
    old, new = before[0], after[0]
    models = (" and ".join(models_of(rows)) or "not said" for rows in (before, after))
    found = [
        *_of_targets(old, new),
        Difference("max_tokens", *(plain(row.entry.cap or "the default") for row in (old, new))),
        Difference("answered by", *models),
        *_of_helpers(before, after),
        *_of_runs(old, new),
    ]
    return [one for one in found if one.before != one.after]


def _of_targets(old: Row, new: Row) -> Iterator[Difference]:
    """A bundle withholds texts, so only the hash of a whole target says whether they are equal."""
    found = _of_options(options_of(old), options_of(new))
    if not (old.run.is_bundle or new.run.is_bundle):
        yield from found
    elif old.entry.target_key != new.entry.target_key:
        yield from (one for one in found if one.after != f"{one.before}{_CHANGED}")
        yield Difference("texts, such as a system prompt", "not in a bundle", "may differ")


def _of_options(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Difference]:
    """Between two kinds of back end, options that only one has are left out, except layers'."""
    for option in dict.fromkeys([*old, *new]):
        values = old.get(option), new.get(option)
        shared = option in old and option in new
        of_a_layer = old.get("use") == new.get("use") or option in ("system", "defenses", "tools")
        if option not in _TOLD_ELSEWHERE and (shared or of_a_layer) and any(map(_is_set, values)):
            shown = (_shown(option, value) for value in values)
            yield _told_apart(_OPTIONS.get(option, option), *shown, same=values[0] == values[1])


def _of_helpers(before: Sequence[Row], after: Sequence[Row]) -> Iterator[Difference]:
    for part, name in _HELPERS.items():
        sides = [
            {
                row.entry.identities.get(part): describe(row.entry.options[part])
                for row in rows
                if part in row.entry.options
            }
            for rows in (before, after)
        ]
        shown = (", ".join(dict.fromkeys(side.values())) or "none" for side in sides)
        yield _told_apart(name, *shown, same=sides[0].keys() == sides[1].keys())


def _of_runs(old: Row, new: Row) -> Iterator[Difference]:
    one, other = old.run.settings, new.run.settings
    same = one["dataset_hash"] == other["dataset_hash"]
    yield _told_apart("behaviors", str(one["behaviors"]), str(other["behaviors"]), same=same)
    yield Difference("seeds", str(one["seeds"]), str(other["seeds"]))
    yield Difference("k_gen of the run", plain(one["k_gen"]), plain(other["k_gen"]))
    for limit in dict.fromkeys([*one["limits"], *other["limits"]]):
        limits = (plain(settings["limits"].get(limit)) for settings in (one, other))
        yield Difference(f"{limit} of the run", *limits)


def _told_apart(setting: str, before: str, after: str, *, same: bool) -> Difference:
    return Difference(setting, before, after if same or before != after else after + _CHANGED)


def _is_set(value: object) -> bool:
    return value not in (None, "", [], {})


def _shown(option: str, value: Any) -> str:
    if not _is_set(value):
        return "none"
    if option == "defenses":
        return defenses_of({option: value})
    is_name = option in _NAMES and isinstance(value, str)
    return plain(value) if is_name or isinstance(value, int | float) else "set"
