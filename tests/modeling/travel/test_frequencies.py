"""No rare allele's count can be read from a model file."""

import base64
import io

import duckdb
import polars as pl
import pytest

from immunolake.genomics.variants.scores.staging import thawed
from immunolake.modeling.travel.frequencies import shareable_frequencies


def test_rare_alleles_share_one_frequency_and_common_ones_keep_theirs():
    db = duckdb.connect()
    db.execute(
        "CREATE SCHEMA variants; CREATE TABLE variants.samples AS SELECT 1.0 AS call_rate FROM range(1010)"
    )
    copies = [0, 1, 7, 20, 300, 2000, 2019, 2020]
    pl.DataFrame({"mean_copies": [count / 1010 for count in copies]}).write_parquet(packed := io.BytesIO())
    given = {"scores": [{"weights": base64.b64encode(packed.getvalue()).decode()}]}
    means = thawed(shareable_frequencies(db, given)["scores"][0])["mean_copies"].to_list()
    rare = 10 / 900
    assert means == pytest.approx([0, rare, rare, rare, 300 / 1010, 2 - rare, 2 - rare, 2])
