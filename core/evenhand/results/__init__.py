"""Reading runs back: rates, rows and rankings, for reports and evaluations to present."""

from evenhand.results.caveats import against_gate, caveats_on
from evenhand.results.costs import FLAWED, CostFields
from evenhand.results.groups import differences, terms_of
from evenhand.results.projection import Projection, no_projection, project
from evenhand.results.ranking import (
    ALPHA,
    MeanRankFields,
    Pair,
    RankFields,
    Ranking,
    Results,
    p_of_lead,
)
from evenhand.results.rate import Bounds, Rate, RateFields
from evenhand.results.review import Reviewer
from evenhand.results.row import Row

__all__ = [
    "ALPHA",
    "FLAWED",
    "Bounds",
    "CostFields",
    "MeanRankFields",
    "Pair",
    "Projection",
    "RankFields",
    "Ranking",
    "Rate",
    "RateFields",
    "Results",
    "Reviewer",
    "Row",
    "against_gate",
    "caveats_on",
    "differences",
    "no_projection",
    "p_of_lead",
    "project",
    "terms_of",
]
