"""Finding PostgreSQL's programs: the machine's, or else conda-forge's."""

import asyncio
import os
import re
import shutil
import sys
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from filelock import FileLock
from platformdirs import site_cache_path, user_cache_path

from batchproject.private_db.account import is_root, run_as_server, server_account
from batchproject.private_db.errors import PrivateDatabaseError

OLDEST = 14
# Where packages keep them off PATH.
_USUAL_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/pgsql/bin",
)


def find(major: int | None) -> Path:
    """The folder of the programs. A data folder opens only with the major version that made it."""
    choice = os.environ.get("BATCH_POSTGRES", "")
    folders = [] if choice == "conda-forge" else [Path(choice).resolve()] if choice else set(_on_machine())
    fitting = [
        (version, folder) for folder in folders if (version := _major(folder)) >= OLDEST and major in (None, version)
    ]
    if fitting:
        return max(fitting)[1]
    if choice not in ("", "conda-forge"):
        needed = f"{major}, the version that made the private database," if major else f"{OLDEST} or later"
        raise PrivateDatabaseError(
            f"BATCH_POSTGRES names {choice}, which has no PostgreSQL {needed} "
            f"that the account {server_account().pw_name} can run."
        )
    return _from_conda_forge(major)


def _on_machine() -> Iterator[Path]:
    if on_path := shutil.which("initdb"):
        yield Path(on_path).resolve().parent
    for pattern in _USUAL_FOLDERS:
        yield from map(Path, glob(pattern))


def _major(folder: Path) -> int:
    """0 unless the server's account can run what is there."""
    try:
        answer = run_as_server([folder / "postgres", "--version"]).stdout
    except OSError:
        return 0
    version = re.search(r"\(PostgreSQL\) (\d+)", answer)
    return int(version[1]) if version and (folder / "initdb").exists() and (folder / "pg_ctl").exists() else 0


def _from_conda_forge(major: int | None) -> Path:
    # Root's own cache is closed to the account that runs the server.
    cache = site_cache_path("batchjobs") if is_root() else user_cache_path("batchjobs")
    umask = os.umask(0o022)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "lock"):
            installed = sorted(marker.parent for marker in cache.glob(f"postgresql-{major or '*'}/complete"))
            return (installed[-1] if installed else asyncio.run(_install(cache, major))) / "bin"
    except Exception as error:
        raise PrivateDatabaseError(
            f"This machine has no PostgreSQL {major or 'server'}, and conda-forge's could not be installed: {error}\n"
            "Install PostgreSQL, or set DATABASE_URL."
        ) from error
    finally:
        os.umask(umask)


async def _install(cache: Path, major: int | None) -> Path:
    import rattler  # large, and needed once

    print("Installing PostgreSQL from conda-forge. This happens once.", file=sys.stderr)
    wanted = f"postgresql {major}.*" if major else f"postgresql >={OLDEST}"
    records = await rattler.solve(["conda-forge"], [wanted], virtual_packages=rattler.VirtualPackage.detect())
    version = next(str(record.version) for record in records if record.name.normalized == "postgresql")
    prefix = cache / f"postgresql-{version.split('.')[0]}"
    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted installation left
    await rattler.install(records, target_prefix=prefix, cache_dir=cache / "packages", show_progress=False)
    (prefix / "complete").touch()
    return prefix
