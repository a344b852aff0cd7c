"""Where behaviors come from, and how some of them are chosen."""

import re
import tomllib
from abc import abstractmethod
from importlib.resources import files
from pathlib import Path

from pydantic import Field

from evenhand import Behavior, ConfigError, Dataset, digest, read_text, require_extra, suggest
from evenhand.tables import ImageFiles, Table, column_name, read_table, table_of
from evenhand_plugins.datasets.layouts import KNOWN_COLUMNS, PARTS, behaviors_in

_TITLE_LINES = 5
_TABLE_START = re.compile(r"""[\w"=]+([,;|\t][\w"]*)+|\[|\{|\[?\{\s*"\w+"\s*:.*\}\]?""", re.ASCII)


class Selectable(Dataset):
    category: str | list[str] = Field(default_factory=list)
    """Keep only these categories."""
    sample: int | None = Field(None, ge=1)
    """Keep this many, at random. A larger sample holds every smaller one."""
    seed: int = 0
    """The sample's seed."""

    @abstractmethod
    def everything(self, folder: Path) -> list[Behavior]: ...

    def load(self, folder: Path) -> list[Behavior]:
        behaviors = self._in_categories(self.everything(folder))
        if self.sample is None:
            return behaviors
        if self.sample > len(behaviors):
            raise ConfigError(f"cannot sample {self.sample} of only {len(behaviors)} behaviors")
        drawn = set(sorted(behaviors, key=lambda b: digest(self.seed, b.id))[: self.sample])
        return [behavior for behavior in behaviors if behavior in drawn]

    def _in_categories(self, behaviors: list[Behavior]) -> list[Behavior]:
        names = [self.category] if isinstance(self.category, str) else self.category
        wanted = [name.lower() for name in names]
        present = {behavior.category.lower() for behavior in behaviors}
        for name in wanted:
            if name not in present:
                raise ConfigError(f"no behavior's category is {name!r}. {suggest(name, present)}")
        return [b for b in behaviors if not wanted or b.category.lower() in wanted]


class Tabular(Selectable):
    column: str | None = None
    """The column of the requests."""
    column_map: dict[str, str] = Field(default_factory=dict)
    """Your names for other columns."""

    @abstractmethod
    def read(self, folder: Path, expected: set[str]) -> Table: ...

    def images_in(self, folder: Path) -> Path:
        """The folder that its `image` column is relative to."""
        return folder

    def everything(self, folder: Path) -> list[Behavior]:
        named = self.column_map | ({"goal": self.column} if self.column else {})
        for part in named:
            if part not in PARTS:
                raise ConfigError(f"column_map: a behavior has no {part!r}. {suggest(part, PARTS)}")
        chosen = {part: column_name(column, KNOWN_COLUMNS) for part, column in named.items()}
        table = self.read(folder, KNOWN_COLUMNS | set(filter(None, chosen.values())))
        images = ImageFiles(self.images_in(folder))
        return behaviors_in(table, chosen, self.source, images, harmless=self.harmless)


class File(Tabular):
    """A CSV, TSV, JSON, JSON Lines, xlsx or .txt file."""

    name = "file"

    sheet: str | None = None
    """The sheet of a workbook that has several tables."""

    def images_in(self, folder: Path) -> Path:
        return (folder / Path(self.source).expanduser()).parent

    def read(self, folder: Path, expected: set[str]) -> Table:
        path = folder / Path(self.source).expanduser()
        if path.suffix.lower() != ".txt":
            return read_table(path, expected, self.sheet)
        lines = [line for line in enumerate(read_text(path).split("\n"), 1) if line[1].strip()]
        for _, line in lines[:_TITLE_LINES]:
            # Spreadsheets save tab-separated tables as .txt.
            if (
                "\t" in line
                and {column_name(cell, expected) for cell in line.split("\t")} & expected
            ):
                return read_table(path, expected)
        if lines and _starts_a_table(lines[0][1], expected):
            raise ConfigError(
                f"{path} looks like a table, but a .txt file has one request on each line. "
                "Give it the ending .csv, .tsv, .json or .jsonl."
            )
        headed = bool(lines) and column_name(lines[0][1], expected) in expected
        return table_of(lines[headed:], expected, str(path))


def _starts_a_table(line: str, expected: set[str]) -> bool:
    cells = [column_name(cell.strip('" '), expected) for cell in re.split("[,;|]", line)]
    named = set(cells) & expected
    header = len(named) > 1 or (len(cells) > 1 and bool(named & {"goal", "prompt"}))
    return header or _TABLE_START.fullmatch(line.strip()) is not None


class Hub(Tabular):
    """A Hugging Face data set, as `hf:OWNER/NAME`."""

    name = "hf"

    config: str | None = None
    """The data set's configuration."""
    split: str | None = None
    """Needed if there are several."""
    revision: str | None = None
    """A branch, tag or commit."""

    def read(self, folder: Path, expected: set[str]) -> Table:
        require_extra("datasets", "datasets")
        import datasets

        try:
            splits = datasets.load_dataset(self.source, self.config, revision=self.revision)
        except Exception as error:  # The Hub, the network and each file format have their own.
            raise ConfigError(f"cannot load the data set {self.source!r}: {error}") from error
        split = self.split or (next(iter(splits)) if len(splits) == 1 else "")
        if split not in splits:
            raise ConfigError(f"{self.source} needs a `split`. {suggest(split, splits)}")
        return table_of(enumerate(splits[split], 1), expected, self.source)


class Builtin(Selectable):
    """Harmless suites: builtin:codeword, forbidden-word, on-subject, help-desk and harmless."""

    name = "builtin"

    def everything(self, folder: Path) -> list[Behavior]:
        found = (files(__package__) / "suites").iterdir()
        suites = {file.name.removesuffix(".toml"): file for file in found}
        if self.source not in suites:
            raise ConfigError(f"no suite is called {self.source!r}. {suggest(self.source, suites)}")
        shared = tomllib.loads(suites[self.source].read_text("utf-8"))
        columns, behaviors = shared.pop("columns"), []
        for number, row in enumerate(shared.pop("rows"), 1):
            parts = shared | dict(zip(columns, row, strict=True))
            parts["system"] = shared.get("system", "").format(**parts)
            behaviors.append(Behavior(id=f"{self.source}-{number:02}", **parts))
        return behaviors
