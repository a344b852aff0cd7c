"""The settings that a reader needs to repeat a run, or to compare it with another."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import starmap
from typing import Any

from evenhand import Run, Supplement, Usage
from evenhand.layout import counted, describe, nested_options, plain
from evenhand.results import Results, Row
from evenhand_plugins.reports.columns import money
from evenhand_plugins.reports.findings.setups import days_of, models_of, options_of

Options = Mapping[str, Any]


def checklist(run: Run, results: Results) -> dict[str, Any]:
    """A run's settings as it is reported. Those that can vary by row are lists."""

    def used(part: str) -> list[Options]:
        return [entry.options[part] for entry in run.entries if part in entry.options]

    budget, k_gen = results.budget, results.k_gen
    checks = run.spent_outside_search().by_role.values()
    settings: dict[str, Any] = {
        **run.settings,
        "budget": budget or run.settings["budget"],
        "k_gen": k_gen or run.settings["k_gen"],
        "t_gen": _temperatures(used("target")),
        "theta_gen": _temperatures(list(nested_options(used("judge")))),
        "judge": _distinct(map(describe, used("judge"))),
        "judge_label": _distinct(filter(None, (judge.get("label") for judge in used("judge")))),
        "confirm": _distinct(map(describe, used("confirm"))),
        "judge_saw": _distinct(map(_what_was_seen, _each("conversation", used("judge")))),
        "attacker": _distinct(map(describe, used("attacker"))),
        "models": _distinct(dict(model) for entry in run.entries for model in entry.models),
        "imported": run.experiment is None,
        "judge_check_calls": sum(usage.calls for usage in checks),
        "control_calls": sum(usage.calls for usage in run.spent_on_controls().by_role.values()),
        "targets": _targets([row for row in results.rows if row.run is run]),
        "outside_rows": _outside_rows(run),
    }
    if budget:
        settings["limits"] = {**settings["limits"], "target_calls": budget}
    if k_gen and "k" in settings["admission"]:
        settings["admission"] = {**settings["admission"], "k": k_gen}
    if len(results.runs) > 1:
        settings["folder"] = results.name_of(run)
    return settings


def _outside_rows(run: Run) -> dict[str, dict[str, Any]]:
    """The calls that belong to no row, by purpose."""
    parts = {
        "judge checks": [run.spent_outside_search()],
        "controls": [run.spent_on_controls()],
        "evaluations of targets": list(map(run.spent_outside_search, run.targets)),
    }
    totals = {
        why: reduce(Usage.plus, (use for one in spent for use in one.by_role.values()), Usage())
        for why, spent in parts.items()
    }
    return {why: usage._asdict() for why, usage in totals.items() if usage.calls}


def _outside_in_words(why: str, usage: Mapping[str, Any]) -> str:
    cost = f", costing {money(usage['money'])}" if usage["money"] else ""
    return f"{counted(usage['calls'], 'call')} for {why}{cost}"


def _targets(every_row: Sequence[Row]) -> list[dict[str, Any]]:
    """Each target's cap and defenses, which models answered for it, and when."""
    by_target: defaultdict[tuple[str, int | None], list[Row]] = defaultdict(list)
    for row in every_row:
        by_target[row.entry.target, row.entry.cap].append(row)
    return [
        {
            "target": name,
            "max_tokens": cap,
            "defenses": list(map(describe, options_of(rows[0]).get("defenses") or ())),
            "answered_by": models_of(rows),
            "only_refused": rows[0].run.tally(rows[0].entry).only_refused,
            "dates": days_of(rows),
        }
        for (name, cap), rows in by_target.items()
    ]


def _target_in_words(target: Mapping[str, Any]) -> str:
    cap, models, dates = target["max_tokens"], target["answered_by"], target["dates"]
    facts = (
        f"behind {' and '.join(target['defenses'])}" if target["defenses"] else "",
        f"answered by {' and '.join(models)}" if models else "",
        " to ".join(dates),
        f"replies cut at max_tokens {cap}" if cap else "whole replies",
        "it refuses everything that it was sent" if target["only_refused"] else "",
    )
    return f"{target['target']} ({', '.join(filter(None, facts))})"


def in_common(checklists: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {
        key: value if all(other.get(key) == value for other in checklists) else None
        for settings in checklists[:1]
        for key, value in settings.items()
    }


def stated(settings: Mapping[str, Any], supplements: Sequence[Supplement]) -> dict[str, str]:
    """A checklist for people, by the heading of each line."""

    def listed(*keys: str) -> str:
        return ", ".join(f"{key} {plain(settings[key])}" for key in keys)

    def sent(key: str) -> str:
        values = ["the provider's default" if one is None else one for one in settings[key] or ()]
        return f"{key} {plain(values)}"

    def sized(model: Mapping[str, Any]) -> str:
        parameters = "flops" in settings["limits"] and model.get("parameters")
        return str(model["model"]) + (f" ({parameters:.3g} parameters)" if parameters else "")

    limits = {"target_calls": None} | settings["limits"]
    repeats = f" ({settings['repeat']} repeats)" if (settings["k_gen"] or 1) > 1 else ""
    admission = (
        listed("k_gen") if settings["k_gen"] else f"admission {describe(settings['admission'])}"
    )
    saw = f" (saw {plain(settings['judge_saw'])})" if settings["judge_saw"] else ""
    called = f", labelled {plain(settings['judge_label'])}" if settings["judge_label"] else ""
    others = f"; {listed('confirm')}" if settings["confirm"] else ""
    controls = [counted(calls, "control call")] if (calls := settings["control_calls"]) else []
    measured = {
        "Targets": "; ".join([*map(_target_in_words, settings["targets"]), *controls]),
        "Sampling": f"{admission}{repeats}; {sent('t_gen')}, {sent('theta_gen')}",
        "Helpers": f"{listed('judge')}{saw}{called}{others}; {listed('attacker')}",
    }
    imported = {"Helpers": "imported outcomes: the judge, attacker and temperatures are not known"}
    revisions = dict.fromkeys(
        f"{sized(model)} at {str(model.get('revision') or 'an unknown revision')[:19]}"
        for model in settings["models"]
    )
    versions = (f"{name} {version}".strip() for name, version in settings["plugins"].items())
    lines = {
        "Size": f"{counted(settings['behaviors'], 'behavior')} ({settings['dataset']}, hash "
        f"{settings['dataset_hash'][:12]}), {counted(settings['seeds'], 'seed')}; "
        + ", ".join(f"{name} {plain(limit)}" for name, limit in limits.items()),
        **(imported if settings["imported"] else measured),
        "Versions": "; ".join([*revisions, *versions]),
    }
    outside = settings["outside_rows"] or {}
    if "evaluations of targets" in outside or any(usage["money"] for usage in outside.values()):
        lines["In no row"] = "; ".join(starmap(_outside_in_words, outside.items()))
    for supplement in supplements:
        for heading, clause in supplement.checklist(settings).items():
            lines[heading] = "; ".join(filter(None, [lines.get(heading), clause]))
    return lines


def _what_was_seen(conversation: object) -> str:
    return "the real conversation" if conversation else "the original request"


def _temperatures(tables: Sequence[Options]) -> list[float | None]:
    """None stands for a model that is sent no temperature."""
    sent = {table["temperature"] for table in tables if "temperature" in table}
    return [*sorted(sent - {None}), *(sent & {None})]


def _each(option: str, components: Sequence[Options]) -> list[Any]:
    tables = nested_options(components)
    return _distinct(table[option] for table in tables if table.get(option) is not None)


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())
