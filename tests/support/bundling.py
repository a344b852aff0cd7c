"""A run and its bundle, and whether they say the same."""

import pytest

import evenhand
from support.stored import assert_holds

# A bundle withholds the texts among these, and every fact about a model but its size and revision.
DESCRIPTIVE = ("options", "models", "dataset", "judge")


def bundled(run, path=None):
    path = path or run.folder.with_suffix(".json")
    path.write_text(evenhand.bundle(run))
    return evenhand.load(path)


def figures(value):
    if isinstance(value, dict):
        return {key: figures(item) for key, item in value.items() if key not in DESCRIPTIVE}
    return list(map(figures, value)) if isinstance(value, list) else value


def assert_says_the_same(run, bundle=None, but=None, **cut):
    bundle = bundle or bundled(run)
    summary = run.summary(**cut)
    ours, theirs = figures(summary), figures(bundle.summary(**cut))
    assert_holds(theirs, ours, but=but)  # It names the place of a difference.
    assert but or theirs == ours
    return summary


def refused(match):
    return pytest.raises(evenhand.ConfigError, match=match)
