import pytest

from staging.testing import stage_file
from tests.builders import command
from tests.erasing.payer import HEADER
from tests.web.conftest import as_role, member, tab_of  # noqa: F401 (fixtures)


@pytest.fixture
def debits(file):
    return lambda *lines, **options: stage_file("debits", file(*lines, header=HEADER), **options)


@pytest.fixture
def erase(admin_user):
    def by_command(kind, *where, options=(), reason="A letter"):
        conditions = [part for condition in where for part in ("--where", condition)]
        return command("staging_erase", kind, *conditions, "--reason", reason, "--user", "admin", "--json", *options)

    return by_command
