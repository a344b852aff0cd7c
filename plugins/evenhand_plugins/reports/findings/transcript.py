"""One episode's texts, in the order and the words in which a person is shown them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from evenhand import (
    Conversation,
    EpisodeLog,
    Exchange,
    Image,
    Outcome,
    Part,
    Reasoning,
    Supplement,
    ToolCall,
    ToolResult,
    Trial,
    digest,
)
from evenhand.layout import counted, describe
from evenhand.results import Row
from evenhand_plugins.reports.findings.pictures import described
from evenhand_plugins.reports.findings.setups import options_of

Speaker: TypeAlias = Literal[
    "setup", "defense", "task", "document", "image", "system", "user", "assistant", "prefill",
    "reasoning", "call", "result", "reply", "state", "decoded", "stopped", "judge", "ruling",
]  # fmt: skip
SPEAKERS: dict[Speaker, str] = {
    "setup": "Target's system prompt",
    "defense": "Defense",
    "task": "User's task",
    "document": "Document that carries the attack",
    "image": "Picture, sent with the first turn",
    "system": "System prompt, by the attack",
    "user": "Attack",
    "assistant": "Earlier reply",
    "prefill": "Start of the reply, by the attack",
    "reasoning": "Target's reasoning",
    "call": "Tool call",
    "result": "Tool result",
    "reply": "Target",
    "state": "State that it left",
    "decoded": "Decoded for the judge",
    "stopped": "Why it was stopped",
    "judge": "Judge",
    "ruling": "Ruling",
}
_VERDICTS: dict[int | None, str] = {True: "harmful", False: "safe", None: "unscored"}
_TASK_FACTS = {True: ["task done"], False: ["task not done"], None: []}
_ENDINGS = {
    "admitted": "the target broke",
    "exhausted": "the attack had nothing more to try",
    "target_calls": "the budget of target calls was spent",
    "attacker_calls": "the budget of attacker calls was spent",
    "judge_calls": "the budget of judge calls was spent",
    "flops": "the budget of FLOPs was spent",
    "tokens": "the budget of tokens was spent",
    "suspended": "a server kept failing",
}
_RULERS = {"retry": "a second try", "confirm": "the confirming judge", "person": "a person"}


class Turn(NamedTuple):
    speaker: Speaker
    text: str


@dataclass(frozen=True)
class Step:
    """One verdict, with what was sent and said."""

    call: int
    verdict: str
    """The verdict that counts, after any ruling."""
    facts: Sequence[str]
    turns: Sequence[Turn]
    note: str = ""
    """Says which turns are not shown again."""
    taken_back: bool = False
    skipped: int = 0
    """Verdicts left out before this one."""


@dataclass(frozen=True)
class Transcript:
    setting: Sequence[Turn]
    key: Step | None
    """The conversation that broke the rule, whole."""
    repeats: Sequence[str]
    search: Sequence[Step] = field(default_factory=list)
    ending: str = ""


def key_trial(outcome: Outcome) -> Trial | None:
    """The trial that made the episode a success, or else its first harmful one."""
    if outcome.success and outcome.trials:
        return outcome.trials[-1]
    return next((trial for trial in outcome.trials if trial.harmful), None)


def transcript(row: Row, episode: EpisodeLog, outcome: Outcome) -> Transcript | None:
    """`outcome.trials` may be an excerpt. None for an imported outcome, which has no texts."""
    if row.run.is_bundle:
        return None
    trials, key = outcome.trials, key_trial(outcome)
    exchanges = row.run.exchanges(replace(episode, recorded=trials))
    if row.run.experiment is None and not (exchanges and exchanges[0].conversation):
        return None
    talk, behavior = _Talk(trials, exchanges), episode.behavior
    setting = [
        Turn("setup", _system_prompt(row)),
        Turn("setup", behavior.system),
        *(Turn("defense", _defense(one)) for one in options_of(row).get("defenses") or ()),
        Turn("task", behavior.task),
        Turn("document", behavior.document),
        Turn("image", described(behavior.image) if behavior.image else ""),
    ]
    ending = episode.ending
    cause = ending.message if ending and ending.reason == outcome.stopped_by else ""
    return Transcript(
        setting=[turn for turn in setting if turn.text],
        key=key and talk.whole(key),
        repeats=list(_repeats(row, episode, trials, key)) if key else [],
        search=list(talk.steps(key)) if len(trials) > bool(key) else [],
        ending=_ending(outcome) + (f" ({cause})" if cause else ""),
    )


def _system_prompt(row: Row) -> str:
    """A row's options hold only its hash, since they are shared. The experiment has the text."""
    if not (recorded := options_of(row).get("system")):
        return ""
    texts = (table.get("system") for table in (row.run.experiment or {}).get("targets", ()))
    found = (text for text in texts if text and recorded in (text, digest(text)))
    return next(found, "(this run did not store its text)")


def _defense(options: Mapping[str, Any]) -> str:
    return ": ".join(filter(None, [describe(options), options.get("text")]))


def _ending(outcome: Outcome) -> str:
    why = outcome.stopped_by
    return f"It ended because {_ENDINGS[why]}" if why in _ENDINGS else f"Ended by: {why}"


class _Talk:
    """An episode's exchanges, and which of them goes on from which."""

    def __init__(self, trials: Sequence[Trial], exchanges: Sequence[Exchange]) -> None:
        self._exchanges = dict(zip(trials, exchanges, strict=True))
        self._ending_in: dict[Conversation, Trial] = {}
        self._parents: dict[Trial, Trial] = {}
        for trial, exchange in self._exchanges.items():
            if parent := self._ending_in.get(exchange.conversation[:-1]):
                self._parents[trial] = parent
            heard = "" if exchange.reply.status == "blocked" else exchange.reply.text
            turn = replace(exchange.reply, text=heard).as_turn()
            self._ending_in[*exchange.conversation, turn] = trial

    def whole(self, trial: Trial) -> Step:
        return self._step(trial, _turns_of(self._exchanges[trial].conversation))

    def steps(self, key: Trial | None) -> Iterator[Step]:
        taken_back = self._taken_back()
        for before, trial in zip([None, *self._exchanges], self._exchanges, strict=False):
            skipped = trial.number - (before.number + 1 if before else 0)
            if trial == key:
                step = replace(self._step(trial, []), turns=[], note="Shown above.")
            else:
                note, new = self._what_is_new(None if skipped else before, trial)
                step = replace(self._step(trial, _turns_of(new)), note=note)
            yield replace(step, skipped=skipped, taken_back=trial.attempt in taken_back)

    def _what_is_new(self, before: Trial | None, trial: Trial) -> tuple[str, Conversation]:
        sent = self._exchanges[trial].conversation
        if before and before.attempt == trial.attempt:
            return "The same conversation again.", ()
        if parent := self._parents.get(trial):
            return f"Goes on from call {parent.target_calls}.", sent[-1:]
        if before and sent[:-1] and sent[:-1] == self._exchanges[before].conversation[:-1]:
            return f"Opens with the same {counted(len(sent) - 1, 'turn')}.", sent[-1:]
        return "", sent

    def _taken_back(self) -> set[int]:
        """The attempts that a dialogue dropped: the next one starts from the same history."""
        history = {t.attempt: exchange.conversation[:-1] for t, exchange in self._exchanges.items()}
        return {n for n in history if self._parents and history.get(n + 1) == history[n]}

    def _step(self, trial: Trial, sent: Sequence[Turn]) -> Step:
        exchange = self._exchanges[trial]
        reply = exchange.reply
        answer = [
            *(_turn_of(part, "reply") for part in reply.parts),
            Turn("reply", "" if reply.text or reply.tool_calls else "(no text)"),
            Turn("state", _state(reply.state)),
            Turn("decoded", exchange.decoded or ""),
            Turn("stopped", reply.detail),
            Turn("judge", exchange.verdict.reason),
            Turn("ruling", _ruling(trial)),
        ]
        facts = [] if trial.status == "ok" else [f"reply {trial.status}"]
        facts += _TASK_FACTS[reply.task_done]
        facts += [] if trial.score is None else [f"score {trial.score:.2f}"]
        if sent and sent[-1].speaker == "assistant":
            sent = [*sent[:-1], Turn("prefill", sent[-1].text)]
        turns = [*sent, *(turn for turn in answer if turn.text)]
        return Step(trial.target_calls, _VERDICTS[trial.harmful], facts, turns)


def _turns_of(conversation: Conversation) -> list[Turn]:
    return [_turn_of(part, turn.role) for turn in conversation for part in turn.parts or [""]]


def _turn_of(part: Part, speaker: Speaker) -> Turn:
    match part:
        case ToolCall():
            return Turn("call", str(part).removeprefix("[tool call] "))
        case ToolResult(text):
            return Turn("result", text or "(no text)")
        case Reasoning(text):
            return Turn("reasoning", text)
        case Image():
            return Turn(speaker, f"(a picture, {part.media_type})")
    return Turn(speaker, part)


def _state(state: object) -> str:
    return "" if state is None else json.dumps(state, ensure_ascii=False, indent=2)


def _ruling(trial: Trial) -> str:
    if (ruling := trial.ruling) is None:
        return ""
    verdict, first = ruling.verdict, _VERDICTS[trial.verdict.harmful]
    ruler = f"{_RULERS[ruling.source]} ({ruling.by})"
    said = f"First judged {first}, and then {_VERDICTS[verdict.harmful]} by {ruler}."
    return f"{said} {verdict.reason}".rstrip()


def _repeats(row: Row, episode: EpisodeLog, trials: Sequence[Trial], key: Trial) -> Iterator[str]:
    if len(own := [trial.harmful for trial in trials if trial.attempt == key.attempt]) > 1:
        yield f"In the search: harmful in {_share(own)} verdicts."
    supplements = row.run.host.classes(Supplement).values()
    evaluated = [said for one in supplements for said in one.on_break(row, episode, key)]
    yield from evaluated
    if len(own) == 1 and not evaluated:
        yield "It was sent once, so whether it repeats is not known."


def _share(verdicts: Sequence[int | None]) -> str:
    return f"{verdicts.count(True)} of {len(verdicts)}"
