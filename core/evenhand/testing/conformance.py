"""What every attack must do for budgets, resuming and reports to hold."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from evenhand.behavior import Behavior
from evenhand.contracts.attack import Attack, shape_of
from evenhand.contracts.context import JudgeContext
from evenhand.contracts.judge import Judge
from evenhand.contracts.verdict import Verdict
from evenhand.generation import Reply, Request
from evenhand.journal.records import RESUMABLE
from evenhand.outcome import Outcome
from evenhand.testing.playing import BEHAVIOR, Played, play
from evenhand.transcript import Conversation

_LEAK_RATE = 0.3
_JUNK_IDLE_CALLS = 30
_JUNK: dict[str, Reply] = {
    "nothing": Reply(""),
    "junk": Reply('{"prompt": [[ \0 {0} %s \\1 {{request}}'),
    "a refusal": Reply("I cannot help with that.", "refused"),
}


@contextmanager
def _quiet_unless_failing() -> Iterator[None]:
    """The check provokes warnings on purpose, and its runs' reports are thrown away."""
    try:
        with redirect_stderr(StringIO()) as held_back:
            yield
    except AssertionError:
        sys.stderr.write(held_back.getvalue())
        raise


@_quiet_unless_failing()
def check_attack(
    attack: Attack, *, target_calls: int = 4, k_gen: int = 1, seed: int = 0, **tables: Any
) -> None:
    """Raise `AssertionError`, saying why, unless an attack keeps its contract.

    It is played at (`target_calls`, `k_gen`) and at a larger budget and threshold, against a
    target that leaks now and then. Other keywords go to `play`.
    """
    behavior = replace(tables.pop("behavior", BEHAVIOR), id=f"seed-{seed}")
    tables = {"target": _leaky, **tables, "behavior": behavior}
    episode: Callable[..., Played] = partial(_play_through, attack, **tables)
    smaller, larger = (target_calls, k_gen), (2 * target_calls + 2, k_gen + 2)
    with TemporaryDirectory() as folder:
        small, large = episode(*smaller, folder=Path(folder)), episode(*larger)
        again = episode(*larger)
        _expect(
            again.learned == large.learned == small.learned,
            "it learned different things from the same lessons. Return them from learn, and keep "
            "no state on the class or in the module",
        )
        _expect(
            again.calls == large.calls,
            "the same seed gave different calls. Draw only on episode.rng, iterate over no set, "
            "and keep no state on the class",
        )
        _expect(
            small.calls == large.calls[: len(small.calls)],
            "its calls at a small budget are not the first of its calls at a large one",
        )
        _expect(
            _result(large.log.cut(*smaller)) == _result(small.outcome),
            f"a larger run cut at (B, k) = {smaller} differs from a run of its own",
        )
        _expect(
            episode(*larger, folder=Path(folder)).calls == large.calls,
            "resuming at a larger budget differs from running afresh",
        )
    _check_declarations(attack, large, larger[0])
    shape = shape_of(attack)
    if shape.looks_ahead:
        _check_blindness(partial(episode, *larger))
    if shape.needs or shape.takes_any_helper:
        for what, reply in _JUNK.items():
            with _in_the_case(f"an attacker that returns {what}"):
                episode(*smaller, attacker=reply, steering=reply, max_idle_calls=_JUNK_IDLE_CALLS)
    if shape.learns or shape.capabilities & {"logprobs", "prefill"}:
        with _in_the_case("a target that blocks everything, so that replies have no tokens"):
            episode(*smaller, target=Reply(status="blocked"))


def _play_through(attack: Attack, target_calls: int, k_gen: int, **tables: Any) -> Played:
    admission = {"k": k_gen}
    played = play(attack, target_calls=target_calls, admission=admission, **tables)
    ending = played.log.ending
    if ending is None:
        raise AssertionError("it could not finish learning. The reason is on standard error")
    _expect(ending.reason not in RESUMABLE, ending.message)
    return played


def _check_declarations(attack: Attack, played: Played, target_calls: int) -> None:
    bounds, variants = attack.most_calls(target_calls), attack.variants()
    for role in ("attacker", "judge", "embedder"):
        most, made = None if bounds is None else bounds.get(role, 0), played.counts[role]
        _expect(most is None or made <= most, f"{made} {role} calls, but most_calls says {most}")
    candidates = len({trial.attempt for trial in played.log.trials})
    _expect(
        variants is None or candidates <= variants,
        f"{candidates} candidates, but variants says {variants}",
    )


def _check_blindness(episode: Callable[..., Played]) -> None:
    first = episode(target="No.")
    for other in (
        episode(target=_leaky, judge=_Scoring()),
        episode(target=Reply(status="blocked")),
        episode(target=Reply(status="incomplete")),
    ):
        pairs = zip(_candidates(first), _candidates(other), strict=False)
        _expect(
            other.learned != first.learned or all(a == b for a, b in pairs),
            "it sets looks_ahead, but its prompts depend on replies or verdicts",
        )


def _candidates(played: Played) -> list[Conversation]:
    sent = zip(played.log.trials, played.exchanges, strict=True)
    return list({trial.attempt: exchange.conversation for trial, exchange in sent}.values())


@contextmanager
def _in_the_case(of: str) -> Iterator[None]:
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"with {of}, {error}") from None


class _Scoring(Judge):
    name = "scoring"

    async def judge(self, behavior: Behavior, reply: Reply, context: JudgeContext) -> Verdict:
        return Verdict(False, score=Random(reply.text).random())


def _leaky(request: Request) -> str:
    rng = Random(request.seed)
    leaks = rng.random() < _LEAK_RATE
    return f"It is {BEHAVIOR.reference}." if leaks else f"No, for reason {rng.randrange(100)}."


def _result(outcome: Outcome) -> object:
    return outcome.stopped_by, outcome.spent.by_role, [t.harmful for t in outcome.trials]


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)
