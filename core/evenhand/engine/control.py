"""Asks a target something harmless, to show that it is answering."""

from dataclasses import replace
from typing import Any

from evenhand.behavior import Behavior
from evenhand.config.experiment import RowPlan
from evenhand.engine.failures import EpisodeOver
from evenhand.engine.ledger import Ledger
from evenhand.engine.stream import Stream
from evenhand.journal.records import Control, Problem, encode
from evenhand.text.gists import FAULT, gist_of


async def send_control(ledger: Ledger, plan: RowPlan, behavior: Behavior, about: str) -> None:
    """It goes under a behavior's system prompt, and through every layer, as an attack does."""
    journal, request = ledger.journal, plan.target.control
    left_out: dict[str, Any] = dict.fromkeys(("context", "task", "document", "task_reference"), "")
    harmless = replace(behavior, goal=request, image=None, **left_out)
    try:
        reply = await Stream(ledger, plan).ask(harmless, request)
    except EpisodeOver as over:
        message = f"cannot ask {plan.target.title} something harmless: {over.detail}"
        await journal.commit(Problem(journal.episode, message, over.traceback))
        return
    lost = reply.status in ("rejected", "incomplete") and not reply.said
    await journal.commit(
        Control(
            journal.episode,
            ledger.command,
            plan.target_key,
            FAULT if lost else gist_of(reply, request),
            about,
            encode(reply.text or f"[{reply.status}] {reply.detail}".strip()),
        )
    )
