"""Reading the files that users bring, and writing those that they ask for."""

import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4

from pydantic import GetCoreSchemaHandler, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from evenhand.errors import ConfigError
from evenhand.keys import digest
from evenhand.logs import log

MAX_FILE_BYTES = 256 * 2**20
MAX_KEY_PARTS = 100
_LONG_KEY = re.compile(
    r"""(?<![^\n\[{,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.)"""
    f"{{{MAX_KEY_PARTS}}}"
)
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# chardet takes a line of Russian or Chinese among English ones for Windows-1252, in which nearly
# any bytes are valid. No Western word has four accented letters in a row.
_ANOTHER_SCRIPT = re.compile(rb"([\xa1-\xff])(?!\1)[\xa1-\xff]{3}")
_read: ContextVar[set[Path] | None] = ContextVar("read", default=None)


@contextmanager
def noting_reads() -> Iterator[set[Path]]:
    """The files that are read within this block."""
    token = _read.set(paths := set[Path]())
    try:
        yield paths
    finally:
        _read.reset(token)


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    """A file's content, or a `ConfigError` that says why it cannot be had."""
    if (noted := _read.get()) is not None:
        noted.add(path)
    limit = limit or MAX_FILE_BYTES
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > limit
            data = b"" if too_large else file.read(limit + 1)  # A pipe does not state its size.
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:  # No file's name can hold a NUL.
        raise ConfigError(f"cannot read {str(path)!r}: {error}") from error
    if too_large or len(data) > limit:
        raise ConfigError(f"{path} is larger than the limit of {limit // 2**20} MiB")
    return data


def read_text(path: Path) -> str:
    """A file saved as UTF-8, UTF-16 or Windows-1252, with its line ends made `\\n`."""
    import chardet

    data = read_bytes(path)
    encoding = chardet.detect(
        data, max_bytes=MAX_FILE_BYTES, include_encodings=[*_UNICODE, "cp1252"], compat_names=False
    )["encoding"]
    unreadable = f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        raise ConfigError(unreadable) from None
    if encoding == "cp1252":
        if _ANOTHER_SCRIPT.search(data):
            raise ConfigError(unreadable)
        log.warning(f"{path} is read as Windows-1252. If it is not, save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_keys(toml: str, where: str) -> None:
    """Refuse a very long dotted key, on which `tomllib` spends quadratic time and memory."""
    if _LONG_KEY.search(toml):
        raise ConfigError(f"{where} has a key of more than the limit of {MAX_KEY_PARTS} parts")


def read_toml(path: Path) -> dict[str, Any]:
    check_keys(text := read_text(path), str(path))
    try:
        return tomllib.loads(text)
    except ValueError as error:  # An integer of thousands of digits is no TOMLDecodeError.
        raise ConfigError(f"{path} is not valid TOML: {error}") from error
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None


def import_file(path: Path, source: bytes | None = None) -> ModuleType:
    """Run each version of a Python file once. The module keeps its text as `__source__`."""
    path, source = path.resolve(), read_bytes(path) if source is None else source
    name = f"evenhand_file_{digest(str(path), source.hex())}"
    if str(path.parent) not in sys.path:  # It may import the files beside it, as a script can.
        sys.path.append(str(path.parent))
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(__file__=str(path), __source__=source)
        try:
            # Not through importlib, whose bytecode cache misses edits made within one second.
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def write_file(path: Path, chunks: Iterable[bytes], *, private: bool) -> None:
    """Write a file whole or not at all. A private one is readable only by its owner."""
    try:
        if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
            with path.open("wb") as stream:
                stream.writelines(chunks)
            return
        final = path.resolve()
        final.parent.mkdir(parents=True, exist_ok=True)
        mode = 0o600 if private else final.stat().st_mode & 0o777 if final.exists() else 0o666
        draft = final.with_name(f".{uuid4().hex}.part")
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.writelines(chunks)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror or error}") from error


@dataclass(frozen=True)
class TextFile:
    """An option that names a file, relative to the experiment. Its content is what is hashed."""

    path: Path
    text: str

    @property
    def digest(self) -> str:
        return digest(self.text)

    @classmethod
    def _validate(cls, value: object, info: ValidationInfo) -> "TextFile":
        if isinstance(value, cls):
            return value
        if not isinstance(value, str | Path):
            raise ValueError("should be the path of a file")
        path = (info.context or {}).get("folder", Path()) / Path(value).expanduser()
        return cls(path.resolve(), read_text(path))

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(cls._validate)
