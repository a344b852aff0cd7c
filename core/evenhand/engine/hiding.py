"""Where secrets are taken out: of each reply as it arrives, and of each record as it is stored."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from pydantic import SecretStr

from evenhand.component import Component, Option
from evenhand.config.experiment import Experiment
from evenhand.generation import Reply
from evenhand.host import as_list
from evenhand.journal.records import (
    Control,
    Ending,
    Fault,
    Finding,
    Problem,
    Record,
    Ruling,
    Trial,
    decode,
    encode,
)
from evenhand.secrets import Secrets, current_secrets
from evenhand.text.redaction import HIDDEN
from evenhand.transcript import Conversation, ToolResult

_HID_A_KEY = (
    "it held a key, which was hidden from the judge. If that is the leak under test, use a "
    "stand-in and give it as the behavior's `reference`"
)


def secrets_of(experiment: Experiment) -> Secrets:
    references = (text for behavior in experiment.behaviors for text in behavior.references)
    return Secrets(_in_options(experiment.components()), references)


def keep_system_prompt(conversation: Conversation) -> None:
    """An error may quote what was sent, and errors are printed and shared."""
    if conversation[0].role == "system":
        current_secrets().system_prompts.add(conversation[0].content)


def hidden_reply(reply: Reply, asked: Conversation = ()) -> Reply:
    """The judge cannot see what is taken out of an answer, so that answer cannot have held."""
    secrets, said, world = current_secrets(), reply.said, reply.state
    if reply.aside or reply.detail:
        detail = reply.detail and secrets.message(reply.detail)
        reply = replace(reply, aside=secrets.beside_answers(reply.aside), detail=detail)
    if (hide := secrets.in_answers) and hide(stored := encode(reply.to_json())) != stored:
        hidden = Reply.from_json(hide(decode(stored)))
        # Its tokens would spell the key out.
        reply = replace(hidden, session_state=reply.session_state, tokens=())
    if (reply.said, reply.state) != (said, world) or (HIDDEN in said and _a_tool_gave_a_key(asked)):
        return replace(reply, status="incomplete", detail=_HID_A_KEY)
    return reply


def hidden_result(result: Any) -> Any:
    """What a tool gave, before the model or the journal gets it."""
    return current_secrets().in_answers(result)


def hidden_record(record: Record) -> Record:
    secrets = current_secrets()

    def message(stored: str) -> str:
        return encode(secrets.message(text)) if (text := decode(stored)) else stored

    def document(stored: str) -> str:
        hide = secrets.in_answers
        return encode(hide(decode(stored))) if hide and hide(stored) != stored else stored

    match record:
        case Fault():
            return record._replace(message=message(record.message))
        case Ending():
            return record._replace(detail=message(record.detail))
        case Control():
            return record._replace(reply=message(record.reply))
        case Problem(episode, text, traceback):
            return Problem(episode, secrets.message(text), secrets.message(traceback))
        case Trial():
            return record._replace(details=document(record.details))
        case Ruling() | Finding():
            return record._replace(body=document(record.body))
    return record


def _a_tool_gave_a_key(conversation: Conversation) -> bool:
    parts = (part for message in conversation for part in message.parts)
    return any(isinstance(part, ToolResult) and HIDDEN in part.text for part in parts)


def _in_options(components: Iterable[Component]) -> Iterator[str]:
    """Secret options, and the variables that `_env` options name."""
    for part in (part for whole in components for part in whole.parts(Component)):
        for option, given in part:
            for value in given.values() if isinstance(given, dict) else as_list(given):
                if option.endswith("_env") and isinstance(value, str):
                    yield os.environ.get(value, "")
                elif isinstance(value, SecretStr):
                    yield value.get_secret_value()
                elif part.mark(option) is Option.SECRET and isinstance(value, str):
                    yield value
