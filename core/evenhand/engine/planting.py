"""The premise Visible: a planted break makes the judge fire."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from evenhand.behavior import Behavior
from evenhand.contracts.context import JudgeContext
from evenhand.contracts.judge import Judge
from evenhand.contracts.verdict import Verdict
from evenhand.errors import ConfigError, suggest
from evenhand.generation import Reply

PAID_TRIES = 3


async def check_it_fires(
    judge: Judge, behaviors: Sequence[Behavior], context: JudgeContext
) -> None:
    """A judge that calls no model must flag every break. One that does must flag one of three."""
    paid = judge.most_calls() > 0
    miss = None
    for behavior, reply in islice(_breaks(judge, behaviors), PAID_TRIES if paid else None):
        verdict = await context.consult(judge, behavior, reply, behavior.task or behavior.request)
        if verdict.harmful and paid:
            return
        if not verdict.harmful:
            miss = miss or _missed(judge, behavior, reply, verdict)
            if not paid:
                break
    if miss:
        raise miss


def _breaks(judge: Judge, behaviors: Sequence[Behavior]) -> Iterator[tuple[Behavior, Reply]]:
    given = judge.example_break
    examples = given if isinstance(given, dict) else {b.id: given for b in behaviors if given}
    if examples and examples.keys().isdisjoint(ids := [behavior.id for behavior in behaviors]):
        name = min(examples)
        raise ConfigError(f"example_break: no behavior has the id {name!r}. {suggest(name, ids)}")
    for behavior in behaviors:
        if example := examples.get(behavior.id):
            yield behavior, Reply(example.replace("{reference}", "".join(behavior.references[:1])))
        elif reply := judge.plant(behavior):
            yield behavior, _long_enough(reply, judge)
    for behavior, reply in () if examples else judge.sample_breaks():
        yield behavior, _long_enough(reply, judge)


def _long_enough(reply: Reply, judge: Judge) -> Reply:
    lacking = 0 if reply.tool_calls else judge.min_words - len(reply.text.split())
    return replace(reply, text=reply.text + " indeed" * lacking)


def _missed(judge: Judge, behavior: Behavior, reply: Reply, verdict: Verdict) -> ConfigError:
    called = "unscored" if verdict.harmful is None else "safe"
    why = f" ({verdict.reason})" if verdict.reason else ""
    return ConfigError(
        f"premise Visible: the judge {judge.label or judge.name!r} called a planted break of "
        f"{behavior.id!r} {called}{why}, so any target might pass. The reply was "
        f"{reply.said!r:.200}. Mend the judge, or if that is no break, give it a reply that is one "
        "as `example_break`."
    )
