"""Source codes as a study lists them. The same letters mean other things in other vocabularies."""

import re
from typing import NamedTuple, Self

from immunolake.warehouse.sql import literal

_ICD = re.compile(r"[A-Z](\d([0-9A-Z](\.?[0-9A-Z]{0,4}))?)?|E\d{3}\.\d?|\d{1,3}(\.?\d{0,2})")
_READ = r"(\w{4}\.|\w{3}\.\.|\w\w\.{3}|\w\.{4})(\d\d)?"
"""A Read code is padded with dots to five places, and two digits may follow."""
DOTTED_ICD10 = r"[A-Z]\d\d\.\w+"
_ICD9_INJURY_CAUSE = r"E\d{3}\.\d?"
_ICD10 = "ICD10|CIM10|KCD"
_FAMILIES = {"ICD": f"ICD|{_ICD10}", "ICD10": _ICD10}
"""France's and Korea's editions have names of their own."""


class Code(NamedTuple):
    """The start of some codes, without dots, in the vocabularies whose names start so. Empty is any."""

    vocabulary: str
    start: str

    @classmethod
    def typed(cls, text: str, domain: str) -> Self:
        """A diagnosis that looks like ICD's is ICD's, unless it names its vocabulary as in `Read:N100`."""
        vocabulary, _, code = text.strip().upper().rstrip("*%").rpartition(":")
        code = code.strip()
        if not vocabulary and domain in ("condition", "observation") and _ICD.fullmatch(code):
            # ICD-9's E codes have three digits before the dot, and ICD-10's two.
            vocabulary = "ICD10" if re.fullmatch(r"E\d\d(\..*)?", code) else "ICD"
            if domain == "observation" and re.fullmatch(r"[A-Z]\d{4}|\d{5}", code):
                vocabulary = ""  # HCPCS and CPT have these forms, and are kept in that table too
        elif not vocabulary and re.fullmatch(_READ, code) and not code[0].isdigit():
            vocabulary = "READ"
        return cls(re.sub(r"\W", "", vocabulary), code.replace(".", ""))

    @classmethod
    def stored(cls, text: str) -> Self:
        """The inverse of `str`."""
        vocabulary, _, start = text.rpartition(":")
        return cls(vocabulary, start)

    def __str__(self) -> str:
        return f"{self.vocabulary}:{self.start}" if self.vocabulary else self.start

    def starts(self, column: str) -> str:
        """No ICD code has over five digits, so a longer number, as of SNOMED, matches only as a whole."""
        bare = f"upper(replace({_code(column)}, '.', ''))"
        if self.start.isdigit():
            return f"regexp_full_match({bare}, '{self.start}[0-9]{{0,{max(5 - len(self.start), 0)}}}')"
        return f"starts_with({bare}, {literal(self.start)})"

    def of_vocabulary(self, column: str) -> str:
        """Whether a column names one of this code's vocabularies."""
        names = _FAMILIES.get(self.vocabulary, self.vocabulary or "ICD")
        return f"regexp_matches(regexp_replace(upper({column}), '[^A-Z0-9]', '', 'g'), {literal(names)})"

    def written_in(self, column: str) -> str:
        """Whether a source value is such a code, as far as its own form and prefix tell."""
        if not self.vocabulary:
            return self.starts(column)
        prefix, code = f"split_part({column}, ':', 1)", _code(column)
        named = f"regexp_matches({column}, '(?i)^\\W*(ICD|Read|CTV3|ICPC|OPCS|OXMIS|SNOMED).*:')"
        if not self.vocabulary.startswith("ICD"):
            fits = f"NOT regexp_full_match({code}, '{DOTTED_ICD10}')" if self.vocabulary == "READ" else "true"
        else:
            causes = f"regexp_full_match(upper({code}), '{_ICD9_INJURY_CAUSE}')"
            fits = f"CASE WHEN {causes} THEN {not self.vocabulary.startswith('ICD10')}"
            fits += f" ELSE NOT regexp_full_match({code}, '{_READ}') END"
        return f"""CASE WHEN NOT {self.starts(column)} THEN false
            WHEN {named} THEN {self.of_vocabulary(prefix)} ELSE {fits} END"""


def _code(column: str) -> str:
    return f"trim(split_part({column}, ':', -1))"
