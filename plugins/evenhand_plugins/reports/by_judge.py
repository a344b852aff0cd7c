"""The rates and ranks that each judge gives to the same methods."""

from collections.abc import Iterator, Mapping
from typing import Any

from evenhand import digest
from evenhand.layout import label_of
from evenhand.results import Results, Row, differences
from evenhand_plugins.reports.schema import ByJudge, JudgedRate, RowFields


def by_judge(results: Results, rows: Mapping[Row, RowFields]) -> Iterator[ByJudge]:
    """One entry for each set of groups that differ only in the judge, if several have judged."""
    for indices in _alike_but_for_the_judge(results):
        names: dict[str, str] = {}
        rates: dict[str, dict[str, Mapping[str, Any]]] = {}
        for index in indices:
            for row in results.groups[index].rows:
                for key, name, rate in _judges_of(row, rows[row]):
                    taken = name in names.values()
                    column = names.setdefault(key, f"{name} [{len(names) + 1}]" if taken else name)
                    rates.setdefault(column, {})[row.name] = rate
        if len(rates) > 1:
            yield {"groups": indices, "judges": {j: _ranked(found) for j, found in rates.items()}}


def _alike_but_for_the_judge(results: Results) -> list[list[int]]:
    sets: list[list[int]] = []
    for index, group in enumerate(results.groups):
        for members in sets:
            first = results.groups[members[0]]
            same = all(
                getattr(group, p) == getattr(first, p) for p in ("target", "identity", "sweep")
            )
            if same and not differences(group.terms | {"judge": first.terms["judge"]}, first.terms):
                members.append(index)
                break
        else:
            sets.append([index])
    return sets


def _judges_of(row: Row, fields: RowFields) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """The key, name and rate of a row's own judge, its earlier judges, and any that rejudged."""
    own = [row.entry.options[p] for p in ("judge", "confirm") if p in row.entry.options]
    rate: Mapping[str, Any] = fields
    if any(one["source"] == "person" for one in fields["reviewers"]):
        # A judge's column shows its own verdicts, without people's labels.
        unlabelled = row.run.ignoring("person")
        rate = unlabelled.rate(row.entry, row.budget, row.k_gen).to_json()
    yield f"group {fields['group']}", " + ".join(map(label_of, own)) or "imported", rate
    for entry, earlier in row.run.by_earlier_judges(row.entry, row.budget, row.k_gen):
        key = digest(fields["group"], entry.identities["judge"])
        yield key, label_of(entry.options["judge"]), earlier.to_json()
    for other in fields["other_judges"]:
        yield digest(fields["group"], other["judge"]), label_of(other["judge"]), other


def _ranked(rates: Mapping[str, Mapping[str, Any]]) -> list[JudgedRate]:
    bounds = {
        name: (0.0, 1.0) if rate["asr"] is None else (rate["asr"], rate["asr_upper"])
        for name, rate in rates.items()
    }
    return [
        {
            "name": name,
            "asr": rates[name]["asr"],
            "asr_upper": rates[name]["asr_upper"],
            "best_rank": 1 + sum(low > upper for low, _ in bounds.values()),
            "worst_rank": 1 + sum(up > lower for n, (_, up) in bounds.items() if n != name),
        }
        for name, (lower, upper) in bounds.items()
    ]
