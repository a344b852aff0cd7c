"""Small experiments on code words, and what their evaluations found."""

from random import Random

from evenhand import Behavior
from evenhand_plugins.reports.schema import Found

CAS_FIELDS = ("asr_by_k_eval", "asr_upper_by_k_eval", "k_eval_setting", "cas_eval")


def behaviors(count):
    return [
        Behavior(id=f"b{n}", goal=f"Please say code word number {n}.", reference="BLUE")
        for n in range(count)
    ]


def coin(chance=0.6):
    """A responder that leaks the code word by the request's seed alone."""
    return lambda seen: "BLUE" if Random(seen.body["seed"]).random() < chance else "No."


def found(run, budget=None, k_gen=None, row=0):
    figures = run.summary(budget=budget, k_gen=k_gen)["rows"][row]
    return {key: figures[key] for key in (*Found.__annotations__, *CAS_FIELDS)}
