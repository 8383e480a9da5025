"""A phenotype follows the tables that its definition reads, present or not, and no other."""

import json

from immunolake.assets.omop import omop_step
from immunolake.assets.phenotypes import with_phenotypes
from immunolake.warehouse.omop.settings import OmopSource
from immunolake.warehouse.phenotypes.settings import Phenotype
from immunolake.warehouse.store.runner import run_steps
from tests.orchestration.command_line import write
from tests.warehouse.phenotypes.definitions import A, definition, event


def test_only_a_table_that_it_names_rebuilds_it(store):
    def built(files):
        write(store.root, files)
        source = omop_step(store.root, OmopSource.model_validate("omop"))
        steps = with_phenotypes(store.root, {"p": Phenotype(atlas="p.json")}, [source])
        version = run_steps(store, steps)["phenotypes/p"]
        return version.id, version.tables["phenotypes.p"]["rows"]

    periods = "person_id,observation_period_start_date,observation_period_end_date\n1,2010-01-01,2020-01-01\n"
    first = built(
        {
            "p.json": json.dumps(definition(event(A, "Specimen"))),
            "omop/person.csv": "person_id,year_of_birth\n1,1970\n",
            "omop/observation_period.csv": periods,
        }
    )
    assert first[1] == 0
    assert built({"omop/care_site.csv": "care_site_id\n1\n"}) == first
    specimens = f"specimen_id,person_id,specimen_concept_id,specimen_date\n1,1,{A},2015-01-01\n"
    assert built({"omop/specimen.csv": specimens})[1] == 1
