"""A bar for long work, with the time that is left. It shows only on a terminal, and only after two seconds."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 2.0
_FORMAT = "  {desc} |{bar}| {percentage:3.0f}%, {remaining} left"


@contextmanager
def bar(what: str, total: float) -> Iterator[Callable[[float], object]]:
    """Gives a function that any thread calls with each amount that is done. It shows no count of people."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=what, total=total, delay=_DELAY_SECONDS, leave=False, bar_format=_FORMAT) as shown:
        yield shown.update


def each[T](what: str, items: Collection[T]) -> Iterator[T]:
    """The items, under a bar that counts one as done when the next is asked for."""
    with bar(what, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


def say(text: str) -> None:
    """A line on standard error, in place of any bar, which comes back at its next step."""
    print(f"\r\x1b[K{text}" if sys.stderr.isatty() else text, file=sys.stderr, flush=True)
