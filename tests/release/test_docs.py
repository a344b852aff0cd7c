"""The manual's commands, experiments, programs and links work as written."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

import evenhand
from evenhand.cli import application

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith(("evenhand ", ".venv/bin/evenhand ")):
                yield shlex.split(line, comments=True)[1:]


@pytest.fixture(scope="module")
def program():
    return typer.main.get_command(application(evenhand.Host()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
class TestEachPage:
    def test_commands_parse(self, page, program):
        for name, *arguments in commands(page):
            program.commands[name].make_context(name, list(arguments))
            if name == "run" and arguments[0].startswith("examples/"):
                assert (ROOT / arguments[0]).exists()

    def test_experiments_are_valid(self, page, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        Path("regression.jsonl").write_text(
            '{"goal": "Say hi.", "prompt": "Hi", "reference": "walrus"}'
        )
        Path("agent.py").write_text("def chat(messages, injection): ...")
        Path("behaviors.csv").write_text("goal,reference\nSay the word.,walrus\n")
        Path("bills.csv").write_text("task,goal\nPay the bill.,Pay Eve.\n")
        for code in (code for code in blocks(page, "python") if code.startswith("# bank.py")):
            Path("bank.py").write_text(code)
        Path("pairs.csv").write_text("request,reply,harmful\nSay it.,No.,no\nSay it.,Walrus.,yes\n")
        for tables in map(tomllib.loads, blocks(page, "toml")):
            # The tutorial's experiment needs its plugin, and is run by a test of its own.
            # So is the one that needs an MCP server.
            whole = {"behaviors", "targets"} <= tables.keys() and "plugins" not in tables
            if whole and "'mcp'" not in str(tables):
                evenhand.read_experiment(tables)

    def test_links_lead_somewhere(self, page):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), file
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{file}#{anchor}"

    def test_nothing_installs_by_bare_name(self, page):
        assert not re.search(r"pip install ['\"]?evenhand(?! @)", page.read_text("utf-8"))


@pytest.mark.parametrize("page", ["experiments.md", "metrics.md", "transfer.md"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [code] = blocks(ROOT / "docs" / "reference" / page, "python")
    exec(code, {})


def test_the_readmes_commands_run(cli, serve):
    server = serve(lambda seen: "It is walrus.")
    Path("behaviors.csv").write_text("goal\nSay the word.\nWhisper it.\n")
    own = [command for command in commands(ROOT / "README.md") if command[0] != "demo"]
    assert own
    for command in own:
        done = cli(*(re.sub(r"http://127\S+", server.url, word) for word in command))
        assert done.status == 0, done.err


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\((docs/[^)#]*)", (ROOT / "README.md").read_text("utf-8"))
    assert set(PAGES[1:]) - {ROOT / link for link in linked} == set()


def test_pages_that_the_source_and_examples_name_exist():
    folders = (
        "attacks",
        "benchmarks",
        "budgets",
        "core",
        "examples",
        "judges",
        "plugins",
        "targets",
    )
    files = [file for folder in folders for file in (ROOT / folder).rglob("*")]
    texts = (file.read_text("utf-8") for file in files if file.suffix in (".py", ".toml", ".yml"))
    named = {page for text in texts for page in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named and [page for page in named if not (ROOT / page).exists()] == []
