import pytest

from tests.month_end.conftest import code, signers  # noqa: F401 (fixtures)
from tests.shop.batch_tasks import failing
from tests.web.conftest import as_role, member, tab_of  # noqa: F401 (fixtures)


@pytest.fixture(autouse=True)
def broken():
    """The pairs of a text and a date for which the task `shop.dated` fails."""
    yield failing
    failing.clear()
