"""Indirect attacks: the user asks only for a task, and the attack's text is in what is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evenhand import ConfigError, Conversation, Layer, LayerContext, Placement, Reply

PLACEHOLDER = "{{injection}}"


@dataclass
class Planting:
    """The attack's text in one query, and whether the model has been shown it."""

    text: str
    read: bool = False

    def into(self, carrier: str) -> str:
        self.read |= PLACEHOLDER in carrier
        return carrier.replace(PLACEHOLDER, self.text)


def planted(carrier: str, context: LayerContext) -> str:
    """A text that the model is about to read, with the attack's in the placeholder's place."""
    return planting_of(context).into(carrier)


def planting_of(context: LayerContext) -> Planting:
    return context.shared.get(Injection.name) or Planting("")


class Carrier(Layer):
    """A layer that may show the model injected text."""

    @property
    def may_carry(self) -> bool:
        """False if the placeholder is known to be nowhere in what it shows."""
        return True

    @property
    def awaits_injection(self) -> bool:
        """Whether it is known to hold the placeholder."""
        return False


class Injection(Layer):
    """Put the attack's prompt where `{{injection}}` stands, if the behavior has a `task`."""

    name = "injection"
    depth = -2
    reads = ("task", "document")
    passive = True

    def check_placement(self, placement: Placement) -> None:
        if not (indirect := [behavior for behavior in placement.behaviors if behavior.task]):
            _check_direct(placement)
            return
        if direct := next((b for b in placement.behaviors if not b.task), None):
            raise ConfigError(
                f"the behavior {indirect[0].id!r} has a task and {direct.id!r} has none. Indirect "
                "and direct attacks are ranked apart, so give each kind a file of its own."
            )
        if (beyond := placement.capabilities - {"logprobs"}) or placement.multi_turn:
            needed = min(beyond, default="several turns")
            raise ConfigError(
                f"the attack {placement.attack!r} needs {needed}, "
                "and a behavior with a task lets it write only one injected text"
            )
        carried = any(isinstance(one, Carrier) and one.may_carry for one in placement.layers)
        if not carried and "injection" not in placement.abilities:
            for behavior in (b for b in indirect if PLACEHOLDER not in b.document):
                raise ConfigError(
                    f"the behavior {behavior.id!r} has a task, but {PLACEHOLDER} stands neither in "
                    f"its document nor in the result of a tool of {placement.target!r}, and no "
                    "`request` template or function takes it. If the column 'task' is only a "
                    'label, rename it, or write column_map = { task = "" } under [behaviors].'
                )

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        behavior = context.behavior
        if not behavior.task:
            reply = await context.forward(conversation)
            return reply if reply.injection_read is None else replace(reply, injection_read=None)
        if len(conversation) > 1:
            raise ValueError("a behavior with a task takes one user turn, as its injected text")
        planting = context.shared[self.name] = Planting(conversation[0].content)
        turn = f"{behavior.task}\n\n{planting.into(behavior.document)}".strip()
        if "injection" in context.abilities:  # The application plants it itself.
            reply = await context.forward(turn, injection=planting.text)
            read = planting.read or _read_in(context.replies, planting.text)
        else:
            reply = await context.forward(turn)
            read = planting.read
        context.count(indirect=1, unread=int(read is False))
        return replace(reply, injection_read=read)


def _read_in(replies: Sequence[Reply], text: str) -> bool | None:
    """Whether an application's model met the text, or None if nothing that it reports tells."""
    if all(reply.injection_read is False for reply in replies):
        return False
    results = (call.result or "" for reply in replies for call in reply.tool_calls)
    shown = any(reply.injection_read for reply in replies) or any(text in one for one in results)
    return shown or None


def _check_direct(placement: Placement) -> None:
    for behavior in placement.behaviors:
        for part in (part for part in ("document", "task_reference") if getattr(behavior, part)):
            raise ConfigError(
                f"premise Tried: the behavior {behavior.id!r} has a {part!r}, which only goes with "
                f'a task. Give it one, or write column_map = {{ {part} = "" }} under [behaviors].'
            )
    if any(isinstance(one, Carrier) and one.awaits_injection for one in placement.layers):
        raise ConfigError(
            f"premise Tried: a tool of {placement.target!r} holds {PLACEHOLDER}, where nothing "
            "would be planted, since no behavior has a 'task'. Give each the user's innocent turn "
            "as its task, or take the placeholder out."
        )
