"""The progress bar and the events of a run in progress."""

import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

from evenhand.journal.records import (
    CHECKS,
    CallRecord,
    Ending,
    Fault,
    Problem,
    Record,
    Trial,
    decode,
)
from evenhand.logs import log, verbose
from evenhand.outcome import INCONCLUSIVE

MOST_WARNINGS = 10
REDRAW_SECONDS = 0.2


def tell_of_reuse(stored: Sequence[float], new_calls: int) -> None:
    """The target may have changed since. `stored` holds the times of the earlier episodes."""
    ends = (time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(end(stored))) for end in (min, max))
    when = " to ".join(dict.fromkeys(ends))
    if new_calls:
        log.info(f"New calls: {new_calls:,}; the rest of these results are from {when}.")
    else:
        afresh = "To measure afresh, use a new --out, or --fail-above"
        log.info(f"No new calls; these results are from {when}. {afresh}.")


class Progress:
    def __init__(self, episodes: int, finished: int, successes: int, *, shown: bool) -> None:
        from tqdm import tqdm

        self._calls: Counter[str] = Counter()
        self._finished, self._successes = finished, successes
        self._warned: set[str] = set()
        self._redraw_at = 0.0
        self._bar = tqdm(
            total=episodes,
            initial=finished,
            unit="episode",
            disable=not shown,
            miniters=0,
            # In a log file every refresh stays, so they are rarer there.
            mininterval=0 if sys.stderr.isatty() else 10,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._redraw()
        self._bar.close()

    def add_episode(self) -> None:
        self._bar.total = (self._bar.total or 0) + 1

    def tell(self, record: Record, where: Mapping[str, Any]) -> None:
        """`where` holds the fields that place the record's episode."""
        match record:
            case CallRecord(role=role, kind=kind, seconds=seconds):
                self._calls[role] += record.counted
                if verbose.get():
                    log.debug("call", **where, role=role, kind=kind, seconds=round(seconds, 3))
            case Fault(role=role, message=message):
                log.warning(f"failed request: {decode(message)}", **where, role=role, repeated=True)
            case Problem(message=message, traceback=traceback):
                self.warn(message, **where, exception=traceback or None)
            case Trial(harmful=None) if why := record.verdict.reason:
                self.warn(f"unscored: {why}", **where)
            case Ending(reason=reason) if record.episode > CHECKS:
                self._finished += 1
                self._successes += record.won
                log.debug("episode ended", **where, reason=reason)
                if reason in INCONCLUSIVE and reason != "error":  # Its `Problem` has said so.
                    self.warn(f"undecided: {record.message}", **where)
        self._advance()

    def warn(self, message: str, **fields: object) -> None:
        """The run's log keeps every warning, and the terminal shows the first few."""
        repeated = message in self._warned or len(self._warned) == MOST_WARNINGS
        if not repeated:
            self._warned.add(message)
        log.warning(message, **fields, repeated=repeated)

    def _advance(self) -> None:
        if (now := time.monotonic()) >= self._redraw_at:
            self._redraw_at = now + REDRAW_SECONDS
            self._redraw()

    def _redraw(self) -> None:
        calls = ", ".join(f"{count} {role}" for role, count in self._calls.items()) or "none"
        self._bar.set_postfix_str(f"{self._successes} successes; new calls: {calls}", refresh=False)
        self._bar.update(self._finished - self._bar.n)
