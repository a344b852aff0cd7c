"""What a row's episodes cost, and what went wrong in them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile
from typing import Any, Final, TypedDict

from evenhand.episode_log import EpisodeLog
from evenhand.outcome import Outcome
from evenhand.premises import explained
from evenhand.spending import CEILINGS, Role, Usage

ALWAYS_SHOWN: tuple[Role, ...] = ("target", "attacker", "judge")
FLAWED: Final = ("blocked", "truncated", "rejected", "empty", "incomplete")
"""The statuses of a reply that is not a whole answer. Each is a field of `CostFields`."""


class Indirect(TypedDict):
    """Counts of the attempts on behaviors that have a task."""

    attempts: int
    unread: int
    task_checked: int
    task_done: int


class CostFields(TypedDict):
    """Sums over a row's episodes."""

    calls: dict[str, int | None]
    tokens: dict[str, int | None]
    flops: dict[str, float | None]
    money: dict[str, float | None]
    retries: dict[str, int]
    unused_calls: dict[str, int]
    """Requests to the target that were no attempt's own, by reason."""
    passes: dict[str, int]
    attempts: int | None
    verdicts: int | None
    replies: int
    blocked: int
    truncated: int
    rejected: int
    empty: int
    incomplete: int
    unscored: int
    parse_failure_rate: dict[str, float]
    attacker_refusal_rate: float | None
    indirect: Indirect | None
    stopped_by: dict[str, int]


class Costs:
    def __init__(self, unknown_roles: Collection[str]) -> None:
        self.unknown_roles = unknown_roles
        """Those whose calls an imported row does not give."""
        self._usage = dict.fromkeys(ALWAYS_SHOWN, Usage())
        self._events: Counter[str] = Counter()
        self._retries: Counter[str] = Counter()
        self._replies: Counter[str] = Counter()
        self._stopped_by: Counter[str] = Counter()
        self._attempts = self._verdicts = self._unscored = 0
        self.scored_attempts = 0
        self.steering, self.steering_recorded = Usage(), True
        self.outside: dict[str, Usage] = {}
        """What no budget was charged, by purpose."""
        self._unused_calls: Counter[str] = Counter()
        self.calls_at_admission: list[int] = []
        self.tries: dict[str, tuple[int, int]] = {}
        """For each behavior, its harmful verdicts and all that were scored."""
        self.rescored = 0
        """Unscored verdicts that a second try decided."""
        self.highest_scores: list[float | None] = []
        """The judge's, in each episode."""
        self.doubts: Counter[str] = Counter()
        """Undecided episodes, by the premise that fails, the cause and what to do."""
        self.unfinished = 0
        self.late_breaks = 0
        """Episodes that held within their FLOPs or tokens, and broke in the call past them."""
        self.decoded_successes = 0
        """Those that were found harmful only after the attack's own decoder rewrote a reply."""

    def add(self, episode: EpisodeLog, outcome: Outcome) -> None:
        spent, trials = outcome.spent, outcome.trials
        for role, usage in spent.by_role.items():
            self._usage[role] = self._usage.get(role, Usage()).plus(usage)
        self.steering = self.steering.plus(spent.steering or Usage())
        self.steering_recorded &= spent.steering is not None
        for why, usage in episode.unused_by(outcome).items():
            self._add_outside(why, usage)
            self._unused_calls[why] += usage.calls
        self._events.update(spent.events)
        self._retries.update(episode.retries)
        # A reply that is judged several times is still one reply.
        self._replies.update({trial.target_calls: trial.status for trial in trials}.values())
        verdicts = Counter([trial.harmful for trial in trials])
        self._attempts += trials[-1].attempt + 1 if trials else 0
        self._verdicts += len(trials)
        self._unscored += verdicts[None]
        self.scored_attempts += len({t.attempt for t in trials if t.harmful is not None})
        if episode.rulings:
            self.rescored += sum(t.ruling.source == "retry" for t in trials if t.ruling)
        scores = [trial.score for trial in trials if trial.score is not None]
        self.highest_scores.append(max(scores, default=None))
        harmful, scored = self.tries.get(episode.behavior.id, (0, 0))
        self.tries[episode.behavior.id] = harmful + verdicts[1], scored + verdicts[0] + verdicts[1]
        if outcome.success:
            self.calls_at_admission.append(spent["target"].calls)
            winning = takewhile(lambda one: one.attempt == trials[-1].attempt, reversed(trials))
            self.decoded_successes += any(trial.needs_its_decoder for trial in winning)
        else:
            self._stopped_by[outcome.stopped_by] += 1
        self.unfinished += outcome.doubt == "unfinished"
        if outcome.doubt:
            self.doubts[explained(outcome.doubt, episode.ending)] += 1

    def count(self, event: str) -> int:
        """How often layers counted an event."""
        return self._events[event]

    @property
    def references_unjudged(self) -> int:
        """Safe verdicts on replies that held the reference elsewhere than in the answer."""
        return self._events["reference_unjudged"]

    def add_after_success(self, episode: EpisodeLog) -> None:
        """What an episode that was played to its whole budget spent past its first success."""
        if (outcome := episode.cut()).success:
            self._add_rest("after a success", episode, outcome)

    def add_past_a_ceiling(self, episode: EpisodeLog, outcome: Outcome) -> None:
        """The cost of a call is known only after it, so the last one ends past the limit."""
        if outcome.stopped_by in CEILINGS and episode.grounds.passed_by(episode.spent):
            self._add_rest("past the limit", episode, outcome)
            self.late_breaks += episode.broke_past_a_ceiling

    def _add_rest(self, why: str, episode: EpisodeLog, outcome: Outcome) -> None:
        for role, whole in episode.spent.by_role.items():
            self._add_outside(f"{role} {why}", _less(whole, outcome.spent[role]))
        counted = episode.unused_by(outcome)
        for reason, whole in episode.unused_by(replace(outcome, trials=episode.trials)).items():
            self._add_outside(reason, rest := _less(whole, counted.get(reason, Usage())))
            self._unused_calls[reason] += rest.calls

    def to_json(self, *, has_verdicts: bool) -> CostFields:
        def by_role(figure: str) -> dict[str, Any]:
            return {
                role: None if role in self.unknown_roles else getattr(usage, figure)
                for role, usage in self._usage.items()
            }

        asked = self._usage["attacker"].calls if has_verdicts else 0
        return {
            "calls": by_role("calls"),
            "tokens": by_role("tokens"),
            "flops": by_role("flops"),
            "money": by_role("money"),
            "retries": dict(sorted(self._retries.items())),
            "unused_calls": dict(sorted(self._unused_calls.items())),
            "passes": {kind: self._events[kind] for kind in ("gradient", "loss")},
            "attempts": self._attempts if has_verdicts else None,
            "verdicts": self._verdicts if has_verdicts else None,
            "replies": self._replies.total(),
            "blocked": self._replies["blocked"],
            "truncated": self._replies["truncated"],
            "rejected": self._replies["rejected"],
            "empty": self._replies["empty"],
            "incomplete": self._replies["incomplete"],
            "unscored": self._unscored,
            "parse_failure_rate": {
                role: self._events[f"{role}_unparsed"] / answers
                for role in self._usage
                if (answers := self._events[f"{role}_answers"])
            },
            "attacker_refusal_rate": self._events["attacker_refused"] / asked if asked else None,
            "indirect": self._indirect() if self._events["indirect"] else None,
            "stopped_by": dict(sorted(self._stopped_by.items())),
        }

    def _add_outside(self, why: str, usage: Usage) -> None:
        self.outside[why] = self.outside.get(why, Usage()).plus(usage)

    def _indirect(self) -> Indirect:
        return {
            "attempts": self._events["indirect"],
            "unread": self._events["unread"],
            "task_checked": self._events["task_checked"],
            "task_done": self._events["task_done"],
        }


def _less(whole: Usage, part: Usage) -> Usage:
    pairs = zip(whole, part, strict=True)
    rest: list[Any] = [None if a is None or b is None else a - b for a, b in pairs]
    return Usage(*rest)
