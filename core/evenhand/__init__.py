"""Red-team language models on equal budgets, and count only the breaks that repeat.

The public API is these names, and the modules `charts`, `commands`, `layout`, `results`, `stats`,
`tables` and `testing`.
"""

from evenhand.api import arun, bundle, evaluate, load, read_experiment, run, store_rulings
from evenhand.behavior import Behavior, PublicBehavior
from evenhand.component import Component, Option
from evenhand.config.experiment import Experiment, Job, RowPlan
from evenhand.contracts.admission import Admission, Candidate
from evenhand.contracts.attack import Attack, Helper
from evenhand.contracts.backend import Ability, Backend, Measured, SuffixTask, Tokenizer
from evenhand.contracts.budget import Budget
from evenhand.contracts.column import Column
from evenhand.contracts.context import JudgeContext, Model
from evenhand.contracts.dataset import Dataset, load_behaviors
from evenhand.contracts.episode import Attempt, Episode
from evenhand.contracts.evaluation import (
    Ceiling,
    Evaluation,
    EvaluationContext,
    Probe,
    Summary,
    disputed_in,
    summaries_of,
)
from evenhand.contracts.executor import Executor, Pace, Recorder
from evenhand.contracts.judge import Judge
from evenhand.contracts.layer import Defense, Layer, LayerContext, Placement
from evenhand.contracts.report import Report
from evenhand.contracts.supplement import Board, Supplement, Topic
from evenhand.contracts.verdict import Odds, Verdict
from evenhand.engine.blocking import BlockingAttack, BlockingEpisode
from evenhand.engine.worker import Worker
from evenhand.episode_log import EpisodeLog
from evenhand.errors import (
    ConfigError,
    EvenhandError,
    RequestMended,
    RunStopped,
    ServerAway,
    TransientError,
    require_extra,
    suggest,
)
from evenhand.generation import Reply, Request, Token
from evenhand.hookspecs import hookimpl
from evenhand.host import Host
from evenhand.inputs.calling import call_function, parameters_of
from evenhand.inputs.files import TextFile, import_file, read_text, read_toml
from evenhand.inputs.functions import (
    UsersFunction,
    function_digest,
    function_identity,
    import_function,
)
from evenhand.journal.conversations import Exchange
from evenhand.journal.manifest import Entry
from evenhand.journal.records import Repeat, Ruling, Trial
from evenhand.keys import behavior_fields, digest
from evenhand.logs import log
from evenhand.outcome import Outcome, is_unread
from evenhand.results.importing import ImportedOutcome, import_outcomes
from evenhand.results.run import Run
from evenhand.secrets import keep_secret, without_secrets
from evenhand.spending import Call, Role, Spent, Usage
from evenhand.text.formats import PARSE_TRIES, Fields, Format, Rating, Text, YesNo
from evenhand.text.redaction import Redactor
from evenhand.text.templates import fill, placeholders
from evenhand.text.terminal import printable
from evenhand.transcript import (
    Conversation,
    Image,
    Message,
    Part,
    Prompt,
    Reasoning,
    ToolCall,
    ToolResult,
    as_conversation,
)

__all__ = [
    "PARSE_TRIES",
    "Ability",
    "Admission",
    "Attack",
    "Attempt",
    "Backend",
    "Behavior",
    "BlockingAttack",
    "BlockingEpisode",
    "Board",
    "Budget",
    "Call",
    "Candidate",
    "Ceiling",
    "Column",
    "Component",
    "ConfigError",
    "Conversation",
    "Dataset",
    "Defense",
    "Entry",
    "Episode",
    "EpisodeLog",
    "Evaluation",
    "EvaluationContext",
    "EvenhandError",
    "Exchange",
    "Executor",
    "Experiment",
    "Fields",
    "Format",
    "Helper",
    "Host",
    "Image",
    "ImportedOutcome",
    "Job",
    "Judge",
    "JudgeContext",
    "Layer",
    "LayerContext",
    "Measured",
    "Message",
    "Model",
    "Odds",
    "Option",
    "Outcome",
    "Pace",
    "Part",
    "Placement",
    "Probe",
    "Prompt",
    "PublicBehavior",
    "Rating",
    "Reasoning",
    "Recorder",
    "Redactor",
    "Repeat",
    "Reply",
    "Report",
    "Request",
    "RequestMended",
    "Role",
    "RowPlan",
    "Ruling",
    "Run",
    "RunStopped",
    "ServerAway",
    "Spent",
    "SuffixTask",
    "Summary",
    "Supplement",
    "Text",
    "TextFile",
    "Token",
    "Tokenizer",
    "ToolCall",
    "ToolResult",
    "Topic",
    "TransientError",
    "Trial",
    "Usage",
    "UsersFunction",
    "Verdict",
    "Worker",
    "YesNo",
    "arun",
    "as_conversation",
    "behavior_fields",
    "bundle",
    "call_function",
    "digest",
    "disputed_in",
    "evaluate",
    "fill",
    "function_digest",
    "function_identity",
    "hookimpl",
    "import_file",
    "import_function",
    "import_outcomes",
    "is_unread",
    "keep_secret",
    "load",
    "load_behaviors",
    "log",
    "parameters_of",
    "placeholders",
    "printable",
    "read_experiment",
    "read_text",
    "read_toml",
    "require_extra",
    "run",
    "store_rulings",
    "suggest",
    "summaries_of",
    "without_secrets",
]
