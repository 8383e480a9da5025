import duckdb
import pytest

from expectations import custom
from tests.warehouse.omop.extracts import PERSON, ingest
from warehouse.errors import BlockedError, ConfigError

DIVERGENCE = "column_kl_divergence_to_be_less_than, column: odd, threshold: 0.1"


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(custom, "BATCH_ROWS", 4)
    db = duckdb.connect()
    db.execute("""CREATE SCHEMA omop; CREATE TABLE omop.t AS
        SELECT range AS n, range % 2 AS odd, nullif(range, 0) AS gap, NULL::DOUBLE AS void, range::VARCHAR AS code,
               DATE '2020-01-01' + range::INT AS day FROM range(10)""")

    def run(entry):
        (tmp_path / "expectations.yaml").write_text(f"omop.T:\n  - {{expect: {entry}}}\n")
        return custom.check_tables(db, tmp_path / "expectations.yaml", ["omop.t"])[0]

    return run


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("column_values_to_be_between, column: n, max_value: 7.50", (2, 10, False)),
        ("column_values_to_be_between, column: N, max_value: 7, mostly: 0.80", (2, 10, True)),
        ("column_values_to_be_between, column: n, max_value: 7, where: {odd: 1}", (1, 5, False)),
        ("column_values_to_be_between, column: gap, min_value: 1", (0, 9, True)),
        ("column_values_to_be_between, column: day, max_value: 2020-01-05", (5, 10, False)),
        ("column_values_to_be_between, column: void, min_value: 0", (0, 0, False)),
        (
            "column_values_to_be_between, column: n, min_value: 0, where: {code: \"1' OR '1'='1\"}",
            (0, 0, False),
        ),
        ("column_values_to_not_be_null, column: gap", (1, 10, False)),
        ("column_values_to_not_be_null, column: void", (10, 10, False)),
        ("column_values_to_be_in_set, column: code, value_set: [1, 2, 007]", (8, 10, False)),
        ("column_values_to_be_unique, column: odd", (10, 10, False)),
        ("column_pair_values_a_to_be_greater_than_b, column_A: n, column_B: odd", (2, 10, False)),
        ("expect_column_mean_to_be_between, column: n, min_value: 4.5, max_value: 4.5", (0, 1, True)),
        ("column_values_to_be_between, column: n, min_value: 0, where: {n: 99}", (0, 0, False)),
        (f"{DIVERGENCE}, partition_object: {{values: [0, 1], weights: [0.5, 0.5]}}", (0, 1, True)),
        (f"{DIVERGENCE}, partition_object: {{values: [0, 1], weights: [0.9, 0.1]}}", (1, 1, False)),
        ("column_distinct_values_to_be_in_set, column: odd, value_set: [0, 1, 2]", (0, 1, True)),
        ("column_distinct_values_to_equal_set, column: odd, value_set: [0, 1, 2]", (1, 1, False)),
        ("table_row_count_to_be_between, min_value: 11", (1, 1, False)),
        ("column_to_exist, column: other", (1, 1, False)),
    ],
)
def test_counts_and_verdicts(check, entry, expected):
    verdict = check(entry)
    assert (verdict.failed, verdict.total, verdict.passed) == expected


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("column_values_to_be_betwen, column: n", "Did you mean 'column_values_to_be_between'"),
        ("column_values_to_be_between, column: n, max_valeu: 1", "Did you mean 'max_value'"),
        ("column_values_to_be_between, column: gapp, max_value: 1", "Did you mean 'gap'"),
        ("column_values_to_be_between, column: n", "min_value and max_value"),
        ("column_values_to_be_between, column: code, max_value: 1", "the data was not judged"),
        ("column_values_to_be_unique, column: n, severity: fatal", "block or warn"),
    ],
)
def test_a_mistake_in_the_file_is_not_called_bad_data(check, entry, message):
    with pytest.raises(ConfigError, match=f"expectations.yaml, omop.t, entry 1: .*{message}"):
        check(entry)
    assert check("column_to_exist, column: n").passed


def test_the_file_gates_the_extract(store):
    ingest(store, {"person.csv": PERSON})
    file, entry = store.root / "expectations.yaml", "  - expect: table_row_count_to_equal\n    value: 3\n"
    file.write_text(f"omop.person:\n{entry}")
    with pytest.raises(BlockedError, match="user_table_row_count_to_equal"):
        ingest(store)
    file.write_text(f"omop.person:\n{entry}    severity: warn\n")
    assert [check.severity for check in ingest(store).checks if not check.passed] == ["warn"]
    file.write_text(f"omop.specimen:\n{entry}")
    with pytest.raises(ConfigError, match=r"the extract has no table 'omop\.specimen'"):
        ingest(store)
