import pytest

from immunolake.warehouse.errors import InputError
from tests.warehouse.features.extracts import extract, patient
from tests.warehouse.phenotypes.definitions import A, B, definition, event, made, needs


def test_a_mistyped_group_is_refused():
    mistyped = definition(event(A), needs(event(B), 1, 20) | {"Type": "ALL "})
    with pytest.raises(InputError, match="Type is 'ALL '"):
        made(extract(patient(1)), mistyped)
