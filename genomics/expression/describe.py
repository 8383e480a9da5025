"""A series' sample fields, for choosing a study's label, subject and batch."""

import duckdb
import polars as pl

MOST_VALUES = 12

_QUERY = """
-- Each field's commonest values. Fields that divide the samples into a few groups come first.
WITH counted AS (
    SELECT field, value, count(DISTINCT sample_id) AS samples
    FROM geo.samples WHERE series = $series GROUP BY ALL
)
SELECT field, value, samples, count(*) OVER (PARTITION BY field) AS distinct_values
FROM counted
QUALIFY row_number() OVER (PARTITION BY field ORDER BY samples DESC, value)
    <= CASE WHEN distinct_values <= 2 * $most THEN 2 * $most WHEN samples > 1 THEN $most ELSE 3 END
ORDER BY distinct_values = 1, distinct_values > 2 * $most, field, samples DESC, value
"""


def describe_series(db: duckdb.DuckDBPyConnection, name: str) -> pl.DataFrame:
    """A row for each value of each field, with its samples. A field with many values shows its commonest."""
    return db.sql(_QUERY, params={"series": name, "most": MOST_VALUES}).pl()
