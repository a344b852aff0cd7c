"""In TOML, a key below `[targets.request]` belongs to it, so it is sent and never read."""

from collections.abc import Collection

_OF_AN_EXPERIMENT = ("admission", "attacker", "attacks", "behaviors", "defenses", "judge", "seeds")


def refuse_misplaced(keys: Collection[str], *others: str) -> None:
    """For a table that takes any key. `others` are further keys that it cannot have meant."""
    for key in (key for key in (*_OF_AN_EXPERIMENT, *others) if key in keys):
        raise ValueError(
            f"{key!r} is a key of evenhand's, and here it would only be sent to the server. "
            "Move its line above this table's heading"
        )
