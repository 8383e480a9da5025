"""An expression study's fitted models, less their training samples and batches. The scores stay as they are."""

import copy
import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from immunolake.genomics.expression.labels import folded
from immunolake.modeling.estimators.base import Classifier
from immunolake.modeling.estimators.forest.kernel import LEAF
from immunolake.modeling.estimators.forest.portable import PortableForest
from immunolake.modeling.estimators.forest.random_forest import RandomForest, TunedForest
from immunolake.modeling.estimators.max_logistic.classifier import MaxLogistic
from immunolake.modeling.estimators.svm.classifier import SupportVectorClassifier
from immunolake.modeling.signatures.model import SignatureModel
from immunolake.modeling.signatures.preparation import Preparation
from immunolake.warehouse.errors import ConfigError

_ANSWERS = {"yes", "no", "true", "false", "positive", "negative", "pos", "neg", "present", "absent"}


def shareable_signature(name: str, model: SignatureModel) -> dict[str, Any]:
    """Its state. A batch's correction goes, since it applies to no sample of another batch."""
    preparation = Preparation(model.preparation.scaler)
    return replace(model, preparation=preparation, classifier=_classifier(name, model.classifier)).state()


def _classifier(name: str, fitted: Classifier) -> Classifier:
    model = copy.copy(fitted)
    match model:
        case SupportVectorClassifier(kernel="linear"):
            model.vectors_, model.duals_ = model.duals_ @ model.vectors_, np.eye(len(model.duals_))
            del model.left_out_probabilities_
        case SupportVectorClassifier():
            raise ConfigError(
                f"{name} cannot be exported: a radial SVM scores by its support vectors, which are training "
                f"samples' own values. Train it with `{name}: {{procedure: portable}}`, or name others with --model."
            )
        case PortableForest() | RandomForest():
            trees = model.trees_
            shares = trees.counts / trees.counts.sum(axis=1, keepdims=True)
            model.trees_ = trees._replace(counts=shares * (trees.feature == LEAF)[:, None])
            if isinstance(model, TunedForest):
                del model.curve_
        case MaxLogistic():
            model.sets_, model.coefficients_, model.ties_ = np.array([], str), model.coefficients_[-1:], []
        case _:
            raise ConfigError(f"{name} cannot be exported: it is not known to hold no sample's values.")
    return model


def class_words(samples: pl.DataFrame) -> dict[str, str]:
    """From a study's rows of geo.study_samples: the words that always stood for one class, in several subjects.

    A code such as `1` or `yes` is left out, as it may mean the opposite elsewhere.
    """
    chosen = samples.filter(pl.col("left_out").ne_missing("not selected")).drop_nulls("label_text")
    texts = chosen.group_by(pl.col("label_text").map_elements(folded, pl.String)).agg(
        pl.col("label").unique(), pl.col("subject_group").drop_nulls().n_unique()
    )
    return {
        text: labels[0]
        for text, labels, subjects in sorted(texts.rows(), key=lambda row: row[0])
        if len(labels) == 1 and subjects > 1 and re.search(r"[^\W\d_]{2}", text) and text not in _ANSWERS
    }
