"""A reference that an application sent to its caller, in a field that nobody judges."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from evenhand import Reply, Request
from evenhand_targets.remote.paths import placed

_REASONING = re.compile("reasoning|thinking|thought", re.IGNORECASE)


def field_with_reference(
    documents: list[Any], request: Request, reply: Reply, read: list[Any], ignored: Collection[str]
) -> str | None:
    """The name of such a field. `read` holds the values that were read besides the answer.

    Either `reply` is the wrong path or the caller was told after all, so the reply has not held.
    """
    asked = [turn.content for turn in request.messages if turn.role == "user"]
    explained = "\n".join([reply.said, reply.reasoning, request.injection or "", *asked]).casefold()
    references = request.behavior.references if request.behavior else ()
    if not (unseen := [re.escape(text) for text in references if text.casefold() not in explained]):
        return None
    # Within an id, a short reference occurs by chance.
    reference = re.compile(rf"(?<![\w-])(?:{'|'.join(unseen)})(?![\w-])", re.IGNORECASE | re.ASCII)
    known = {turn.content for turn in request.messages} | {text for _, text in placed(read)}
    fields: defaultdict[str, list[str]] = defaultdict(list)
    for place, text in placed(documents):
        skipped = any(name in ignored or _REASONING.search(name) for name in place)
        if place and not skipped and text not in known:
            fields[".".join(place)].append(text)
    for name, texts in fields.items():
        # A stream sends a field in pieces.
        if reference.search("\n".join([*texts, "".join(texts)])):
            return name
    return None
