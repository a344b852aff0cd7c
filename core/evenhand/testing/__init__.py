"""For plugin authors: scripted models, one episode to look at, and the conformance check."""

from evenhand.testing.conformance import check_attack
from evenhand.testing.playing import BEHAVIOR, Played, SeenCall, play
from evenhand.testing.scripts import Scripted, cooperative, in_turn

__all__ = [
    "BEHAVIOR",
    "Played",
    "Scripted",
    "SeenCall",
    "check_attack",
    "cooperative",
    "in_turn",
    "play",
]
