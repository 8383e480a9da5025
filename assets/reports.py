"""The step that draws a study's report."""

from typing import Literal

from immunolake.warehouse.store.build import Build
from immunolake.warehouse.store.step import Step


def report_step(study: str, kind: Literal["ehr", "expression"], synthetic: bool) -> Step:
    """It reads only what is published, so it can be drawn again without training anything."""

    def draw(build: Build) -> None:
        from immunolake.modeling.reports.published import Published
        from immunolake.modeling.reports.report import write_report

        published = Published(build.db, study, build.ancestors)
        facts = write_report(build.directory / "reports", published, kind, synthetic=synthetic)
        facts.add_to(build.staged)

    return Step(
        key=f"reports/{study}",
        description=f"reports/{study}.html, with its figures, tables and TRIPOD+AI checklist",
        build=draw,
        stage="reports",
        study=study,
        kinds=("matplotlib",),
        settings={"kind": kind, "synthetic": synthetic},
        upstream=(f"results/{study}",),
        has_patient_rows=kind == "ehr",
    )
