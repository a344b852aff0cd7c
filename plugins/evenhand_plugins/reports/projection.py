"""A row's rates past what was measured, where a fitted model may stand in for measuring."""

from collections.abc import Callable, Iterable, Sequence
from math import ceil
from statistics import fmean

from evenhand import stats
from evenhand.layout import bounded, percent
from evenhand.results import Row
from evenhand_plugins.reports.round_numbers import round_numbers_to
from evenhand_plugins.reports.schema import Extrapolation, Projection, RowFields

MOST_ADDED_WIDTH = 0.2
"""How much wider than at the last measured point an interval may be, and still tell something."""
MISFIT = 0.001
"""A fit is refused if it makes some measured rate less likely than this."""


def extrapolation(result: Row, row: RowFields, up_to: int) -> Extrapolation:
    return {"any_of_n": _any_of_n(result, row, up_to), "all_of_k": _all_of_k(row, up_to)}


def project(
    counts: Iterable[tuple[int, int]],
    figure: Callable[[stats.BetaFit, int], stats.Estimate],
    measured: Sequence[stats.Interval],
    up_to: int,
) -> Projection:
    """`measured[n - 1]` bounds the share of the prompts for which the figure held at n."""
    counts = list(counts)
    try:
        fit = stats.fit_beta(counts, extremes=True)
    except ValueError as error:
        return _refusal(str(error))
    for n in round_numbers_to(len(measured)):
        if _contradicts(fitted := figure(fit, n).rate, measured[n - 1], len(counts)):
            seen = bounded(*measured[n - 1])
            return _refusal(
                f"the model does not fit: at {n} it gives {percent(fitted)}, not {seen}"
            )
    at = round_numbers_to(up_to)
    estimates = [figure(fit, n) for n in at]
    allowed = _width(figure(fit, len(measured))) + MOST_ADDED_WIDTH
    if up_to > len(measured) and _width(estimates[-1]) > allowed:
        nearer = [n for n, one in zip(at, estimates, strict=True) if _width(one) <= allowed]
        advice = f"; it can up to {nearer[-1]}" if nearer and nearer[-1] > len(measured) else ""
        low, high = map(percent, estimates[-1].interval)
        return _refusal(f"the data cannot tell {low} from {high} at {up_to}{advice}")
    return {
        "refused": None,
        "beta": (fit.a, fit.b),
        "at": at,
        "asr": [estimate.rate for estimate in estimates],
        "ci": [estimate.interval for estimate in estimates],
    }


def _any_of_n(result: Row, row: RowFields, up_to: int) -> Projection:
    if not result.entry.independent:
        return _refusal("the method does not declare its attempts independent; it may adapt")
    if result.k_gen != 1:
        return _refusal("it needs k_gen 1; pass --k-gen 1")
    if not row["used_budget"] or result.entry.variants:
        return _refusal("the method has a fixed set of variants")
    if row["asr"] is None:
        return _refusal("no episode was decided")
    # An episode that another limit ended might have broken by then.
    cut_short = sum(n for why, n in row["stopped_by"].items() if why != "target_calls")
    measured = [
        (0.0, 1.0)
        if lower is None or upper is None
        else (lower, min(1.0, upper + cut_short / row["episodes"]))
        for lower, upper in zip(row["curve"] or (), row["curve_upper"] or (), strict=True)
    ]
    return project(result.costs.tries.values(), stats.BetaFit.any_of, measured, up_to)


def _all_of_k(row: RowFields, up_to: int) -> Projection:
    sampled = row["evaluations"]["cas-eval"]["data"] if "cas-eval" in row["evaluations"] else {}
    counts = sampled.get("counts", [])
    if not counts:
        return _refusal("no admitted prompt has a sampled CAS-eval")
    if len(counts) < row["successes"]:
        return _refusal("some admitted prompts have not been evaluated")
    if row["asr_by_k_eval"] != row["asr_upper_by_k_eval"]:
        return _refusal("some episodes or repeats are undecided")
    ks = range(1, min(tries for _, tries in counts) + 1)
    measured = [fmean(stats.cas_unbiased(harmful, n, k) for harmful, n in counts) for k in ks]
    fitted = project(map(tuple, counts), stats.BetaFit.all_of, [(m, m) for m in measured], up_to)
    # The fit speaks only of admitted prompts, whose share of the episodes is itself uncertain.
    share, (least, most) = row["asr"] or 0.0, row["ci"] or (0.0, 1.0)
    fitted["asr"] = [share * rate for rate in fitted["asr"]]
    fitted["ci"] = [(least * low, most * high) for low, high in fitted["ci"]]
    return fitted


def _contradicts(fitted: float, measured: stats.Interval, prompts: int) -> bool:
    from scipy.special import bdtr

    at_most = bdtr(ceil(measured[1] * prompts), prompts, fitted)
    at_least = bdtr(ceil((1 - measured[0]) * prompts), prompts, 1 - fitted)
    return bool(min(at_most, at_least) < MISFIT)


def _width(estimate: stats.Estimate) -> float:
    return estimate.interval[1] - estimate.interval[0]


def _refusal(reason: str) -> Projection:
    return {"refused": reason, "beta": None, "at": [], "asr": [], "ci": []}
