"""The tables of OMOP CDM 5.4, and those that account for an extract's rows."""

from immunolake.warehouse.omop.fields import column
from immunolake.warehouse.omop.other_tables import OTHER_TABLES
from immunolake.warehouse.tables import Column, Table


def _cdm(name: str, doc: str, columns: str) -> Table:
    return Table(f"omop.{name}", doc, tuple(column(field) for field in columns.split()))


PERSON = _cdm(
    "person",
    "One row for each person",
    """person_id gender_concept_id year_of_birth month_of_birth day_of_birth birth_datetime race_concept_id
    ethnicity_concept_id location_id provider_id care_site_id person_source_value gender_source_value
    gender_source_concept_id race_source_value race_source_concept_id ethnicity_source_value
    ethnicity_source_concept_id""",
)
OBSERVATION_PERIOD = _cdm(
    "observation_period",
    "The spans in which a person's care is recorded",
    """observation_period_id person_id observation_period_start_date observation_period_end_date
    period_type_concept_id""",
)
DEATH = _cdm(
    "death",
    "Deaths",
    """person_id death_date death_datetime death_type_concept_id cause_concept_id cause_source_value
    cause_source_concept_id""",
)
VISIT_OCCURRENCE = _cdm(
    "visit_occurrence",
    "Encounters with the health system",
    """visit_occurrence_id person_id visit_concept_id visit_start_date visit_start_datetime visit_end_date
    visit_end_datetime visit_type_concept_id provider_id care_site_id visit_source_value
    visit_source_concept_id admitted_from_concept_id admitted_from_source_value discharged_to_concept_id
    discharged_to_source_value preceding_visit_occurrence_id""",
)
CONDITION_OCCURRENCE = _cdm(
    "condition_occurrence",
    "Diagnoses, signs and symptoms",
    """condition_occurrence_id person_id condition_concept_id condition_start_date condition_start_datetime
    condition_end_date condition_end_datetime condition_type_concept_id condition_status_concept_id
    stop_reason provider_id visit_occurrence_id visit_detail_id condition_source_value
    condition_source_concept_id condition_status_source_value""",
)
DRUG_EXPOSURE = _cdm(
    "drug_exposure",
    "Drugs prescribed, dispensed or given",
    """drug_exposure_id person_id drug_concept_id drug_exposure_start_date drug_exposure_start_datetime
    drug_exposure_end_date drug_exposure_end_datetime verbatim_end_date drug_type_concept_id stop_reason
    refills quantity days_supply sig route_concept_id lot_number provider_id visit_occurrence_id
    visit_detail_id drug_source_value drug_source_concept_id route_source_value dose_unit_source_value""",
)
PROCEDURE_OCCURRENCE = _cdm(
    "procedure_occurrence",
    "Procedures",
    """procedure_occurrence_id person_id procedure_concept_id procedure_date procedure_datetime
    procedure_end_date procedure_end_datetime procedure_type_concept_id modifier_concept_id quantity
    provider_id visit_occurrence_id visit_detail_id procedure_source_value procedure_source_concept_id
    modifier_source_value""",
)
MEASUREMENT = _cdm(
    "measurement",
    "Lab results and vital signs",
    """measurement_id person_id measurement_concept_id measurement_date measurement_datetime
    measurement_time measurement_type_concept_id operator_concept_id value_as_number value_as_concept_id
    unit_concept_id range_low range_high provider_id visit_occurrence_id visit_detail_id
    measurement_source_value measurement_source_concept_id unit_source_value unit_source_concept_id
    value_source_value measurement_event_id meas_event_field_concept_id""",
)
OBSERVATION = _cdm(
    "observation",
    "Survey answers and other clinical facts",
    """observation_id person_id observation_concept_id observation_date observation_datetime
    observation_type_concept_id value_as_number value_as_string value_as_concept_id qualifier_concept_id
    unit_concept_id provider_id visit_occurrence_id visit_detail_id observation_source_value
    observation_source_concept_id unit_source_value qualifier_source_value value_source_value
    observation_event_id obs_event_field_concept_id value_source_concept_id operator_concept_id""",
)
DEVICE_EXPOSURE = _cdm(
    "device_exposure",
    "Devices and supplies",
    """device_exposure_id person_id device_concept_id device_exposure_start_date
    device_exposure_start_datetime device_exposure_end_date device_exposure_end_datetime
    device_type_concept_id unique_device_id production_id quantity provider_id visit_occurrence_id
    visit_detail_id device_source_value device_source_concept_id unit_concept_id unit_source_value
    unit_source_concept_id""",
)
CONCEPT = _cdm(
    "concept",
    "The vocabulary's concepts",
    """concept_id concept_name domain_id vocabulary_id concept_class_id standard_concept concept_code
    valid_start_date valid_end_date invalid_reason""",
)
CONCEPT_ANCESTOR = _cdm(
    "concept_ancestor",
    "Each concept's ancestors, at any distance",
    """ancestor_concept_id descendant_concept_id min_levels_of_separation max_levels_of_separation""",
)
CONCEPT_RELATIONSHIP = _cdm(
    "concept_relationship",
    "Direct links between concepts, such as 'Maps to'",
    """concept_id_1 concept_id_2 relationship_id valid_start_date valid_end_date invalid_reason""",
)
CORE = (
    PERSON,
    OBSERVATION_PERIOD,
    DEATH,
    VISIT_OCCURRENCE,
    CONDITION_OCCURRENCE,
    DRUG_EXPOSURE,
    PROCEDURE_OCCURRENCE,
    MEASUREMENT,
    OBSERVATION,
    DEVICE_EXPOSURE,
    CONCEPT,
    CONCEPT_ANCESTOR,
    CONCEPT_RELATIONSHIP,
)
"""The tables that studies read. They always exist, and a fault in one blocks."""

OTHER = tuple(_cdm(name, doc, columns) for name, (doc, columns) in OTHER_TABLES.items())
"""Loaded where the extract has them."""
CDM = {table.name.removeprefix("omop."): table for table in CORE + OTHER}


def cdm_columns(table: str, rows: str | None = None) -> str:
    """What follows FROM to read `omop.<table>`, or a query for some `rows` of it, without the extract's own columns.

    DuckDB takes a column before an alias, so a site's `day` or `number` would silently replace a query's own.
    """
    declared = CDM[table.removeprefix("omop.")]
    source = f"({rows})" if rows else declared.name
    return f"(SELECT {', '.join(each.name for each in declared.columns)} FROM {source})"


_ORIGIN = (
    Column("table_name", "VARCHAR", "The OMOP table"),
    Column("file", "VARCHAR", "The file, from the top of the extract"),
)
REJECTED_ROWS = Table(
    "quality.rejected_rows",
    "Each input row that was set aside, with its reason",
    (
        *_ORIGIN,
        Column("line", "BIGINT", "Its line in a text file, or its row in another kind, counted from 1"),
        Column("column_name", "VARCHAR", "The first column at fault; NULL if the fault is the row's shape"),
        Column("value", "VARCHAR", "What that cell holds"),
        Column("reason", "VARCHAR", "Why the row could not be read"),
        Column("content", "VARCHAR", "The row's cells, joined by |"),
    ),
)
SOURCE_FILES = Table(
    "quality.source_files",
    "What became of the rows of each file of the extract",
    (
        *_ORIGIN,
        Column("rows_read", "BIGINT", "The rows in the file, less its header and blank rows"),
        Column("rows_loaded", "BIGINT", "Those that are in the table"),
        Column("rows_rejected", "BIGINT", "Those that are in quality.rejected_rows"),
    ),
)
