"""Small projects with feature sets, built in this process."""

import yaml

from immunolake.orchestration.project_files import read_project
from immunolake.orchestration.steps import project_plan
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from tests.warehouse.features.extracts import extract


def write(root, rows=(), **files):
    """An extract, and YAML files whose keywords have `__` for a slash."""
    with extract(rows) as db:
        for table in {table for table, _ in rows}:
            (root / "omop").mkdir(parents=True, exist_ok=True)
            db.sql(f"FROM omop.{table}").write_csv(str(root / f"omop/{table}.csv"))
    if not (root / "project.yaml").exists():
        files = {"project": {"sources": {"omop": "omop"}}} | files
    for name, content in files.items():
        path = root / f"{name.replace('__', '/')}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))


def build(root, rows=(), **files):
    write(root, rows, **files)
    steps = project_plan(read_project(root), Store(root)).steps.values()
    return run_steps(Store(root), [step for step in steps if step.stage in ("sources", "features")])


def monthly(features=None, first="2020-06-01", until="2020-09-01", **others):
    return {"dates": {"every": "month", "from": first, "until": until}, "features": features or {}, **others}


def table(root, name="s"):
    with Store(root).connect() as db:
        return db.sql(f"FROM features.{name} ORDER BY index_date, person_id").pl()
