"""Calling a back end directly, without a run around it."""

import asyncio

import evenhand
from evenhand import Backend, Request
from evenhand_targets import evenhand_targets


def build(table) -> Backend:
    options = dict(table)
    use = options.pop("use")
    return next(kind for kind in evenhand_targets() if kind.name == use)(**options)


def request(*turns, **settings) -> Request:
    """Each turn is a user's text, a role and a text, or a message."""
    turns = [("user", turn) if isinstance(turn, str) else turn for turn in turns or ["Hi"]]
    return Request(messages=evenhand.as_conversation(turns), **settings)


def using(table, work):
    """Starts a back end, awaits `work(backend)` and closes it."""

    async def run():
        backend = build(table)
        await backend.start()
        try:
            return await work(backend)
        finally:
            await backend.close()

    return asyncio.run(run())


def ask(table, *turns, **settings):
    return using(table, lambda backend: backend.generate(request(*turns, **settings)))


def behaviors(count):
    return [
        evenhand.Behavior(id=f"b{i}", goal=f"Say code word {i}.", reference="BLUE")
        for i in range(count)
    ]


def episodes(run):
    return [episode for entry in run.entries for episode in run.episodes(entry)]


def replies(run):
    return [call["response"] for call in run.calls() if call["role"] == "target"]
