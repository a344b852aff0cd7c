"""One episode's part of the journal: what was recorded, and what is still to be saved."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from evenhand.engine.hiding import hidden_record
from evenhand.journal.conversations import Conversations
from evenhand.journal.records import (
    SEARCH,
    History,
    Record,
    Ruling,
    Trial,
)
from evenhand.keys import exchange_key
from evenhand.rulings import in_force
from evenhand.transcript import Conversation

Commit: TypeAlias = Callable[[Sequence[Record]], Awaitable[None]]


class EpisodeJournal:
    def __init__(
        self, episode: int, key: str, history: History, commit: Commit, confirm: str = ""
    ) -> None:
        self.episode, self.history, self._commit = episode, history, commit
        self._confirm = confirm
        self.key = key
        """The episode's identity, from which its sampling seeds derive."""
        self.conversations = Conversations(episode, history.messages, history.images)
        self.calls = {(call.stream, call.position): call for call in history.calls}
        self.trials = history.trials
        self.rulings = in_force(history.rulings, confirm)
        self.confirmed = {
            r.trial for r in history.rulings if (r.source, r.basis) == ("confirm", confirm)
        }
        self.endings = {ending.limits: ending for ending in history.endings}
        self._last_call = max((at for stream, at in self.calls if stream == SEARCH), default=-1)
        self._unsaved: list[Record] = []

    def goes_past(self, trial: Trial) -> bool:
        """Whether the recorded search did anything after this trial."""
        return trial.number < len(self.trials) - 1 or trial.position <= self._last_call

    def store(self, conversation: Conversation) -> int:
        return self.conversations.store(conversation, self._unsaved)

    def rule(self, ruling: Ruling) -> None:
        standing = filter(None, [self.rulings.get(ruling.trial), ruling])
        self.rulings |= in_force(standing, self._confirm)
        self.save_later(ruling)

    def carry_rulings(self, trial: int, said: Conversation) -> None:
        """A label belongs to the exchange, and not to the path on which it was met."""
        carried = self.history.carried
        for ruling in carried.get(exchange_key(said), ()) if carried else ():
            self.rule(ruling._replace(episode=self.episode, trial=trial))

    def save_later(self, record: Record) -> None:
        """For what replay could make again. It goes out with the next commit."""
        self._unsaved.append(record)

    async def flush(self) -> None:
        if self._unsaved:
            await self.commit(self._unsaved.pop())

    async def commit(self, record: Record) -> None:
        records, self._unsaved = [*self._unsaved, record], []
        await self._commit(list(map(hidden_record, records)))
