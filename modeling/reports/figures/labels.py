"""Makes a user's text fit the room that a figure has for it. Sizes are in points."""

import textwrap
from functools import cache

from matplotlib.font_manager import findfont, get_font
from matplotlib.ft2font import LoadFlags

FONT, LINE = 9.0, 12.0


def measure(text: str) -> float:
    """The width of its longest line."""
    return max(sum(map(_advance, line)) for line in text.split("\n"))


def fit(text: object, room: float, lines: int = 1) -> str:
    """Any text, wrapped to `room` and cut short with an ellipsis after `lines` lines."""
    plain = " ".join("".join(c if c.isprintable() else " " for c in str(text)[:400]).split())
    if measure(plain) <= room:
        return plain
    for letters in range(int(len(plain) * room / measure(plain)) + 3, 1, -1):
        wrapped = textwrap.wrap(plain, letters, break_on_hyphens=False) if lines > 1 else [plain]
        rest = " ".join(wrapped[lines - 1 :])
        last = rest if len(rest) <= letters else rest[: letters - 1].rstrip() + "…"
        fitted = "\n".join([*wrapped[: lines - 1], last]).rstrip()
        if measure(fitted) <= room:
            return fitted
    return "…"


@cache
def _advance(character: str) -> float:
    font = get_font(findfont("DejaVu Sans"))
    if not font.get_char_index(ord(character)):
        return FONT * 1.2
    font.set_size(FONT * 10, 72)
    return font.load_char(ord(character), LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 10
