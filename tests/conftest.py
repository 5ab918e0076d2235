import pytest
from hypothesis import settings as hypothesis_settings

from tests.environment import DATABASE

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker):
    from django.core.management import call_command

    DATABASE.start()
    DATABASE.create_database("batchjobs")
    with django_db_blocker.unblock():
        call_command("migrate", run_syncdb=True, verbosity=0)


@pytest.fixture
def database():
    return DATABASE


@pytest.fixture
def servers(transactional_db, tmp_path):
    from tests.processes import Servers

    running = Servers(tmp_path)
    yield running
    running.close()


@pytest.fixture
def vendor(db):
    from staging.ledger.models import Vendor

    return Vendor.objects.create(account="V1", name="Acme Ltd")


@pytest.fixture
def file(tmp_path):
    """Writes the lines to a new file, under the header of invoices unless another is given."""

    def write(*lines, header="vendor,invoice_number,invoice_date,amount,currency"):
        path = tmp_path / f"file {len(list(tmp_path.iterdir()))}.csv"
        path.write_text("\n".join([header, *lines]) + "\n")
        return path

    return write
