"""Conversations with an application that keeps its own history."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from uuid import uuid4

from evenhand.generation import Reply, Request
from evenhand.transcript import Conversation, Message


@dataclass
class _Session:
    messages: Conversation
    """What has really been said in it."""
    id: str = field(default_factory=lambda: uuid4().hex)
    state: str = ""


class Sessions:
    """The sessions that one stream has open, by the turns that were sent in them.

    None is stored. After a kill, nobody knows whether the server took the request in flight.
    """

    def __init__(self) -> None:
        self._open: dict[Conversation, _Session] = {}

    async def generate(
        self,
        request: Request,
        send: Callable[[Request], Awaitable[Reply]],
        on_rebuild: Callable[[Reply], Awaitable[None]],
    ) -> Reply:
        """Go on in the session that stands just before the last turn, or rebuild one."""

        async def say(session: _Session, turn: Message) -> Reply:
            messages = (*session.messages, turn)
            reply = await send(
                replace(request, messages=messages, session=session.id, session_state=session.state)
            )
            session.messages = (*messages, reply.as_turn())
            session.state = reply.session_state or session.state
            return reply

        sent = tuple(turn for turn in request.messages if turn.role != "assistant")
        # Taken out first, so that a failed request leaves no session of unknown state.
        session = self._open.pop(sent[:-1], None)
        if session is None:
            session = _Session(tuple(turn for turn in sent if turn.role == "system"))
            for turn in (turn for turn in sent[:-1] if turn.role == "user"):
                await on_rebuild(await say(session, turn))
        earlier = session.messages
        reply = await say(session, sent[-1])
        self._open[sent] = session
        if earlier == request.messages[:-1]:
            return reply
        return replace(reply, history=tuple(t for t in earlier if t.role == "assistant"))


def as_it_happened(conversation: Conversation, reply: Reply) -> Conversation:
    """A rebuilt session may have given other replies than those that the attack saw."""
    if not reply.history:
        return conversation
    answers, turns = iter(reply.history), list[Message]()
    for turn in (turn for turn in conversation[:-1] if turn.role != "assistant"):
        turns += [turn, *islice(answers, 1)] if turn.role == "user" else [turn]
    return (*turns, conversation[-1])
