"""Replays calls that an earlier release recorded."""

from collections.abc import Iterable, Mapping
from typing import Any

from evenhand.journal.records import CallRecord, decode


def was_worded_otherwise(
    record: CallRecord, settings: Mapping[str, Any], episode: Iterable[CallRecord]
) -> bool:
    """Tool turns were not in a call's conversation, and judges read them after the text.

    So where tools were called, a call is known by its settings and seed alone.
    """
    recorded = {key: value for key, value in decode(record.settings).items() if key != "tool_steps"}
    responses = (decode(call.response) for call in episode)
    return (
        record.command is None
        and recorded == settings
        and any(isinstance(response, dict) and "tool_calls" in response for response in responses)
    )
