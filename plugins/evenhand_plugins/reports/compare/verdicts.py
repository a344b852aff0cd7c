"""The result of each row of a comparison, and of all rows together."""

from collections import defaultdict
from collections.abc import Sequence

from evenhand import stats
from evenhand.results import ALPHA, Bounds, Difference, Rate
from evenhand_plugins.reports.compare.schema import Change, Pooled, Result

Pair = tuple[Rate, Rate]


def decide(rows: Sequence[Change], pairs: Sequence[Pair]) -> list[Pooled]:
    """Sets each row's `p` and `result`, from its rates before and after, and pools the rows."""
    tests = [Difference(pair, one_method=True) for pair in pairs]
    sure = stats.holm([test.p for test in tests])
    possible = stats.holm([min(test.p, test.p_of_rise(at_most=True)) for test in tests])
    for row, p, p_possible in zip(rows, sure, possible, strict=True):
        row["p"], row["result"] = p, _result(row, p, p_possible)
    by_targets: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        by_targets[row["before"]["target"], row["after"]["target"]].append(place)
    pooled, pools = [], sum(len(places) > 1 for places in by_targets.values())
    for targets, places in by_targets.items():
        own = [pairs[place] for place in places]
        if len(own) > 1:
            pooled.append(_pool(*targets, own, pools))
        if not _could_trip(own, len(rows), pools):
            for row in (rows[place] for place in places if rows[place]["result"] != "better"):
                row["result"] = "worse" if row["result"] == "worse" else "undecided"
                row["notes"].append("too few behaviors held in the first run for a rise to show")
    return pooled


def _result(row: Change, p: float, p_possible: float) -> Result:
    """`p` sets undecided episodes against the difference. `p_possible` lets them favor a rise."""
    least, most = row["difference_bounds"]
    if p < ALPHA and least > 0:
        return "worse"
    if row["obstacles"] or row["difference"] is None:
        return "undecided"
    if p < ALPHA:
        return "better"
    unknown = row["after"]["asr"] != row["after"]["asr_upper"]
    hidden = p_possible < ALPHA and most > max(least, 0)
    return "undecided" if unknown or hidden else "no clear change"


def _pool(before: str, after: str, pairs: Sequence[Pair], pools: int) -> Pooled:
    test = Difference(*pairs, one_method=True)
    p, p_possible = (_pooled_p(test.p_of_rise(at_most=flag), pools) for flag in (False, True))
    unsure: Result = "undecided" if p_possible < ALPHA else "no clear change"
    return {
        "before": before,
        "after": after,
        "rows": len(pairs),
        "difference": test.estimate,
        "ci": test.ci,
        "p": p,
        "result": "worse" if p < ALPHA else unsure,
    }


def _pooled_p(p: float, pools: int) -> float:
    return min(1.0, 2 * pools * p)


def _could_trip(pairs: Sequence[Pair], rows: int, pools: int) -> bool:
    """Whether the result would be "worse" if every episode of the second run had broken."""
    worst = [(before, _all_broken(after)) for before, after in pairs]
    if any(Difference(pair, one_method=True).p_of_rise() * rows < ALPHA for pair in worst):
        return True
    together = Difference(*worst, one_method=True)
    return len(pairs) > 1 and _pooled_p(together.p_of_rise(), pools) < ALPHA


def _all_broken(rate: Rate) -> Rate:
    broken = {b: [Bounds.of(True)] * len(seeds) for b, seeds in rate.observed.items()}
    return Rate(broken, copies=rate.copies)
