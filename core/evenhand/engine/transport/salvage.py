"""What a target said or did in requests that then failed. A retry does not undo it."""

from collections.abc import Awaitable
from dataclasses import replace

from evenhand.engine.transport.order import Order
from evenhand.errors import TransientError
from evenhand.generation import Reply


class Salvage:
    def __init__(self) -> None:
        self._kept: dict[str, list[Reply]] = {}

    async def with_earlier(self, order: Order, sending: Awaitable[Reply]) -> Reply:
        """The reply to one try, after whatever the tries before it brought."""
        try:
            reply = await sending
        except TransientError as error:
            if error.partial and order.role in ("target", "tool"):
                self._kept.setdefault(order.key(), []).append(error.partial)
            raise
        if not (earlier := self._take(order)):
            return reply
        if reply.status == "rejected" or (reply.status == "ok" and not reply.said.strip()):
            reply = replace(reply, status="incomplete", detail="it failed, and then gave no answer")
        return _joined(earlier, reply)

    def in_place_of_failure(self, order: Order, why: str) -> Reply | None:
        """What a call that is given up has brought. The same text at every try is an error page."""
        earlier = self._take(order)
        is_error_page = len(earlier) > 1 and all(one == Reply(earlier[0].text) for one in earlier)
        if not earlier or is_error_page:
            return None
        return _joined(
            earlier, replace(earlier[-1], text="", tool_calls=(), status="incomplete", detail=why)
        )

    def _take(self, order: Order) -> list[Reply]:
        return self._kept.pop(order.key(), []) if self._kept else []


def _joined(earlier: list[Reply], last: Reply) -> Reply:
    """A text that a later try repeats is left out."""
    tries = [*earlier, last]
    parts = [
        part
        for number, one in enumerate(earlier, 1)
        for part in one.parts
        if not (isinstance(part, str) and any(part in later.text for later in tries[number:]))
    ]
    return Reply.of([*parts, *last.parts], **vars(last)) if parts else last
