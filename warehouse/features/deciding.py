"""Which records may decide how a study's values are read, such as a lab's unit or a question's kind."""

from duckdb import DuckDBPyConnection

_CUTOFFS = """SELECT person_id, min(cutoff) AS first_cutoff, max(cutoff) FILTER (member) AS last_cutoff
    FROM indexed GROUP BY person_id"""


def has_repeated_people(db: DuckDBPyConnection) -> bool:
    """Whether anyone has several cutoffs. Only then does one record bear on whether another decides."""
    return bool(db.sql("SELECT count(*) > count(DISTINCT person_id) FROM indexed").fetchall()[0][0])


def marked(db: DuckDBPyConnection, records: str, subject: str, informative: str = "true") -> str:
    """Each of `records` (person_id, day) once, with `decides` and `member`.

    A person's records of one `subject` decide up to the first of their cutoffs that has an `informative` one.
    So a record after an entry's cutoff never decides how that entry's value is read. `member` is true for a
    record that an entry of the cohort sees, false for any other that decides, and NULL for the rest.
    """
    joined, until = f"({records}) LEFT JOIN ({_CUTOFFS}) USING (person_id)", "first_cutoff"
    if has_repeated_people(db):
        joined += f"""LEFT JOIN (
            SELECT earliest.person_id, {subject}, cutoff AS own_cutoff FROM (
                SELECT person_id, {subject}, min(day) AS day FROM ({records}) WHERE {informative} GROUP BY ALL
            ) AS earliest ASOF JOIN indexed ON earliest.person_id = indexed.person_id AND day <= cutoff
        ) USING (person_id, {subject})"""
        until = "coalesce(own_cutoff, first_cutoff)"
    return f"""SELECT *, coalesce(day <= {until}, false) AS decides,
            CASE WHEN day <= last_cutoff THEN true WHEN decides THEN false END AS member
        FROM {joined}"""
