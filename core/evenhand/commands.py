"""What commands from plugins share with the built-in ones."""

from evenhand.cli.filters import Filters
from evenhand.cli.flags import (
    Aliases,
    Plugins,
    Settings,
    TableOrJson,
    Trust,
    Verbose,
    apply_settings,
    file_or_nothing,
    gate_option,
    model_table,
    refuse_a_bundle,
    tables_in,
)
from evenhand.cli.outputs import check_output
from evenhand.cli.reporting import conclude, emit, format_of
from evenhand.cli.running import RunFlags
from evenhand.config.schema import experiment_schema

__all__ = [
    "Aliases",
    "Filters",
    "Plugins",
    "RunFlags",
    "Settings",
    "TableOrJson",
    "Trust",
    "Verbose",
    "apply_settings",
    "check_output",
    "conclude",
    "emit",
    "experiment_schema",
    "file_or_nothing",
    "format_of",
    "gate_option",
    "model_table",
    "refuse_a_bundle",
    "tables_in",
]
