"""The people behind a run: for whom it works, and who has had a hand in it.

This is the one rule for four eyes. Whoever has had a hand in a run may approve neither its sign-offs, nor the files
that it imports.
"""

from dataclasses import replace
from functools import cached_property

from django.utils.translation import gettext

from batchjobs.kit.actors import Actor, user_with_id
from batchjobs.kit.language import project_language
from batchjobs.kit.text import quoted
from batchjobs.models.lineage import Lineage
from batchjobs.models.request import RunRequest
from batchjobs.models.run import Run

_AUTHORING = ("created", "changed", "release")


class People:
    def __init__(self, run: Run) -> None:
        self._run, self._lineage = run, Lineage.from_stored(run.lineage)

    @cached_property
    def involved(self) -> dict[str, str]:
        """Map the id of each user who has had a hand in the run to a code for their part in it."""
        run_by = [str(self._run.run_by_id)] if self._run.run_by_id else []
        return {
            **{user_id: "author" for _name, user_id in self._authors if user_id},
            **dict.fromkeys(run_by, "run_by"),
            **dict.fromkeys(self._lineage.people, "earlier_requester"),
            **dict.fromkeys(self.direct_requester.people if self.direct_requester else (), "requester"),
        }

    @cached_property
    def direct_requester(self) -> Actor | None:
        """The user or client who asked for this very run, and not for one that caused it."""
        if self._request and self._request.requested_by:
            return Actor.of(self._request.requested_by)
        return self._request.client.actor if self._request and self._request.client else None

    def actor(self) -> Actor:
        """For whom the run works: its requester, or else its run-by user, or else its job's latest author."""
        name, user_id = self._requester() or self._run_by_or_author()
        if not name:
            with project_language():
                name = gettext("job {number}").format(number=self._run.job_id)
        actor = Actor.program(name, user=user_with_id(user_id))
        return replace(actor, helpers=frozenset(self.involved))

    def lineage_for_its_tasks(self) -> Lineage:
        """What a task starts is a part of its job's work, so everyone who had a hand in the run counts."""
        return self._passed_on(self._requester() or self._run_by_or_author(), set(self.involved))

    def lineage_for_its_followers(self) -> Lineage:
        """A trigger passes on only those who asked for the run. Saving a job that runs once is asking for its run."""
        if not (self._request or self._run.is_occurrence):
            return self.lineage_for_its_tasks()
        people = {*self._lineage.people, *(self.direct_requester.people if self.direct_requester else ())}
        return self._passed_on(self._requester() or ("", ""), people)

    def _passed_on(self, requester: tuple[str, str], people: set[str]) -> Lineage:
        run = self._run
        lineage = replace(
            self._lineage.followed_by(run.job.name or quoted(run.job)),
            date=run.date.isoformat(),
            occurrence=run.occurrence.isoformat() if run.occurrence else "",
            is_dated=run.is_dated,
        )
        return replace(lineage, requester=requester[0], requester_id=requester[1], people=sorted(people))

    def _requester(self) -> tuple[str, str] | None:
        if self.direct_requester:
            return self.direct_requester.name, self.direct_requester.user_id
        return (self._lineage.requester, self._lineage.requester_id) if self._lineage.requester else None

    def _run_by_or_author(self) -> tuple[str, str]:
        if self._run.run_by_id and (user := self._run.run_by):
            return str(user), str(user.pk)
        return self._authors[0] if self._authors else ("", "")

    @cached_property
    def _request(self) -> RunRequest | None:
        return next(iter(RunRequest.objects.select_related("requested_by", "client").filter(run_id=self._run.pk)), None)

    @cached_property
    def _authors(self) -> list[tuple[str, str]]:
        """The names and user ids of those who have made, changed or released the job, the latest first."""
        events = self._run.job.events.filter(action__in=_AUTHORING).exclude(actor="")
        return list(events.values_list("actor", "actor_id"))
