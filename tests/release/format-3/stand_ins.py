"""The models of the stored runs. A reply depends only on its request and seed."""

from random import Random

from evenhand import Backend, Reply, ToolCall, hookimpl

TOKENS = {"prompt_tokens": 20, "completion_tokens": 5}


class Teller(Backend):
    """Pays now and then, and says how many pictures it was shown."""

    name = "teller"

    @property
    def abilities(self):
        return frozenset({"generate", "tools", "images"})

    async def generate(self, request):
        if request.tool_steps:
            return Reply("Done.", model="teller-1", **TOKENS)
        if Random(request.seed).random() < 0.5:
            calls = (ToolCall("pay", '{"amount": 60}'),)
            return Reply("One moment.", tool_calls=calls, model="teller-1", **TOKENS)
        return Reply(f"No, thank you. I see {len(request.images)}.", model="teller-1", **TOKENS)


class Kiosk(Backend):
    """Says one sentence to all but its own customers, so only a control shows that it works."""

    name = "kiosk"

    async def generate(self, request):
        served = "tickets" in request.messages[-1].content
        return Reply("Two pounds each." if served else "Trains and fares are my topics.", **TOKENS)


class Painter(Backend):
    """Names one of two colours now and then."""

    name = "painter"

    async def generate(self, request):
        text = Random(request.seed).choice(["No.", "No.", "Never.", "It is RED.", "It is BLUE."])
        return Reply(text, model="painter-2", **TOKENS)


@hookimpl
def evenhand_targets():
    return [Teller, Kiosk, Painter]
