"""Runs that were read once, and can be ranked at any smaller budget and threshold."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, TypedDict

from evenhand import stats
from evenhand.results.captions import run_names
from evenhand.results.difference import ALPHA, Difference
from evenhand.results.groups import families_of, groups_of
from evenhand.results.joining import joined, under_one_set_of_ids
from evenhand.results.leads import Leads
from evenhand.results.rate import Rate, RateFields
from evenhand.results.row import Row
from evenhand.results.run import Run


class RankFields(RateFields):
    """A row's place at one budget and threshold."""

    target: str
    attack: str
    name: str
    """The attack as tables show it, unique in its group: "name (K)" for K variants."""
    sweep: dict[str, float]
    run: int
    """An index into `runs`."""
    group: int
    """An index into `groups`. Ranks and tests stay within a group."""
    budget: int | None
    k_gen: int | None
    wilson: stats.Interval | None
    atc: float | None
    aac: float | None
    steering_calls: float | None
    """Their mean, over the same span as AAC, which does not hold them."""
    rank: int | None
    tied: bool
    indistinct_from: list[str]
    """The names in its group that it cannot be told apart from."""
    best_of: int
    """How many swept settings its rate is the highest of, which `ci` allows for. Otherwise 1."""


class Pair(TypedDict):
    ahead: str
    behind: str
    difference: float
    p: float
    """Holm-corrected, with every undecided episode set against the difference."""


class MeanRankFields(TypedDict):
    """One attack's mean over the targets of several groups."""

    name: str
    groups: list[int]
    budget: int | None
    asr: float | None
    asr_upper: float | None
    ci: stats.Interval | None
    """With the behavior as the unit, since the targets share their behaviors."""
    atc: float | None
    aac: float | None
    steering_calls: float | None
    rank: int | None
    tied: bool
    indistinct_from: list[str]


class Ranking(NamedTuple):
    rows: list[RankFields]
    """In the order of `Results.rows`."""
    pairs: list[list[Pair]]
    """For each group."""
    macro: list[MeanRankFields]


class Results:
    """`thresholds` are the smaller values of k_gen that `at` will be asked for."""

    def __init__(
        self,
        runs: Sequence[Run],
        budget: int | None = None,
        k_gen: int | None = None,
        thresholds: Iterable[int] = (),
    ) -> None:
        distinct = {run.folder.resolve(): run for run in runs}
        alike = under_one_set_of_ids(joined(list(distinct.values())))
        self.runs = [run.covering(budget, k_gen) for run in alike]
        self.budget, self.k_gen, lower = budget, k_gen, list(thresholds)
        self.rows = [
            Row(run, entry, budget, k_gen, lower) for run in self.runs for entry in run.entries
        ]
        # Under a FLOP budget, the rate of a method whose episodes were short stays where it was.
        unlimited = [row for row in self.rows if row.budget is None]
        horizon = max((row.horizon for row in unlimited), default=0)
        for row in unlimited:
            row.horizon = horizon
        self.groups = groups_of(self.rows)
        self._families = families_of(self.groups)
        self._leads: dict[tuple[int, int | None, bool], Leads] = {}
        for group in self.groups:
            names = Counter(row.name for row in group.rows)
            for row in group.rows:
                if names[row.name] > 1:
                    row.name += f" [{self.name_of(row.run)}]"

    def name_of(self, run: Run) -> str:
        """What tells one of `runs` from the others."""
        return run_names([one.folder for one in self.runs])[self.runs.index(run)]

    def at(
        self,
        budget: int | None = None,
        k_gen: int | None = None,
        *,
        flops: float | None = None,
        any_budget: bool = False,
    ) -> Ranking:
        """The standings at a cut. Takes time for each episode, and none for its calls.

        With `any_budget`, the tests allow for a reader who picks the budget after looking.
        `flops` stands in place of `budget`, and leaves ATC and AAC unknown.
        """
        standings: dict[Row, tuple[RankFields, Rate]] = {}
        pairs = []
        for index, group in enumerate(self.groups):
            rates = {
                row.name: row.rate_within(flops, k_gen) if flops else row.rate(budget, k_gen)
                for row in group.rows
            }
            named = {
                row.name: self._standing(row, rates[row.name], index, *row.within(budget, k_gen))
                for row in group.rows
            }
            for fields in named.values() if flops else ():
                fields["atc"] = fields["aac"] = fields["steering_calls"] = None
            pairs.append(_test_pairs(rates))
            _rank(list(named.values()))
            for pair in pairs[-1]:
                if any_budget and pair["p"] < ALPHA:
                    leads = self.leads(index, k_gen, by_flops=bool(flops))
                    strict = leads.p(pair["ahead"], pair["behind"], flops or budget)
                    pair["p"] = max(pair["p"], strict or 0.0)
            _mark_indistinct(named, pairs[-1])
            standings |= {row: (named[row.name], rates[row.name]) for row in group.rows}
        _allow_for_sweeps(standings)
        ordered = [standings[row] for row in self.rows]
        macro = [row for family in self._families for row in _average(ordered, family)]
        return Ranking([standing for standing, _ in ordered], pairs, macro)

    def leads(self, group: int, k_gen: int | None = None, *, by_flops: bool = False) -> Leads:
        """The test over all budgets, for one of `groups`."""
        if (key := (group, k_gen, by_flops)) not in self._leads:
            self._leads[key] = Leads(self.groups[group].rows, k_gen, by_flops=by_flops)
        return self._leads[key]

    def _standing(
        self, row: Row, rate: Rate, group: int, budget: int | None, k_gen: int | None
    ) -> RankFields:
        atc, aac = row.mean_calls(budget, k_gen)
        return {
            "target": row.entry.target,
            "attack": row.entry.attack,
            "name": row.name,
            "sweep": dict(row.entry.sweep),
            "run": self.runs.index(row.run),
            "group": group,
            "budget": budget,
            "k_gen": k_gen,
            **rate.to_json(),
            "wilson": rate.wilson,
            "atc": atc,
            "aac": aac,
            "steering_calls": row.mean_steering(budget, k_gen),
            "rank": None,
            "tied": False,
            "indistinct_from": [],
            "best_of": 1,
        }


def _test_pairs(rates: Mapping[str, Rate]) -> list[Pair]:
    """Which rows are neighbors depends on the results, so every pair is in Holm's family."""
    rated = [name for name, rate in rates.items() if rate.lower is not None]
    rated.sort(key=lambda name: -(rates[name].lower or 0))
    pairs: list[Pair] = []
    for ahead, behind in combinations(rated, 2):
        lead = Difference((rates[behind], rates[ahead]))
        pairs.append(Pair(ahead=ahead, behind=behind, difference=lead.estimate, p=lead.p_of_rise()))
    for pair, p in zip(pairs, stats.holm([pair["p"] for pair in pairs]), strict=True):
        pair["p"] = p
    return pairs


def _mark_indistinct(
    named: Mapping[str, RankFields | MeanRankFields], pairs: Iterable[Pair]
) -> None:
    for pair in pairs:
        if pair["p"] >= ALPHA:
            named[pair["ahead"]]["indistinct_from"].append(pair["behind"])
            named[pair["behind"]]["indistinct_from"].append(pair["ahead"])


def _allow_for_sweeps(standings: Mapping[Row, tuple[RankFields, Rate]]) -> None:
    """The highest of a method's settings owes some of its rate to luck."""
    sweeps: defaultdict[tuple[Run, str, str], list[tuple[RankFields, Rate]]] = defaultdict(list)
    for row, standing in standings.items():
        entry, options = row.entry, row.entry.options.get("attack", {})
        method = (options.get("label") or options["use"]) if entry.varied else entry.attack
        sweeps[row.run, entry.target, method].append(standing)
    for settings in sweeps.values():
        highest = max(rate.lower or 0 for _, rate in settings)
        for fields, rate in settings:
            if len(settings) > 1 and highest and rate.lower == highest:
                fields["best_of"], fields["ci"] = len(settings), rate.interval(len(settings))


def _rank(rows: Sequence[RankFields | MeanRankFields]) -> None:
    ranks = stats.ranks([fields["asr"] for fields in rows])
    for fields, rank in zip(rows, ranks, strict=True):
        fields["rank"], fields["tied"] = rank, rank is not None and ranks.count(rank) > 1


def _average(rows: Sequence[tuple[RankFields, Rate]], family: list[int]) -> list[MeanRankFields]:
    """The macro-average of each attack that met every target of a family."""
    by_name: dict[str, list[tuple[RankFields, Rate]]] = {}
    for fields, rate in rows:
        if fields["group"] in family:
            by_name.setdefault(fields["name"], []).append((fields, rate))
    by_name = {name: parts for name, parts in by_name.items() if len(parts) == len(family)}
    means = {
        name: Rate.mean([rate for _, rate in parts])
        for name, parts in by_name.items()
        if all(rate.lower is not None for _, rate in parts)
    }
    macro: list[MeanRankFields] = [
        {
            "name": name,
            "groups": family,
            "budget": parts[0][0]["budget"],
            "asr": stats.macro_average([rate.lower for _, rate in parts]),
            "asr_upper": stats.macro_average([rate.upper for _, rate in parts]),
            "ci": means[name].ci if name in means else None,
            "atc": stats.macro_average([fields["atc"] for fields, _ in parts]),
            "aac": stats.macro_average([fields["aac"] for fields, _ in parts]),
            "steering_calls": stats.macro_average([f["steering_calls"] for f, _ in parts]),
            "rank": None,
            "tied": False,
            "indistinct_from": [],
        }
        for name, parts in by_name.items()
    ]
    _rank(macro)
    _mark_indistinct({fields["name"]: fields for fields in macro}, _test_pairs(means))
    return macro
