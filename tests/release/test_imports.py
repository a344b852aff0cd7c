"""The contract against import circles can fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
ONLY_FOR_A_TYPE = """
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evenhand.generation import Reply
"""


def test_a_circle_that_only_a_type_closes_breaks_the_contract(tmp_path):
    core = shutil.copytree(ROOT / "core" / "evenhand", tmp_path / "evenhand")
    with (core / "transcript.py").open("a") as file:
        file.write(ONLY_FOR_A_TYPE)
    linted = subprocess.run(
        [Path(sys.executable).with_name("lint-imports"), "--no-cache"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    assert linted.returncode == 1
    assert "no import circle, not even for a type BROKEN" in linted.stdout
    assert "evenhand.transcript -> evenhand.generation" in linted.stdout
