import pytest

from immunolake.modeling.reports import page
from tests.modeling.reports.pages import misplaced


@pytest.fixture(scope="module")
def misplaced_labels():
    """Gathers the clipped and overlapping labels of every figure that the module draws."""
    found, render = [], page.render

    def checked(axes, note):
        drawn = render(axes, note)
        found.extend(misplaced(axes.figure))
        return drawn

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "render", checked)
        yield found
