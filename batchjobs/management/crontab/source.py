"""Writing a crontab's entries as Python."""

import keyword
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count

from django.conf import settings
from django.utils.text import slugify

from batchjobs.management.crontab.entries import Entry, LeftOut


def as_python(lines: list[Entry | LeftOut]) -> str:
    entries = [line for line in lines if isinstance(line, Entry)]
    locks, names = Counter(entry.launch.lock for entry in entries), set[str]()
    parts = ["\n".join(_introduction(entries))]
    for line in lines:
        if isinstance(line, LeftOut):
            parts.append(_comment(f"NOT CARRIED OVER, line {line.number}: {line.why}", line.line))
        else:
            parts.append("\n".join(_job(line, _free_name(line, names), shares_lock=locks[line.launch.lock] > 1)))
    return "\n\n\n".join(parts)


def _introduction(entries: list[Entry]) -> Iterator[str]:
    yield "# Review these jobs, put them in an app's batch_tasks module, and run batch_sync."
    if not all(entry.zone for entry in entries):
        yield f"# Times without a time_zone are in the project's, {settings.TIME_ZONE}. Cron went by its machine's."
    if any(entry.launch.env for entry in entries):
        yield "# Values in env are stored with the job. A secret is better kept in the batch server's own environment."
    yield "from batchjobs.api import Alerts, Recurrence, batch_job"


def _job(entry: Entry, name: str, *, shares_lock: bool) -> Iterator[str]:
    launch, remarks = entry.launch, list(entry.launch.remarks)
    if launch.lock and not shares_lock and launch.arguments[0] != launch.shell:
        remarks.append("It needs no flock, since a job's runs never overlap.")
    if entry.mail_to:
        remarks.append(f"Its errors are mailed to ADMINS, and no longer to {entry.mail_to}.")
    if not (launch.is_command or launch.cwd):
        remarks.append("It starts in the batch server's folder, unless you give it cwd. Cron started it at home.")
    yield _comment(f"Line {entry.number}. {entry.comment}".strip(), *remarks)
    yield f"@batch_job({name!r})"
    function = re.sub(r"\W", "_", name)
    is_usable = function.isidentifier() and not keyword.iskeyword(function) and function != "batch_job"
    yield f"def {function if is_usable else f'job_{function}'}(header):"
    options = {"cwd": launch.cwd, "env": launch.env, "timeout": launch.timeout}
    what = list(map(repr, launch.arguments)) if launch.is_command else [repr(launch.arguments)]
    given = ", ".join([*what, *(f"{option}={value!r}" for option, value in options.items() if value)])
    yield f"    header.{'add_command' if launch.is_command else 'add_program'}({given})"
    zone = f", time_zone={entry.zone!r}" if entry.zone else ""
    yield f"    header.recurrence = Recurrence(cron={entry.cron!r}{zone})"
    if launch.lock and shares_lock:
        yield f"    header.serial_key = {launch.lock[-100:]!r}"
    yield f"    header.alerts = Alerts(error=True{', email=True' if entry.mail_to else ''})"


def _free_name(entry: Entry, taken: set[str]) -> str:
    stem = slugify(entry.launch.title.replace("_", "-"))[:80]
    stem = stem if re.search("[a-z]", stem) else f"line-{entry.number}"
    name = next(name for name in chain([stem], (f"{stem}-{number}" for number in count(2))) if name not in taken)
    taken.add(name)
    return name


def _comment(*lines: str) -> str:
    return "\n".join(f"# {line}".replace("\0", "") for line in lines)
