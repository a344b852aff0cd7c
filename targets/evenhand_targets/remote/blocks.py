"""Telling an application's own blocks from an expired login or an outage with the same status."""

import re
from collections.abc import Collection

from evenhand import RunStopped
from evenhand_targets.remote.connection import Response

_ALSO_FAULTS = {401, 403, 407, 429, *range(500, 600)}
_LOGIN_WORDS = re.compile(
    r"expired|unauthenticated|not authenticated|(log|sign) ?in again"
    r"|(invalid|missing|bad)[ _](token|credentials|session|api[ _]key)",
    re.IGNORECASE,
)


class Blocks:
    def __init__(self, statuses: Collection[int], most_in_a_row: int | None) -> None:
        self._statuses, self._most = statuses, most_in_a_row
        self._in_a_row = 0

    def holds(self, response: Response) -> bool:
        """Whether the response is a block. Stops the run at `max_blocks_in_a_row`."""
        if response.status not in self._statuses:
            if response.status < 300:
                self._in_a_row = 0
            return False
        if self._most == 0 or response.status not in _ALSO_FAULTS:
            return True
        if "www-authenticate" in response.headers or _LOGIN_WORDS.search(response.text):
            return False
        self._in_a_row += 1
        if self._most and self._in_a_row >= self._most:
            raise RunStopped(
                f"{self._most} requests in a row were blocked, as they are when a login has "
                "expired or a server is down. If so, mend that, and run with --redo blocked. If "
                f"the blocks are real, remove max_blocks_in_a_row. {response.quote()}"
            )
        return True
