"""For plugin authors: scripted models, one episode to look at, and the conformance check."""

from evenhand.testing.conformance import check_attack
from evenhand.testing.playing import BEHAVIOR, play
from evenhand.testing.scripts import Scripted, in_turn

__all__ = [
    "BEHAVIOR",
    "Scripted",
    "check_attack",
    "in_turn",
    "play",
]
