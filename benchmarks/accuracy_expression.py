"""Agreement with R on the real files, in full: python -m benchmarks.accuracy_expression [DATA FOLDER]"""

import shutil
import sys
from pathlib import Path

from benchmarks import harness
from tests.genomics.expression import references


def main(data: Path) -> None:
    work = harness.workspace("accuracy_expression")
    files = sorted(path for folder in ("series_matrix", "soft") for path in (data / "geo" / folder).iterdir())
    for name, (values, different) in references.geoquery_differences(work, files).items():
        print(f"{name}: {different} of GEOquery's {values:,} values differ")

    values, samples = references.lupus_arrays(data)
    for (_, method), error in references.estimator_errors(work, {"lupus": values}, samples).items():
        print(
            f"{method}, {values.shape[1]:,} probes by {len(values)} arrays: largest relative difference {error:.1e}"
        )

    for path in (data / "geo/affy").glob("*.CEL"):
        (work / path.stem.split("_")[1]).mkdir(exist_ok=True)
        shutil.copy(path, work / path.stem.split("_")[1])
    for form in ("ascii", "calvin"):
        error = references.mas5_error(work / form, data / "geo/affy/Test3_binary.CDF")
        print(f"MAS5, Test3 {form}: largest relative difference {error:.1e}")
    shutil.rmtree(work)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else harness.REPOSITORY.parent / "shared" / "data")
