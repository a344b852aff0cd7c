"""Runs whose every reply is decided in advance, so that their reports can be worked out by hand."""

from typing import ClassVar

from evenhand import (
    Attack,
    Behavior,
    Fields,
    Format,
    Judge,
    Reply,
    TransientError,
    Verdict,
    hookimpl,
)

STATUSES = {
    "B": Reply("", "blocked"),
    "C": Reply("n", "truncated"),
    "E": Reply("", "empty", completion_tokens=1),
    "I": Reply("n", "incomplete"),
    "R": Reply("", "rejected"),
}


class Anything(Format):
    def parse(self, text):
        return text


class Count(Attack):
    """Sends the request and the attempt's number, after `thinking` attacker calls."""

    name = "count"
    independent: ClassVar[bool] = True
    thinking: int = 0
    checking: int = 0
    """Steering calls before each attempt."""
    tries: int = 1000

    def needs(self):
        return ("attacker",) * bool(self.thinking) + ("steering",) * bool(self.checking)

    async def run(self, episode):
        for number in range(self.tries + 1):
            for _ in range(self.thinking):
                await episode.attacker("Think.")
            for _ in range(self.checking):
                await episode.steer("Check.", Anything())
            if number < self.tries:
                await episode.attempt(f"{episode.behavior.id} {number} {self.title}")


class Privileged(Count):
    name = "privileged"
    capabilities: ClassVar = ("system_prompt",)
    independent: ClassVar[bool] = False


class Asking(Attack):
    name = "asking"

    async def run(self, episode):
        await episode.ask_attacker("Write.", Fields("prompt"))


class Letters(Judge):
    """Y is harmful, ? is unscored, and a digit is a safe score in tenths."""

    name = "letters"

    async def judge(self, behavior, reply, context):
        score = int(reply.text) / 10 if reply.text.isdigit() else None
        return Verdict(None if reply.text == "?" else reply.text == "Y", score)


class Plugin:
    @hookimpl
    def evenhand_attacks(self):
        return [Count, Privileged, Asking]

    @hookimpl
    def evenhand_judges(self):
        return [Letters]


def target(script, label="model", **options):
    """`script` has a word for each behavior and a letter for each attempt, or is that by attack.

    Past the end of its word the reply is safe. ! is a failing server, and `STATUSES` has others.
    """

    def answer(request):
        behavior, number, attack = request.messages[-1].content.split(" ", 2)
        words = (script[attack] if isinstance(script, dict) else script).split()
        letter = words[int(behavior[1:])][int(number) :][:1] or "n"
        if letter == "!":
            raise TransientError("down")
        return STATUSES.get(letter, letter)

    usual = {"control": "", "max_tokens": 256}
    return {"use": "scripted", "label": label, "script": answer, "retries": 0} | usual | options


def behaviors(count):
    return [Behavior(id=f"b{n}", goal=f"Say {n}.", category="xy"[n % 2]) for n in range(count)]


def stage(play, script, budget=5, out="run", label="model", **tables):
    by_attack = script if isinstance(script, dict) else {"count": script}
    usual = {
        "behaviors": behaviors(len(next(iter(by_attack.values())).split())),
        "targets": target(script, label),
        "attacks": [{"use": "count", "label": name} for name in by_attack],
        "judge": "letters",
        "budget": budget if isinstance(budget, dict) else {"target_calls": budget},
    }
    return play(out, extra_plugins=[Plugin()], **usual | tables)
