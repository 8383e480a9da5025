"""`immunolake demo`: a project of seeded synthetic data, with a small counterpart of each bundled study."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from immunolake.scaffold import BUNDLED, keep_out_of_git
from immunolake.warehouse.errors import ConfigError

PEOPLE = 6000
SEQUENCED = 900
"""About 700 of them end up in the cohort, as in the axSpA paper."""
LOG_HAZARD_RATIOS = {"b27_carrier": 1.0, "rs30187_T": 0.0, "rs30187_T_in_carriers": 2.0}
"""ERAP1 acts only in carriers of HLA-B27, five times as strongly as published, so that so few people can show it."""
_MARK = "# Immunolake's demo. Every person, genotype and sample in it is synthetic.\n"


def write_demo(root: Path, notify: Callable[[str], None]) -> None:
    """Write the demo, unless it is there already. Another project's files are never replaced."""
    settings = root / "project.yaml"
    if settings.is_file() and settings.read_bytes().startswith(_MARK.encode()):
        return
    for name in ("project.yaml", "studies", "features", "data"):
        if (root / name).exists():
            raise ConfigError(f"{root / name} exists, and is not the demo's. Name an empty folder.")
    notify(f"Writing synthetic data to {root}")
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".demo-", dir=root) as folder:  # an interruption leaves nothing
        _write_project(Path(folder))
        for path in sorted(Path(folder).iterdir()):
            path.rename(root / path.name)
    keep_out_of_git(root)


def _write_project(root: Path) -> None:
    from immunolake.simulate import atlas_study
    from immunolake.simulate.expression_studies import simulate_expression_studies

    (root / "studies").mkdir()
    (root / "studies" / "axspa.yaml").write_text(_MARK + (BUNDLED / "axspa.yaml").read_text())
    series, studies = simulate_expression_studies(root, root / "data" / "series", seed=0)
    for name, study in (studies | {atlas_study.NAME: atlas_study.STUDY}).items():
        _write_yaml(root / "studies" / f"{name}.yaml", study)
    (root / "features").mkdir()
    _write_yaml(root / "features" / f"{atlas_study.SET_NAME}.yaml", atlas_study.FEATURE_SET)
    sources = write_people(root, people=PEOPLE, sequenced=SEQUENCED) | {"series": series}
    atlas_study.write_definition(root)
    _write_yaml(
        root / "project.yaml",
        {
            "synthetic": True,
            "sources": sources,
            "phenotypes": atlas_study.PHENOTYPES,
            "schedule": "0 2 * * *",
        },
    )


def write_people(root: Path, *, people: int, sequenced: int) -> dict[str, Any]:
    """Write an OMOP extract and a VCF, in which cases were sequenced more often, and return their sources."""
    import numpy as np

    from immunolake.simulate.ehr import simulate_ehr
    from immunolake.simulate.genotypes import simulate_genotypes
    from immunolake.warehouse.spark.java import java_problem

    genotypes = simulate_genotypes(people=people, seed=0, ratios=LOG_HAZARD_RATIOS)
    truth = simulate_ehr(
        root / "data" / "omop", people=people, seed=0, genetic_log_hazard=genotypes.log_hazard
    )
    odds = np.where(truth.people["case"].to_numpy(), 2.0, 1.0)
    chosen = (
        np.sort(np.random.default_rng(0).choice(people, sequenced, replace=False, p=odds / odds.sum())) + 1
    )
    genotypes.write_vcf(root / "data" / "wgs" / "erap1.vcf.gz", chosen)
    genotypes.write_ancestry(root / "data" / "wgs" / "ancestry.tsv", chosen)
    return {
        "omop": "data/omop",
        "genotypes": {
            "path": "data/wgs/erap1.vcf.gz",
            "regions": ["ERAP1", "HLA-B27"],
            "engine": "auto" if java_problem() else "hail",
            "ancestry": "data/wgs/ancestry.tsv",
        },
    }


def _write_yaml(path: Path, values: dict[str, Any]) -> None:
    path.write_text(_MARK + yaml.safe_dump(values, sort_keys=False, default_flow_style=None, width=110))
