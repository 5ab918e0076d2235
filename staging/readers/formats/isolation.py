"""Unpacking a file in a process of its own, which may run out of memory or time, or crash, and harm nothing."""

import math
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from django.apps import apps
from django.conf import settings
from django.utils import translation
from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import number
from staging.readers.contract import Limits, ReadOptions
from staging.readers.formats.grid import Spool
from staging.readers.messages import size_text

T = TypeVar("T")
_COPIED_SETTINGS = ("USE_I18N", "LANGUAGE_CODE", "FORMAT_MODULE_PATH")


def isolated(work: Callable[..., T], options: ReadOptions, *arguments: Any) -> tuple[Spool, T]:
    """Call `work(spool, limits, *arguments)` in a child process. Return the spool that it filled, and its result."""
    spool, limits = Spool(), options.limits
    # The child inherits this mask. If a service manager's SIGTERM ended it, the file would be taken for damaged.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        child = subprocess.run(
            [_python(), "-P", "-c", f"from {__name__} import serve; serve()"],
            input=pickle.dumps(
                (_language_settings(), translation.get_language(), work, spool.descriptor, limits, arguments)
            ),
            capture_output=True,
            pass_fds=[spool.descriptor],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            timeout=min(limits.seconds, options.deadline - time.monotonic()),
        )
    except subprocess.TimeoutExpired:
        options.check_time()
        raise Refusal(
            _("Unpacking the file takes longer than the limit of {limit} s. Split it.").format(
                limit=number(limits.seconds)
            )
        ) from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if child.returncode < 0:
        raise _too_large(limits)
    if child.returncode:
        raise RuntimeError(f"The process that unpacks files failed: {child.stderr.decode(errors='replace')[-2000:]}")
    refusal, result = pickle.loads(child.stdout)
    if refusal:
        raise Refusal(refusal)
    return spool, result


def serve() -> None:
    language_settings, language, work, descriptor, limits, arguments = pickle.load(sys.stdin.buffer)
    # Setting up the whole project would take longer than most files do, and only its translations are needed.
    settings.configure(**language_settings)
    apps.populate([])
    if language:
        translation.activate(language)
    else:
        translation.deactivate_all()
    _lower_limit(resource.RLIMIT_AS, limits.memory_bytes)
    _lower_limit(resource.RLIMIT_CPU, math.ceil(limits.seconds) + 1)  # This ends the child even if the parent has died.
    _lower_limit(resource.RLIMIT_CORE, 0)
    try:
        answer = "", work(Spool(descriptor), limits, *arguments)
    except Refusal as refusal:
        answer = str(refusal), None
    except MemoryError:
        answer = str(_too_large(limits)), None
    pickle.dump(answer, sys.stdout.buffer)


def _language_settings() -> dict[str, Any]:
    """Return the settings with which a process that has no apps writes texts and numbers as this one does."""
    of_apps = [os.path.join(app.path, "locale") for app in apps.get_app_configs()]
    paths = [*map(str, settings.LOCALE_PATHS), *filter(os.path.isdir, of_apps)]
    return {name: getattr(settings, name) for name in _COPIED_SETTINGS} | {"LOCALE_PATHS": paths}


def _lower_limit(what: int, limit: int) -> None:
    with suppress(ValueError):  # The limit is lower already.
        resource.setrlimit(what, (limit, limit))


def _too_large(limits: Limits) -> Refusal:
    return Refusal(
        _(
            "The file is damaged, or takes more memory to unpack than the limit of {limit}. Save it again, or split it."
        ).format(limit=size_text(limits.memory_bytes))
    )


def _python() -> str:
    """Under uWSGI, `sys.executable` is the web server itself."""
    return sys.executable if "python" in Path(sys.executable).name else str(Path(sys.prefix, "bin", "python3"))
