"""A staging model's fields as the columns of files and requests."""

from collections.abc import Collection, Sequence
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import models

from batchjobs.kit.language import Words, project_language, untranslated
from staging.readers import Column

Fields = dict[str, "models.Field[Any, Any]"]

_TYPES: list[tuple[type["models.Field[Any, Any]"], str]] = [
    (models.BooleanField, "boolean"),
    (models.DateTimeField, "datetime"),
    (models.DateField, "date"),
    (models.DecimalField, "decimal"),
    (models.FloatField, "decimal"),
    (models.IntegerField, "integer"),
    (models.TextField, "text"),
    (models.CharField, "identifier"),
    (models.UUIDField, "identifier"),
    (models.TimeField, "identifier"),
]


def fields_of(model: Any, own: Collection[str]) -> Fields:
    """Return the model's fields that a file or a request can fill, by name. The fields named in `own` are left out."""
    return {f.name: f for f in model._meta.concrete_fields if f.name not in own and f.editable and not f.generated}


def spellings_of(label: Words) -> list[str]:
    """Return a label as files may have it, whoever reads them: in English, and in the project's language."""
    with untranslated():
        english = str(label)
    with project_language():
        return list(dict.fromkeys([english, str(label)]))


def column_for(name: str, field: "models.Field[Any, Any]", synonyms: Sequence[str], column_type: str = "") -> Column:
    if not (column_type := column_type or next((each for cls, each in _TYPES if isinstance(field, cls)), "")):
        raise ImproperlyConfigured(
            f"{field} cannot be a column. Stage the text that names the thing and look it up in post(), "
            "or give the field editable=False."
        )
    return Column(
        name=name,
        type=column_type,
        required=not (field.blank or field.has_default() or field.db_default is not models.NOT_PROVIDED),
        synonyms=tuple(synonyms),
        max_length=None if isinstance(field, models.UUIDField) else field.max_length,
        max_digits=getattr(field, "max_digits", None),
        decimal_places=getattr(field, "decimal_places", None),
        help=field.help_text,
    )
