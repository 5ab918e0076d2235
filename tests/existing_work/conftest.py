from unittest.mock import patch

import pytest

from batchjobs.tasks import registry
from tests.month_end.conftest import code, signers  # noqa: F401 (fixtures)
from tests.nights.conftest import broken  # noqa: F401 (a fixture)
from tests.web.conftest import as_role, member, tab_of  # noqa: F401 (fixtures)


@pytest.fixture(autouse=True)
def own_tasks():
    """The tasks that a test registers are gone after it."""
    with patch.dict(registry.tasks):
        yield
