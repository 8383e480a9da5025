"""Models trained on half of GSE65391, scoring the other half as simulated platforms would measure it.

Each trial takes a random panel of 1,200 genes. No other lupus cohort is used, so this is the place to compare
variants of the portable procedure.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks import harness
from benchmarks.signatures import GEO
from immunolake.assets.expression_features import expression_feature_step
from immunolake.assets.series import series_step
from immunolake.genomics.expression.data import ExpressionData, load_study
from immunolake.genomics.expression.settings import ExpressionDesign
from immunolake.genomics.series.settings import SeriesSource
from immunolake.modeling.signatures.settings import SignatureModels
from immunolake.modeling.signatures.training import Trainer
from immunolake.modeling.signatures.validation import outer_folds
from immunolake.modeling.validation.metrics import auc
from immunolake.warehouse.store.runner import run_steps
from immunolake.warehouse.store.store import Store
from tests.modeling.signatures.studies import MODELS, method_for

PANEL = 1200
RECIPES = [(name, "portable") for name in MODELS] + [("lasso_forest", "paper")]


def children() -> ExpressionData:
    store = Store(harness.workspace("accuracy_transfer"))
    source = SeriesSource(
        path=str(GEO / "expression" / "GSE65391_expr.tsv.gz"),
        samples=str(GEO / "expression" / "GSE65391_samples.tsv"),
        platform=str(GEO / "probe_maps" / "GPL10558_probe2symbol.tsv.gz"),
    )
    fields = {
        "label": "label",
        "subject": "subject",
        "batch": "batch",
        "exclude": {"set": "technical_replicate"},
    }
    design = ExpressionDesign(classes=("control", "SLE"), train={"children": fields})
    steps = [
        series_step(store.root, "children", source),
        expression_feature_step(store.root, "lupus", design),
    ]
    return load_study(run_steps(store, steps)["features/lupus"])


def platforms(x: np.ndarray, case: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """Each but the first has its own offset and gain for every gene."""
    level = x[~case].mean(axis=0)

    def measured(offset: float) -> np.ndarray:
        gains = rng.lognormal(0, 0.35, len(level))
        return level + rng.normal(0, offset, len(level)) + gains * (x - level) + rng.normal(0, 0.25, x.shape)

    yield "unchanged", x
    yield "another lab", measured(0.4) + 1
    yield "another array", np.logaddexp2(0.8 * measured(1.5), 4)
    yield (
        "RNA-seq",
        np.log2(rng.poisson(2 ** (1.2 * measured(1.3) - 2) * rng.uniform(0.3, 3, (len(x), 1))) + 0.5),
    )


def main() -> None:
    study, found = children(), defaultdict(list)
    for trial in range(max(1, round(12 * harness.scale()))):
        panel = np.sort(np.random.default_rng(trial).choice(len(study.genes), PANEL, replace=False))
        genes = tuple(study.genes[at] for at in panel)
        samples = replace(study.train, values=study.train.values[:, panel], genes=genes)
        for name, procedure in RECIPES:
            quicker = {"repeats": 1, "trees": 200} if procedure == "paper" else {}
            options = getattr(SignatureModels(), name).model_copy(update={"procedure": procedure} | quicker)
            trainer = Trainer(method_for(name, options, trial), replace(study, genes=genes), None)
            half = outer_folds(samples, trainer.study.classes, 2, trainer.method.seed)[0]
            model, case = trainer.fit(samples.take(~half)).model, samples.label[half] == "SLE"
            unseen = np.full(len(case), "")
            for platform, values in platforms(samples.values[half], case, np.random.default_rng(trial)):
                score = model.probabilities(values, unseen, unseen)[:, 1]
                balanced = ((score[case] > 0.5).mean() + (score[~case] <= 0.5).mean()) / 2
                found[name, procedure, platform].append((auc(case, score), balanced))
    print("| Model | Procedure | Platform | AUC | Balanced accuracy |\n|---|---|---|---|---|")
    for key, figures in found.items():
        print("| " + " | ".join([*key, *(f"{mean:.2f}" for mean in np.mean(figures, axis=0))]) + " |")


if __name__ == "__main__":
    main()
