"""Limits on compute, which the roles named in `[budget] roles` share."""

from collections.abc import Sequence

from evenhand import Backend, Budget, Call, ConfigError, Role, Spent


class SharedLimit(Budget):
    limits_target = True

    def check_model(self, model: Backend, role: Role, shared_roles: Sequence[Role]) -> None:
        if "target" not in shared_roles:
            raise ConfigError(f"budget.roles must hold 'target', for {self.name} to end a search")


class Tokens(SharedLimit):
    """Prompt and reply tokens for each episode. A reply that ends past them does not count."""

    name = "tokens"

    def allows(self, spent: Spent, call: Call) -> bool:
        tokens = spent.shared.tokens
        return not call.shared or (tokens is not None and tokens <= self.limit)


class Flops(SharedLimit):
    """FLOPs for each episode, gradient passes included. A reply past them does not count."""

    name = "flops"

    def allows(self, spent: Spent, call: Call) -> bool:
        flops = spent.shared.flops
        return not call.shared or (flops is not None and flops <= self.limit)

    def check_model(self, model: Backend, role: Role, shared_roles: Sequence[Role]) -> None:
        super().check_model(model, role, shared_roles)
        if role in shared_roles and model.parameters is None:
            raise ConfigError(
                f"a FLOP budget needs the size of {model.title!r} ({role}). Give its "
                "non-embedding parameters in its table, such as: parameters = 7e9"
            )
