"""Which model answered, and whether it answered now."""

import pytest

from support.applications import http
from support.backends import ask
from support.server import completion

SAID = {"type": "message", "content": [{"type": "output_text", "text": "No."}]}


@pytest.mark.parametrize(
    ("api", "answer"),
    [("chat", completion("No.")), ("responses", {"status": "completed", "output": [SAID]})],
)
def test_a_reply_names_the_model_that_answered(serve, api, answer):
    answers = [answer, answer | {"model": "heron-1b"}]
    table = serve(lambda seen: answers.pop()).table("otter-70b", api=api)
    assert [ask(table).model, ask(table).model] == ["heron-1b", ""]


def test_an_application_can_name_its_release(serve):
    server = serve(lambda seen: {"answer": "No.", "meta": {"release": 12}})
    assert ask(http(server, answered_by="meta.release")).model == "12"
