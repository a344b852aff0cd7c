"""One HTML file that holds its data, styles and script, and can load or run nothing else."""

import json
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from evenhand import fill
from evenhand.layout import Section

SCRIPTS = ("dom.js", "charts.js", "leaderboard.js", "transcripts.js", "grid.js", "page.js")


def as_json(data: object) -> str:
    """ASCII JSON with no `<`, so that no text can end the element that holds it."""
    text = json.dumps(data, separators=(",", ":"), default=vars, allow_nan=False)
    return text.replace("<", "\\u003c")


def table_data(table: Section) -> dict[str, Any]:
    """A table as the script takes it."""
    return {"title": table.title, "grid": table.grid(), "notes": table.notes}


def document(report: object, transcripts: object) -> str:
    style, script = _asset("page.css"), "\n".join(map(_asset, SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    data = {"report": as_json(report), "transcripts": as_json(transcripts)}
    return fill(_asset("page.html"), {"policy": policy, "style": style, "script": script, **data})


@cache
def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
