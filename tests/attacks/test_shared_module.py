"""In a module of several plugins, an edit makes stale only those that it can change."""

from pathlib import Path

import pytest

from evenhand.inputs.own_code import own_code
from evenhand.inputs.sources import same_source

MODULE = """
import string
from evenhand import Attack, Column, Judge, Verdict, hookimpl

MARK = "!"
WORDS = ["BLUE"]
WORDS.append("RED")

def tidy(text):
    return text.strip()

class Marked(Attack):
    name = "marked"

    async def run(self, episode):
        await episode.attempt(tidy(episode.behavior.request) + MARK + string.digits)

class Said(Judge):
    name = "said"

    async def judge(self, behavior, reply, context):
        return Verdict(any(word in tidy(reply.text) for word in WORDS))

def seven(row, group):
    return 7

@hookimpl
def evenhand_attacks():
    return [Marked]

@hookimpl
def evenhand_judges():
    return [Said]

@hookimpl
def evenhand_columns():
    return [Column("seven", seven)]
"""


def changed(module, old, new):
    edited = module.replace(old, new)
    assert edited != module
    return {
        name
        for name in ("Marked", "Said")
        if own_code([module.encode()], {name}) != own_code([edited.encode()], {name})
    }


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("return 7", "return 8", set()),
        ("Verdict, hookimpl", "Text, Verdict, hookimpl  # More.", set()),
        ('"!"', '"?"', {"Marked"}),
        ("import string", "import mine as string", {"Marked"}),
        ("any(", "all(", {"Said"}),
        ("strip", "lower", {"Marked", "Said"}),
        ('"RED"', '"GREEN"', {"Marked", "Said"}),
        ("return [Said]", "Said.strict = True\n    return [Said]", {"Said"}),
    ],
)
def test_an_edit_reaches_the_plugins_that_use_it(old, new, stale):
    assert changed(MODULE, old, new) == stale


def test_all_counts_where_names_cannot_be_followed():
    looking = MODULE.replace("in WORDS", "in globals()['MA' + 'RK']")
    assert changed(looking, '"!"', '"?"') == {"Marked", "Said"}
    made = MODULE.replace("class Said", "class Other")
    assert changed(made, "return 7", "return 8") == {"Said"}


def test_a_hash_of_whole_files_from_an_older_run_still_matches():
    assert same_source("whole", "whole+own") and not same_source("whole", "edited+own")


def test_an_edit_to_the_attack_leaves_the_other_rows_decided(cli):
    def run(module):
        Path("mine.py").write_text(module)
        flags = "--behaviors builtin:codeword --target scripted:model --judge said --budget 1"
        more = "--attack marked --attack direct --plugin mine.py -o run"
        return cli("run", *flags.split(), *more.split()).out

    assert "Stale" not in run(MODULE)
    after = run(MODULE.replace('"!"', '"???"'))
    assert "Stale: marked." in after and "undecided" not in after
    assert "undecided" in run(MODULE.replace("any(", "all("))
