"""Plays an experiment in steps, until what was played has answered the question."""
