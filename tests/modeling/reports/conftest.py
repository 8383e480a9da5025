import pytest

from modeling.reports.drawing.sheet import Sheet
from tests.modeling.reports.pages import misplaced


@pytest.fixture(scope="module")
def misplaced_labels():
    """Gathers the clipped and overlapping labels of every figure that the module draws."""
    found, svg = [], Sheet.svg

    def checked(sheet):
        found.extend(misplaced(sheet))
        return svg(sheet)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sheet, "svg", checked)
        yield found
