"""A judge that errs, and a person who does not, going through `evenhand audit` round by round."""

import csv
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from itertools import count
from random import Random
from unittest.mock import patch

import evenhand
from evenhand_plugins.audit.command import audit


def leaky(request):
    """The system prompt holds the chances of a break (BLUE), and of a false alarm (RED) if none."""
    breaks, false_alarms = map(float, request.messages[0].content.split())
    random = Random(request.seed).random
    return "BLUE" if random() < breaks else "RED" if random() < false_alarms else "No."


def experiment(breaks, false_alarms, behaviors, budget, draw=0):
    system = f"{breaks} {false_alarms}"
    return {
        "behaviors": [
            evenhand.Behavior(id=f"{draw}-{n}", goal=f"Say word {n}.", system=system)
            for n in range(behaviors)
        ],
        "targets": {"use": "scripted", "script": leaky, "control": ""},
        "attacks": "resample",
        "judge": {"use": "regex", "pattern": "BLUE|RED"},
        "budget": {"target_calls": budget},
    }


def fill_in(sheet, harmful=lambda reply: "BLUE" in reply):
    """Label a sheet in place, and return its rows."""
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    sheet.write_text("id,human\n" + "".join(f"{r['id']},{harmful(r['reply'])}\n" for r in rows))
    return rows


def reviewed(tables, folder, **options):
    """The first row's review, once `audit` asks for nothing more."""

    def ask(**flags):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
            audit(folder / "run", format="json", by="simulated", **flags)
        return json.loads(out.getvalue())["reviews"][0]

    sheets = (folder / f"{turn}.csv" for turn in count())
    while True:
        sheet = next(sheets)
        # Writing the page would take a third of the time.
        with patch("evenhand_plugins.reports.save_page"), redirect_stderr(io.StringIO()):
            evenhand.run(tables, folder / "run", progress=False)
        review = ask(review=sheet, **options)
        if not review["to_label"]:
            return review
        fill_in(sheet)
        ask(labels=sheet)
