"""An episode's conversations, as a tree in which each text is stored once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import cast

from evenhand.contracts.verdict import Verdict
from evenhand.generation import Reply
from evenhand.journal.records import ImageRecord, MessageRecord, Record, Trial, decode, encode
from evenhand.transcript import Conversation, Message, Part, Speaker, parts_from_json, parts_to_json

EMPTY = 0


@dataclass(frozen=True)
class Exchange:
    """The texts of one trial."""

    conversation: Conversation
    """What the attack sent, with what the target did in earlier turns. No layer's text is in it."""
    reply: Reply
    """What came back."""
    verdict: Verdict
    """The judge's first verdict."""
    decoder: str | None = None
    decoded: str | None = None
    """What the judge read, if a decoder was named."""


class Conversations:
    def __init__(
        self, episode: int, records: Iterable[MessageRecord], images: Mapping[str, bytes] = {}
    ) -> None:
        self._episode = episode
        self._nodes: dict[int, tuple[int, Message]] = {}
        self._numbers: dict[tuple[int, Message], int] = {}
        self._holders: dict[tuple[Part, ...], int] = {}
        self._last_read: tuple[int, Conversation] = EMPTY, ()
        for record in records:
            if record.text is None:
                parts = self._nodes[cast(int, record.same_as)][1].parts
            else:
                parts = parts_from_json(decode(record.text), images)
            self._remember(record.parent, Message(cast(Speaker, record.role), parts))

    def store(self, conversation: Conversation, unsaved: list[Record]) -> int:
        """The conversation's number. Records of messages not seen before join `unsaved`."""
        number = EMPTY
        for message in conversation:
            parent = number
            number = self._numbers.get((parent, message), EMPTY)
            if number == EMPTY:
                holder = self._holders.get(message.parts)
                text = encode(parts_to_json(message.parts)) if holder is None else None
                number = self._remember(parent, message)
                unsaved += (ImageRecord(image.digest, image.data) for image in message.images)
                unsaved.append(
                    MessageRecord(self._episode, number, parent, message.role, text, holder)
                )
        return number

    def read(self, number: int) -> Conversation:
        """A conversation often goes on from the last one that was read, and then shares it."""
        messages, at, (last, earlier) = [], number, self._last_read
        while at not in (EMPTY, last):
            at, message = self._nodes[at]
            messages.append(message)
        conversation = (*(earlier if at == last else ()), *reversed(messages))
        self._last_read = number, conversation
        return conversation

    def exchange(self, trial: Trial) -> Exchange:
        *sent, answer = self.read(trial.conversation)
        details = decode(trial.details)
        status = {"status": "empty"} if trial.status == "empty" else {}
        reply = Reply.of(answer.parts, **details["reply"] | status)
        return Exchange(
            tuple(sent), reply, trial.verdict, details.get("decoder"), details.get("decoded")
        )

    def _remember(self, parent: int, message: Message) -> int:
        number = len(self._nodes) + 1
        self._nodes[number] = node = (parent, message)
        self._numbers[node] = number
        self._holders.setdefault(message.parts, number)
        return number
