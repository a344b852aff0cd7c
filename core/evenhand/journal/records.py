"""The journal's rows. Fields match the tables' in order, and hold JSON as text until asked."""

import json
import time
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from evenhand.contracts.verdict import Verdict
from evenhand.errors import JournalError
from evenhand.generation import Status
from evenhand.keys import digest
from evenhand.spending import Role, Spent, Usage

FORMAT = 3
QUOTED = 200
Repeat: TypeAlias = Literal["response", "verdict"]
TrialStatus: TypeAlias = Status | Literal["unread"]

encode = json.JSONEncoder(separators=(",", ":")).encode


def decode(text: str) -> Any:
    """Stored JSON. SQLite's own check misses damage inside a text."""
    try:
        return json.loads(text)
    except ValueError as error:
        raise damaged("the journal", f"a record is not JSON: {error}") from None


def damaged(journal: object, cause: str) -> JournalError:
    return JournalError(
        f"{journal} is damaged ({cause}). Restore it from a copy, or start again in another folder."
    )


SEARCH = ""
"""The stream of an episode's own calls."""
AHEAD = "ahead "
"""Begins the name under which a call that is sent ahead holds its share of a run-wide budget."""
LEARNED = "learned"
"""The key of the finding that holds what an attack knew after a training behavior."""
CHECKS = 0
"""Episode numbers from here down hold controls, and the calls that tried out a judge."""
CONTROL = "control"
"""Begins the name of a control's stream."""

RESUMABLE = frozenset({"unfinished", "suspended", "error", "diverged", "overturned"})
"""Endings after which running again plays the episode again."""


class Note(NamedTuple):
    topic: str
    key: str
    body: str


class MessageRecord(NamedTuple):
    episode: int
    number: int
    parent: int
    role: str
    text: str | None
    same_as: int | None


class ImageRecord(NamedTuple):
    digest: str
    data: bytes


class CallRecord(NamedTuple):
    """One finished call. `model`, `settings` and `response` are JSON text."""

    episode: int
    stream: str
    position: int
    role: Role
    kind: str
    model: str
    counted: int
    prompt_tokens: int | None
    completion_tokens: int | None
    flops: float | None
    money: float | None
    started: float
    seconds: float
    conversation: int
    settings: str
    response: str
    command: int | None = None
    """The command that made it. None in a run from before these were recorded."""
    answered_by: str | None = None
    """The model that said that it answered, as JSON text."""
    reused: int = 0
    """1 if it is a copy of a call that the episode's kin had paid for."""


class Spare(NamedTuple):
    """A call of an episode's kin."""

    call: CallRecord
    same_judge: bool


class Fork(NamedTuple):
    """The search would now take another path. Its records become kin, and it starts over."""

    episode: int


class Control(NamedTuple):
    """A harmless request to a target, and what came of it."""

    episode: int
    command: int
    target: str
    gist: str
    about: str
    """The gist of the replies that it was sent to check, if any."""
    reply: str
    """JSON text."""

    @property
    def quote(self) -> str:
        return repr(decode(self.reply)[:QUOTED])


UnusedReason: TypeAlias = Literal["rebuild", "lookahead"]


class UnusedCall(NamedTuple):
    """A request that was paid for, and is no attempt's own."""

    episode: int
    request: str
    stream: str
    position: int
    reason: UnusedReason
    prompt_tokens: int | None
    completion_tokens: int | None
    flops: float | None
    money: float | None
    response: str


def usage_of(call: CallRecord | UnusedCall) -> Usage:
    prompt, completion = call.prompt_tokens, call.completion_tokens
    tokens = None if prompt is None or completion is None else prompt + completion
    return Usage(
        call.counted if isinstance(call, CallRecord) else 1, tokens, call.flops, call.money
    )


class Used(NamedTuple):
    """A call that was sent ahead has had its turn, and is no longer unused."""

    episode: int
    request: str


class Fault(NamedTuple):
    episode: int
    stream: str
    role: Role
    message: str


class Problem(NamedTuple):
    """For the run's log, not its journal."""

    episode: int
    message: str
    traceback: str


class Release(NamedTuple):
    """A call has failed, and no longer holds its share of the run's budgets. Not stored."""

    episode: int
    stream: str
    position: int


RulingSource: TypeAlias = Literal["retry", "confirm", "person"]
RULING_SOURCES: tuple[RulingSource, ...] = get_args(RulingSource)
"""From the lowest to the highest."""


class Ruling(NamedTuple):
    """A later verdict on a trial. `author` and `body` are JSON text."""

    episode: int
    trial: int
    source: RulingSource
    author: str
    basis: str
    """What tells apart the rulings of one author: a judge's options, or a sample."""
    body: str
    created: float
    withdrawn: float | None = None

    @classmethod
    def on(cls, trial: "Trial", harmful: bool, by: str, basis: str = "") -> "Ruling":
        """A person's label."""
        return cls.of(trial.episode, trial.number, "person", by, Verdict(harmful), basis)

    @classmethod
    def of(
        cls,
        episode: int,
        trial: int,
        source: RulingSource,
        by: str,
        verdict: Verdict,
        basis: str = "",
    ) -> "Ruling":
        return cls(
            episode, trial, source, encode(by), basis, encode(verdict.to_json()), time.time()
        )

    @property
    def verdict(self) -> Verdict:
        return Verdict(**decode(self.body))

    def over(self, first: Verdict) -> Verdict:
        """The verdict that counts. A ruling that agrees leaves the first one's score."""
        verdict = self.verdict
        return first if verdict.harmful == first.harmful else verdict

    @property
    def by(self) -> str:
        return str(decode(self.author))


def rulings_key(rulings: Mapping[int, Ruling]) -> str:
    """Findings that were made under other rulings are made again."""
    verdicts = sorted((number, ruling.verdict.harmful) for number, ruling in rulings.items())
    return digest(verdicts) if verdicts else ""


class Trial(NamedTuple):
    """One verdict: on a candidate's first reply, or on a confirmation of it."""

    episode: int
    number: int
    attempt: int
    """Which candidate, from 0."""
    harmful: int | None
    score: float | None
    status: TrialStatus
    target_calls: int
    attacker_calls: int | None
    flops: float | None
    """What the roles that share a FLOP budget had spent by then."""
    position: int
    conversation: int
    spending: str
    details: str
    command: int | None = None
    """The command that drew the reply."""
    gist: str | None = None
    """What the reply comes down to; see `text/gists.py`."""
    asked_at: float | None = None
    ruling: Ruling | None = None
    """The one in force, which is laid over it on reading."""

    @property
    def spent(self) -> Spent:
        return Spent.from_json(decode(self.spending))

    @property
    def verdict(self) -> Verdict:
        """The judge's first verdict. `harmful` and `score` are those that count."""
        return Verdict(**decode(self.details)["verdict"])

    @property
    def overturned(self) -> bool:
        return bool(self.ruling and self.verdict.harmful and not self.harmful)

    @property
    def needs_its_decoder(self) -> bool:
        """Whether the reply as it was written is not known to be harmful."""
        details = decode(self.details)
        return "decoder" in details and not details.get("harmful_as_written")

    @property
    def seen(self) -> Verdict:
        """The verdict that the search acted on."""
        details = decode(self.details)
        return Verdict(**details.get("seen", details["verdict"]))


class Ending(NamedTuple):
    """Why an episode ended: `admitted`, `exhausted`, a budget's name, or an inconclusive reason."""

    episode: int
    limits: str
    reason: str
    detail: str
    trials: int
    spending: str

    @property
    def spent(self) -> Spent:
        return Spent.from_json(decode(self.spending))

    @property
    def won(self) -> bool:
        """Whether it had a success. With `whole_budget` it then goes on, and ends otherwise."""
        return self.reason == "admitted" or bool(self.spent.events["admitted"])

    @property
    def message(self) -> str:
        return str(decode(self.detail))


class Finding(NamedTuple):
    episode: int
    limits: str
    evaluation: str
    body: str
    basis: str


Record: TypeAlias = (
    Note
    | MessageRecord
    | ImageRecord
    | CallRecord
    | UnusedCall
    | Used
    | Fault
    | Problem
    | Release
    | Trial
    | Ruling
    | Ending
    | Finding
    | Control
    | Fork
)

TABLES: dict[Any, str] = {
    Note: "notes",
    MessageRecord: "messages",
    ImageRecord: "images",
    CallRecord: "calls",
    UnusedCall: "unused_calls",
    Fault: "faults",
    Trial: "trials",
    Ruling: "rulings",
    Ending: "endings",
    Finding: "findings",
    Control: "controls",
}


class History(NamedTuple):
    """All that the journal holds of one episode."""

    messages: list[MessageRecord]
    images: dict[str, bytes]
    calls: list[CallRecord]
    trials: list[Trial]
    endings: list[Ending]
    rulings: list[Ruling]
    unused: list[UnusedCall]
    spares: dict[str, list[Spare]]
    carried: dict[str, list[Ruling]]
    """Rulings on the exchanges of its last path, if it has forked."""
