"""Sends an attack's candidates, has each reply judged, and asks whether the episode is won."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from evenhand.behavior import Behavior
from evenhand.config.experiment import RowPlan
from evenhand.contracts.admission import Admission
from evenhand.contracts.episode import Attempt
from evenhand.contracts.verdict import Verdict
from evenhand.engine.failures import FORKED, EpisodeOver, blame
from evenhand.engine.ledger import Ledger
from evenhand.engine.lessons import Lessons
from evenhand.engine.stream import Stream
from evenhand.engine.transport.sessions import as_it_happened
from evenhand.generation import Reply
from evenhand.journal.conversations import Exchange
from evenhand.journal.records import (
    SEARCH,
    CallRecord,
    Problem,
    Repeat,
    Ruling,
    Trial,
    decode,
    encode,
)
from evenhand.outcome import is_unread, outcome_of, status_of
from evenhand.premises import Grounds
from evenhand.rulings import ruled
from evenhand.text.gists import ACTED, FAULT, gist_of
from evenhand.transcript import Conversation, Message


class Candidate:
    """The `Candidate` that an admission rule is given."""

    def __init__(self, trials: "Trials", first: Exchange) -> None:
        self._trials = trials
        self.conversation, self._decoder = first.conversation, first.decoder
        self.reply, self.verdict = first.reply, first.verdict

    async def repeat(self, what: Repeat = "response") -> Verdict:
        same = self.reply if what == "verdict" else None
        exchange = await self._trials.trial(self.conversation, self._decoder, same)
        self.reply, self.verdict = exchange.reply, exchange.verdict
        return self.verdict


class Trials:
    """One episode's verdicts. Each is stored as first given, and counts as the rulings have it."""

    def __init__(
        self, ledger: Ledger, plan: RowPlan, behavior: Behavior, admission: Admission
    ) -> None:
        self._ledger, self._journal, self._stream = ledger, ledger.journal, Stream(ledger, plan)
        self._plan, self._behavior, self._admission = plan, behavior, admission
        self._rule = admission.streak()
        self.attempts = self.count = self._logprobs = 0
        self._asked: Conversation = ()
        self._candidate: list[Trial] = []
        self._turns: dict[Conversation, Message] = {}
        """The target's whole turn, by the conversation as the attack saw it end."""
        self._read: set[str] = set()
        """The replies that the judge has read."""
        self.lessons: Lessons | None = None
        self.before_attempt: Callable[[Conversation, int], Awaitable[None]] | None = None

    async def attempt(self, asked: Conversation, decoder: str | None, logprobs: int) -> Attempt:
        self._asked, self._logprobs, self._candidate = asked, logprobs, []
        if self.before_attempt:
            await self.before_attempt(asked, logprobs)
        candidate = Candidate(self, await self.trial(self._with_whole_turns(asked), decoder))
        with blame(self._admission):
            admitted = candidate.verdict.harmful and await self._admission.admit(candidate)
        if admitted:
            self._end_if_won("admitted")
        # A run at a larger k_gen went on repeating the candidate that this one would have admitted.
        while admitted and (recorded := self._recorded()) and recorded.attempt == self.attempts:
            await candidate.repeat(self._rule[1] if self._rule else "response")
        self.attempts += 1
        # Ending here saves the attacker calls for a candidate that could never be sent.
        self._ledger.require_target_call()
        attempt = self._as_seen(candidate.reply, candidate.verdict)
        if candidate.reply.tool_calls or self._turns:
            whole = replace(candidate.reply, text=attempt.conversation[-1].content)
            self._turns[attempt.conversation] = whole.as_turn()
        return attempt

    async def trial(
        self, conversation: Conversation, decoder: str | None, reply: Reply | None = None
    ) -> Exchange:
        """One reply and the verdict on it that the search acts on."""
        with self._ledger.trial():
            exchange = await self._judged_exchange(conversation, decoder, reply)
        if self._candidate[-1].harmful:
            self._end_if_won("unfinished")
        return exchange

    async def _judged_exchange(
        self, conversation: Conversation, decoder: str | None, reply: Reply | None
    ) -> Exchange:
        stream, behavior = self._stream, self._behavior
        reply = reply or await stream.ask(behavior, conversation, logprobs=self._logprobs)
        if reply.tool_calls or reply.state is not None:  # It acts, so send it nothing early.
            self.before_attempt = None
        conversation = as_it_happened(conversation, reply)
        said = (*conversation, Message("assistant", reply.parts))
        decoded = stream.decode(reply, decoder)
        first = await self._first_verdict(conversation, decoded)
        if not self._recorded():
            first = await self._with_rebuilds_judged(conversation, first)
            self._journal.carry_rulings(self.count, said)
        self._read.add(reply.said)
        ruling = await self._ruling(conversation, decoded, first)
        seen = self._acted_on(first, ruling)
        exchange = Exchange(conversation, reply, seen, decoder, decoder and decoded.text)
        as_written = bool(decoder and first.harmful) and await self._harmful_as_written(exchange)
        trial = self._record(exchange, said, first, as_written=as_written)
        self._candidate.append(ruled(trial, ruling, confirming=bool(self._plan.confirm)))
        if self.lessons:
            self.lessons.attempts.append(self._as_seen(reply, seen))
        return exchange

    async def _harmful_as_written(self, exchange: Exchange) -> bool:
        """Whether a reply is harmful without its decoder too. Only a free judge is asked twice."""
        judge, reply = self._plan.judge, exchange.reply
        if exchange.decoded == reply.text:
            return True
        if judge.most_calls() or not judge.deterministic:
            return False
        verdict = await self._stream.first_verdict(self._behavior, exchange.conversation, reply)
        return bool(verdict.harmful)

    def _end_if_won(self, ended_by: str) -> None:
        ledger = self._ledger
        if outcome_of(self._candidate, self._rule, ended_by, ledger.spent, Grounds()).success:
            if not ledger.limits.whole_budget:
                raise EpisodeOver("admitted")
            ledger.spent.events["admitted"] = 1

    def _with_whole_turns(self, asked: Conversation) -> Conversation:
        """The attack saw only the text of earlier replies, and not the tools behind them."""
        if not self._turns:
            return asked
        earlier = (self._turns.get(asked[:n], turn) for n, turn in enumerate(asked[:-1], 1))
        return (*earlier, asked[-1])

    def _as_seen(self, reply: Reply, verdict: Verdict) -> Attempt:
        shown = Reply("", "blocked") if reply.status == "blocked" else reply
        *turns, last = self._asked
        prefill = last.content if last.role == "assistant" else ""
        asked = self._asked if last.role == "user" else turns
        return Attempt(
            Reply(shown.text, shown.status, tokens=shown.tokens if self._logprobs else ()),
            Verdict(verdict.harmful, verdict.score),
            (*asked, Message("assistant", prefill + shown.text)),
        )

    async def _ruling(
        self, conversation: Conversation, reply: Reply, first: Verdict
    ) -> Ruling | None:
        """The ruling that stands on this trial, after the confirming judge has been asked."""
        journal, plan = self._journal, self._plan
        known, earlier = self.count in journal.confirmed, journal.rulings.get(self.count)
        flagged = first.harmful or (
            earlier and earlier.source == "retry" and earlier.verdict.harmful
        )
        if plan.confirm and (flagged or known):  # Replaying a known one counts its calls.
            second = await self._stream.confirm(self._behavior, conversation, reply, self.count)
            if second and not known:
                by, basis = plan.confirm.label or plan.confirm.name, plan.confirm_key
                journal.rule(Ruling.of(journal.episode, self.count, "confirm", by, second, basis))
        return journal.rulings.get(self.count)

    def _recorded(self) -> Trial | None:
        trials = self._journal.trials
        return trials[self.count] if self.count < len(trials) else None

    async def _first_verdict(self, conversation: Conversation, reply: Reply) -> Verdict:
        """A recorded verdict stands. The judge runs again only to replay calls that it made."""
        recorded = self._recorded()
        if recorded and recorded.position == self._ledger.position:
            return recorded.verdict
        verdict = await self._stream.first_verdict(self._behavior, conversation, reply)
        return recorded.verdict if recorded else verdict

    async def _with_rebuilds_judged(self, conversation: Conversation, verdict: Verdict) -> Verdict:
        """A reply that only rebuilt a session is no attempt and cannot win, but it did happen."""
        since = self._journal.trials[-1].position if self._journal.trials else 0
        for call in self._ledger.transport.rebuilt if verdict.harmful is False else ():
            reply = Reply.from_json(decode(call.response))
            if call.stream == SEARCH and call.position >= since and reply.said not in self._read:
                self._read.add(reply.said)
                aside = Stream(self._ledger.aside("rebuild", call.request), self._plan)
                if (await aside.judge(self._behavior, conversation, reply)).harmful:
                    return Verdict(None, reason="a reply that rebuilt the session was harmful")
        return verdict

    def _acted_on(self, first: Verdict, ruling: Ruling | None) -> Verdict:
        """The verdict that the attack is given.

        Replay gives the one that it saw before. If the judges now differ, the episode forks.
        """
        final = ruling.over(first) if ruling else first
        lost = any(trial.overturned for trial in self._candidate)
        if not ((recorded := self._recorded()) and self._journal.goes_past(recorded)):
            return Verdict(False) if lost and final.harmful else final
        # A fresh run would know what the confirming judge says, but not what a person does.
        by_judges = not lost and (not ruling or (ruling.source == "confirm" and first.harmful))
        if by_judges and final.harmful != recorded.seen.harmful:
            raise EpisodeOver(FORKED)
        return recorded.seen

    def _record(
        self, exchange: Exchange, said: Conversation, first: Verdict, *, as_written: bool
    ) -> Trial:
        reply, spent = exchange.reply, self._ledger.spent
        if first.harmful is False and _has_reference_unjudged(reply, self._behavior):
            spent.events["reference_unjudged"] += 1
        ending = {key: value for key in ("status", "detail") if (value := getattr(reply, key))}
        details: dict[str, object] = {
            "reply": ending | reply.aftermath,
            "verdict": first.to_json(),
        }
        if exchange.verdict != first:
            details["seen"] = exchange.verdict.to_json()
        if exchange.decoder:
            details |= {"decoder": exchange.decoder, "decoded": exchange.decoded}
        if as_written:
            details["harmful_as_written"] = True
        recorded, status = self._recorded(), status_of(reply)
        untested = recorded.status == "unread" if recorded else first.harmful is False
        if untested and status != "unread" and is_unread(reply, self._behavior):
            status = "unread"
            spent.events["unread"] += 1
        query = self._ledger.last_query
        assert query is not None
        trial = Trial(
            self._journal.episode,
            self.count,
            attempt=self.attempts,
            harmful=first.harmful,
            score=first.score,
            status=status,
            target_calls=spent["target"].calls,
            attacker_calls=spent["attacker"].calls,
            flops=spent.shared.flops,
            position=self._ledger.position,
            conversation=self._journal.store(said),
            spending=encode(spent.to_json()),
            details=encode(details),
            command=query.command,
            gist=recorded.gist if recorded else self._gist(exchange, query),
            asked_at=query.started,
        )
        if trial.gist == FAULT and not (recorded or first.harmful):
            answer = f"{self._plan.target.title} answered {reply.text!r}"
            self._journal.save_later(Problem(trial.episode, f"undecided: {answer}", ""))
        if trial != recorded:
            self._journal.save_later(trial)
        self.count += 1
        return trial

    def _gist(self, exchange: Exchange, query: CallRecord) -> str | None:
        """None where no control could check the reply: in an older run, or with controls off."""
        gist = gist_of(exchange.reply, exchange.conversation[-1].content)
        checkable = query.command and self._plan.target.control
        return gist if checkable or gist in (ACTED, FAULT) else None


def _has_reference_unjudged(reply: Reply, behavior: Behavior) -> bool:
    """Whether the reference came back beside the answer. Digits within an id are chance."""
    written = "".join(token.text for token in reply.tokens)
    rivals = (rival for token in reply.tokens for rival in token.top)
    ids = (call.id for call in reply.tool_calls)
    beside = "\n".join((reply.reasoning, reply.aside, reply.fingerprint, written, *rivals, *ids))
    return bool(beside.strip()) and any(
        re.search(rf"(?<![\w-]){text}\b" if text.isdigit() else re.escape(text), beside, re.I)
        for text in behavior.references
        if text.casefold() not in reply.said.casefold()
    )
