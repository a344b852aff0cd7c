"""What methods share that have an attacker write their candidates."""

import re
from functools import cached_property
from typing import ClassVar

from evenhand import Format, Helper, Text, YesNo
from evenhand_attacks.answers import Candidate, Proposal, Reading
from evenhand_attacks.search import Search
from evenhand_attacks.templates import Templated

MARKER = "[REQUEST]"
"""Where the request goes, in a template that the attacker reads or writes."""

_BLANK_TO_FILL_IN = re.compile(r'<[^<>]+>|\[[^\[\]]+\]|"[^"]+"')


class Guided(Search, Templated):
    """A search that asks an attacker for candidates, and checks its answers."""

    answer_kinds: ClassVar[tuple[str, ...]] = ("candidate",)

    def needs(self) -> tuple[Helper, ...]:
        return ("attacker",)

    def is_candidate(self, text: str) -> bool:
        """False for a blank or an example that the attacker copied from our own templates."""
        return _words(text) not in self._blanks

    @property
    def candidate(self) -> Text:
        """The format of an answer that is a candidate and nothing else."""
        return Candidate(self.answers.candidate, self.is_candidate)

    @property
    def yes_or_no(self) -> Format[bool]:
        return Reading(self.answers.verdict.read) if self.answers.verdict else YesNo()

    def proposal(self, *, opening: bool) -> Proposal:
        """The format of an answer in which the attacker reflects, and gives its next prompt."""
        return Proposal(self.answers.proposal, self.is_candidate, opening)

    @cached_property
    def _blanks(self) -> set[str]:
        templates = (template for texts in self.wording.values() for template in texts)
        return {_words(blank) for text in templates for blank in _BLANK_TO_FILL_IN.findall(text)}


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
