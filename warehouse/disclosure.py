"""How a count of patients may be shown outside the warehouse.

All of Us allows no count from 1 to 20 to be shown, or to be derivable. Hiding small counts is not enough,
since a total less its other parts gives them back, and so do two runs a day apart. So every other count is
rounded to a multiple of 25, and shares and curves are worked out from the rounded counts alone.
"""

import math
from collections.abc import Sequence

SMALL = 20
"""The largest count that may not be shown."""
STEP = 25
"""Above SMALL, so that no difference of shown counts even looks like a small count."""
WITHHELD = "withheld"


def is_small(count: float) -> bool:
    """Whether a count may not be shown. Zero may."""
    return 0 < count <= SMALL


def rounded(count: float) -> int | None:
    """The nearest multiple of 25, or None for a small count."""
    return None if is_small(count) else STEP * math.floor(count / STEP + 0.5)


def safe_count(count: float) -> str:
    """`0`, `≤20`, or a rounded count such as `~1,250`."""
    shown = rounded(count)
    if shown is None:
        return f"≤{SMALL}"
    return f"~{shown:,}" if shown else "0"


def safe_share(part: float, whole: float) -> str:
    """`part` of `whole` as a percentage that tells nothing beyond their rounded counts, or as a bound."""
    total, shown = rounded(whole), rounded(part)
    if not total:
        return WITHHELD
    if part in (0, whole):
        return "100%" if part else "0%"
    if shown is None:
        return f"≤{math.ceil(100 * SMALL / total)}%"
    if is_small(whole - part) or shown == total:
        floor = 100 * (total - STEP) // total
        return f"≥{floor}%" if floor else WITHHELD
    percent = 100 * shown / total
    if percent < 1 or percent > 99:
        return "<1%" if percent < 1 else ">99%"
    return f"{percent:.0f}%"


def safe_steps(*running_counts: Sequence[int]) -> list[int]:
    """The points of a curve that may be drawn, given counts that run along it, such as cases and controls.

    The first and the last point are kept, and between neighbours each count changes by none or by more than
    20. Nothing is kept where even the whole curve is a small step.
    """
    last = len(running_counts[0]) - 1

    def apart(start: int, end: int) -> bool:
        return not any(is_small(abs(counts[end] - counts[start])) for counts in running_counts)

    if last < 1 or not apart(0, last):
        return []
    kept = [0]
    for point in range(1, last):
        if apart(kept[-1], point) and apart(point, last):
            kept.append(point)
    return [*kept, last]
