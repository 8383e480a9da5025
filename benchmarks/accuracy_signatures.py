"""What the signature methods make of noise, and how Boruta's choices compare with BorutaPy's."""

import numpy as np

from benchmarks import harness
from benchmarks._boruta_peer import boruta_py
from immunolake.modeling.estimators.boruta import Boruta
from immunolake.modeling.signatures.measures import Measured
from immunolake.modeling.signatures.settings import SignatureModels
from immunolake.modeling.signatures.training import Trainer
from immunolake.modeling.signatures.validation import cross_validate, outer_folds
from tests.modeling.signatures.studies import MODELS, method_for, noise, shifted_classes, study_of


def on_noise(name: str, seeds: int) -> None:
    """Default settings, on 48 subjects seen twice in two batches that hold 25% and 75% cases."""
    found = []
    for seed in range(seeds):
        samples = noise(seed)
        trainer = Trainer(method_for(name, getattr(SignatureModels(), name), seed), study_of(samples), None)
        measured = Measured(
            cross_validate(
                trainer, samples, outer_folds(samples, trainer.study.classes, 5, trainer.method.seed)
            ),
            trainer.study.classes,
        )
        found.append([row["value"] for row in measured.batch_metrics()])
    (alone, auc, within), error = np.mean(found, axis=0), np.std(found, axis=0) / np.sqrt(seeds)
    print(
        f"{name} on noise, {seeds} seeds: pooled AUC {auc:.3f} ± {error[1]:.3f}, "
        f"within batches {within:.3f} ± {error[2]:.3f}, batch alone {alone:.2f}",
        flush=True,
    )


def against_boruta_py(seeds: int) -> None:
    file = harness.workspace("accuracy_signatures") / "data.npz"
    for seed in range(seeds):
        x, y = shifted_classes(seed, 200, 200, np.linspace(1.3, 0.2, 20), classes=2 + seed % 2)
        np.savez(file, x=x, y=y)
        harness.call(boruta_py, file, "auto", 40, 1, python=harness.PEER_PYTHON)
        ours, theirs = Boruta(iterations=40).fit(x, y).decision_ == 1, np.load(f"{file}.npy")
        print(
            f"Boruta, seed {seed}: ours {ours.sum()}, BorutaPy {theirs.sum()}, both {(ours & theirs).sum()}",
            flush=True,
        )


if __name__ == "__main__":
    for model in MODELS:
        on_noise(model, max(2, round(30 * harness.scale())))
    against_boruta_py(max(1, round(3 * harness.scale())))
