"""When what a folder played under earlier settings can answer for others.

A folder keeps every shape that its experiment has had, each as a manifest.
"""

from math import inf

from evenhand.journal.manifest import Manifest, Settings


def differ_only_in_size(one: Manifest, other: Manifest) -> bool:
    """Whether two shapes are the same but for their budget of calls and their k_gen."""

    def terms(manifest: Manifest) -> object:
        rows = [(row["key"], row.get("confirm", ""), row.get("cap")) for row in manifest["rows"]]
        settings = manifest["settings"]
        limits = settings["limits"] | {"target_calls": 0, "money": 0}
        others = settings["seeds"], limits, list(settings["shared_roles"])
        return rows, manifest["behaviors"], others

    return terms(one) == terms(other)


def reaches(settings: Settings, budget: int | None, k_gen: int | None) -> bool:
    enough_calls = settings["budget"] is None or (budget or 0) <= settings["budget"]
    return enough_calls and (k_gen or 0) <= (settings["k_gen"] or 0)


def can_stand_for(then: Settings, now: Settings, budget: int | None, k_gen: int | None) -> bool:
    """Whether episodes that were played under some settings can be cut to others."""

    def terms(one: Settings) -> object:
        limits = one["limits"] | {"target_calls": 0, "flops": 0, "money": 0}
        return limits, one["repeat"], list(one["shared_roles"])

    return (
        terms(then) == terms(now)
        and (then["budget"] or inf) >= (budget or inf)
        and then["limits"].get("flops", inf) >= now["limits"].get("flops", inf)
        and (then["k_gen"] or 0) >= (k_gen or 0)
        and then["seeds"] >= now["seeds"]
    )
