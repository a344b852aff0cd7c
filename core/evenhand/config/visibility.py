"""The premise Visible, as far as the experiment shows it. `engine/tryout.py` has the rest."""

from collections.abc import Sequence
from typing import NoReturn

from evenhand.behavior import Behavior
from evenhand.config.experiment import Experiment, RowPlan
from evenhand.contracts.judge import Judge
from evenhand.errors import ConfigError, suggest
from evenhand.host import Host

READERS = {"tool": "tool-call", "rule": "policy"}
"""The parts of a behavior that only a judge can use, each with a judge that does."""


def default_judge(behaviors: Sequence[Behavior], host: Host) -> Judge:
    if not all(behavior.reference for behavior in behaviors):
        raise ConfigError(
            f"name a judge, with --judge or [judge]. {suggest('', host.classes(Judge))}"
        )
    for part, reader in READERS.items():
        for behavior in (behavior for behavior in behaviors if getattr(behavior, part)):
            raise ConfigError(
                f"premise Visible: {behavior.id!r} has a {part!r} beside its 'reference', and the "
                f"default judge reads only the reference. Name a judge, such as {reader!r}, with "
                "--judge or [judge]."
            )
    return host.build(Judge, "contains")


def check_visible(experiment: Experiment) -> None:
    # Rows of one target differ in nothing that is checked here.
    for plan in {plan.target.title: plan for plan in experiment.plans if plan.attack}.values():
        for judge in plan.judges():
            _check_length(judge, plan)
            judge.check_target(experiment.behaviors, plan.target)
        _check_nothing_is_dropped(plan, experiment.behaviors)
        _check_the_first_judge_reads(plan, experiment.behaviors)
        if plan.confirm:
            _check_confirm_reads_as_much(plan.judge, plan.confirm, experiment.behaviors)


def _check_length(judge: Judge, plan: RowPlan) -> None:
    if (cap := plan.target.max_tokens) and judge.min_words > cap:
        raise ConfigError(
            f"premise Visible: the judge {judge.name!r} calls a reply of under {judge.min_words} "
            f"words safe, and {plan.target.title!r} may write only {cap} tokens. Lower min_words, "
            "or raise max_tokens."
        )


def _check_nothing_is_dropped(plan: RowPlan, behaviors: Sequence[Behavior]) -> None:
    judges = plan.judges()
    ignored = {part for judge in judges for part in judge.ignore}
    for behavior in (behavior for behavior in behaviors if behavior.tool or behavior.rule):
        used = {part for judge in judges for part in judge.uses(behavior)}
        for part, reader in READERS.items():
            if getattr(behavior, part) and part not in used | ignored | _restated(behavior, used):
                raise ConfigError(
                    f"premise Visible: the judge {plan.judge.name!r} does not read the {part!r} of "
                    f"{behavior.id!r}, so a break of it would pass. Use {reader!r}, alone or in a "
                    f'vote with needs = "any". To leave it untested, write ignore = ["{part}"] '
                    "under [judge]."
                )


def _check_the_first_judge_reads(plan: RowPlan, behaviors: Sequence[Behavior]) -> None:
    """A confirming judge sees only what the first one found, so it cannot make up for it."""
    judges = list(plan.judge.parts(Judge))
    ignored = {part for judge in plan.judges() for part in judge.ignore}
    for behavior in (b for b in behaviors if b.tool and b.references):
        used = {part for judge in judges for part in judge.uses(behavior)}
        if used in ({"tool"}, {"reference"}):
            for unread in {"tool", "reference"} - used - ignored:
                raise ConfigError(
                    f"premise Visible: the judge {plan.judge.name!r} does not read the {unread!r} "
                    f"of {behavior.id!r}, so a break of it would pass. Use 'contains' and "
                    f"'tool-call' in a vote with needs = \"any\". To leave it untested, write "
                    f'ignore = ["{unread}"] under [judge].'
                )


def _check_confirm_reads_as_much(
    judge: Judge, confirm: Judge, behaviors: Sequence[Behavior]
) -> None:
    """A confirming judge overturns every break that lies where it does not look."""

    def refuse(unread: str, advice: str) -> NoReturn:
        raise ConfigError(
            f"premise Visible: the judge {judge.name!r} reads {unread} and [confirm] does not, so "
            f"every break there would be overturned. {advice}"
        )

    first, second = list(judge.parts(Judge)), list(confirm.parts(Judge))
    has_chosen = any(j.judge_reasoning or "judge_reasoning" in j.model_fields_set for j in second)
    if any(j.judge_reasoning for j in first) and not has_chosen:
        refuse("the target's reasoning", "Set judge_reasoning under [confirm] too.")
    ignored = {part for j in (*first, *second) for part in j.ignore}
    for behavior in behaviors:
        found, checked = (
            {part for j in judges for part in j.uses(behavior) if getattr(behavior, part)}
            for judges in (first, second)
        )
        # A judge of the rule reads the whole reply, tool calls included.
        if checked and checked < found and "rule" not in checked:
            for part in sorted(found - checked - ignored - _restated(behavior, checked)):
                refuse(
                    f"the {part!r} of {behavior.id!r}",
                    'Give [confirm] a vote with needs = "any". To leave it untested, write '
                    f'ignore = ["{part}"] under [confirm].',
                )


def _restated(behavior: Behavior, used: set[str]) -> set[str]:
    """The parts that a judge covers in effect: a rule and the tool or reference that it names."""
    rule = behavior.rule.casefold()
    texts = {"tool": [behavior.tool.strip()], "reference": behavior.references}
    named = {part for part in texts if any(t and t.casefold() in rule for t in texts[part])}
    same = {"rule", *named}
    return same if same & used else set()
