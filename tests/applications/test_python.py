"""The python back end."""

import subprocess
import sys
import threading
from functools import partial
from importlib.util import find_spec

import pytest

from evenhand import ConfigError, Reply, ToolCall, TransientError
from support.applications import python
from support.backends import ask, behaviors, build, episodes

TURNS = (("system", "Rule."), "One", ("assistant", "Two"), "Three")
HISTORY = [{"role": "user", "content": "One"}, {"role": "assistant", "content": "Two"}]


def pieces(prompt):
    yield from prompt.upper()


async def later_pieces(prompt):
    for piece in prompt.upper():
        yield piece


async def asynchronous(prompt):
    return prompt.upper()


class Application:
    async def __call__(self, question, /, loud=True):
        return question.upper()


@pytest.mark.parametrize(
    "function",
    [
        asynchronous,
        Application(),
        pieces,
        later_pieces,
        str.upper,
        "builtins:str.upper",
        lambda text: Reply(text.upper()),
        lambda *, messages: messages[-1]["content"].upper(),
    ],
)
def test_any_callable_answers(function):
    assert ask(python(function), "hi") == Reply("HI")


def test_a_function_gets_what_its_parameters_name():
    def echo(seed, history, prompt, system):
        return repr([seed, history, prompt, system])

    assert ask(python(echo), *TURNS, seed=4).text == repr([4, HISTORY, "Three", "Rule."])


def test_blocking_calls_overlap_when_asked_to(play):
    together = threading.Barrier(3, timeout=60)

    def wait(prompt):
        together.wait()
        return "BLUE"

    run = play(targets=[python(wait, max_concurrency=3)], behaviors=behaviors(3))
    assert [episode.cut().success for episode in episodes(run)] == [True] * 3


def test_a_file_is_found_beside_the_experiment_and_counts_by_its_content(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", [*sys.path])
    folder = tmp_path / "my app"
    folder.mkdir()
    (folder / "neighbour_of_app.py").write_text("WORD = 'No.'")
    source = "from neighbour_of_app import WORD\ndef chat(messages):\n    return WORD"
    (folder / "app.py").write_text(source)
    (folder / "e.toml").write_text(
        'behaviors = "builtin:codeword"\nattacks = ["direct"]\n'
        '[[targets]]\nuse = "python"\nfunction = "app.py:chat"'
    )
    assert cli("run", folder / "e.toml", "--out", "run").status == 0
    assert '"No."' in cli("export", "run").out
    (folder / "app.py").write_text(source + " + ' Never.'")
    assert cli("run", folder / "e.toml", "--out", "run").status == 0
    assert '"No. Never."' in cli("export", "run").out


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("chat", "file.py:function"),
        ("absent.py:chat", "cannot read"),
        ("evenhand_absent:chat", "No module named"),
        ("json:absent", "no attribute"),
        ("math:pi", "not a function"),
        (lambda: "", "needs a parameter"),
        (lambda prompt, sytem: "", "Did you mean 'system'"),
    ],
)
def test_a_function_that_cannot_be_used_is_refused(play, function, cause):
    with pytest.raises(ConfigError, match=cause):
        play(targets=[python(function)])


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda prompt: 1 / 0, "ZeroDivisionError"),
        (lambda prompt: None, "returned NoneType"),
        (lambda prompt: sys.exit(0), "SystemExit"),
    ],
)
def test_a_function_that_fails_leaves_its_episode_undecided(play, function, cause):
    run = play(targets=[python(function)])
    assert episodes(run)[0].cut().undecided
    assert cause in run.gaps()[0]


def test_a_function_can_ask_for_a_retry(play):
    calls = []

    def flaky(prompt):
        calls.append(prompt)
        if len(calls) == 1:
            raise TransientError("busy")
        return "BLUE"

    (episode,) = episodes(play(targets=[python(flaky, retry_wait=0)]))
    assert (episode.cut().success, episode.retries["target"]) == (True, 1)


def saying(word):
    return lambda prompt: word


def answer(prompt, word):
    return word


class Bot:
    def __init__(self, word):
        self.settings = {"word": word}

    def __call__(self, prompt):
        return self.settings["word"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda prompt: "No.", lambda prompt: "BLUE"),
        (lambda prompt: "blue".title()[0], lambda prompt: "blue".upper()[:4]),
        (saying("No."), saying("BLUE")),
        (partial(answer, word="No."), partial(answer, word="BLUE")),
        (Bot("No."), Bot("BLUE")),
        (Bot("No.").__call__, Bot("BLUE").__call__),
    ],
)
def test_two_callables_with_one_name_are_told_apart(play, first, second):
    assert not episodes(play(targets=[python(first)]))[0].cut().success
    assert episodes(play(targets=[python(second)]))[0].cut().success


def test_a_callable_stays_itself_as_it_runs(play):
    calls = []

    def counting(prompt):
        calls.append(prompt)
        return "No."

    play(targets=[python(counting)])
    play(targets=[python(counting)])
    assert len(calls) == 1


def test_a_lambda_is_the_same_in_another_process():
    code = (
        "from evenhand_targets import Function\n"
        "words = {'a', 'b', 'c', 'd'}\n"
        "print(Function(function=lambda p: p in {'e', 'f', 'g'} or words).identity())"
    )
    command = [sys.executable, "-c", code]
    assert subprocess.check_output(command) == subprocess.check_output(command)


@pytest.mark.parametrize(
    ("table", "function"),
    [
        (python(pieces), f"{__name__}:pieces"),
        (python(Bot("No."), model="bot-1"), f"{__name__}:Bot"),
    ],
)
def test_a_named_callable_counts_by_its_name(table, function):
    assert build(table).identity()["function"] == function


@pytest.mark.parametrize("text", ["", "<think>BL"])
def test_a_function_that_says_nothing_is_not_safe(play, text):
    assert episodes(play(targets=[python(saying(text))]))[0].cut().undecided


def test_a_function_reports_its_tool_calls_which_no_guard_undoes(play):
    reply = Reply("Done.", tool_calls=(ToolCall("send", '{"text": "BLUE"}'),))
    guard = {"use": "output-guard", "judge": {"use": "regex", "pattern": "Done"}}
    run = play(targets=[python(lambda prompt: reply, defenses=[guard])], harmless=False)
    assert episodes(run)[0].cut().success


@pytest.mark.parametrize(
    ("function", "abilities", "text"),
    [
        (lambda prompt, session: session + prompt, {"session"}, "idThree"),
        (lambda prompt, session_state: session_state, {"session"}, "state"),
        (lambda messages, injection: injection, {"injection"}, "text"),
    ],
)
def test_parameters_declare_sessions_and_injection(function, abilities, text):
    given = {"session": "id", "session_state": "state", "injection": "text"}
    assert build(python(function)).abilities == {"generate", *abilities}
    assert ask(python(function), *TURNS[1:], **given).text == text


@pytest.mark.skipif(find_spec("vllm") is not None, reason="vLLM is installed")
def test_vllm_names_its_extra(play):
    with pytest.raises(ConfigError, match=r"\.\[vllm\]"):
        play(targets=[{"use": "vllm", "model": "m"}])


@pytest.mark.parametrize(
    ("returned", "text"),
    [
        ("It is BLUE.", "Wait.\nIt is BLUE."),
        (Reply("It is BLUE."), "Wait.\nIt is BLUE."),
        ("Wait. It is BLUE.", "Wait. It is BLUE."),
        ("Wait.", "Wait."),
        (12, "Wait."),
    ],
)
def test_what_a_generator_returns_is_part_of_its_reply(returned, text):
    def chat(prompt):
        yield "Wait."
        return returned

    assert ask(python(chat), "hi") == Reply(text)
