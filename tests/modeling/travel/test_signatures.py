import numpy as np
import polars as pl
import pytest

from immunolake.modeling.signatures.model import SignatureModel
from immunolake.modeling.travel.signatures import class_words, shareable_signature
from immunolake.warehouse.errors import ConfigError
from tests.modeling.signatures.studies import planted, study_of, trainer_of


def fitted(name):
    samples = planted(0, subjects=30, genes=60)
    return trainer_of(study_of(samples), name, "paper").fit(samples).model


def test_a_radial_svm_is_refused():
    with pytest.raises(ConfigError, match="training samples' own values"):
        shareable_signature("boruta_svm", fitted("boruta_svm"))


def test_the_papers_forest_scores_alike_without_its_counts():
    model, new = fitted("lasso_forest"), planted(1, genes=60, change=0.7, series="b")
    shared = SignatureModel.from_state(shareable_signature("lasso_forest", model))
    given = new.values, new.batch, new.series
    np.testing.assert_array_equal(shared.probabilities(*given), model.probabilities(*given))
    assert shared.classifier.trees_.counts.max() == 1 < model.classifier.trees_.counts.max()


def test_only_words_that_several_subjects_share_and_that_have_one_meaning_travel():
    texts = {"Healthy": "control", "healthy.": "control", "patient 7": "SLE", "1": "SLE", "1.0": "SLE"}
    texts |= {"yes": "SLE", "Yes": "SLE", "infection": "control", "Infection": None}
    rows = pl.DataFrame({"label_text": list(texts), "label": list(texts.values())})
    rows = rows.with_columns(left_out=pl.lit(None, pl.String), subject_group=pl.int_range(pl.len()))
    assert class_words(rows) == {"healthy": "control"}
