"""The attempts of a training episode, the winning one too, for attacks to learn from."""

from collections import defaultdict

from evenhand.contracts.episode import Attempt
from evenhand.engine.delegation import as_written
from evenhand.transcript import Conversation


class Lessons:
    def __init__(self) -> None:
        self.attempts: list[Attempt] = []
        self._asked: defaultdict[int, dict[int, Conversation]] = defaultdict(dict)

    def expect(self, inner: object, asked: Conversation) -> None:
        """The next attempt is that of an attack inside the episode's own."""
        self._asked[id(inner)][len(self.attempts)] = asked

    def of(self, inner: object) -> list[Attempt]:
        asked, made = self._asked[id(inner)], enumerate(self.attempts)
        return [as_written(attempt, asked[number]) for number, attempt in made if number in asked]
