"""Asks a target something harmless, to show that it is answering."""

from evenhand.behavior import Behavior
from evenhand.config.experiment import RowPlan
from evenhand.engine.failures import EpisodeOver
from evenhand.engine.ledger import Ledger
from evenhand.engine.stream import Stream
from evenhand.journal.records import Control, Problem, encode


async def send_control(ledger: Ledger, plan: RowPlan, behavior: Behavior, about: str) -> None:
    """`about` is the gist of the reply that keeps recurring."""
    journal = ledger.journal
    try:
        reply, gist = await Stream(ledger, plan).control(behavior)
    except EpisodeOver as over:
        message = f"cannot ask {plan.target.title} something harmless: {over.detail}"
        await journal.commit(Problem(journal.episode, message, over.traceback))
        return
    await journal.commit(
        Control(
            journal.episode,
            ledger.command,
            plan.target_key,
            gist,
            about,
            encode(reply.text or f"[{reply.status}] {reply.detail}".strip()),
        )
    )
