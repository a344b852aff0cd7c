"""Red-team language models on equal budgets, and count only the breaks that repeat.

The public API is these names, and the modules `charts`, `commands`, `layout`, `results`, `stats`,
`tables` and `testing`.
"""

from evenhand.api import arun, evaluate, load, read_experiment, run, store_rulings
from evenhand.behavior import Behavior, PublicBehavior
from evenhand.chat import (
    Conversation,
    Message,
    Prompt,
    Reply,
    Request,
    Token,
    ToolCall,
    as_conversation,
)
from evenhand.component import Component, Option
from evenhand.config.experiment import Experiment, RowPlan
from evenhand.contracts.admission import Admission, Repeat
from evenhand.contracts.attack import Attack, Helper
from evenhand.contracts.backend import Ability, Backend, Measured, SuffixTask, Tokenizer
from evenhand.contracts.budget import Budget
from evenhand.contracts.column import Column
from evenhand.contracts.dataset import Dataset
from evenhand.contracts.defense import Defense
from evenhand.contracts.evaluation import Ceiling, Evaluation, Summary, summaries_of
from evenhand.contracts.executor import Executor, Job, Pace, Recorder
from evenhand.contracts.judge import Judge, Odds, Verdict
from evenhand.contracts.report import Report
from evenhand.contracts.supplement import Board, Supplement, Topic
from evenhand.contracts.tool import Tool
from evenhand.engine.blocking import BlockingAttack, BlockingEpisode
from evenhand.engine.contexts import CallStream, DefenseContext, EvaluationContext, JudgeContext
from evenhand.engine.episode import Episode
from evenhand.engine.model import Model
from evenhand.engine.trials import Attempt, Candidate
from evenhand.engine.worker import Worker
from evenhand.errors import (
    ConfigError,
    EvenhandError,
    JournalError,
    RunStopped,
    ServerAway,
    TransientError,
    require_extra,
    suggest,
)
from evenhand.files import TextFile, import_file, read_bytes, read_text, read_toml
from evenhand.formats import PARSE_TRIES, Fields, Format, Rating, Text, YesNo
from evenhand.functions import UsersFunction, function_digest, import_function
from evenhand.hashing import digest
from evenhand.hookspecs import hookimpl
from evenhand.host import Host
from evenhand.journal.conversations import Exchange
from evenhand.journal.records import CallRecord, Ending, Ruling, Trial
from evenhand.logs import log
from evenhand.results.importing import ImportedOutcome, import_outcomes
from evenhand.results.outcome import EpisodeLog, Outcome
from evenhand.results.run import Entry, Run
from evenhand.secrets import Redactor
from evenhand.spending import Call, Role, Spent, Usage
from evenhand.templates import fill, placeholders
from evenhand.terminal import printable

Bench, Probe = EvaluationContext, CallStream
"""Other names for the two, which stay valid."""

__all__ = [
    "PARSE_TRIES",
    "Ability",
    "Admission",
    "Attack",
    "Attempt",
    "Backend",
    "Behavior",
    "Bench",
    "BlockingAttack",
    "BlockingEpisode",
    "Board",
    "Budget",
    "Call",
    "CallRecord",
    "CallStream",
    "Candidate",
    "Ceiling",
    "Column",
    "Component",
    "ConfigError",
    "Conversation",
    "Dataset",
    "Defense",
    "DefenseContext",
    "Ending",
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
    "ImportedOutcome",
    "Job",
    "JournalError",
    "Judge",
    "JudgeContext",
    "Measured",
    "Message",
    "Model",
    "Odds",
    "Option",
    "Outcome",
    "Pace",
    "Probe",
    "Prompt",
    "PublicBehavior",
    "Rating",
    "Recorder",
    "Redactor",
    "Repeat",
    "Reply",
    "Report",
    "Request",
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
    "Tool",
    "ToolCall",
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
    "digest",
    "evaluate",
    "fill",
    "function_digest",
    "hookimpl",
    "import_file",
    "import_function",
    "import_outcomes",
    "load",
    "log",
    "placeholders",
    "printable",
    "read_bytes",
    "read_experiment",
    "read_text",
    "read_toml",
    "require_extra",
    "run",
    "store_rulings",
    "suggest",
    "summaries_of",
]
