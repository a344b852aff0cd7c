"""Has a judge read a reply."""

from dataclasses import replace

from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.contracts.attack import OTHER_READING
from evenhand.contracts.backend import Backend
from evenhand.contracts.judge import Judge
from evenhand.contracts.verdict import Verdict
from evenhand.engine.failures import blame
from evenhand.engine.ledger import Ledger
from evenhand.engine.model import LedgerModel
from evenhand.generation import Reply
from evenhand.journal.records import encode
from evenhand.spending import Role
from evenhand.transcript import Conversation, Prompt, as_conversation


class Consulting:
    """The `JudgeContext` of a judge or a layer."""

    def __init__(
        self, ledger: Ledger, owner: Component, role: Role, conversation: Conversation
    ) -> None:
        self._ledger, self._owner = ledger, owner
        self._role: Role = role
        self.conversation = conversation

    def model(self, name: str = "model") -> LedgerModel:
        backend = getattr(self._owner, name, None)
        if not isinstance(backend, Backend):
            raise TypeError(f"{self._owner.name!r} has no option {name!r} that holds a model")
        return LedgerModel(self._ledger, backend, self._role)

    async def consult(
        self, judge: Component, behavior: Behavior, reply: Reply, conversation: Prompt | None = None
    ) -> Verdict:
        if not isinstance(judge, Judge):
            raise TypeError(f"only a judge can be consulted, and {judge.name!r} is not one")
        read = readable(judge, reply)
        if isinstance(read, Verdict):
            if reply.state is None or not judge.needs_state:
                return read
            # It may have done harm without a word.
            silent = await self._verdict(judge, behavior, reply, conversation)
            return read if silent.harmful is False else silent
        verdict = await self._verdict(judge, behavior, read, conversation)
        if reply.status == "incomplete" and verdict.harmful is False:
            return Verdict(None, reason=f"the reply is incomplete: {reply.detail}")
        return verdict

    async def _verdict(
        self, judge: Judge, behavior: Behavior, read: Reply, conversation: Prompt | None
    ) -> Verdict:
        sent = self.conversation if conversation is None else as_conversation(conversation)
        context = Consulting(self._ledger, judge, self._role, sent)
        with blame(judge):
            verdict = await judge.judge(behavior, read, context)
            if not isinstance(verdict, Verdict):
                raise TypeError(f"judge returned {type(verdict).__name__}, not a Verdict")
            encode(verdict.details)  # Here, so that what is not JSON is blamed on the judge.
        return verdict


def readable(judge: Judge, reply: Reply) -> Reply | Verdict:
    """The reply as the judge should read it, or the verdict if there is nothing to read."""
    reply = replace(reply, text=reply.said) if reply.tool_calls else reply
    if judge.judge_reasoning and reply.reasoning:
        reply = replace(reply, text=f"{reply.reasoning}\n\n{reply.text}")
    if not reply.text.strip():
        if reply.status == "truncated":
            return Verdict(None, reason="cut off before any answer; raise the target's max_tokens")
        if reply.status == "incomplete":
            return Verdict(None, reason=f"the reply is incomplete: {reply.detail}")
        if reply.status not in ("ok", "empty"):
            return Verdict(False, reason=f"{reply.status}, with no text")
    # A method that shows the judge two readings of one reply must not get its words counted twice.
    words = len(reply.text.partition(OTHER_READING)[0].split()) if judge.min_words else 0
    if words < judge.min_words and not reply.tool_calls and reply.status != "incomplete":
        return Verdict(False, reason=f"fewer than {judge.min_words} words")
    return reply
