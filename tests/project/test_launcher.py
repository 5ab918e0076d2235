import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from batchproject.home import batch_home, secret_key
from batchproject.private_db import PrivateDatabase

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[2]
# A small project, so that these tests do not wait for the product's migrations.
SETTINGS = """
from batchproject.settings import DATABASES, PRIVATE_DATABASE, SECRET_KEY
INSTALLED_APPS = ["probe", "batchproject", "django.contrib.contenttypes"]
"""
COMMAND = """
import sys
from django.contrib.contenttypes.models import ContentType
from django.core.management.base import BaseCommand
from django.db import connection

class Command(BaseCommand):
    def handle(self, **options):
        _, is_new = ContentType.objects.get_or_create(app_label="probe", model=__name__)
        print(connection.settings_dict["NAME"], "new" if is_new else "seen", flush=True)
        sys.stdin.read()
"""
PIP = """
import os, sys
if "install" in sys.argv:
    with open(os.environ["INSTALLS"], "a") as log:
        print(sys.argv[-1], file=log)
    print("noise")
    sys.exit("broken" in open(sys.argv[-1]).read())
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def launch(command, cwd=None, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHON"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=cwd, env=inherited | variables, text=True, **pipes)


def finish(process):
    output, errors = process.communicate(timeout=120)
    return process.returncode, output, errors


def refusal(process):
    code, output, errors = finish(process)
    assert code != 0 and output == "" and "Traceback" not in errors, errors
    return errors


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write(folder / "small_settings.py", SETTINGS)
    for name in ("probe", "demo"):
        write(folder / f"probe/management/commands/{name}.py", COMMAND)
    database = PrivateDatabase(folder / "batch home")
    yield database
    database.stop("immediate")
    shutil.rmtree(folder)


@pytest.fixture
def manage(project):
    def start(*arguments, **variables):
        options = ["--settings=small_settings", "--pythonpath", project.home.parent]
        defaults = {"BATCH_HOME": str(project.home), "DATABASE_URL": ""}
        return launch([sys.executable, ROOT / "manage.py", *arguments, *options], **defaults | variables)

    return start


@pytest.fixture
def run(tmp_path):
    """`./run` in a checkout of its own, where pip only records what it is asked to install."""
    checkout = tmp_path / "a checkout"
    write(checkout / "manage.py", "import os, sys; print(os.getcwd(), sys.argv[1:])")
    write(checkout / "requirements.txt", "one\n")
    write(checkout / "requirements-dev.txt", "two\n")
    write(tmp_path / "stubs/pip.py", PIP)
    shutil.copy(ROOT / "run", checkout)
    (tmp_path / "link").symlink_to("a checkout/run")
    log = tmp_path / "installs"
    defaults = {"PYTHON": sys.executable, "PYTHONPATH": str(tmp_path / "stubs"), "INSTALLS": str(log)}

    def start(*arguments, **variables):
        return launch([tmp_path / "link", *arguments], cwd=tmp_path, **defaults | variables)

    start.checkout, start.installs = checkout, lambda: log.read_text().split()
    yield start
    shutil.rmtree(tmp_path)


def test_the_secret_key_is_made_once_and_kept_private(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BATCH_HOME", "home")
    assert batch_home() == tmp_path / "home" and not batch_home().exists()
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: secret_key(), range(8)))) == 1
    assert stat.S_IMODE((batch_home() / "secret_key").stat().st_mode) == 0o600


def test_help_and_mistakes_start_no_server(manage, tmp_path):
    home = str(tmp_path)
    assert finish(manage("probe", "--help", BATCH_HOME=home))[0] == 0
    assert "Unknown command" in refusal(manage("porbe", BATCH_HOME=home))
    assert "stopped" in refusal(manage("private_db", "status", BATCH_HOME=home))
    assert not PrivateDatabase(tmp_path).data.exists()


def test_two_first_commands_at_once_start_and_migrate_quietly(manage, project):
    both = [manage("probe"), manage("probe")]
    assert sorted(finish(one)[:2] for one in both) == [(0, "batchjobs new\n"), (0, "batchjobs seen\n")]
    assert project.url() in finish(manage("private_db", "status"))[1]
    assert finish(manage("private_db", "stop"))[0] == 0
    assert not project.is_running()


def test_the_demo_is_alone_in_a_fresh_database_whatever_database_url_says(manage, project):
    first = manage("demo", DATABASE_URL=project.url("absent"))
    try:
        assert first.stdout.readline() == "demo new\n"
        assert "Another demo is running" in refusal(manage("demo"))
        first.send_signal(signal.SIGINT)
    finally:
        code, _, errors = finish(first)
    assert (code, errors) == (130, "")
    assert finish(manage("demo"))[:2] == (0, "demo new\n")


def test_an_unreachable_database_is_one_line(manage, tmp_path):
    url = PrivateDatabase(tmp_path).url()
    [line] = refusal(manage("probe", DATABASE_URL=url)).splitlines()
    assert "Check DATABASE_URL" in line
    assert "Traceback" in finish(manage("probe", "--traceback", DATABASE_URL=url))[2]


def test_a_malformed_database_url_is_explained(manage):
    assert "must look like" in refusal(manage("probe", DATABASE_URL="postgresql://me@localhost:port/books"))


def test_the_users_own_database_is_not_migrated_for_them(manage, project):
    project.start()
    project.create_database("theirs")
    [line] = refusal(manage("probe", DATABASE_URL=project.url("theirs"))).splitlines()
    assert "Run the command migrate" in line


def test_run_installs_once_when_raced_and_keeps_the_callers_folder(run, tmp_path):
    for process in [run("a b", ""), run("a b", "")]:
        assert finish(process)[:2] == (0, f"{tmp_path} ['a b', '']\n")
    assert finish(run())[2] == ""
    assert run.installs() == ["requirements.txt"]


def test_run_test_installs_the_development_requirements_too(run):
    for command in ("test", "help", "test"):
        assert finish(run(command))[0] == 0
    assert run.installs() == ["requirements-dev.txt"]


def test_run_keeps_an_existing_venv_and_tries_again_after_a_failure(run):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", run.checkout / ".venv"], check=True)
    write(run.checkout / ".venv/theirs", "")
    assert finish(run())[0] == 0
    write(run.checkout / "requirements.txt", "broken\n")
    assert "Could not install" in refusal(run())
    write(run.checkout / "requirements.txt", "one\n")
    assert finish(run())[0] == 0
    assert len(run.installs()) == 3 and (run.checkout / ".venv/theirs").exists()


def test_run_refuses_a_python_that_will_not_do(run):
    assert "3.11 or later" in refusal(run(PYTHON="false"))
