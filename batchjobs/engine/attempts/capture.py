"""Copying what a task prints and logs into its run's log. A worker runs one task at a time, so all output is its."""

import logging
import os
import sys
from functools import cache
from typing import Any, TextIO

from batchjobs.engine.attempts.reporter import OUTPUT_LINE_LIMIT, Reporter

# These log what the run shows anyway, or would log about writing the log.
_LEFT_OUT = ("batchjobs", "psycopg", "django.db")
_FORMATTER = logging.Formatter("%(levelname)s %(message)s")


class _Tee:
    """Stands in for a standard stream. The text still reaches that stream."""

    def __init__(self, stream: TextIO, reporter: Reporter) -> None:
        self.stream, self.reporter, self._unfinished = stream, reporter, ""
        self._pid = os.getpid()

    def write(self, text: str) -> int:
        written = self.stream.write(text)
        # A forked process must keep off its parent's connection, and a stream that outlives its task is only a stream.
        if self._pid == os.getpid():
            *lines, rest = (self._unfinished + text).split("\n")
            self._unfinished = rest[: OUTPUT_LINE_LIMIT + 1]
            for line in lines:
                self.reporter.output(line)
        return written

    def end(self) -> TextIO:
        if self._unfinished:
            self.reporter.output(self._unfinished)
        self._pid = 0
        return self.stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


class _Handler(logging.Handler):
    errors: _Tee | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if not (errors := self.errors):
            return
        try:
            text = _FORMATTER.format(record)
        except Exception:
            self.handleError(record)
            return
        # Python's last resort is used only where there is no handler, so this one must do its work.
        if logging.root.handlers == [self] and record.levelno >= logging.WARNING:
            errors.stream.write(f"{text}\n")
        if not record.name.startswith(_LEFT_OUT) and errors._pid == os.getpid():
            for line in text.splitlines():
                errors.reporter.output(line)


_handler = _Handler()


class Captured:
    """A context manager. It is a class because quick tasks enter thousands a second."""

    def __init__(self, reporter: Reporter, module: str) -> None:
        self._out, self._errors = _Tee(sys.stdout, reporter), _Tee(sys.stderr, reporter)
        _let_info_through(module)

    def __enter__(self) -> None:
        self._outer, _handler.errors = _handler.errors, self._errors
        sys.stdout, sys.stderr = self._out, self._errors
        logging.root.addHandler(_handler)

    def __exit__(self, *error: object) -> None:
        sys.stdout, sys.stderr, _handler.errors = self._out.end(), self._errors.end(), self._outer
        if not self._outer:
            logging.root.removeHandler(_handler)


@cache
def _let_info_through(module: str) -> None:
    """A task's own package logs from INFO on, unless the project has set its level. Libraries keep theirs."""
    package = logging.getLogger(module.partition(".")[0])
    if not (package.level or package.name.startswith(_LEFT_OUT) or package.isEnabledFor(logging.INFO)):
        package.setLevel(logging.INFO)
