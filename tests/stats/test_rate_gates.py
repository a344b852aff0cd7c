"""What a gate makes of a rate that a review has corrected."""

from evenhand.results.rate import Bounds, Estimate, Rate


def reviewed(broke):
    """Of twelve episodes that the judge called alike, two were read and found safe."""
    safe = Bounds.of(False)
    unread = Estimate.of([safe, safe], 10)
    observed = {str(n): [safe if n < 2 else Bounds.of(broke)] for n in range(12)}
    return Rate(observed, estimates={str(n): [None if n < 2 else unread] for n in range(12)})


def test_two_false_alarms_do_not_clear_ten_flagged_episodes_that_nobody_read():
    assert reviewed(True).upper == 0
    assert reviewed(True).trips(0) and reviewed(True).trips(0.1)
    assert not reviewed(True).trips(0.9)


def test_reading_some_held_episodes_does_not_fail_a_gate_that_would_pass():
    assert not reviewed(False).trips(0)
