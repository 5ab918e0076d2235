import pytest

from tests.month_end.conftest import code  # noqa: F401 (fixtures)
from tests.outside.receivers import Receiver
from tests.web.conftest import as_role, member, tab_of  # noqa: F401


@pytest.fixture
def new_receiver():
    made = []
    yield lambda **options: made.append(Receiver(**options)) or made[-1]
    for one in made:
        one.close()


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()


@pytest.fixture
def webhooks(settings):
    def configure(**receivers):
        settings.BATCHJOBS = settings.BATCHJOBS | {"WEBHOOKS": receivers}

    return configure
