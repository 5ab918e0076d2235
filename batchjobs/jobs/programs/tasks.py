import os
import re
import signal
import sys
from collections import deque
from collections.abc import Mapping, Sequence

from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import connection
from django.utils.translation import gettext as _

from batchjobs.engine.attempts.running import RunningTask
from batchjobs.jobs.programs.process_group import run_to_its_end
from batchjobs.kit.processes import child_environment

LINES_IN_A_REASON = 5
_DATE = re.compile(r"\{business_date(?::([^{}]*))?\}")


def command(ctx: RunningTask, arguments: list[str], cwd: str = "", env: Mapping[str, str] | None = None) -> None:
    """Runs a management command in a process of its own."""
    if connection.in_atomic_block:
        _call_in_a_test(_with_date(ctx, arguments))
        return
    python = [sys.executable, "-P", "-m", f"{__package__}.manage", connection.settings_dict["NAME"]]
    _run(ctx, [*python, *_with_date(ctx, arguments)], cwd, child_environment() | dict(env or {}))


def program(ctx: RunningTask, arguments: list[str], cwd: str = "", env: Mapping[str, str] | None = None) -> None:
    """Runs a program."""
    _run(ctx, _with_date(ctx, arguments), cwd, os.environ | dict(env or {}))


def _with_date(ctx: RunningTask, texts: Sequence[str]) -> list[str]:
    return [_DATE.sub(lambda found: format(ctx.business_date, found[1] or ""), text) for text in texts]


def _run(ctx: RunningTask, arguments: list[str], cwd: str, env: Mapping[str, str]) -> None:
    last_lines: deque[str] = deque(maxlen=LINES_IN_A_REASON)

    def take(line: str) -> None:
        ctx.reporter.output(line)
        if line.strip():
            last_lines.append(line[:300])

    env = {**env, "BATCH_BUSINESS_DATE": str(ctx.business_date), "BATCH_KEY": ctx.key}
    try:
        status = run_to_its_end(arguments, cwd or None, env, take, lambda: ctx.cancel_requested)
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise ValidationError(_("It cannot be started: {problem}").format(problem=error)) from None
    if status:
        # Translators: "It" is a program, which a signal of the operating system has ended.
        ending = (
            _exited(status) if status > 0 else _("(It was ended: {signal}.)").format(signal=signal.strsignal(-status))
        )
        raise ValidationError("\n".join([*last_lines, ending]))


def _exited(status: object) -> str:
    # Translators: "It" is a program, and the status is its exit code.
    return _("(It exited with the status {status}.)").format(status=status)


def _call_in_a_test(arguments: list[str]) -> None:
    """Another process could not see the rows of a test's transaction."""
    try:
        call_command(*arguments)
    except SystemExit as ending:
        if ending.code:
            raise ValidationError(_exited(ending.code)) from None
