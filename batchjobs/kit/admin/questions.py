"""Limiting an action to the objects that its user saw, on a list or on a confirmation page."""

from collections.abc import Callable, Collection
from hashlib import blake2b
from typing import Any

from django import forms
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME, ActionForm
from django.db.models import QuerySet
from django.http import HttpRequest

from batchjobs.kit import db
from batchjobs.kit.admin.typed_fields import read_as_typed
from batchjobs.kit.language import Words

UP_TO, CHECKSUM = "up_to", "checksum"
# This input holds the id of the object on whose page the action began. The user returns to that page.
OF_OBJECT = "of_object"

_CHECKSUM_AND_HIGHEST_ID = "SELECT count(*), sum(id), sum(id::numeric * id), max(id) FROM (:ids) chosen(id)"


def checksum_of_ids(ids: Collection[int]) -> str:
    return f"{len(ids)}-{sum(ids)}-{sum(pk * pk for pk in ids)}"


def checksum(objects: QuerySet[Any]) -> tuple[str, str]:
    """Return the `checksum_of_ids` of the objects, worked out in the database, and their highest id."""
    [(*sums, highest)] = db.fetch(_CHECKSUM_AND_HIGHEST_ID, ids=objects.order_by().values("pk"))
    return "-".join(str(part or 0) for part in sums), str(highest or 0)


def sent_number(request: HttpRequest, name: str) -> int | None:
    text = request.POST.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 19 else None


def not_newer(request: HttpRequest, objects: QuerySet[Any]) -> QuerySet[Any]:
    """Leaves out what has been added since the page was made."""
    up_to = sent_number(request, UP_TO)
    return objects if up_to is None else objects.filter(pk__lte=up_to)


class ListedForm(ActionForm):
    """The action form of a list, with what "select all" stood for when the list was made."""

    up_to = forms.CharField(required=False, widget=forms.HiddenInput, label="")
    checksum = forms.CharField(required=False, widget=forms.HiddenInput, label="")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # django-unfold shows its Run button only once this attribute has told it of a choice. Django ignores it.
        self.fields["action"].widget.attrs["x-model"] = "action"


class Question:
    """A page that asks the user to confirm an action. An answer counts only if the page would still say the same.

    `intro` says what will be done, and is made by the code that will do it. `about` is what it will be done to.
    """

    def __init__(
        self,
        request: HttpRequest,
        title: Words,
        intro: Words,
        *,
        about: QuerySet[Any] | None = None,
        form: Callable[[Any], forms.BaseForm] = forms.Form,
    ) -> None:
        self.title, self.intro, self._request = title, intro, request
        ids, self._up_to = ("", "") if about is None else checksum(about)
        self._digest = blake2b(f"{ids} {intro}".encode(errors="replace"), digest_size=12).hexdigest()
        is_answered = "answered" in request.POST
        self.form = form(request.POST if is_answered else None)
        read_as_typed(self.form)
        self.has_changed = is_answered and request.POST.get("asked", self._digest) != self._digest

    @property
    def is_confirmed(self) -> bool:
        return self.form.is_valid() and not self.has_changed

    @property
    def answers(self) -> dict[str, Any]:
        return self.form.cleaned_data

    @property
    def carried(self) -> list[tuple[str, object]]:
        """The hidden inputs that send the answer back to the same list action, with the same selection."""
        of_list = (ACTION_CHECKBOX_NAME, "action", "select_across", OF_OBJECT)
        selection = [(name, value) for name in of_list for value in self._request.POST.getlist(name)]
        return [*selection, ("answered", 1), ("asked", self._digest), (UP_TO, self._up_to)]
