"""Ranks by the breaks that repeat, in place of those that happened once."""

from collections.abc import Iterator, Sequence

from evenhand import ConfigError, digest, stats
from evenhand.layout import Section, bounded, by_rank, rank_mark, span, title_of
from evenhand_plugins.cas.heat_maps import Fields


def rank_by_k_eval(group: Sequence[Fields], k: int) -> None:
    """Fill in `at_k_eval`. A row that was not evaluated as far has none."""
    rows = [fields for fields in group if len(fields["asr_by_k_eval"] or ()) >= k]
    if not rows:
        raise ConfigError(
            f"no attack on {group[0]['target']} has been evaluated at k_eval {k}. "
            f"Run: evenhand evaluate RUN -k {k}"
        )
    if len({digest(fields["k_eval_setting"]) for fields in rows}) > 1:
        raise ConfigError(
            f"the attacks on {group[0]['target']} were evaluated at different settings, so they "
            "cannot be ranked by k_eval. Evaluate them alike, or choose one setting with --where."
        )
    curves = [
        next(one for one in fields["cas_eval"][0]["curves"] if one["k_gen"] == fields["k_gen"])
        for fields in rows
    ]
    ranks = stats.ranks([curve["asr"][k - 1] for curve in curves])
    for fields, curve, rank in zip(rows, curves, ranks, strict=True):
        fields["at_k_eval"] = {
            "k_eval": k,
            "asr": curve["asr"][k - 1],
            "asr_upper": curve["asr_upper"][k - 1],
            "ci": curve["ci"][k - 1],
            "rank": rank,
            "tied": ranks.count(rank) > 1,
        }


def k_eval_table(group: Fields, rows: Sequence[Fields]) -> Iterator[Section]:
    ranked = [(found, fields) for fields in rows if (found := fields["at_k_eval"])]
    once = f"ASR@{group['budget']}" if group["budget"] else "ASR"
    table = [
        {
            "rank": rank_mark(found),
            "attack": fields["name"],
            f"k_eval {found['k_eval']}": bounded(found["asr"], found["asr_upper"]),
            "95% CI": span(found["ci"]),
            once: bounded(fields["asr"], fields["asr_upper"]),
        }
        for found, fields in sorted(ranked, key=lambda pair: by_rank(pair[0]))
    ]
    if table:
        short = (fields["name"] for fields in rows if not fields["at_k_eval"])
        notes = [f"{name} was not evaluated as far." for name in short]
        title = f"Ranked by the breaks that repeat, {group['target']}: {title_of(group)}"
        yield Section(title, table, notes, labels=("rank", "attack"))
