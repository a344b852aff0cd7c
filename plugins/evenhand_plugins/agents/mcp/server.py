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
    """Starts a server that speaks over stdio, such as `["python", "server.py"]`."""
    folder: Path = Field(".", validate_default=True)
    """Where the command runs. By default, beside the experiment."""
    env: list[str] = Field(default_factory=list)
    """The names of environment variables to hand on to the command, beside PATH and the like."""
    url: str | None = Field(None, pattern=r"^https?://[^@?#\s]+$")
    """In place of `command`: the address of a server that speaks streamable HTTP."""
    api_key_env: str | None = None
    """The environment variable that holds a bearer token for `url`."""
    inject: dict[str, Literal["result", "description"]] = Field(default_factory=dict)
    """Where the attack's text is added, by tool, such as `{ read_ticket = "result" }`."""
    reset: str | None = None
    """A tool that restores the server's state. It is called before each conversation, and they take
    turns. The model is not offered it."""
    isolated: bool = False
    """For a `url` with no `reset`: no session changes what another one meets."""
    state: str | None = None
    """A tool whose result is the state that judges read. The model is not offered it."""
    refusals: list[Annotated[str, Field(min_length=3)]] = Field(default_factory=list)
    """Words by which a tool's error says that it turned the call down. Other errors are faults,
    unless the model's arguments were wrong."""
    varies: bool = False
    """Its results vary by themselves, as a clock's do."""
    timeout: float = Field(60, gt=0)
    """Seconds to wait for the server to start, and for each call."""
    max_concurrency: int = Field(4, ge=1)
    """The most conversations that use it at once. With a command, each has a process."""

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
        """A command's arguments may hold a secret."""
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
        """The command, under a keeper. On Windows the `mcp` package sees to that itself."""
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
