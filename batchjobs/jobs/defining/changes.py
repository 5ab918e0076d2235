"""What changed between two definitions, in words for the job's history."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext

from batchjobs.jobs.defining.definition import SETTINGS, Definition
from batchjobs.kit import scopes
from batchjobs.kit.language import project_language
from batchjobs.kit.text import moment, number, storable
from batchjobs.models import AlertRule, BatchJob
from batchjobs.tasks import registry

MOST_SENTENCES = 20
MOST_TASKS = 200


@project_language()
def describe_changes(before: Definition, after: Definition) -> str:
    sentences = [
        *_settings(before, after),
        *_recurrence(before, after),
        *_triggers(before, after),
        *_alerts(before, after),
        *_tasks(before, after),
    ]
    if (unsaid := len(sentences) - MOST_SENTENCES) > 0:
        more = ngettext("And {count} more change.", "And {count} more changes.", unsaid)
        sentences[MOST_SENTENCES:] = [more.format(count=number(unsaid))]
    return " ".join(sentences)


@project_language()
def changed_tasks(before: Definition, after: Definition) -> dict[str, list[str]]:
    """Return, for the audit trail, what each changed task ran before and what it runs now."""
    tasks, changes = before.tasks | after.tasks, {}
    for _change, task_id in islice(_differences(before.tasks, after.tasks), MOST_TASKS):
        pair = [_task_as_text(definition.tasks.get(task_id)) for definition in (before, after)]
        changes[_("task {id}, “{task}”").format(id=task_id, task=tasks[task_id]["caption"])] = pair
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
        return pgettext("value of a setting", "none")
    if name == "companies":
        return scopes.in_words(value)
    if isinstance(value, datetime):
        return moment(value)
    if label_of_choice := getattr(job, f"get_{name}_display", None):
        return str(label_of_choice())
    return str(value)


def _recurrence(before: Definition, after: Definition) -> Iterator[str]:
    if after.recurrence != before.recurrence:
        yield rule.describe() if (rule := after.rule()) else _("No recurrence.")


def _triggers(before: Definition, after: Definition) -> Iterator[str]:
    companies = after.settings["companies"]
    for cause in sorted(before.triggers - after.triggers):
        yield _("Removed a trigger: {trigger}.").format(trigger=cause.in_words(companies))
    for cause in sorted(after.triggers - before.triggers):
        yield _("Added a trigger: {trigger}.").format(trigger=cause.in_words(companies))
    if after.deadline != before.deadline:
        rule = after.deadline_rule()
        yield _("Deadline: {rule}").format(rule=rule.describe()) if rule else _("No deadline.")


def _alerts(before: Definition, after: Definition) -> Iterator[str]:
    for_user = {
        "added": _("Added the alerts for {user}."),
        "changed": _("Changed the alerts for {user}."),
        "removed": _("Removed the alerts for {user}."),
    }
    for_everyone = {
        "added": _("Added the alerts for everyone."),
        "changed": _("Changed the alerts for everyone."),
        "removed": _("Removed the alerts for everyone."),
    }
    for change, user_id in _differences(before.alerts, after.alerts):
        user = AlertRule(user_id=user_id).user
        yield for_user[change].format(user=user) if user else for_everyone[change]


def _tasks(before: Definition, after: Definition) -> Iterator[str]:
    tasks = before.tasks | after.tasks
    of_task = {
        "added": _("Added the task “{task}”."),
        "changed": _("Changed the task “{task}”."),
        "removed": _("Removed the task “{task}”."),
    }
    of_dependency = {
        "added": _("Added the dependency of “{task}” on “{earlier}”."),
        "changed": _("Changed the dependency of “{task}” on “{earlier}”."),
        "removed": _("Removed the dependency of “{task}” on “{earlier}”."),
    }
    for change, task_id in _differences(before.tasks, after.tasks):
        yield of_task[change].format(task=tasks[task_id]["caption"])
    for change, (task_id, parent_id) in _differences(before.dependencies, after.dependencies):
        yield of_dependency[change].format(task=tasks[task_id]["caption"], earlier=tasks[parent_id]["caption"])


def _differences(before: Mapping[Any, Any], after: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for key in {**before, **after}:
        if key not in after:
            yield "removed", key
        elif key not in before:
            yield "added", key
        elif before[key] != after[key]:
            yield "changed", key
