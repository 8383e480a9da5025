"""What a page is made of. A block with nothing in it is left out, and so is a section with no block."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from matplotlib.axes import Axes


@dataclass(eq=False)
class Chart:
    """A numbered figure. `name` is its files', and `key_for` lists the models whose Dagster page shows it."""

    name: str
    title: str
    caption: str
    axes: Axes
    key_for: Sequence[str] = ()


@dataclass(eq=False)
class Grid:
    """A numbered table of text, and its CSV file. A supplementary one goes to the end of the page."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    supplementary: bool = False

    def __bool__(self) -> bool:
        return bool(self.rows)


@dataclass
class Points:
    """A list of sentences."""

    title: str
    points: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.points)


@dataclass
class Terms:
    """Short headings, each with a paragraph or a list."""

    title: str
    terms: Mapping[str, str | Sequence[str]]

    def __bool__(self) -> bool:
        return bool(self.terms)


type Block = str | Chart | Grid | Points | Terms


@dataclass
class Section:
    """A heading and what follows it. Text is a paragraph."""

    title: str
    blocks: list[Block] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.blocks = [block for block in self.blocks if block]


class Link(NamedTuple):
    """To another file, by its path from the page."""

    text: str
    path: str


class Summary(NamedTuple):
    """A study in a few sentences, which open its report and serve the index and the checklist."""

    title: str
    question: str
    people: str
    findings: Sequence[str]
    headline: str
    limits: Sequence[str]

    def opening(self, who: str) -> Terms:
        """`who` heads the sentences on the people."""
        return Terms("", {"Question": self.question, who: self.people, "Findings": self.findings})


def text_first(blocks: Sequence[Block]) -> list[Block]:
    """Then the figures, which stand side by side where there is room, and then the tables."""
    return sorted(blocks, key=lambda block: (isinstance(block, Grid), isinstance(block, Chart)))
