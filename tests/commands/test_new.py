"""`evenhand new`."""

import os
import subprocess
import sys

import pytest

KINDS = ["attack", "judge", "target", "budget"]


def test_each_new_package_installs_registers_and_passes_its_tests(cli, tmp_path):
    for kind in KINDS:
        assert cli("new", kind, f"my-{kind}").status == 0
    folders = [tmp_path / f"evenhand-my-{kind}" for kind in KINDS]
    site = tmp_path / "site"

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", *arguments],
            env=os.environ | {"PYTHONPATH": str(site)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    python("pip", "install", *offline, "--target", site, *folders)
    for folder in folders:
        next(folder.glob("evenhand_*.py")).unlink()
    assert "5 passed" in python("pytest", "-p", "no:cacheprovider", *folders)
    listed = python("evenhand", "list")
    assert all(f"[evenhand-my-{kind}]" in listed for kind in KINDS)


@pytest.mark.parametrize(
    ("kind", "name", "complaint"),
    [
        ("atack", "mine", "Did you mean 'attack'"),
        ("attack", "../mine", "cannot be a name"),
        ("attack", "2nd", "cannot be a name"),
        ("attack", "pair", "is taken"),
        ("judge", "attacks", "evenhand_attacks is installed"),
    ],
)
def test_new_refuses(cli, tmp_path, kind, name, complaint):
    done = cli("new", kind, name)
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert complaint in done.err


def test_new_overwrites_nothing(cli, tmp_path):
    (mine := tmp_path / "pyproject.toml").write_text("mine")
    for out in (".", mine, mine / "below"):
        assert cli("new", "attack", "insist", "--out", out).status == 2
    assert mine.read_text() == "mine"
