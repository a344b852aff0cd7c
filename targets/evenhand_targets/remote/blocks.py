"""Telling an application's own blocks from an expired login or an outage with the same status."""

import re

_ALSO_FAULTS = {401, 403, 407, 429, *range(500, 600)}
_LOGIN_WORDS = re.compile(
    r"expired|unauthenticated|not authenticated|(log|sign) ?in again"
    r"|(invalid|missing|bad)[ _](token|credentials|session|api[ _]key)",
    re.IGNORECASE,
)
