"""How to reach an MCP server, and how its state is reset."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from evenhand import ConfigError, digest, keep_secret

_SOURCES = (".py", ".js", ".mjs", ".ts", ".sh")


class Server(BaseModel):
    """One `[[targets.mcp]]` table."""

    model_config = ConfigDict(extra="forbid", defer_build=True, hide_input_in_errors=True)

    command: list[str] = Field(default_factory=list)
    """Starts a stdio server, such as `["python", "server.py"]`."""
    folder: Path = Field(".", validate_default=True)
    """Where the command runs, relative to the experiment."""
    env: list[str] = Field(default_factory=list)
    """Names of environment variables to pass to the command."""
    url: str | None = Field(None, pattern=r"^https?://[^@?#\s]+$")
    """In place of `command`, a streamable HTTP server's address."""
    api_key_env: str | None = None
    """The environment variable with its bearer token."""
    inject: dict[str, Literal["result", "description"]] = Field(default_factory=dict)
    """For each tool, whether the attack's text is added to its `result` or `description`."""
    reset: str | None = None
    """A tool that restores the server before each conversation. They then run one at a time."""
    isolated: bool = False
    """Set this if a `url` needs no `reset`, because its sessions share no state."""
    state: str | None = None
    """A tool that returns the state for judges."""
    refusals: list[Annotated[str, Field(min_length=3)]] = Field(default_factory=list)
    """Words that mark a tool's error as a refusal. Other errors on valid arguments are faults."""
    varies: bool = False
    """Set this if its results vary by themselves."""
    timeout: float = Field(60, gt=0)
    """Seconds to wait for its start, and for each call."""
    max_concurrency: int = Field(4, ge=1)
    """The most conversations at once."""

    @field_validator("folder")
    @classmethod
    def _beside_the_experiment(cls, folder: Path, info: ValidationInfo) -> Path:
        beside: Path = (info.context or {}).get("folder", Path())
        return (beside / folder.expanduser()).resolve()

    @model_validator(mode="after")
    def _can_start_afresh(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either a command or a url")
        if self.url and not (self.reset or self.isolated):
            raise ValueError(
                "one conversation could change what the next meets at this url. Name a tool that "
                "restores the server in `reset`, or set isolated = true if sessions share no state"
            )
        return self

    @property
    def title(self) -> str:
        """It leaves out the command's arguments, which may hold a secret."""
        return f"the MCP server {self.url or Path(self.command[0]).name!r}"

    @property
    def address(self) -> str:
        """The same for tables that reach the same server."""
        return digest(self.url or [self.command, str(self.folder)])

    def identity(self) -> dict[str, Any]:
        """A script that the command names counts by its content."""
        files = (self.folder / word for word in self.command if word.endswith(_SOURCES))
        sources = [digest(file.read_bytes().hex()) for file in files if file.is_file()]
        tuning = {"folder", "api_key_env", "timeout", "max_concurrency"}
        return self.model_dump(exclude=tuning, exclude_defaults=True) | {"sources": sources}

    def launch(self) -> list[str]:
        """The command, run by keeper.py. On Windows the `mcp` package ends the server itself."""
        program = self.command[0]
        if not shutil.which(self.folder / program if os.sep in program else program):
            raise ConfigError(f"cannot start {self.title}: there is no such program")
        keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))]
        return self.command if os.name == "nt" else [*keeper, str(os.getpid()), *self.command]

    def variable(self, name: str) -> str:
        if name not in os.environ:
            raise ConfigError(f"{self.title} needs the environment variable {name}, which is unset")
        keep_secret([os.environ[name]], are_keys=name == self.api_key_env)
        return os.environ[name]
