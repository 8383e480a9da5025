"""reports/index.html: each published study's question and headline, with links to its pages."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from immunolake.warehouse.store.version import Version

PATH = "reports/index.html"


class _Study(NamedTuple):
    name: str
    report: Version | None
    pinned: bool
    in_step: bool
    """Whether the report was drawn from the results that are published."""


def render(published: Sequence[Version], pinned: Collection[str]) -> str | None:
    """The page, from what each report recorded. There is none without a study."""
    versions, studies = {version.key: version for version in published}, []
    for key in sorted(key for key in versions if key.startswith("results/")):
        name = key.removeprefix("results/")
        report = versions.get(f"reports/{name}")
        in_step = report is not None and report.upstream.get(key) == versions[key].id
        studies.append(_Study(name, report, key in pinned, in_step))
    if not studies:
        return None
    import jinja2

    source = Path(__file__).with_name("report_index.html.jinja").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        studies=studies
    )
