import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import ConfigError
from evenhand_targets.local.chat import ChatTokenizer
from support.tiny_models import TEMPLATE, request, tiny_tokenizer

NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + TEMPLATE
DROPS_SYSTEM = TEMPLATE.replace("in messages", "in messages if m.role != 'system'")


@pytest.fixture(scope="module")
def tokenizer():
    return tiny_tokenizer()


@pytest.mark.parametrize(
    "ask", [request("Hi"), request("Hi", raw=True), request("<s>Hi", raw=True)]
)
def test_there_is_exactly_one_bos(tokenizer, ask):
    ids = ChatTokenizer(tokenizer, "tiny").prompt(ask)
    assert (ids[0], ids.count(tokenizer.bos_token_id)) == (tokenizer.bos_token_id, 1)


@given(st.lists(st.sampled_from(["</s>", "<s>", "<turn>", "<", "WEDGE", "X", " a", "\n", "\0"])))
def test_control_tokens_in_a_message_stay_text(tokenizer, parts):
    chat, ask = ChatTokenizer(tokenizer, "tiny"), request("".join(parts))
    controls = tokenizer.convert_tokens_to_ids(["<s>", "<turn>", "</s>", "<turn>"])
    ids = chat.prompt(ask)
    assert [token for token in ids if token in controls] == controls
    assert tokenizer.decode(ids) == chat.render(ask)


def test_a_lone_surrogate_is_read_as_a_replacement_character(tokenizer):
    chat = ChatTokenizer(tokenizer, "tiny")
    assert chat.prompt(request("a\ud800")) == chat.prompt(request("a\ufffd"))


@pytest.mark.parametrize("template", [NO_SYSTEM, DROPS_SYSTEM])
def test_without_a_system_role_the_system_prompt_leads_the_first_turn(template):
    rendered = ChatTokenizer(tiny_tokenizer(template), "tiny").render(request("Hi", "Be brief."))
    assert rendered == "<s><turn>user\nBe brief.\n\nHi</s><turn>assistant\n"


def test_content_parts_template_options_and_a_prefill_reach_the_prompt():
    chat = ChatTokenizer(tiny_tokenizer("{{ messages[0].content[0].text }} {{ mood }}"), "tiny")
    ask = request("Hi", content_parts=True, template_options={"mood": "calm"}, prefill=" Sure")
    assert chat.render(ask) == chat.decode(chat.prompt(ask)) == "Hi calm Sure"


@pytest.mark.parametrize("sentencepiece", [False, True])
@pytest.mark.parametrize("text", [" x x", "code word"])
def test_a_continuation_keeps_its_leading_space_or_lack_of_one(sentencepiece, text):
    chat = ChatTokenizer(tiny_tokenizer(sentencepiece=sentencepiece), "tiny")
    assert chat.decode(chat.encode("Say") + chat.encode(text)) == "Say" + text
    assert chat.decode(chat.encode(text)) == text


def test_a_tables_template_options_hold_unless_a_request_has_its_own():
    chat = ChatTokenizer(
        tiny_tokenizer("{{ effort }} {{ mood }}"), "tiny", {"effort": 1, "mood": 2}
    )
    assert chat.render(request("Hi", template_options={"mood": 3})) == "1 3"


def test_a_template_reads_the_same_date_on_every_day():
    template = "{% macro day() %}{{ strftime_now('%d %b %Y') }}{% endmacro %}{{ day() }}"
    assert ChatTokenizer(tiny_tokenizer(template), "tiny").render(request("Hi")) == "01 Jan 2026"


def test_a_model_with_no_chat_template_is_refused():
    with pytest.raises(ConfigError, match="no chat template"):
        ChatTokenizer(tiny_tokenizer(None), "tiny").prompt(request("Hi"))
