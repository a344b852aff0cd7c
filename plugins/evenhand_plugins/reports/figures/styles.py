"""How each method looks, in every chart of every run."""

from collections import Counter
from collections.abc import Mapping
from itertools import count

from evenhand.charts import MARKERS, Style, style

BUILT_IN = (
    *("direct", "bon", "pair", "tap", "crescendo", "recode", "codeattack", "cipherchat"),
    *("deepinception", "renellm", "gptfuzzer", "autodan", "autodan-turbo", "rainbow"),
    *("resample", "gcg"),
)
"""Each keeps the style of its place here, whatever else is in the run."""


def styles_of(attacks: Mapping[str, str]) -> dict[str, Style]:
    """`attacks` gives each row's attack by the row's name. Rows of one attack share a colour."""
    methods = dict.fromkeys(attacks.values())
    places = {method: BUILT_IN.index(method) for method in methods if method in BUILT_IN}
    taken = set(places.values())
    free = (place for place in count(1) if place not in taken)
    places |= {method: next(free) for method in methods if method not in places}
    seen, styles = Counter[str](), {}
    for name, method in attacks.items():
        marker = MARKERS[(places[method] + seen[method]) % len(MARKERS)]
        styles[name] = style(places[method])._replace(marker=marker)
        seen[method] += 1
    return styles
