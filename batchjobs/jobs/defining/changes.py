"""What changed between two definitions, in words for the job's history."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from django.utils.text import capfirst

from batchjobs.jobs.defining.definition import SETTINGS, Definition
from batchjobs.kit import scopes
from batchjobs.kit.text import counted, moment, storable
from batchjobs.models import AlertRule, BatchJob
from batchjobs.tasks import registry

MOST_SENTENCES = 20
MOST_TASKS = 200


def describe_changes(before: Definition, after: Definition) -> str:
    sentences = [
        *_settings(before, after),
        *_recurrence(before, after),
        *_triggers(before, after),
        *_alerts(before, after),
        *_tasks(before, after),
    ]
    if (unsaid := len(sentences) - MOST_SENTENCES) > 0:
        sentences[MOST_SENTENCES:] = [f"And {counted(unsaid, 'more change')}."]
    return " ".join(sentences)


def changed_tasks(before: Definition, after: Definition) -> dict[str, list[str]]:
    """Return, for the audit trail, what each changed task ran before and what it runs now."""
    tasks, changes = before.tasks | after.tasks, {}
    for _, task_id in islice(_differences(before.tasks, after.tasks), MOST_TASKS):
        pair = [_task_as_text(definition.tasks.get(task_id)) for definition in (before, after)]
        changes[f"task {task_id}, “{tasks[task_id]['caption']}”"] = pair
    return changes


def _task_as_text(task: Mapping[str, Any] | None) -> str:
    if task is None:
        return ""
    settings = {name: task[name] for name in ("ignore_failure", "retries", "timeout") if task[name]}
    params = registry.without_secrets(task["name"], task["params"])
    said = [task["name"], json.dumps(params, ensure_ascii=False, sort_keys=True) if params else ""]
    return storable(" ".join(filter(None, said + [f"{name}={value}" for name, value in settings.items()])))


def _settings(before: Definition, after: Definition) -> Iterator[str]:
    old, new = BatchJob(**before.settings), BatchJob(**after.settings)
    for column in SETTINGS:
        if before.settings[column] != after.settings[column]:
            name = column.removesuffix("_id")
            label = capfirst(getattr(BatchJob, name).field.verbose_name)
            yield f"{label}: {_shown(old, name)} → {_shown(new, name)}."


def _shown(job: BatchJob, name: str) -> str:
    if (value := getattr(job, name)) in (None, "", []):
        return "none"
    if name == "companies":
        return scopes.in_words(value)
    if isinstance(value, datetime):
        return moment(value)
    if label_of_choice := getattr(job, f"get_{name}_display", None):
        return str(label_of_choice())
    return str(value)


def _recurrence(before: Definition, after: Definition) -> Iterator[str]:
    if after.recurrence != before.recurrence:
        yield rule.describe() if (rule := after.rule()) else "No recurrence."


def _triggers(before: Definition, after: Definition) -> Iterator[str]:
    companies = after.settings["companies"]
    yield from (f"No longer runs {cause.in_words(companies)}." for cause in sorted(before.triggers - after.triggers))
    yield from (f"Runs {cause.in_words(companies)}." for cause in sorted(after.triggers - before.triggers))
    if after.deadline != before.deadline:
        yield f"Deadline: {rule.describe()}" if (rule := after.deadline_rule()) else "No deadline."


def _alerts(before: Definition, after: Definition) -> Iterator[str]:
    for verb, user_id in _differences(before.alerts, after.alerts):
        yield f"{verb} the alerts for {AlertRule(user_id=user_id).user or 'everyone'}."


def _tasks(before: Definition, after: Definition) -> Iterator[str]:
    tasks = before.tasks | after.tasks
    for verb, task_id in _differences(before.tasks, after.tasks):
        yield f"{verb} the task “{tasks[task_id]['caption']}”."
    for verb, (task_id, parent_id) in _differences(before.dependencies, after.dependencies):
        yield f"{verb} the dependency of “{tasks[task_id]['caption']}” on “{tasks[parent_id]['caption']}”."


def _differences(before: Mapping[Any, Any], after: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for key in {**before, **after}:
        if key not in after:
            yield "Removed", key
        elif key not in before:
            yield "Added", key
        elif before[key] != after[key]:
            yield "Changed", key
