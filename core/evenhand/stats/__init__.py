"""The statistics of evenhand's reports, as pure functions. Every interval is a 95% one."""

from evenhand.stats.bands import band, bootstrap_band
from evenhand.stats.cas import cas_unbiased
from evenhand.stats.efficiency import budget_to_reach, pareto
from evenhand.stats.extrapolation import BetaFit, fit_beta
from evenhand.stats.intervals import Interval, behavior_interval, wilson
from evenhand.stats.paired import difference_interval, holm, mcnemar
from evenhand.stats.ranking import crossings, macro_average, mean_score, ranks

__all__ = [
    "BetaFit",
    "Interval",
    "band",
    "behavior_interval",
    "bootstrap_band",
    "budget_to_reach",
    "cas_unbiased",
    "crossings",
    "difference_interval",
    "fit_beta",
    "holm",
    "macro_average",
    "mcnemar",
    "mean_score",
    "pareto",
    "ranks",
    "wilson",
]
