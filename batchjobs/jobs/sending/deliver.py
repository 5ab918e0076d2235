"""The task `batchjobs.deliver`."""

from pathlib import Path
from typing import Any, NoReturn

from django import forms
from django.core.exceptions import ValidationError
from django.core.files.base import ContentFile
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext_lazy

from batchjobs.conf import is_copy, setting
from batchjobs.engine.attempts import outputs
from batchjobs.engine.attempts.running import RunningTask
from batchjobs.jobs.sending import folders
from batchjobs.jobs.sending.destinations import Destination, destination_named
from batchjobs.kit import db
from batchjobs.models import RunFile, SentFile
from batchjobs.tasks.context import Canceled

State = SentFile.State


class DeliverForm(forms.Form):
    to = forms.ChoiceField(
        label=pgettext_lazy("where files are sent", "To"),
        choices=lambda: [(name, name) for name in setting("DESTINATIONS")],
        error_messages={"invalid_choice": gettext_lazy('BATCHJOBS["DESTINATIONS"] has no %(value)s.')},
    )


def deliver(ctx: RunningTask, to: str) -> list[str]:
    """Sends the files of the tasks that it depends on."""
    if is_copy():
        ctx.log(_("This system is a copy, and sends no files."))
        return []
    if not (files := list(outputs.files_for(ctx.claim).defer("data"))):
        ctx.log(_("The tasks before this one have attached no file."))
    if len({file.name for file in files}) < len(files):
        raise ValidationError(_("Two of the files have the same name, so one would take the other's place."))
    places = []
    for file in files:
        if ctx.cancel_requested:
            raise Canceled
        places.append(_Sending(ctx, file, destination_named(to)).complete())
    return places


class _Sending:
    def __init__(self, ctx: RunningTask, file: RunFile, destination: Destination) -> None:
        self._ctx, self._file, self._destination = ctx, file, destination
        self._record = SentFile.objects.filter(file=file, destination=destination.name)
        self._prefix = f".batchjobs-{file.task.run.key}-{file.pk}-"

    def complete(self) -> str:
        sent, folder = self._record.first(), self._destination.folder
        if sent is None or (sent.state == State.IN_DOUBT and not sent.place):
            self._ask_if_sent_before()
        if sent and sent.state == State.AGAIN:
            sent = None
        if sent is None and len(self._file.data) != self._file.size:
            self._refuse(_("“{file}” held personal data and has been erased, so it cannot be sent."))
        if sent is None and folder:
            sent = self._prepare_in(folder)
        if sent is None:
            self._hand_to_storage()
        elif sent.scratch and sent.state != State.DELIVERED:
            self._publish(Path(sent.scratch), Path(sent.place))
        elif sent.state != State.DELIVERED:
            self._look_in_storage(sent.place)
        if folder:
            folders.clear_away(folder, self._prefix)
        return self._record.get().place

    def _ask_if_sent_before(self) -> None:
        """A task that is run again makes a new file, which may well repeat what the receiver has had."""
        same = {"run_id": self._ctx.run_id, "name": self._file.name, "destination": self._destination.name}
        if SentFile.objects.filter(**same).exclude(file=self._file).exists():
            self._begin(State.IN_DOUBT, "")
            self._refuse(
                _(
                    "This run has sent an earlier “{file}” to {destination}. Say on the run's page "
                    "whether that one is enough, or the new one is to be sent too."
                )
            )

    def _prepare_in(self, folder: Path) -> SentFile:
        # Each attempt has its own subfolder, so one that was given up for dead cannot write into the next one's file.
        scratch = folder / f"{self._prefix}{self._ctx.claim.id}-{self._ctx.attempt}"
        folders.prepare(scratch, bytes(self._file.data))
        return self._begin(State.PREPARED, str(folder / self._file.name), scratch=str(scratch))

    def _publish(self, scratch: Path, target: Path) -> None:
        try:
            with self._ctx.checkpoint(None):
                db.lock("batchjobs deliveries", str(target))
                if is_known := folders.publish(scratch, target):
                    self._note_delivered()
        except FileExistsError:
            self._refuse_to_overwrite()
        if not is_known:
            self._ask_a_person()

    def _hand_to_storage(self) -> None:
        store, name = self._destination.store, self._destination.name_for(self._file.name)
        if store.exists(name):
            self._refuse_to_overwrite()
        self._begin(State.SENDING, name)
        with self._ctx.checkpoint(None):
            # Many storages overwrite, so two deliveries must not both find the name free.
            db.lock("batchjobs deliveries", f"{self._destination.storage} {name}")
            if is_taken := store.exists(name):
                self._record.delete()
            else:
                self._note_delivered(place=store.save(name, ContentFile(bytes(self._file.data))))
        if is_taken:
            self._refuse_to_overwrite()

    def _look_in_storage(self, name: str) -> None:
        if not self._destination.store.exists(name):
            self._ask_a_person()
        with self._destination.store.open(name) as found:
            if found.read() != bytes(self._file.data):
                self._ask_a_person()
        with self._ctx.checkpoint(None):
            self._note_delivered()

    def _begin(self, state: str, place: str, scratch: str = "") -> SentFile:
        which = {"run_id": self._ctx.run_id, "name": self._file.name, "destination": self._destination.name}
        with self._ctx.checkpoint(None):
            progress = {"state": state, "place": place, "scratch": scratch, "at": db.now()}
            return self._record.update_or_create(file=self._file, defaults=which | progress)[0]

    def _note_delivered(self, **changes: Any) -> None:
        self._record.update(state=State.DELIVERED, at=db.now(), **changes)
        self._ctx.count("files delivered")

    def _refuse(self, message: str) -> NoReturn:
        raise ValidationError(message.format(file=self._file.name, destination=self._destination.name))

    def _refuse_to_overwrite(self) -> NoReturn:
        self._refuse(
            _(
                "{destination} already has a file named “{file}”, and nothing is overwritten. "
                "Resume the run once that one has been collected."
            )
        )

    def _ask_a_person(self) -> NoReturn:
        with self._ctx.checkpoint(None):
            self._record.update(state=State.IN_DOUBT, run_id=self._ctx.run_id, at=db.now())
        self._refuse(
            _(
                "It is not known whether “{file}” has reached {destination}. Ask the receiver, "
                "and say on the run's page whether it has arrived or is to be sent again."
            )
        )
