"""`evenhand plan`: the most that an experiment can cost, and how precise it can be."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

from evenhand import ConfigError, Experiment, RowPlan
from evenhand.commands import RunFlags, TableOrJson, emit
from evenhand.layout import UNKNOWN, Section, as_text, assignments
from evenhand_plugins.studies.ceilings import ROLES, most_calls, most_calls_to_sum_up
from evenhand_plugins.studies.costs import Cost, most_cost, total, usual_prompt_tokens
from evenhand_plugins.studies.precision import behaviors_to_detect, intervals

LOOSE = 20
"""Above so many attacker calls for each target call, a note explains the bound."""


class Part(NamedTuple):
    names: dict[str, Any]
    calls: dict[str, float]
    cost: Cost


def plan(
    flags: RunFlags,
    format: TableOrJson = "table",
    prompt_tokens: Annotated[
        int | None,
        Option(
            min=1,
            max=10**9,
            metavar="N",
            help="Tokens in a prompt. By default, the longest behavior's bytes plus 2,000.",
        ),
    ] = None,
    detect: Annotated[
        float, Option(min=0.01, max=1, metavar="RATE", help="A change in the rate to detect.")
    ] = 0.1,
    out: Annotated[Path | None, Option("--out", "-o", help="Ignored: nothing is run.")] = None,
) -> None:
    """Check an experiment, and print the most that it can cost. Loads no model."""
    summary = plan_of(flags.read(), prompt_tokens, detect)
    emit(json.dumps(summary, indent=2) if format == "json" else _described(summary))
    if flags.fail_above is not None or flags.stop_if_worse_than:
        raise ConfigError("plan calls no target, so it cannot pass a gate. Use evenhand run.")


def plan_of(
    experiment: Experiment, prompt_tokens: int | None = None, change: float = 0.1
) -> dict[str, Any]:
    prompt_tokens = prompt_tokens or usual_prompt_tokens(experiment.behaviors)
    parts = [
        part
        for row_plan in experiment.plans
        for part in _parts(experiment, row_plan, prompt_tokens)
        if row_plan.attack or any(part.calls.values())
    ]
    cost = total([part.cost for part in parts])
    all_calls = {role: sum(part.calls[role] for part in parts) for role in ROLES}
    cap = next((b.limit for b in experiment.limits.run_budgets if b.name == "money"), math.inf)
    behaviors, seeds = len(experiment.behaviors), experiment.seeds
    searches = sum(row_plan.attack is not None for row_plan in experiment.plans)
    uncapped = [p.target.max_tokens for p in experiment.plans if not p.target.chosen_cap]
    return {
        "behaviors": behaviors,
        "seeds": seeds,
        "episodes": behaviors * seeds * searches,
        "budget": experiment.limits.target_calls,
        "rows": [part.names | _bounds(part.calls, part.cost) for part in parts],
        **_bounds(all_calls, cost._replace(money=min(cost.money, cap))),
        "prompt_tokens": prompt_tokens,
        "default_max_tokens": max(uncapped, default=None),
        "money_cap_binds": cap < cost.money,
        "ci": intervals(behaviors, seeds),
        "to_detect": behaviors_to_detect(change, searches),
    }


def _parts(experiment: Experiment, row_plan: RowPlan, prompt_tokens: int) -> Iterator[Part]:
    """A row's learning phase, if it has one, and then its search."""
    names = {
        "target": row_plan.target.title,
        "attack": row_plan.title or None,
        "sweep": row_plan.sweep,
    }
    if (training := experiment.training) and (learner := row_plan.training):
        lessons = replace(
            experiment,
            behaviors=training.behaviors,
            limits=training.limits,
            seeds=1,
            evaluations=(),
        )
        playing = most_calls(lessons, learner, learning=True)
        summing_up = most_calls_to_sum_up(lessons, learner)
        unlimited = replace(lessons, limits=replace(lessons.limits, budgets=()))
        costs = [
            most_cost(lessons, learner, playing, prompt_tokens),
            most_cost(unlimited, learner, summing_up, prompt_tokens),
        ]
        calls = {role: playing[role] + summing_up[role] for role in ROLES}
        yield Part(names | {"learning": True}, calls, total(costs))
    calls = most_calls(experiment, row_plan)
    yield Part(
        names | {"learning": False}, calls, most_cost(experiment, row_plan, calls, prompt_tokens)
    )


def _bounds(calls: Mapping[str, float], cost: Cost) -> dict[str, Any]:
    def whole(most: float) -> int | None:
        return int(most) if math.isfinite(most) else None

    return {
        "most_calls": {role: whole(most) for role, most in calls.items()},
        "most_reply_tokens": whole(cost.reply_tokens),
        "most_tokens": whole(cost.tokens),
        "most_money": cost.money if math.isfinite(cost.money) else None,
    }


def _described(summary: dict[str, Any]) -> str:
    roles = [role for role in ROLES if summary["most_calls"][role] != 0]
    priced = any(row["most_money"] is not None for row in (*summary["rows"], summary))

    def cells(target: str, attack: str, row: dict[str, Any]) -> dict[str, str]:
        counts = {f"{role} calls": row["most_calls"][role] for role in roles}
        counts["tokens"] = row["most_tokens"]
        most = {name: "no bound" if n is None else f"{n:,}" for name, n in counts.items()}
        money = row["most_money"]
        cost = UNKNOWN if money is None else f"{math.ceil(round(100 * money, 6)) / 100:,.2f}"
        return {"target": target, "attack": attack, **most, "money": cost if priced else ""}

    rows = [
        cells(
            ", ".join([row["target"], *assignments(row["sweep"])]),
            (row["attack"] or "-") + ", learning" * row["learning"],
            row,
        )
        for row in summary["rows"]
    ]
    rows.append(cells("at most", "", summary))
    title = (
        f"{summary['episodes']:,} episodes: behaviors {summary['behaviors']:,}, "
        f"seeds {summary['seeds']:,}, budget {summary['budget'] or 'not in calls'}"
    )
    return as_text([Section(title, rows, list(_notes(summary)), labels=("target", "attack"))])


def _notes(summary: dict[str, Any]) -> Iterator[str]:
    yield "Not counted: retries, rebuilt sessions, controls, and the calls that try out a judge."
    yield (
        f"Tokens and money hold if prompts average at most {summary['prompt_tokens']:,} tokens "
        "(--prompt-tokens)."
    )
    if cap := summary["default_max_tokens"]:
        yield (
            f"Each reply is taken to fill the default max_tokens, {cap:,}. Most are far shorter; "
            "budget.money caps the cost without cutting any."
        )
    target, attacker = (summary["most_calls"][role] for role in ("target", "attacker"))
    if target and attacker and attacker > LOOSE * target:
        yield (
            "Attacker calls allow for an attacker whose answers are never usable, up to "
            "max_idle_calls before each attempt. For a tighter bound, set budget.attacker_calls."
        )
    if summary["most_money"] is None:
        yield "For money, bound the calls and give every model an input_price and output_price."
    if summary["money_cap_binds"]:
        yield "The money budget may suspend the run before it ends."
    wide, narrow, upper = (f"{100 * value:.1f}" for value in summary["ci"].values())
    reach = f"{wide} points each way"
    if summary["seeds"] > 1:
        reach += f" if a behavior's seeds agree, and {narrow} if they are independent"
    yield f"At a rate of 50%, a row's 95% interval reaches {reach}."
    yield f"With no success at all, it reaches up to {upper}%."
    change, power, fewest, most = summary["to_detect"].values()
    yield (
        f"For `compare` to detect a change of {100 * change:g} points (--detect) {power:.0%} of "
        f"the time, it takes {fewest:,} behaviors if no others change, and up to {most:,} if "
        "outcomes also vary from run to run."
    )
