"""The secrets of a run, and which of them are hidden in each kind of text."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from evenhand.text.redaction import HIDDEN, Echoes, Redactor

SHORTEST_KEY = 8
_NAMED_LIKE_A_KEY = re.compile("KEY|TOKEN(?![A-Z])|SECRET|PASSW", re.IGNORECASE)
_RANDOM = re.compile(r"(?=\S*[0-9])(?=\S*[A-Za-z])\S{12,}|[A-Za-z_-]{24,}")
_WRITTEN_LIKE_A_KEY = re.compile(
    r"\b(?:sk-|[sr]k_(?:live|test)_|gh[pous]_|hf_|xox[abp]-|AIza|A[KS]IA|eyJ)[\w.-]{16,}"
    r"|(?P<before>://[^\s/:@]{0,64}:)[^\s/@]{1,256}(?=@)"
    r"""|(?P<name>(?i:bearer |(?:api[_-]?key|token|secret|password)["']? ?[=:] ?["']?))"""
    r"(?=[\w./+~-]{0,64}[0-9])[\w./+~=-]{8,}"
)

_in_force: ContextVar["Secrets | None"] = ContextVar("secrets", default=None)


class Secrets:
    """Only keys are hidden in answers, since answers are what is measured. Other private values,
    such as headers, are also hidden in the rest of a response and in error messages."""

    def __init__(self, values: Iterable[str] = (), references: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self._keys: set[str] = set()
        self._references = {text.casefold() for text in references}
        self.in_answers = Redactor(shortest=SHORTEST_KEY)
        self.beside_answers = Redactor()
        self._in_messages = Redactor()
        self.system_prompts = Echoes()
        self.add(values)
        self.add(_in_environment())

    @staticmethod
    def in_force() -> "Secrets | None":
        return _in_force.get()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Put these secrets in force, and hide them in any exception that leaves the block."""
        token = _in_force.set(self)
        try:
            yield
        except Exception as error:
            for link in _chain(error):
                link.args = tuple(self.message(a) if isinstance(a, str) else a for a in link.args)
            raise
        finally:
            _in_force.reset(token)

    def add(self, values: Iterable[str], *, are_keys: bool = False) -> None:
        """Without `are_keys`, a value, such as a header's, is a key only if it looks random."""
        whole = {part for value in values for part in (value.strip(), *value.split()[-1:])}
        keys = {value for value in whole if are_keys and not _is_placeholder(value)}
        cookies = {piece.split("=", 1)[-1] for value in whole for piece in re.split("; ?", value)}
        keys |= set(filter(_RANDOM.fullmatch, whole | cookies))
        if new_values := (whole | keys) - self._values:
            self._in_messages.add(new_values)
            self.beside_answers.add(filter(self._is_no_reference, new_values))
            self._values |= new_values
        if new_keys := keys - self._keys:
            self.in_answers.add(filter(self._is_no_reference, new_keys))
            self._keys |= new_keys

    def message(self, text: str) -> str:
        """An error or a traceback, without secrets, system prompts or what looks like a key."""
        self.add(_in_environment())  # The user's code may have loaded more.
        return self.system_prompts(_without_unnamed_keys(self._in_messages(text)))

    def _is_no_reference(self, secret: str) -> bool:
        """The judge must see a behavior's reference, so a secret that overlaps one is not hidden.

        A short reference may be part of a key by chance, and that does not count.
        """
        folded = secret.casefold()
        return not any(
            folded in text or (len(text) >= SHORTEST_KEY and text in folded)
            for text in self._references
        )


def current_secrets() -> Secrets:
    """The run's secrets, or outside a run those in environment variables."""
    return _in_force.get() or Secrets()


def keep_secret(values: Iterable[str], *, are_keys: bool = True) -> None:
    """Keep values, such as a token from a login, out of all that the run stores and shows."""
    current_secrets().add(values, are_keys=are_keys)


def without_secrets(message: str) -> str:
    """A message without the run's secrets. Call it before cutting one short."""
    return current_secrets().message(message)


def _without_unnamed_keys(text: str) -> str:
    """Hide what only looks like a key, such as one that is written in the user's own code."""
    return _WRITTEN_LIKE_A_KEY.sub(lambda m: (m["before"] or m["name"] or "") + HIDDEN, text)


def _is_placeholder(key: str) -> bool:
    """Whether it is a stand-in such as `EMPTY` or `anything`, which a reply may well hold."""
    return len(key) < SHORTEST_KEY or (key.isalpha() and len(key) < 2 * SHORTEST_KEY)


def _in_environment() -> Iterator[str]:
    for name in filter(_NAMED_LIKE_A_KEY.search, os.environ):
        # Shorter values are switches, and a path only says where a key is.
        value = os.environ[name]
        if len(value) > len("false") and not os.access(value, os.F_OK):
            yield value


def _chain(error: BaseException) -> list[BaseException]:
    """The exceptions that a traceback would show."""
    links = [error]
    for link in links:
        inner = (link.__cause__, link.__context__, *getattr(link, "exceptions", ()))
        links += [one for one in inner if isinstance(one, BaseException) and one not in links]
    return links
