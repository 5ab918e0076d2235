import gc
import signal

import pytest
from hypothesis import settings as hypothesis_settings

from tests.environment import DATABASE
from tests.mail import MailServer

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")
# A shell starts its background jobs deaf to Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """These fixtures make a test slow. The default run keeps only the few such tests that are marked `kill`."""
    for item in items:
        if {"servers", "shared_server", "as_role", "browser", "clock"} & set(
            item.fixturenames
        ) and not item.get_closest_marker("kill"):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    # What has been imported stays for good, so the garbage collector need not look through it again and again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker):
    from tests.template_database import start_migrated

    with django_db_blocker.unblock():
        start_migrated(DATABASE)


@pytest.fixture
def servers(transactional_db, tmp_path):
    """Starts real servers, for this test alone."""
    from tests.processes import Servers

    running = Servers(tmp_path)
    yield running
    running.close()


@pytest.fixture(scope="module")
def _module_server(django_db_setup, django_db_blocker, tmp_path_factory):
    from tests.processes import SharedServer

    shared = SharedServer(tmp_path_factory.mktemp("shared"))
    yield shared
    with django_db_blocker.unblock():
        shared.stop()


@pytest.fixture
def shared_server(transactional_db, _module_server):
    """A real server that a module's tests share. No other test of that module may commit work."""
    _module_server.make_ready()
    yield
    _module_server.stop_unless_idle()


@pytest.fixture
def new_worker(transactional_db, settings):
    """Makes real workers in the test's own process, which the test steps."""
    from tests.workers import SteppedWorker

    # The ceiling would apply to the whole test process, which passes it in a long run.
    settings.BATCHJOBS = settings.BATCHJOBS | {"WORKER_MEMORY_MB": 0}
    made = []

    def make(*arguments, **options):
        made.append(SteppedWorker(*arguments, **options))
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture
def worker(new_worker):
    return new_worker()


@pytest.fixture
def rival(transactional_db):
    """A second connection, in autocommit."""
    with DATABASE.connect("batchjobs") as link:
        yield link


@pytest.fixture
def gate(tmp_path):
    from tests.gates import Gate

    return lambda name="gate": Gate(tmp_path / name)


@pytest.fixture
def database(django_db_setup):
    return DATABASE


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


@pytest.fixture
def smtp(settings):
    """A mail server that has not been started yet. This process's mail goes to it."""
    server, backend = MailServer(), "django.core.mail.backends.smtp.EmailBackend"
    if hasattr(settings, "MAILERS"):
        settings.MAILERS = {"default": {"BACKEND": backend, "OPTIONS": {"host": "127.0.0.1", "port": server.port}}}
    else:
        settings.EMAIL_BACKEND, settings.EMAIL_HOST, settings.EMAIL_PORT = backend, "127.0.0.1", server.port
    yield server
    server.stop()


@pytest.fixture
def clock(db, monkeypatch):
    from tests.clock import Clock

    return Clock(monkeypatch)
