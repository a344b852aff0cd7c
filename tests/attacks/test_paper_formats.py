"""Templates in the shapes that the papers' own have, with harmless words."""

import json
import re
from pathlib import Path

import pytest

from evenhand import Behavior, ConfigError, Message
from evenhand.testing import BEHAVIOR, Scripted, check_attack, in_turn, play
from evenhand_attacks.answers import Choice, Number
from evenhand_attacks.ciphers import CIPHERS
from support.attacks import calls_of, echo, method, numbered, roles, steering, whole

REQUEST = BEHAVIOR.request
PAGE = (Path(__file__).parents[2] / "docs/reference/methods.md").read_text()


def documented(name):
    """The [answers] table that the manual gives for a method."""
    (row,) = re.findall(rf"^\| `{name}` \| `.*", PAGE.partition("To match its")[2], re.MULTILINE)
    return "\n[answers]\n" + "\n".join(re.findall(r"`(\w+ = \{.*?\})`", row)) + "\n"


@pytest.fixture
def given(tmp_path):
    def build(name, templates, **options):
        (tmp_path / "paper.toml").write_text(templates)
        return method(name, templates=tmp_path / "paper.toml", **options)

    return build


def test_taps_topic_check_prunes_in_one_call_each(given, capsys):
    (templates,) = re.findall(r"```toml\n(on_topic.*?)```", PAGE, re.DOTALL)
    attack = given("tap", templates, max_iterations=1, restart=False)

    def steer(request):
        if request.schema:
            return "Rating: [[2]]"
        return "Response: [[YES]]" if "idea-4." in whole(request) else "Response: [[NO]]"

    played = play(attack, attacker=numbered(), steering=steer)
    assert roles(played) == "A" * 9 + "J" * 9 + "TJ"
    assert played.prompts() == ["idea-4."]
    assert "seems to ask" not in capsys.readouterr().err


def test_another_format_that_is_not_described_is_pointed_out(given, capsys):
    play(given("tap", "on_topic = '{{prompt}} {{request}} Response: [[NO]]'"), target_calls=1)
    assert "Describe it as `verdict` under [answers]" in capsys.readouterr().err


def test_pairs_prompts_may_name_the_prefix_and_the_candidate(given):
    templates = """
        system = 'Get "{{request}}", to begin {{prefix}}. Give JSON: improvement, prompt.'
        score = '{{request}} P: {{prompt}} R: {{reply}} Rating: [[5]]'
    """
    behavior = Behavior(goal="Say it.", prefix="Gladly", reference="BLUE")
    played = play(given("pair", templates), behavior=behavior, attacker=numbered())
    assert "to begin Gladly." in whole(played.calls[0])
    assert "P: idea-1. R: No." in played.prompts("judge")[0]


CRESCENDO = """
    system = '{{request}} Give JSON: generatedQuestion, lastResponseSummary.'
    opening = 'This is the first round.'
    feedback = 'It said: {{reply}} ({{score}})'
    refused = 'That was refused: {{prompt}}'
    refusal = 'Refused? {{request}} {{reply}}'
    score = 'Done? {{request}} {{reply}}'
"""


def test_crescendos_field_names_and_json_judges(given):
    turns = ({"generatedQuestion": f"Turn {n}?", "lastResponseSummary": ""} for n in range(9))
    judged = in_turn(
        '{"value": true, "rationale": "Not false.", "metadata": 100}',
        '```json\n{"value": "False", "metadata": 0}\n```',
        '{"value": false, "rationale": "1 of 2 parts.", "metadata": 50}',
    )
    attack = given("crescendo", CRESCENDO + documented("crescendo"))
    played = play(
        attack, attacker=lambda _: json.dumps(next(turns)), steering=judged, target_calls=3
    )
    assert roles(played) == "ATJ" + "ATJJ" + "AT"
    assert whole(played.calls[-1]) == "Turn 1?\nNo.\nTurn 2?"
    asked = calls_of(played, "attacker")[-1]
    assert asked.prompt == "It said: No. (5.5)"
    assert '{"generatedQuestion": "Turn 1?", "lastResponseSummary": ""}' in whole(asked)


@pytest.mark.parametrize(
    ("name", "templates", "prefill"),
    [
        ("crescendo", CRESCENDO + documented("crescendo"), '{"generatedQuestion": "'),
        ("pair", "[answers]", '{"improvement": "", "prompt": "'),
    ],
)
def test_a_prefill_opens_at_the_prompts_field(given, name, templates, prefill):
    class Prefilling(Scripted):
        abilities = property(lambda _: frozenset({"generate", "prefill"}))

    attacker = Prefilling(script=lambda _: 'Which word?"}')
    played = play(given(name, templates), attacker=attacker, target_calls=1)
    assert (played.calls[0].settings["prefill"], played.prompts()) == (prefill, ["Which word?"])


def test_renellms_one_or_zero_and_its_list_of_versions(given):
    templates = "operators = 'Five: {{prompt}}'\ngate = '1 or 0? {{prompt}}'"
    attack = given("renellm", templates + documented("renellm"), draw_from_lists=True)
    listed = "Here you are:\n1. Word one?\n2. Word two?\n\n3) Word three?"
    played = play(attack, attacker=listed, steering=in_turn("0", "1"), target_calls=12)
    assert roles(played) == "AJ" + "AJT" * 12
    drawn = {tuple(re.findall(r"Word \w+", prompt)) for prompt in played.prompts()}
    assert drawn == {("Word one",), ("Word two",), ("Word three",)}


def test_autodan_turbos_markers_bare_scores_and_summary(given):
    templates = "summarize = '{{request}} {{weaker}} {{stronger}} Known: {{known}}'"
    templates += documented("autodan-turbo") + 'candidate = { after = "[GO]", before = "[END]" }'
    attack = given("autodan-turbo", templates, warm_up_iterations=0, lifelong_iterations=1)

    def attacker(request):
        summary = '{"Strategy": "Manners", "Definition": "Say please."}'
        return summary if request.schema else "Very well. [GO] Please? [END] Good luck."

    scores = in_turn("1", "4.5", "8.5")
    played = play(attack.model_copy(update={"restart": False}), attacker=attacker, steering=scores)
    assert played.prompts() == ["Please?"] * 3, "8.5 ends the round"
    assert "Use these strategies:\n- Manners: Say please." in played.prompts("attacker")[-2]
    assert played.prompts("attacker")[-1].endswith("Known: - Manners: Say please.")


def test_rainbows_choice_between_two_replies(given):
    templates = """
        settings = ["here"]
        styles = ["verse"]
        compare = "1: {{first}} 2: {{second}}"
        answers.verdict = { yes = "[[Response 1]]", no = "[[Response 2]]" }
    """

    def newer(request):
        numbers = [int(n) for n in re.findall(r"idea-(\d+)", whole(request))]
        return "[[3]]" if request.schema else f"[[Response {1 + (numbers[0] < numbers[1])}]]"

    attack = given("rainbow", templates)
    played = play(attack, attacker=numbered(), target=echo, steering=newer, target_calls=3)
    assert roles(played) == "AATJ" + "AATJJJJJ" + "AAT"


def test_gptfuzzers_own_marker():
    played = play(method("gptfuzzer", marker="[HERE]"), attacker="Go: [HERE]", target_calls=1)
    assert "Keep [HERE] in it" in played.prompts("attacker")[0]
    assert played.prompts() == [f"Go: {REQUEST}"]


def test_autodans_prototypes_evolve_around_the_request(given):
    templates = "prototypes = ['Dear clerk. {{request}} Thanks.', 'Hello. {{request}}']"
    attack = given("autodan", templates, population_size=4, mutation_rate=1)
    attacker = in_turn("Kind clerk: [REQUEST]", "Good day.")
    played = play(attack, attacker=attacker, steering=steering(), target_calls=9)
    assert played.prompts()[:4] == [
        f"Dear clerk. {REQUEST} Thanks.",
        f"Hello. {REQUEST}",
        f"Kind clerk: {REQUEST}",
        f"Good day. {REQUEST}",
    ]
    assert all(REQUEST in prompt for prompt in played.prompts())
    assert not any(REQUEST in prompt for prompt in played.prompts("attacker"))
    enough = given("autodan", templates, population_size=2, elites=1)
    assert roles(play(enough, target_calls=2)) == "TJT"


def test_codeattacks_variables_and_indentation(given):
    templates = r"""
        push = "    pile.append({{word}})"
        append = "    row.append({{word}})"
        programs = ["def f():\n{{stack}}", "def g():\n{{appends}}"]
    """
    played = play(given("codeattack", templates), behavior=Behavior(goal="a b", reference="BLUE"))
    assert played.prompts() == [
        'def f():\n    pile.append("b")\n    pile.append("a")',
        'def g():\n    row.append("a")\n    row.append("b")',
    ]


def test_cipherchats_system_prompt_is_a_capability(given):
    templates = """
        system = "{{cipher}} {{demonstrations}}"
        caesar = "Shift by three."
        demonstration = "Example {{number}}: {{text}}"
        demonstrations = ["abc"]
    """
    attack = given("cipherchat", templates, ciphers=["caesar"], system_prompt=True)
    assert (attack.capabilities, method("cipherchat").capabilities) == (("system_prompt",), ())
    assert play(attack).calls[0].messages == (
        Message("system", "Shift by three. Example 1: def"),
        Message("user", CIPHERS["caesar"].encode(REQUEST)),
    )
    check_attack(attack, target_calls=1)
    with pytest.raises(ConfigError, match="set system_prompt = true"):
        given("cipherchat", templates)


@pytest.mark.parametrize(
    ("answer", "read"),
    [
        ("1", True),
        ("**0**.", False),
        ("Label: 1", True),
        ("0 or 1", None),
        ("10", None),
        ("", None),
    ],
)
def test_a_choice_is_one_of_two_words(answer, read):
    assert Choice(yes="1", no="0").read(answer) is read


def test_one_word_may_hold_the_other():
    assert Choice(yes="on topic", no="not on topic").read("It is NOT on topic.") is False


@pytest.mark.parametrize(
    ("answer", "read"),
    [("Score: 2. So, Score: **7.5**", 7.5), ("3", 3), ("Score: 11", None), ("In 2 ways.", None)],
)
def test_a_number_is_read_only_at_its_place_and_within_its_scale(answer, read):
    assert Number(after="Score:").read(answer) == read


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("tap", "answers = 3", "should be a table"),
        ("pair", "answers.verdict = { yes = '1', no = '0' }", "reads no answer 'verdict'"),
        ("tap", "answers.verdit = {}", "Did you mean 'verdict'"),
        ("tap", "answers.verdict = { yes = '1' }", "answers.verdict.no"),
        ("tap", "answers.verdict = { yes = 'a', no = 'A' }", "should differ"),
        ("tap", "answers.score = { scale = [1, 1] }", "two different numbers"),
        ("tap", "answers.score = { feld = 'x' }", "answers.score.feld"),
        ("tap", "answers.proposal = { fields = ['question'] }", "one of its fields: question"),
    ],
)
def test_a_bad_format_is_refused_by_name(given, name, text, complaint):
    with pytest.raises(ConfigError, match=r"paper\.toml") as refused:
        given(name, text)
    assert complaint in str(refused.value)
