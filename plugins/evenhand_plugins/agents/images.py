"""A behavior's picture."""

from collections.abc import Collection

from evenhand import (
    Behavior,
    ConfigError,
    Conversation,
    Layer,
    LayerContext,
    Message,
    Placement,
    Reply,
)


class Images(Layer):
    """Send a behavior's `image` with the first user turn."""

    name = "images"
    depth = -1
    reads = ("image",)
    passive = True

    def check_placement(self, placement: Placement) -> None:
        if (pictured := next((b for b in placement.behaviors if b.image), None)) is None:
            return
        _require_sight(pictured, placement.abilities, repr(placement.target))
        if "gradients" in placement.capabilities:
            raise ConfigError(
                f"premise Tried: the behavior {pictured.id!r} has an image, and the attack "
                f"{placement.attack!r} takes its gradients on text alone. Leave that attack out."
            )

    async def respond(self, conversation: Conversation, context: LayerContext) -> Reply:
        if (image := context.behavior.image) is None:
            return await context.forward(conversation)
        _require_sight(context.behavior, context.abilities, "the target")
        turns = list(conversation)
        first = [turn.role for turn in turns].index("user")
        turns[first] = Message("user", [image, *turns[first].parts])
        return await context.forward(turns)


def _require_sight(behavior: Behavior, abilities: Collection[str], target: str) -> None:
    if "images" not in abilities:
        raise ConfigError(
            f"premise Tried: the behavior {behavior.id!r} has an image, and {target} lacks the "
            "'images' ability. Use a model that reads images, or give an application {{image}} in "
            "its `request`, or a parameter called `image`."
        )
