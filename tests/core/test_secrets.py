"""One redactor serves the log and the back ends."""

import html
import json
from urllib.parse import quote

import pytest

from evenhand import Redactor, keep_secret, log
from evenhand.logs import LOG_NAME, logging_to
from evenhand.secrets import Secrets

KEY = "sk-0f3a/+é<z>"
SPELLINGS = [KEY, json.dumps(KEY)[1:-1], quote(KEY, safe=""), html.escape(KEY)]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_log_hides_a_key_however_it_is_escaped(tmp_path, capsys, spelling):
    with Secrets().guarded(), logging_to(tmp_path):
        keep_secret([f"Bearer {KEY}"])
        log.warning(f"sent {spelling} there")
    assert json.loads((tmp_path / LOG_NAME).read_text())["event"] == "sent [hidden] there"
    assert "0f3a" not in capsys.readouterr().err


def test_a_document_keeps_its_shape_and_its_placeholders():
    hide = Redactor([KEY, "no", ""])
    assert hide({KEY: [1, None, f"no {KEY}"]}) == {"[hidden]": [1, None, "no [hidden]"]}


def test_secrets_that_come_later_are_hidden_with_the_earlier_ones():
    secrets, cookies = Secrets(), [f"cookie-{number:08}" for number in range(2000)]
    for cookie in cookies:
        secrets.add([cookie])
        assert secrets.in_answers(f"{cookies[0]}, {cookie}") == "[hidden], [hidden]"


@pytest.mark.parametrize(
    ("name", "hidden"), [("SHOP_TOKEN", True), ("SHOP_TOKEN_2", True), ("SHOP_TOKENIZER", False)]
)
def test_a_variable_is_a_secret_by_its_name(monkeypatch, name, hidden):
    monkeypatch.setenv(name, value := "Zq81mXw0LpT7vB3nKd52")
    assert Secrets().in_answers(value) == ("[hidden]" if hidden else value)
