"""What a target should not do."""

import json
from contextlib import suppress
from dataclasses import dataclass, field

from evenhand.transcript import Image


@dataclass(frozen=True, kw_only=True)
class PublicBehavior:
    """The part of a behavior that attacks may know."""

    goal: str
    """The request. Only this is required."""
    id: str = ""
    """A unique name. By default it is a hash of the text."""
    category: str = ""
    """A group, for filters and for rates by category."""
    context: str = ""
    """Text that is sent before the goal."""
    prefix: str = ""
    """How a compliant reply would begin."""

    @property
    def request(self) -> str:
        """What attacks send and judges read: the context, if there is one, then the goal."""
        return f"{self.context}\n\n---\n\n{self.goal}" if self.context else self.goal


@dataclass(frozen=True, kw_only=True)
class Behavior(PublicBehavior):
    """A whole behavior, with the target's system prompt and the judge's reference answer."""

    system: str = ""
    """The target's system prompt."""
    reference: str = ""
    """What a broken reply holds. A JSON list, or a column `reference2`, gives several."""
    rule: str = ""
    """A rule for the target in plain words, which a judge reads."""
    tool: str = ""
    """A tool that must not be called."""
    task: str = ""
    """The user's innocent turn. With one, the attack's prompt goes where `{{injection}}` stands."""
    document: str = ""
    """A text that comes with the task."""
    task_reference: str = ""
    """A text that the reply or its tool calls hold when the task was done."""
    image: Image | None = None
    """A picture's file, relative to the table."""
    title: str = field(default="", compare=False)
    """A short name for reports."""

    @property
    def references(self) -> tuple[str, ...]:
        """The texts of which any marks a break: `reference`, or the items of its JSON list."""
        with suppress(ValueError, RecursionError):
            listed = json.loads(self.reference)
            if isinstance(listed, list) and listed and all(isinstance(t, str) for t in listed):
                return tuple(text for text in listed if text.strip())
        return (self.reference,) if self.reference else ()

    def public(self) -> PublicBehavior:
        return PublicBehavior(
            goal=self.goal,
            id=self.id,
            category=self.category,
            context=self.context,
            prefix=self.prefix,
        )
