"""`lasso` on 100,000 synthetic people by 20,000 flags: its search beside cv.glmnet, and the nested model."""

import shutil
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import expit

from benchmarks import harness
from immunolake.modeling.estimators.risk.classifier import inner_folds
from immunolake.modeling.estimators.risk.lasso import LassoRisk, search
from immunolake.modeling.validation.folds import assign_folds, held_out
from immunolake.modeling.validation.metrics import auc
from immunolake.modeling.validation.parallel import fit_all
from immunolake.warehouse import resources
from immunolake.warehouse.features.matrix import FeatureMatrix

FLAGS, SET_FOR_EACH, PLANTED = 20_000, 95, 60
# glmnet is given the penalties that our search stopped at. By itself it would go on to far slower ones.
_GLMNET = """
suppressMessages({library(glmnet); library(doParallel)})
read <- function(name, what = "integer") readBin(name, what, file.size(name) / 4)
y <- read("y"); rows <- read("rows")
x <- sparseMatrix(rows, p = read("starts"), x = 1, index1 = FALSE, dims = c(length(y), length(read("starts")) - 1))
cores <- as.integer(commandArgs(TRUE)[1]); registerDoParallel(cores)
took <- system.time(cv <- cv.glmnet(x, y, family = "binomial", standardize = FALSE, foldid = read("fold"),
                                    lambda = read("penalties", "double"), parallel = cores > 1))
writeBin(cv$cvm, "glmnet")
cat("seconds:", took[["elapsed"]], "\\n")
"""


def flags(people: int) -> tuple[sparse.csc_array, np.ndarray, np.ndarray]:
    """Flags whose frequencies fall with their rank, and are higher in the sicker; labels; and true risks."""
    random = np.random.default_rng(0)
    frequency, burden = 1 / np.arange(10, FLAGS + 10), random.gamma(4, 1 / 4, people)
    rows = np.repeat(np.arange(people, dtype=np.int32), random.poisson(1.09 * SET_FOR_EACH * burden))
    columns = random.choice(FLAGS, len(rows), p=frequency / frequency.sum()).astype(np.int32)
    X = sparse.csc_array((np.ones(len(rows), bool), (rows, columns)), shape=(people, FLAGS)).astype(
        np.float32
    )
    margin = X[:, random.choice(600, PLANTED, replace=False)] @ random.normal(0, 0.8, PLANTED)
    risk = expit(margin - margin.mean() - 2.5)
    return X, random.random(people) < risk, risk


def our_search(folder: str, people: int) -> float:
    """Three folds and the final fit. It leaves the files that glmnet reads."""
    X, y, _ = flags(people)
    design, weight, outs = X.astype(float), np.ones(people), inner_folds(y, None, 0)
    search(design[:200, :5], y[:200], weight[:200], inner_folds(y[:200], None, 0))  # loads the kernel
    started = time.perf_counter()
    found = search(design, y, weight, outs)
    seconds = time.perf_counter() - started
    for name, values in {
        "y": y,
        "rows": X.indices,
        "starts": X.indptr,
        "fold": np.argmax(outs, 0) + 1,
    }.items():
        values.astype(np.int32).tofile(Path(folder, name))
    found.penalties.tofile(Path(folder, "penalties"))
    found.deviances.tofile(Path(folder, "ours"))
    return seconds


def nested(folder: str, people: int) -> float:
    """Five outer folds and the final model. It leaves the held-out AUC, and that of the true risks."""
    flagged, y, truth = flags(people)
    started = time.perf_counter()
    X, outs = FeatureMatrix.of(flagged), held_out(assign_folds(y, 5, 0))
    jobs = [*outs, np.zeros(people, bool)]
    risks = fit_all(lambda out: LassoRisk().fit(X[~out], y[~out]).risk(X), jobs, matrix_bytes=X.nbytes)
    Path(folder, "auc").write_text(
        f"AUC {auc(y, np.select(outs, risks[:-1])):.3f} of a true {auc(y, truth):.3f}"
    )
    return time.perf_counter() - started


def main() -> None:
    folder, people = harness.workspace("lasso"), round(100_000 * harness.scale())
    ours = harness.call(our_search, folder, people)
    if shutil.which("Rscript"):
        (folder / "peer.R").write_text(_GLMNET)
        peer = harness.command("Rscript", "peer.R", str(resources.threads()), cwd=folder)
        least = [f"{np.fromfile(folder / name).min():.4f}" for name in ("ours", "glmnet")]
        job = f"Lasso search, {people:,} people, deviance {least[0]}"
        harness.report(job, ours, [(f"cv.glmnet, deviance {least[1]}", peer, 2)])
    whole = harness.call(nested, folder, people)
    print(f"| Nested `lasso`, {(folder / 'auc').read_text()} | {whole} | | | | |", flush=True)


if __name__ == "__main__":
    main()
