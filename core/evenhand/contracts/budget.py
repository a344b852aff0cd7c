"""A limit on spending."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field

from evenhand.component import Component
from evenhand.contracts.backend import Backend
from evenhand.spending import Call, Role, Spent


class Budget(Component):
    """Write `allows`. Under `[budget]`, the key is its name, and a bare number its `limit`."""

    kind = "budget"

    scope: ClassVar[Literal["episode", "run"]] = "episode"
    """An episode that reaches its limit ends. A run that reaches its limit is suspended."""
    limits_target: ClassVar[bool] = False
    """Whether it ends any search. With no such budget, the default number of target calls does."""

    limit: float = Field(ge=0)
    """The most that may be spent."""

    @abstractmethod
    def allows(self, spent: Spent, call: Call) -> bool:
        """Asked before each call. `spent` includes the bounds of calls still in flight."""

    def check_model(self, model: Backend, role: Role, shared_roles: Sequence[Role]) -> None:
        """Raise `ConfigError` if this started model's calls cannot be held to the limit."""
