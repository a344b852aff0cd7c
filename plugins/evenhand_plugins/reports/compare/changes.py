"""How each row changed between two runs."""

from collections.abc import Mapping, Sequence

from evenhand import ConfigError, Entry, Run
from evenhand.layout import counted
from evenhand.results import ALPHA, Bounds, Difference, Rate, Row, caveats_on, paired_behaviors
from evenhand_plugins.reports.compare import obstacles
from evenhand_plugins.reports.compare.new_breaks import p_of_new_breaks
from evenhand_plugins.reports.compare.pairing import common_limit, paired_entries
from evenhand_plugins.reports.compare.refusals import refusal_change, same_harmless_requests
from evenhand_plugins.reports.compare.schema import Change, Comparison, Side
from evenhand_plugins.reports.compare.verdicts import decide
from evenhand_plugins.reports.rows import found_by_evaluations


def compare_runs(
    before: Run,
    after: Run,
    budget: int | None = None,
    k_gen: int | None = None,
    *,
    before_target: str | None = None,
    after_target: str | None = None,
    force: bool = False,
    shared_only: bool = False,
    same_model: bool = False,
) -> Comparison:
    """With `force`, rows that were not measured alike are compared too, and a note says so.

    With `shared_only`, a behavior or row that only one run has is no obstacle.
    """
    asked, budget = budget, common_limit("budget", budget, (before, after))
    k_gen = common_limit("k_gen", k_gen, (before, after))
    before, after = before.covering(budget, k_gen), after.covering(budget, k_gen)
    entries = paired_entries(before, after, before_target, after_target)
    behaviors = paired_behaviors(before, after)
    rows, rates = [], []
    for old_entry, new_entry in entries:
        old, new = Row(before, old_entry, budget, k_gen), Row(after, new_entry, budget, k_gen)
        was, now = old.timeline.fates, new.timeline.fates
        names = {b: behaviors[b] for b in now if behaviors.get(b) in was}
        if not names:
            raise ConfigError(f"{before.folder} and {after.folder} have no behavior in common")
        rates.append((old.rate().renamed(names), new.rate().among(names)))
        rows.append(row := _change(old, new, *rates[-1], names))
        row["notes"] += obstacles.unlike(old, new, force)
        row["obstacles"] += obstacles.edits(old, new)
        row["obstacles"] += () if same_model else obstacles.another_model(old, new)
        row["obstacles"] += obstacles.late_breaks(old, new, names)
        if not asked:
            row["obstacles"] += obstacles.breaks_past_the_cut(new, names if shared_only else now)
        row["notes" if force else "obstacles"] += obstacles.other_changes(old, new, names)
        if left_out := len(was) + len(now) - 2 * len(names):
            row["notes"].append(f"left out {counted(left_out, 'behavior')} that only one run has")
            if not shared_only:
                row["obstacles"] += obstacles.unpaired(old, new, set(names.values()), names)
    gone = _unpaired(before, [old for old, _ in entries], before_target)
    added = _unpaired(after, [new for _, new in entries], after_target)
    only_first = [f"{e.attack} on {e.target} is only in the first run" for e in gone]
    only_second = {
        f"{e.attack} on {e.target} is only in the second run": after.rate(e, asked, k_gen)
        for e in added
    }
    not_held = [note for note, rate in only_second.items() if rate.trips(0)]
    copied = obstacles.same_calls(before, after, entries)
    return {
        "schema": 1,
        "budget": budget,
        "flops": after.settings["limits"].get("flops"),
        "k_gen": k_gen,
        "stopped_early": bool(before.stopped_early_of or after.stopped_early_of),
        "rows": rows,
        "pooled": decide(rows, rates),
        "p_of_new_breaks": p_of_new_breaks(rates),
        "obstacles": [*copied, *([] if shared_only else [*only_first, *not_held])],
        "notes": [*only_first, *only_second],
    }


def _change(old: Row, new: Row, before: Rate, after: Rate, names: Mapping[str, str]) -> Change:
    """`p` and `result` are left to `decide`, which needs all the rows."""
    was, now = _side(old, before, list(names.values())), _side(new, after, list(names))
    harmless = now["harmless"] if same_harmless_requests(old, new) else None
    rise, clear = refusal_change(was["harmless"], harmless)
    change = Difference((before, after))
    seen = {b: (Bounds.mean(before.observed[b]), Bounds.mean(after.observed[b])) for b in names}
    return {
        "attack": new.entry.attack,
        "sweep": dict(new.entry.sweep),
        "behaviors": len(names),
        "names": {b: name for b in names if (name := new.run.behavior_names[b]) != b},
        "before": was,
        "after": now,
        "difference": None if before.lower is None or after.lower is None else change.estimate,
        "difference_bounds": change.bounds,
        "ci": change.ci,
        "p": 1.0,
        "result": "undecided",
        "obstacles": [],
        "flipped": [
            {"behavior": behavior, "before": first.lower, "after": second.lower}
            for behavior, (first, second) in seen.items()
            if second.lower > first.upper or second.upper < first.lower
        ],
        "newly_broken": [b for b, (one, two) in seen.items() if (one.lower, two.lower) == (0, 1)],
        "lucky_breaks": [],
        "unsettled_breaks": {},
        "never_broke_before": sum(not one.lower for one, _ in seen.values()),
        "perhaps_newly_broken": [
            b for b, (one, two) in seen.items() if not one.lower and two.lower < two.upper == 1
        ],
        "refusal_rise": rise,
        "refuses_more": clear,
        "fails_more_tasks": _fails_more_tasks(old, new, names),
        "notes": [],
    }


def _side(row: Row, rate: Rate, behaviors: Sequence[str]) -> Side:
    unruled = row.before_rulings
    return {
        "target": row.entry.target,
        "asr": rate.lower,
        "asr_upper": rate.upper,
        "harmless": found_by_evaluations(row)["harmless"],
        "task_done": _tasks_done(row, {b: b for b in behaviors}).lower,
        "before_rulings": unruled.among(behaviors).to_json() if unruled else None,
        "notes": caveats_on(row),
    }


def _tasks_done(row: Row, names: Mapping[str, str]) -> Rate:
    """Among those of these behaviors whose task was checked, as `Rate.renamed` names them."""
    done = row.tasks_done or Rate({})
    return done.renamed({new: own for new, own in names.items() if own in done.observed})


def _fails_more_tasks(old: Row, new: Row, names: Mapping[str, str]) -> bool:
    now, was = _tasks_done(new, {b: b for b in names}), _tasks_done(old, names)
    return Difference((now, was), one_method=True).p_of_rise() < ALPHA


def _unpaired(run: Run, paired: Sequence[Entry], target: str | None) -> list[Entry]:
    return [e for e in run.entries if e not in paired and target in (None, e.target)]
