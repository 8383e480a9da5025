"""A summary of the stored genotypes, for `immunolake describe genotypes`."""

import duckdb
import polars as pl

_BY_REGION = """
SELECT coalesce(region, 'all') AS region, build,
       count(pos) AS sites,
       count(*) FILTER (list_max(frequencies) <= 0.99) AS common_sites,
       count(*) FILTER (len(alleles) > 2) AS multi_allelic,
       count(filter) AS filtered,
       (SELECT count(*) FROM variants.samples) AS samples,
       round(avg(call_rate), 4) AS call_rate
FROM variants.regions AS regions
LEFT JOIN variants.sites AS sites
    ON region IS NULL OR (sites.chrom = regions.chrom AND pos BETWEEN first_pos AND last_pos)
GROUP BY 1, 2
ORDER BY 1
"""


def describe_genotypes(db: duckdb.DuckDBPyConnection) -> pl.DataFrame:
    """A row for each region. A common site has a minor allele frequency of 1% or more."""
    return db.sql(_BY_REGION).pl()
