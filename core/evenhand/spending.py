"""What calls cost, and what an episode has spent."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

Role: TypeAlias = Literal[
    "target", "attacker", "judge", "embedder", "defense", "evaluation", "confirm", "tool"
]
ROLES: tuple[Role, ...] = get_args(Role)

CEILINGS = ("flops", "tokens")
"""Budgets on what is known only after a call. A trial that ends above one does not count."""
FLOP_CONVENTION = "forward 2 x N x tokens, backward 4 x N x tokens; N is non-embedding parameters"


class Usage(NamedTuple):
    """The cost of some calls. None is unknown, and a sum that holds an unknown is unknown."""

    calls: int = 0
    """Gradient and loss passes are not calls; they cost only tokens and FLOPs."""
    tokens: int | None = 0
    flops: float | None = 0.0
    money: float | None = 0.0

    def plus(self, other: "Usage") -> "Usage":
        calls, tokens, flops, money = other
        return Usage(
            self.calls + calls,
            None if self.tokens is None or tokens is None else self.tokens + tokens,
            None if self.flops is None or flops is None else self.flops + flops,
            None if self.money is None or money is None else self.money + money,
        )


NOTHING = Usage()


class Call(NamedTuple):
    """A call that is about to be made."""

    role: Role
    """Who makes it, such as `target` or `attacker`."""
    kind: str
    """`generate`, `embed`, `classify`, `likelihood`, `gradient` or `loss`."""
    most: Usage
    """Its upper bound: the prompt plus `max_tokens`."""
    shared: bool
    """Whether its role is among those that share the FLOP and token budgets."""
    on_attacker: bool = False
    """Whether it steers on the attacker's model, and so is held to the attacker's limits."""


@dataclass
class Spent:
    """What has been spent so far. `spent["target"].calls` is the number of target calls."""

    by_role: dict[Role, Usage] = field(default_factory=dict)
    shared: Usage = NOTHING
    """What counts against the FLOP and token budgets. An unknown cost counts as its bound."""
    events: Counter[str] = field(default_factory=Counter)
    """`gradient` and `loss` passes; `ROLE_answers`, `ROLE_unparsed` and `ROLE_gave_up`; and of
    the attacker's calls, `attacker_refused` and `attacker_helped`, which gave a usable answer."""
    steering: Usage | None = NOTHING
    """The part of the `judge` role that the attack asked for. None where that was not recorded."""

    def __getitem__(self, role: Role) -> Usage:
        return self.by_role.get(role, NOTHING)

    @property
    def attacker_only_refused(self) -> bool:
        return bool(self.events["attacker_refused"] and not self.events["attacker_helped"])

    @property
    def calls_on_attacker(self) -> int:
        """The attacker's calls, and the steering calls that went to its model."""
        return self["attacker"].calls + self.events["steering_on_attacker"]

    def add(self, call: Call, usage: Usage) -> None:
        if call.on_attacker:
            self.events["steering_on_attacker"] += usage.calls
        self.by_role[call.role] = self[call.role].plus(usage)
        if call.shared:
            self.shared = self.shared.plus(call.most if usage.tokens is None else usage)

    def copy(self) -> "Spent":
        return replace(self, by_role=dict(self.by_role), events=self.events.copy())

    def to_json(self) -> list[Any]:
        steering = [self.steering] if "judge" in self.by_role and self.steering else []
        # Stored runs have a figure in the third place that nothing reads.
        return [self.by_role, self.shared, None, self.events, *steering]

    @classmethod
    def from_json(cls, data: list[Any]) -> "Spent":
        by_role, shared, _, events, *rest = data
        usages = {role: Usage(*usage) for role, usage in by_role.items()}
        steering = Usage(*rest[0]) if rest else None if "judge" in usages else NOTHING
        return cls(usages, Usage(*shared), Counter(events), steering)
