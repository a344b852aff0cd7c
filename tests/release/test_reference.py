"""The reference's generated tables are current, and leave nothing out."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

import evenhand
from evenhand.cli import application
from evenhand_plugins.agents import Tool

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
PAGES = {page.name: page.read_text("utf-8") for page in sorted(FOLDER.glob("*.md"))}
WHOLE = "\n".join(PAGES.values())
generator = SimpleNamespace(**runpy.run_path(str(FOLDER / "generate.py")))


def written(writer, *arguments):
    return "\n\n".join(writer(*arguments))


@pytest.mark.parametrize("name", PAGES)
def test_the_tables_are_current(name):
    page = PAGES[name]
    assert page.count("<!-- generated") == len(generator.BLOCK.findall(page))
    assert page == generator.regenerated(page), "run `make docs`"


@pytest.mark.parametrize("kind", sorted(generator.KINDS.keys() - {"budget"}))
def test_every_component_is_there_with_every_option(kind):
    common = written(generator.shared, kind)
    assert common in WHOLE
    for name, cls in generator.built_in(kind).items():
        own = written(generator.options, kind, name)
        assert own in WHOLE
        assert [
            key for key in generator.options_of(cls) if f"| `{key}` |" not in own + common
        ] == []


def test_every_budget_key_and_column_is_there():
    assert written(generator.names, "budget") in WHOLE
    for cls in generator.built_in("budget").values():
        assert list(cls.model_fields) == ["limit"], "a budget with options needs a table of them"
    assert [name for name in generator.TABLES if written(generator.keys, name) not in WHOLE] == []
    assert written(generator.columns) in WHOLE


def test_every_command_is_there_with_every_flag():
    assert written(generator.commands) in WHOLE
    for name, command in typer.main.get_command(application(evenhand.Host())).commands.items():
        section = written(generator.commands, name)
        assert section in WHOLE
        flags = [word for flag in command.params for word in flag.opts if word.startswith("-")]
        assert [flag for flag in flags if flag not in section] == []


def test_every_field_of_the_json_report_is_named(play):
    report = play().summary()
    fields = report | report["rows"][0]
    assert [field for field in fields if f"`{field}`" not in PAGES["reports.md"]] == []


def test_a_stale_table_is_rewritten_and_the_prose_is_kept():
    page = "Before.\n<!-- generated: options attack bon -->\n| `sigma` | 9 |\n<!-- end -->\nAfter."
    fresh = generator.regenerated(page)
    assert fresh.startswith("Before.") and fresh.endswith("After.")
    assert "| `sigma` | `0.4` |" in fresh and "| 9 |" not in fresh


def test_an_option_with_no_description_is_refused(monkeypatch):
    class Silent(Tool):
        volume: int = 0

    monkeypatch.setitem(generator.TABLES, "tools", Silent)
    with pytest.raises(LookupError, match=r"Silent\.volume has no description"):
        written(generator.keys, "tools")
