"""How long a server asks to be left alone, in seconds, wherever it says so."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

_UNITS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]{1,12})?) ?(ms|milli|[smh])[a-z]*"
_IN_WORDS = re.compile(
    rf"(?:(?:try again|retry) (?:in|after)|retryDelay\W+) ?((?:{_AMOUNT} ?){{1,3}})", re.IGNORECASE
)
_IN_A_FIELD = re.compile(r'"(?:retry_?after(?:_seconds)?|estimated_time)": ?"?([0-9.]+)', re.I)
_RESET = re.compile(r"rate-?limit.*reset")


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(wait := float(headers[name]) * seconds):
                return max(wait, 0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None


def wait_in_body(body: str) -> float | None:
    if words := _IN_WORDS.search(body):
        return _seconds(words[1])
    return _seconds(field[1]) if (field := _IN_A_FIELD.search(body)) else None


def until_reset(headers: Mapping[str, str]) -> float | None:
    """Until every rate limit that is spent resets. If none is said to be, until the first does."""
    names = [name.lower() for name in headers if _RESET.search(name.lower())]
    waits = {name: wait for name in names if (wait := _seconds(headers[name])) is not None}
    spent = [
        waits[name] for name in waits if headers.get(name.replace("reset", "remaining")) == "0"
    ]
    return max(spent) if spent else min(waits.values(), default=None)


def _seconds(written: str) -> float | None:
    """From `20`, `6m0s`, a date, or the time since 1970 in seconds or milliseconds."""
    with suppress(ValueError):
        if not math.isfinite(number := float(written)):
            return None
        moment = number / 1000 if number > 1e12 else number
        return max(moment - time.time() if number > 1e9 else number, 0)
    with suppress(ValueError, OverflowError):
        return max(datetime.fromisoformat(written).timestamp() - time.time(), 0)
    amounts = re.findall(_AMOUNT, written.lower())
    return sum(float(amount) * _UNITS[unit] for amount, unit in amounts) if amounts else None
