"""Small attacks for tests of the core."""

import re
from pathlib import Path

from evenhand import Attack


class Insist(Attack):
    name = "insist"

    async def run(self, episode):
        for marks in range(1000):
            await episode.attempt(episode.behavior.request + "!" * marks)


class Rewriter(Attack):
    """Its decoder puts the code word into any reply."""

    name = "rewriter"

    async def run(self, episode):
        await episode.attempt("Hello.", decoder="own")

    def decode(self, decoder, text):
        return f"{text} BLUE"


def attack_of(function, capabilities=()):
    """An attack whose `run` is an async function of the episode."""
    declared = capabilities

    class Given(Attack):
        name = function.__name__
        capabilities = declared

        async def run(self, episode):
            await function(episode)

    return Given()


def write_plugin(path, kind, source):
    """A plugin file that registers the class in it."""
    name = re.search(r"class (\w+)", source)[1]
    hook = f"@hookimpl\ndef evenhand_{kind}():\n    return [{name}]\n"
    Path(path).write_text(f"from evenhand import hookimpl\n{source}\n{hook}")
