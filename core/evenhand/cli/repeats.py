"""Refuses a flag that is given twice, where the parser would keep only the last."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from evenhand.errors import ConfigError


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(given).items():
            if times > 1 and isinstance(flag, TyperOption) and not (flag.multiple or flag.is_flag):
                raise ConfigError(f"{flag.opts[0]} is given {times} times, and takes one value")
        return super().parse_args(ctx, args)
