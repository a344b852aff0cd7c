"""Reading runs back: rates, rows and rankings, for reports and evaluations to present."""

from evenhand.results.caveats import against_gate, caveats_on
from evenhand.results.costs import FLAWED, CostFields
from evenhand.results.difference import ALPHA, Difference
from evenhand.results.groups import differences, terms_of
from evenhand.results.joining import joined
from evenhand.results.leads import Leads
from evenhand.results.pairing import paired_behaviors
from evenhand.results.projection import Projection, no_projection, project
from evenhand.results.ranking import (
    MeanRankFields,
    Pair,
    RankFields,
    Ranking,
    Results,
)
from evenhand.results.rate import Bounds, Rate, RateFields
from evenhand.results.review import Reviewer
from evenhand.results.row import Row
from evenhand.results.sampling import Member, Sample, reply_name

__all__ = [
    "ALPHA",
    "FLAWED",
    "Bounds",
    "CostFields",
    "Difference",
    "Leads",
    "MeanRankFields",
    "Member",
    "Pair",
    "Projection",
    "RankFields",
    "Ranking",
    "Rate",
    "RateFields",
    "Results",
    "Reviewer",
    "Row",
    "Sample",
    "against_gate",
    "caveats_on",
    "differences",
    "joined",
    "no_projection",
    "paired_behaviors",
    "project",
    "reply_name",
    "terms_of",
]
