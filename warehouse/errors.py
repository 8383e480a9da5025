"""Errors that users are meant to read: each names the file, the value and the remedy, and no person."""

import difflib
from collections.abc import Iterable


class ImmunolakeError(Exception):
    """Something that the user can put right."""

    exit_status = 1


class ConfigError(ImmunolakeError):
    """A command or a YAML file asks for something that cannot be."""

    exit_status = 2


class InputError(ImmunolakeError):
    """A data file cannot be read, or cannot serve the study."""


class BlockedError(ImmunolakeError):
    """The gate refused a step's output, or that of a step above it."""


def choices(wrong: str, valid: Iterable[str], *, most: int = 30) -> str:
    """The remedy for an unknown name: the nearest valid one, and the others."""
    names = list(valid)
    if not names:
        return "There are none."
    folded = {name.casefold(): name for name in names}
    nearest = difflib.get_close_matches(wrong.casefold(), folded, n=1, cutoff=0.5)
    hint = f"Did you mean '{folded[nearest[0]]}'? " if nearest else ""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"{hint}Choose from: {', '.join(names[:most])}{more}."
