"""Limits on the number of calls in one role."""

from typing import ClassVar

from pydantic import Field

from evenhand import Budget, Call, Role, Spent


class CallLimit(Budget):
    role: ClassVar[Role]

    limit: int = Field(ge=0, strict=True)

    def allows(self, spent: Spent, call: Call) -> bool:
        return call.role != self.role or spent[self.role].calls + call.most.calls <= self.limit


class TargetCalls(CallLimit):
    """B: target generations for each episode, confirmations included."""

    name = "target_calls"
    role = "target"
    limits_target = True

    limit: int = Field(ge=1, le=1_000_000, strict=True)


class AttackerCalls(CallLimit):
    """Calls to the attacker's model for each episode, steering and parse retries included."""

    name = "attacker_calls"
    role = "attacker"

    def allows(self, spent: Spent, call: Call) -> bool:
        counts = call.role == self.role or call.on_attacker
        return not counts or spent.calls_on_attacker + call.most.calls <= self.limit


class JudgeCalls(CallLimit):
    """Calls to a judge's or steering model for each episode."""

    name = "judge_calls"
    role = "judge"
