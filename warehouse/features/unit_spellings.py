"""Units as laboratory systems abbreviate them, rewritten as `units.py` reads them."""

import re
import unicodedata
from functools import cache

from immunolake.warehouse.features.units import parse_unit

_PER_VOLUME = r"(?:cells?|[a-z]+cytes|wbc|rbc|plt|pt)?/(?=[munp]?l$)"
_REWRITES = (
    (r"\.$", ""),
    (r"/(cubicmillimet(er|re)|cu\.?mm|c\.?mm|mm[*^]?3|mcl|microl(it(er|re))?)$", "/ul"),
    (r"/(lit(er|re)|ltr?)$", "/l"),
    (r"/(mill?ilit(er|re)|cc)$", "/ml"),
    # No count is in thousandths, so the hyphen of 10-3 only stands for the raised digit.
    (rf"^[x*]?10(?:[-+_s~]|\\s\\|\.?e\+?|exp|\*\*|[*^]\+?)0?(3|6|9|12){_PER_VOLUME}", r"10*\1/"),
    (rf"^x?1?e\+?0?(3|6|9|12){_PER_VOLUME}", r"10*\1/"),
    (rf"^x?(k|th|ths|tho|thsd|tsd|thous?|thousands?|1[,.]?000)\.?{_PER_VOLUME}", "10*3/"),
    (rf"^x?(mio|mill?|millions?|m(?=/ul))\.?{_PER_VOLUME}", "10*6/"),
    (rf"^x?(bill?|billions?|giga|gpt|mrd)\.?{_PER_VOLUME}", "10*9/"),
    (rf"^x?(trill?|trillions?|tera|tpt)\.?{_PER_VOLUME}", "10*12/"),
    (r"^(k|m|u|mc|kilo|milli|micro)?-?(ie|ui|e|intl?\.?-?units?|internationalunits?|i\.u\.?)/", r"\1u/"),
    (r"^mm(/|in|at)?(1|1st|first)\.?h(r|our)?$|^mm/std$", "mm/h"),
    (r"^(um[*^]?3|u3|cu\.?microns?|cubicmicrons?)$", "fl"),
    (r"^(pg/(cell|rbc)|uug)$", "pg"),
    (r"^(vol_?%|%vol(ume)?|pct|percent)$", "%"),
    (r"^gms/", "g/"),
)
_COUNTS = {"g/l": "10*9/L", "t/l": "10*12/L", "m/l": "10*6/L"}


@cache
def respelled(text: str, *, counted: bool) -> str:
    """The unit that `text` means. It is `text` itself unless that would be read as something else."""
    spelled = unicodedata.normalize("NFKC", text).lower().replace("\N{GREEK SMALL LETTER MU}", "u")
    spelled = re.sub(r"\bper\b", "/", spelled).replace("\N{MULTIPLICATION SIGN}", "x")
    plain = spelled = re.sub(r"[\[\]()\s]|\{(?!feu|ddu)[^}]*\}", "", spelled)
    for pattern, replacement in _REWRITES:
        spelled = re.sub(pattern, replacement, spelled)
    if counted and spelled in _COUNTS:
        return _COUNTS[spelled]
    if spelled == plain or parse_unit(spelled) == parse_unit(text):
        return text
    return re.sub(r"u(?=/)|l$", lambda letter: letter[0].upper(), spelled)
