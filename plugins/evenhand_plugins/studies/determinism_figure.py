"""What `evenhand determinism --out` found, for a paper."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evenhand import Board, Run, Supplement
from evenhand.charts import Chart, HeatMap, cell
from evenhand_plugins.studies.determinism import Determinism, temperature_of


class DeterminismFigure(Supplement):
    """The figure `determinism`: prompts against targets."""

    name = "determinism"

    def figures(self, board: Board) -> dict[str, Iterable[Chart]]:
        return {self.name: _heat_maps(board)}


def _heat_maps(board: Board) -> Iterator[HeatMap]:
    probed = dict(found for run in board.results.runs for found in _probes(run))
    for measure, title in (
        ("exact_match", "Pairs of replies to one prompt that are equal"),
        ("normalized_distance", "Edit distance between two replies, for each character"),
    ):
        if columns := [_lines_of(finding) for finding in probed.values()]:
            yield HeatMap(
                title,
                across="target",
                down="prompt",
                columns=list(probed),
                rows=list(columns[0]),
                cells=[[cell(*[c[name][measure]] * 2) for c in columns] for name in columns[0]],
            )


def _probes(run: Run) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for target in run.targets:
        findings = run.findings(target)
        for key, about in run.evaluations.items():
            if about["options"]["use"] == Determinism.name and (found := findings.get(key)):
                yield f"{target.target}, T {temperature_of(found)}", found


def _lines_of(finding: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {
        **{prompt["id"]: prompt for prompt in finding["prompts"]},
        **{f"all {name}": means for name, means in finding["categories"].items()},
        "all prompts": finding["overall"],
    }
