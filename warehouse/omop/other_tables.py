"""The CDM tables that no study reads: each one's description and columns."""

OTHER_TABLES = {
    "visit_detail": (
        "Stays and transfers within a visit",
        """visit_detail_id person_id visit_detail_concept_id visit_detail_start_date
        visit_detail_start_datetime visit_detail_end_date visit_detail_end_datetime
        visit_detail_type_concept_id provider_id care_site_id visit_detail_source_value
        visit_detail_source_concept_id admitted_from_concept_id admitted_from_source_value
        discharged_to_source_value discharged_to_concept_id preceding_visit_detail_id
        parent_visit_detail_id visit_occurrence_id""",
    ),
    "note": (
        "Clinical notes",
        """note_id person_id note_date note_datetime note_type_concept_id note_class_concept_id note_title
        note_text encoding_concept_id language_concept_id provider_id visit_occurrence_id
        visit_detail_id note_source_value note_event_id note_event_field_concept_id""",
    ),
    "note_nlp": (
        "Terms found in notes",
        """note_nlp_id note_id section_concept_id snippet offset lexical_variant note_nlp_concept_id
        note_nlp_source_concept_id nlp_system nlp_date nlp_datetime term_exists term_temporal
        term_modifiers""",
    ),
    "specimen": (
        "Samples taken",
        """specimen_id person_id specimen_concept_id specimen_type_concept_id specimen_date
        specimen_datetime quantity unit_concept_id anatomic_site_concept_id disease_status_concept_id
        specimen_source_id specimen_source_value unit_source_value anatomic_site_source_value
        disease_status_source_value""",
    ),
    "fact_relationship": (
        "Links between records",
        """domain_concept_id_1 fact_id_1 domain_concept_id_2 fact_id_2 relationship_concept_id""",
    ),
    "location": (
        "Addresses",
        """location_id address_1 address_2 city state zip county location_source_value country_concept_id
        country_source_value latitude longitude""",
    ),
    "care_site": (
        "Places of care",
        """care_site_id care_site_name place_of_service_concept_id location_id care_site_source_value
        place_of_service_source_value""",
    ),
    "provider": (
        "Clinicians",
        """provider_id provider_name npi dea specialty_concept_id care_site_id year_of_birth
        gender_concept_id provider_source_value specialty_source_value specialty_source_concept_id
        gender_source_value gender_source_concept_id""",
    ),
    "payer_plan_period": (
        "Spans of insurance cover",
        """payer_plan_period_id person_id payer_plan_period_start_date payer_plan_period_end_date
        payer_concept_id payer_source_value payer_source_concept_id plan_concept_id plan_source_value
        plan_source_concept_id sponsor_concept_id sponsor_source_value sponsor_source_concept_id
        family_source_value stop_reason_concept_id stop_reason_source_value
        stop_reason_source_concept_id""",
    ),
    "cost": (
        "Charges and payments",
        """cost_id cost_event_id cost_domain_id cost_type_concept_id currency_concept_id total_charge
        total_cost total_paid paid_by_payer paid_by_patient paid_patient_copay paid_patient_coinsurance
        paid_patient_deductible paid_by_primary paid_ingredient_cost paid_dispensing_fee
        payer_plan_period_id amount_allowed revenue_code_concept_id revenue_code_source_value
        drg_concept_id drg_source_value""",
    ),
    "drug_era": (
        "Spans of exposure to an ingredient",
        """drug_era_id person_id drug_concept_id drug_era_start_date drug_era_end_date drug_exposure_count
        gap_days""",
    ),
    "dose_era": (
        "Spans at a constant dose",
        """dose_era_id person_id drug_concept_id unit_concept_id dose_value dose_era_start_date
        dose_era_end_date""",
    ),
    "condition_era": (
        "Spans with a condition",
        """condition_era_id person_id condition_concept_id condition_era_start_date condition_era_end_date
        condition_occurrence_count""",
    ),
    "episode": (
        "Phases of a disease or treatment",
        """episode_id person_id episode_concept_id episode_start_date episode_start_datetime
        episode_end_date episode_end_datetime episode_parent_id episode_number episode_object_concept_id
        episode_type_concept_id episode_source_value episode_source_concept_id""",
    ),
    "episode_event": (
        "The records of each episode",
        """episode_id event_id episode_event_field_concept_id""",
    ),
    "metadata": (
        "Facts about the extract",
        """metadata_id metadata_concept_id metadata_type_concept_id name value_as_string
        value_as_concept_id value_as_number metadata_date metadata_datetime""",
    ),
    "cdm_source": (
        "The extract's origin and versions",
        """cdm_source_name cdm_source_abbreviation cdm_holder source_description
        source_documentation_reference cdm_etl_reference source_release_date cdm_release_date
        cdm_version cdm_version_concept_id vocabulary_version""",
    ),
    "vocabulary": (
        "The vocabularies and their versions",
        """vocabulary_id vocabulary_name vocabulary_reference vocabulary_version vocabulary_concept_id""",
    ),
    "domain": ("The domains of concepts", """domain_id domain_name domain_concept_id"""),
    "concept_class": (
        "The classes of concepts",
        """concept_class_id concept_class_name concept_class_concept_id""",
    ),
    "relationship": (
        "The kinds of link between concepts",
        """relationship_id relationship_name is_hierarchical defines_ancestry reverse_relationship_id
        relationship_concept_id""",
    ),
    "concept_synonym": ("Other names of concepts", """concept_id concept_synonym_name language_concept_id"""),
    "source_to_concept_map": (
        "The site's own code mappings",
        """source_code source_concept_id source_vocabulary_id source_code_description target_concept_id
        target_vocabulary_id valid_start_date valid_end_date invalid_reason""",
    ),
    "drug_strength": (
        "The amount of each ingredient in a drug",
        """drug_concept_id ingredient_concept_id amount_value amount_unit_concept_id numerator_value
        numerator_unit_concept_id denominator_value denominator_unit_concept_id box_size
        valid_start_date valid_end_date invalid_reason""",
    ),
    "cohort": (
        "The site's own cohorts",
        """cohort_definition_id subject_id cohort_start_date cohort_end_date""",
    ),
    "cohort_definition": (
        "Their definitions",
        """cohort_definition_id cohort_definition_name cohort_definition_description
        definition_type_concept_id cohort_definition_syntax subject_concept_id cohort_initiation_date""",
    ),
    "cohort_attribute": (
        "Values for their members (CDM 5.3)",
        """cohort_definition_id subject_id cohort_start_date cohort_end_date attribute_definition_id
        value_as_number value_as_concept_id""",
    ),
    "attribute_definition": (
        "Definitions of those values (CDM 5.3)",
        """attribute_definition_id attribute_name attribute_description attribute_type_concept_id
        attribute_syntax""",
    ),
}
