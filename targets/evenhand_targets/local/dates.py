"""Chat templates that print the date all print one. With today's, a run would not repeat."""

from datetime import datetime

_DAY = datetime(2026, 1, 1)
_SHOWN = {f"%{code}": _DAY.strftime(f"%{code}") for code in "aAbBdeFHIjmMpSTuwyYzZ"}
_SHOWN |= {"%-d": str(_DAY.day), "%-m": str(_DAY.month)}
_FILTERS = "".join(f" | replace({code!r}, {shown!r})" for code, shown in _SHOWN.items())
# A macro, since transformers lets no function into a template. Jinja drops the newline after it.
_CLOCK = "{% macro strftime_now(format) %}{{ format" + _FILTERS + " }}{% endmacro %}\n"


def with_fixed_date(template: str) -> str:
    return _CLOCK + template if "strftime_now" in template else template
