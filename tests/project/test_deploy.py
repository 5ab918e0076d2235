"""The commands and probes in `deploy`, run on this machine from a wheel of the files that the Containerfile copies."""

import os
import re
import shutil
import socket
import subprocess
import sys
import zipfile
from urllib.request import Request, urlopen

import pytest
import yaml

from batchjobs.conf import DEFAULTS
from tests.processes import ROOT, until

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
PODS = {
    one["spec"]["template"]["spec"]["containers"][0]["name"]: one["spec"]["template"]["spec"]
    for one in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    if "template" in one["spec"]
}


def container(name):
    return PODS[name]["containers"][0]


class Image:
    """Stands for the image. Its port 8000 becomes a free one on loopback."""

    def __init__(self, folder, url):
        self.folder, self.started = folder, []
        (source := folder / "source").mkdir()
        for names in re.findall(r"^COPY (\w.*) \S+$", (DEPLOY / "Containerfile").read_text(), re.M):
            for name in names.split():
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=source, check=True
        )
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            wheel.extractall(folder / "site")
        (folder / "batchjobs").write_text(f"#!{sys.executable}\nfrom batchproject.cli import main\nmain()\n")
        (folder / "batchjobs").chmod(0o755)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.env = {
            "PATH": os.pathsep.join([str(folder), os.path.dirname(sys.executable), os.defpath]),
            "PYTHONPATH": str(folder / "site"),
            "HOME": str(folder),
            "DATABASE_URL": url,
            "SECRET_KEY": "for the test",
            "LANGUAGE_CODE": "de",
            "POD": "batch-0",
        }

    def start(self, command):
        here = {"0.0.0.0": "127.0.0.1", "localhost:8000": f"localhost:{self.port}", "$(POD)": self.env["POD"]}
        for theirs, ours in here.items():
            command = [word.replace(theirs, ours) for word in command]
        port = [f"--port={self.port}"] if "serve" in command else []
        self.started.append(subprocess.Popen([*command, *port], env=self.env, cwd=self.folder))
        return self.started[-1]

    def passes(self, command):
        return self.start(command).wait(120) == 0


@pytest.fixture
def image(django_db_setup, database, tmp_path):
    database.create_database("deployed")
    yield (image := Image(tmp_path, database.url("deployed")))
    for process in image.started:
        process.kill(), process.wait()
    database.drop_database("deployed")


def stop(process, seconds):
    process.terminate()
    assert process.wait(seconds) == 0


@pytest.mark.slow(once=True)
def test_the_commands_run_and_the_probes_tell_a_live_process_from_a_stopped_one(image):
    assert COMPOSE["migrate"]["command"] == container("migrate")["args"]
    assert image.passes(container("migrate")["args"])
    probes = [container("batch")[probe]["exec"]["command"] for probe in ("readinessProbe", "livenessProbe")]
    for command, checks in [
        (COMPOSE["batch"]["command"], [COMPOSE["batch"]["healthcheck"]["test"][1:]]),
        (container("batch")["args"], probes),
        (COMPOSE["web"]["command"], [COMPOSE["web"]["healthcheck"]["test"][1:]]),
    ]:
        process = image.start(command)
        until(lambda checks=checks: all(map(image.passes, checks)), 60)
        stop(process, PODS["batch"]["terminationGracePeriodSeconds"])
        assert not any(map(image.passes, checks))

    web, probe = image.start(container("web")["args"]), container("web")["readinessProbe"]["httpGet"]
    until(lambda: image.passes(COMPOSE["web"]["healthcheck"]["test"][1:]), 60)
    headers = {header["name"]: header["value"] for header in probe["httpHeaders"]}
    assert urlopen(Request(f"http://127.0.0.1:{image.port}{probe['path']}", headers=headers)).read() == b"ok\n"
    assert not image.passes(["batchjobs", "batch_health"])
    in_german = (
        "from django.utils.translation import gettext; assert gettext('Errors by cause') == 'Fehler nach Ursache'"
    )
    assert image.passes(["batchjobs", "shell", "-c", in_german])
    stop(web, 10)


def test_a_batch_server_is_given_the_time_that_it_may_take_to_stop():
    seconds = [PODS["batch"]["terminationGracePeriodSeconds"], int(COMPOSE["batch"]["stop_grace_period"].rstrip("s"))]
    assert min(seconds) > DEFAULTS["GRACE_SECONDS"] + 8
