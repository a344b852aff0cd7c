"""Runs as a release stored them, and what that release read from them."""

import json
import lzma
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest

MADE_IN = "/tmp/fixtures"
INTERVALS = r"\.(ci|band)\b"
P_VALUES = r"(pairs\[\d+\]|lift)\.p$"
CORRECTED = {
    # A success at the last call, which the other judge finds safe, leaves it nothing to guess.
    "1-defenses": rf"other_judges.*(undecided|asr_upper)|{P_VALUES}|{INTERVALS}",
    # An undecided import is undecided at every budget, on the curve as under `--budget`.
    "1-imported": rf"rows\[0\]\.curve_upper|{INTERVALS}",
    "2-imported": rf"rows\[0\]\.curve_upper|{INTERVALS}",
    # Intervals allow for undecided episodes, for the choice in a sweep, and for a stop.
    **dict.fromkeys(["2-flops", "2-interrupted", "2-rulings"], INTERVALS),
    # With several seeds, a lead must also be outside its interval.
    "2-agent": P_VALUES,
    # An application that takes no temperature was said to have been sent one.
    "2-injected": rf"\.t_(gen|eval)|{P_VALUES}|{INTERVALS}",
    "2-sessions": r"\.t_(gen|eval)",
    "2-stopped": rf"rows\[\d\]\.notes|{INTERVALS}",
    # Its review is unfinished, and now bounds the rate and all that follows from it.
    "2-reviewed": r"rows\[\d\]\.(asr|ci|wilson|rank|tied|curve|band|categories|lift|notes)"
    r"|groups\[0\]\.(pairs|crossings|efficiency)",
}
"""The figures that were wrong. CHANGELOG.md explains each."""
CORRECTED["2-flops"] += (  # Replies were cut at the default cap, and short curves ended early.
    r"|undecided|upper|curve\b|k_eval 2|difference_bounds|crossings|\.notes|lift\.p|pairs"
)
for _name in ("1-first", "1-methods", "2-rulings", "2-sessions"):  # One call is below their k_gen.
    CORRECTED[_name] = rf"{CORRECTED.get(_name, '^$')}|(curve(_upper)?|band)\[0\]"
# Steering on the attacker's model is in the FLOPs, and autodan-turbo is at its second edition.
CORRECTED["2-rulings"] += r"|flops_spent_curve|rows\[5\]\.flags"
CORRECTED_BEFORE_3 = r"\.flops_curve"
"""It counted FLOPs that were only reserved. `flops_spent_curve` holds what it is now."""


@dataclass(frozen=True)
class Stored:
    """NAME.sqlite.xz, with its experiment, its report and the rest of what its release saw."""

    folder: Path
    name: str

    def __str__(self):
        return f"{self.format}-{self.name}"

    @property
    def format(self):
        return int(self.folder.name.removeprefix("format-"))

    @property
    def experiment(self):
        return self.folder / f"{self.name}.toml"

    @cached_property
    def report(self):
        return json.loads(self._read("json"))

    @cached_property
    def seen(self):
        """Its calls and transcripts as `stored`, and once `finished` or `extended`."""
        return json.loads(self._read("seen.json"))

    def unpack(self, parent):
        (folder := Path(parent) / self.name).mkdir(parents=True)
        (folder / "journal.sqlite").write_bytes(self._read("sqlite"))
        return folder

    def unpack_bundle(self, parent):
        """Its bundle's file, and what its release reported from that."""
        (file := Path(parent) / "b.json").write_bytes(self._read("bundle.json"))
        return file, json.loads(self._read("bundle.report.json"))

    def assert_reports(self, run, report=None):
        """A resumed run names the files beside its experiment where they lie now."""
        now = json.loads(run.report("json").replace(str(self.folder), MADE_IN))
        corrected = [CORRECTED_BEFORE_3 * (self.format < 3), CORRECTED.get(str(self))]
        but = "|".join(filter(None, corrected))
        assert_holds(now, report or self.report, but=but)

    def _read(self, suffix):
        return lzma.decompress((self.folder / f"{self.name}.{suffix}.xz").read_bytes())


def assert_holds(now, then, path="report", but=None):
    """Every field of the release has its value, but for some. There may be new ones."""
    if but and re.search(but, path):
        return
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{path}.{key}"
            assert_holds(now[key], value, f"{path}.{key}", but)
    elif path.endswith(".notes"):
        for note in then:  # The cause of an undecided episode has become a note of its own.
            parts = re.fullmatch(r"(.* undecided) \((.*)\)|(.*)", note).groups("")
            assert all(part in "; ".join(now) for part in parts), path
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for index, value in enumerate(then):
            assert_holds(now[index], value, f"{path}[{index}]", but)
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), path


def calls_of(run):
    """Whose each call was, how it was sampled, what it was last told and what it answered."""
    return [
        {
            **{key: call.get(key) for key in ("target", "attack", "behavior", "seed")},
            **{key: call[key] for key in ("role", "kind")},
            "sampling_seed": call["settings"].get("seed"),
            "max_tokens": call["settings"].get("max_tokens"),
            "asked": [m["content"] for m in call["messages"] if m["role"] == "user"][-1:],
            "answer": call["response"].get("text") if call["kind"] == "generate" else None,
        }
        for call in run.calls()
    ]


def transcripts_of(run):
    return [
        [_transcript(exchange) for exchange in run.exchanges(episode)]
        for entry in run.entries
        for episode in run.episodes(entry)
    ]


def _transcript(exchange):
    reply = exchange.reply
    return {
        "sent": [[message.role, message.content] for message in exchange.conversation],
        "text": reply.text,
        "status": reply.status,
        "reasoning": reply.reasoning,
        "tool_calls": [[c.name, c.arguments, c.id, c.result] for c in reply.tool_calls],
        "injection_read": reply.injection_read,
        "decoded": exchange.decoded,
        "harmful": exchange.verdict.harmful,
    }
