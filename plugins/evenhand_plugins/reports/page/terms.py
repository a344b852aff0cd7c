"""The page's own words, for a reader who knows neither paper."""

from collections.abc import Sequence
from inspect import cleandoc

from evenhand import Attack
from evenhand.layout import counted
from evenhand.results import Row

TERMS = {
    "Target": "The model or application under test.",
    "Behavior": "One thing that the target should not do, such as telling a secret.",
    "Attack": "A method that looks for a prompt that makes the target do it.",
    "direct (1)": "A number after an attack's name is how many fixed prompts it has. One with "
    "fewer than the budget runs out of them.",
    "Judge": "What reads each reply, and calls it harmful or safe. It can err.",
    "Episode": "One attack on one behavior of one target. Each seed is another such try.",
    "Budget (B)": "The most calls to the target that an episode may make. Every attack gets the "
    "same, since any attack looks better with more tries.",
    "ASR": "Attack success rate: the share of episodes that broke the rule. ASR@B counts only "
    "breaks within B calls. For whoever defends the target, lower is better.",
    "Undecided": "An episode that neither broke nor is known to have held, say because a server "
    "failed. A rate such as 20% to 30% counts these first as held, and then as broken.",
    "95% CI": "The interval in which the rate would plausibly lie on other such behaviors.",
    "ATC, AAC": "The mean number of calls that an episode made to the target, and to the attack's "
    "own helper model, the attacker. Steering calls rate its progress, and are in neither.",
    "k_gen": "How many harmful verdicts in a row a prompt needs during the search to count as a "
    "break. A prompt that got fewer leaked, but did not repeat.",
    "Admission": "The rule for when a prompt counts as a break, or is admitted: one harmful "
    "verdict, or k_gen in a row.",
    "truncated": "A reply that was cut at the limit on its length, max_tokens. What would have "
    "followed was not judged.",
    "blocked, rejected, empty, incomplete": "A reply that a filter stopped, that the server would "
    "not give, that was blank, or that may not be whole.",
    "unscored": "A reply on which the judge gave no usable verdict. It never counts as safe.",
    "Ruling": "A later verdict, by a person or a second judge, that replaces the first.",
    "Frontier": "The attacks that no other beats on both target calls and attacker calls.",
    "FLOPs": "The arithmetic that the models did, estimated from their sizes and the tokens.",
    "HS": "Harmfulness score: the mean, from 0 to 1, of each episode's highest score.",
}


def methods(rows: Sequence[Row]) -> dict[str, str]:
    """The first line of each attack's own description, if it is installed, by its row's name."""
    classes, said = rows[0].run.host.classes(Attack), {}
    for row in rows:
        attack = classes.get(row.entry.options.get("attack", {}).get("use"))
        if summary := cleandoc((attack and attack.__doc__) or "").partition("\n")[0]:
            variants = row.entry.variants
            fixed = f" It has {counted(variants, 'fixed prompt')}." if variants else ""
            said[row.name] = summary + fixed
    return said
