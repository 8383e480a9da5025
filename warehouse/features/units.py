"""Reads lab units, in UCUM or as sites spell them, and converts between them."""

import re
import unicodedata
from fractions import Fraction
from functools import cache
from typing import NamedTuple

_BUILT_IN = """
    8482 pH  8523 {ratio}  8541 /min  8554 %  8555 s  8564 pg  8582 cm  8583 fL  8636 g/L  8645 U/L  8647 /uL
    8713 g/dL  8719 mU/mL  8723 mg/g  8725 ng/L  8729 pmol/L  8734 10*12/L  8736 nmol/L  8737 %  8739 lb
    8748 ug/L  8749 umol/L  8751 mg/L  8752 mm/h  8753 mmol/L  8763 U/mL  8784 /uL  8785 /mm3  8792 10*3/uL
    8795 mL/min  8815 10*6/uL  8816 10*6/mL  8817 ng/dL  8837 ug/dL  8838 ug/mg  8840 mg/dL  8842 ng/mL
    8845 pg/mL  8848 10*3/uL  8859 ug/mL  8860 uU/mL  8861 mg/mL  8876 mm[Hg]  8888 /mm3  8903 10*3/mm3
    8923 IU/L  8931 10*6/mm3  8950 g/dL  8961 10*3/mm3  8985 IU/mL  9028 mg/dL  9040 mIU/L  9093 uIU/mL
    9225 %  9330 in  9436 10*3/mL  9442 10*6/L  9444 10*9/L  9503 g/dL  9529 kg  9531 kg/m2  9557 mEq/L
    9579 mmol/mol  32995 ukat/L  586323 Cel  4117806 mEq/L  4118323 mm[Hg]  4120722 g/L  4121384 fL
    4121395 g/dL  4121396 mg/dL  4121402 mmol/L  4190629 %  4303374 10*3/uL  44777575 10*12/L
    44777578 mU/L  44777588 10*9/L  44777604 L/L
""".split()  # noqa: SIM905
UNIT_CONCEPTS = {int(concept): code for concept, code in zip(_BUILT_IN[::2], _BUILT_IN[1::2], strict=True)}
"""The common units, for extracts that come with no vocabulary."""

_NO_UNIT = {
    "",
    "-",
    "--",
    "0",
    "na",
    "n/a",
    "{n/a}",
    "none",
    "null",
    "unknown",
    "no matching concept",
    "no value",
}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_SPELLINGS = (
    (r"^ml/min\W+1[.,]?73.*", "ml/min/1.73m2"),
    (r"\{(feu|ddu)\}", r"\1"),  # D-dimer's two scales differ twofold
    (r"\{[^}]*\}|\(calc\w*\.?\)|[\[\]()]", ""),
    (r"\bper\b", "/"),
    (r"\s", ""),
    (r"/100\.?ml$", "/dl"),
    (r"^(m?g)m?%$", r"\1/dl"),
    (r"^percent(age)?$", "%"),
    (r"^%$", "cl/l"),
    (r"/(cu\.?mm|cmm|mm\^?3)$", "/ul"),
    (r"^(k|th|thou|thous|thousands?|x?1000)(cells)?/", "10*3/"),
    (r"^(m|mil|mill|millions?)(cells)?/ul$", "10*6/ul"),
    (r"(cells?|#)/", "/"),
    (r"/24\.?h(rs?|ours?)?$", "/d"),
)
_PREFIXES = {"": 0, "k": 3, "d": -1, "c": -2, "m": -3, "u": -6, "mc": -6, "n": -9, "p": -12, "f": -15}
_PREFIXES |= {
    "kilo": 3,
    "deci": -1,
    "centi": -2,
    "milli": -3,
    "micro": -6,
    "nano": -9,
    "pico": -12,
    "femto": -15,
}
_METRIC: dict[str, tuple[str, str | int]] = {
    "g|gm|grams?": ("g", 1),
    "mol|moles?": ("mol", 1),
    "eq|equivalents?": ("eq", 1),
    "l|liters?|litres?": ("L", 1),
    "u|iu|units?": ("U", 1),
    "kat": ("U", 60_000_000),
    "m|meters?|metres?": ("m", 1),
}
_OTHER: dict[str, tuple[str, str | int]] = {
    "1?": ("", 1),
    "s|secs?|seconds?": ("s", 1),
    "min|minutes?": ("s", 60),
    "h|hr|hours?": ("s", 3600),
    "d|days?": ("s", 86400),
    "lbs?|lb_av|lb_us": ("g", "453.59237"),
    "oz|oz_av": ("g", "28.349523125"),
    "in|in_i|in_us|inch|inches": ("m", "0.0254"),
}


class Unit(NamedTuple):
    """A multiple of base units: the first, per each of the others. An unknown term is its own base."""

    scale: Fraction
    bases: tuple[str, ...]


class Substance(NamedTuple):
    """What turns equivalents into moles, and moles into grams."""

    molar_mass: float | None = None
    valence: int | None = None


def unit_text(text: str | None) -> str | None:
    """A unit as it was written, or None for the ways of writing that there is none."""
    return None if text is None or text.strip().lower() in _NO_UNIT else text.strip()


@cache
def parse_unit(text: str) -> Unit:
    """The meaning of a unit's text, such that two spellings of one unit are equal."""
    spelled = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda power: "^" + power[0].translate(_SUPERSCRIPTS), text)
    spelled = unicodedata.normalize("NFKC", spelled).replace("\N{GREEK SMALL LETTER MU}", "u")
    spelled = re.sub(r"^([munp])M$", r"\1mol/L", spelled).replace("\N{MULTIPLICATION SIGN}", "x").lower()
    for pattern, replacement in _SPELLINGS:
        spelled = re.sub(pattern, replacement, spelled)
    if not spelled:
        return Unit(Fraction(1), (text.lower(),))
    scales, bases = zip(*(_term(term) for term in spelled.split("/")), strict=True)
    scale = scales[0]
    for divisor in scales[1:]:
        scale /= divisor
    return Unit(scale, bases)


def _term(term: str) -> tuple[Fraction, str]:
    power = re.match(r"[x*]?10(?:[*^e]+([-+]?\d\d?)|(3|6|9|12)$)\.?", term)
    scale = Fraction(10) ** int(power[1] or power[2]) if power else Fraction(1)
    term = term[power.end() :] if power else term
    for pattern, (base, size) in _OTHER.items():
        if re.fullmatch(pattern, term):
            return scale * Fraction(size), base
    for pattern, (base, size) in _METRIC.items():
        if found := re.fullmatch(f"({'|'.join(_PREFIXES)})(?:{pattern})(feu|ddu)?", term):
            return scale * Fraction(size) * Fraction(10) ** _PREFIXES[found[1]], base + (found[2] or "")
    return scale, term.replace("^", "")


@cache
def conversion(source: str, target: str, substance: Substance) -> float | None:
    """What a value in `source` is multiplied by to be in `target`, or None where no factor does that."""
    given, wanted = (_by_mass(parse_unit(text), substance) for text in (source, target))
    return float(given.scale / wanted.scale) if given.bases == wanted.bases else None


def _by_mass(unit: Unit, substance: Substance) -> Unit:
    scale, (base, *per) = unit
    if base == "eq" and substance.valence:
        scale, base = scale / substance.valence, "mol"
    if base == "mol" and substance.molar_mass:
        scale, base = scale * Fraction(substance.molar_mass), "g"
    return Unit(scale, (base, *per))
