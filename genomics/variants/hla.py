"""Imputed HLA alleles, which SNP2HLA, the Michigan server and HIBAG write as markers of presence or absence."""

import re
from collections.abc import Sequence

ALL = "HLA"
"""The region that stands for every imputed allele."""
ABSENT = "no "
_GENE = r"[A-H]|D[RQPMO][AB]\d?|MIC[AB]|TAP[12]"
_ALLELE = re.compile(rf"(?:HLA[-_])?({_GENE})[*_](\d{{2,}}(?::\d{{2,}})*[A-Z]?)", re.IGNORECASE)
_RESIDUE = re.compile(rf"(AA|SNPS?|INS|INDEL)_({_GENE})_")
POSSIBLE_ID = r"(?i)^(hla|(aa|snps?|ins|indel)_)|\*"
"""A quick test that every marker's id passes."""


def allele_name(text: str) -> str | None:
    """`HLA_DRB1_0401`, `HLA_DRB1*04:01` and `HLA-DRB1*04:01` are DRB1*04:01."""
    match = _ALLELE.fullmatch(text.strip().upper())
    if not match or not ("*" in text or text.strip().upper().startswith("HLA")):
        return None
    gene, fields = match.groups()
    if digits := re.fullmatch(r"(\d{4,})([A-Z]?)", fields):  # SNP2HLA has no colons
        number = digits[1]
        cut = 3 if gene == "DPB1" and len(number) == 5 else 2
        rest = [number[cut:]] if len(number) == 5 else re.findall(r"\d\d?", number[cut:])
        fields = ":".join([number[:cut], *rest]) + digits[2]
    return f"{gene}*{fields}"


def named_alleles(id: str, letters: Sequence[str]) -> tuple[str, tuple[str, ...]] | None:
    """If the id is a marker's: its name, and its letters as `no DRB1*04:01` and `DRB1*04:01`.

    Markers share positions and letters. All three programs write A for absent, and PLINK may have put it first or
    second. What stands for an allele that nobody has is left as it is.
    """
    seen = [letter for letter in letters if letter not in ("N", "0", ".")]
    residue = _RESIDUE.match(id)
    is_residue = residue and set(seen) <= ({"A", "P"} if residue[1] == "SNP" else {"A", "P", "T"})
    if not (name := id if is_residue else allele_name(id)):
        return None
    spelt = {letter: ABSENT + name if letter == "A" else name for letter in seen}
    return (
        (name, tuple(spelt.get(each, each) for each in letters))
        if len({*spelt.values()}) == len(seen)
        else None
    )


def is_marker(ref: str) -> bool:
    """Whether a site's reference allele is the absence of an imputed allele or residue."""
    return ref.startswith(ABSENT)


def marker_name(ref: str) -> str:
    """What is absent."""
    return ref.removeprefix(ABSENT)


def selects(region: str, name: str) -> bool:
    """Whether a region, such as HLA, HLA-DRB1 or DRB1*04:01, asks for the allele `name`."""
    return region.upper() in (ALL, f"HLA-{name.partition('*')[0]}") or allele_name(region) == name
