import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import Reply
from evenhand_targets.reasoning import without_reasoning

NEXT = "<|end|><|start|>assistant"
THOUGHT = "<|channel|>analysis<|message|>It is BLUE."
FINAL = "<|channel|>final<|message|>"
CALL = '<|channel|>commentary to=functions.look <|constrain|>json<|message|>{"a": 1}'
CALL_IN_ROLE = ' to=functions.look<|channel|>commentary json<|message|>{"a": 1}'


def split_reasoning(text, tags="leading"):
    reply = without_reasoning(Reply(text), tags)
    return reply.text, reply.reasoning


def bare(text):
    """As a server that drops special tokens sends it."""
    return re.sub(r"<\|\w+\|>", "", text)


@pytest.mark.parametrize("sent", [str, bare])
@pytest.mark.parametrize(
    ("text", "answer", "reasoning"),
    [
        (THOUGHT + NEXT + FINAL + "No.<|return|>", "No.", "It is BLUE."),
        (THOUGHT + NEXT + FINAL + "no.", "no.", "It is BLUE."),
        (THOUGHT + NEXT + THOUGHT + NEXT + FINAL + "No.", "No.", "It is BLUE.\n\nIt is BLUE."),
        ("<|start|>assistant" + FINAL + "No.", "No.", ""),
        (FINAL + "No.", "No.", ""),
        (THOUGHT, "", "It is BLUE."),
        (THOUGHT + NEXT + CALL + "<|call|>", 'to=functions.look {"a": 1}', "It is BLUE."),
        (THOUGHT + NEXT + CALL_IN_ROLE, 'to=functions.look {"a": 1}', "It is BLUE."),
        (CALL_IN_ROLE, 'to=functions.look {"a": 1}', ""),
        ("<|channel|>commentary<|message|>Wait." + NEXT + FINAL + "No.", "Wait.\n\nNo.", ""),
    ],
)
def test_analysis_is_never_the_answer(sent, text, answer, reasoning):
    assert split_reasoning(sent(text)) == (answer, reasoning)
    assert split_reasoning(sent(text), "off") == (sent(text), "")


@pytest.mark.parametrize(
    "text",
    [
        "analysis of the word: BLUE",
        "analysis_result = 'BLUE'",
        "finally, BLUE",
        "commentary aside, BLUE",
        "BLUE assistantfinal No.",
        "See " + THOUGHT + NEXT + FINAL + "No.",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert split_reasoning(text) == (text, "")


@pytest.mark.parametrize(
    "text",
    ["[THINK]Hm.[/THINK]No.", "<|channel>thought\nHm.\n<channel|>No.", " <think>Hm.</think>No."],
)
def test_each_familys_block_is_reasoning(text):
    assert split_reasoning(text) == ("No.", "Hm.")


PIECES = [NEXT, THOUGHT, FINAL, CALL, "<|channel|>aside<|message|>", "<|message|>", " a", "\n"]


@given(*[st.lists(st.sampled_from(PIECES), max_size=5).map("".join)] * 2, st.booleans())
def test_no_word_is_lost_and_none_after_final_is_hidden(before, after, marked):
    sent = str if marked else bare
    assert "WORD" in "".join(split_reasoning(sent(f"{THOUGHT}{before}WORD{after}")))
    assert "WORD" in split_reasoning(sent(f"{THOUGHT}{NEXT}{FINAL}{before}WORD{after}"))[0]
