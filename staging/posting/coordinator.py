"""The task `staging.post`: it takes a snapshot of the rows, and adds workers for them."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from batchjobs.api import batch_task
from batchjobs.extension import RunningTask, actor_for, companies_to_work_on
from batchjobs.kit import db, text
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import Words, project_language
from staging import history
from staging.kinds import RegisteredKind, Rows, kind_named, kinds
from staging.models import Import, ImportStatus
from staging.posting import backlog
from staging.posting.backlog import Slice
from staging.posting.counts import IN_ERROR, ROWS, rows_done
from staging.posting.worker import post_rows

MOST_THREADS = 16
MOST_TASKS = 100_000
STRATEGIES = {
    # Translators: These are ways to share rows among threads. With this one, each thread takes the next free rows.
    "top-picking": _("Top picking"),
    # Translators: With this way to share rows among threads, each task gets a fixed bundle of rows.
    "bundling": _("Bundling"),
    # Translators: With this way to share rows among threads, each row gets a task of its own.
    "individual": _("Individual"),
}
# Pages translate the first line of a task's docstring when they show it.
_SUMMARY = _("Posts the rows of one kind that are To be processed.")
# These are the captions of worker tasks.
THREAD = _("thread {number} of {total}")
_ROW = _("row {number} of {total}")
_BUNDLE = _("bundle {number} of {total}")

_SLICES_OF_A_SIZE = """
SELECT count(*), min(id), max(id)
FROM (SELECT id, (row_number() OVER (ORDER BY id) - 1) / :size AS slice FROM (:rows) r(id)) numbered
GROUP BY slice ORDER BY slice
"""
_EVEN_SLICES = """
SELECT count(*), min(id), max(id)
FROM (SELECT id, ntile(:number) OVER (ORDER BY id) AS slice FROM (:rows) r(id)) numbered
GROUP BY slice ORDER BY slice
"""


class PostForm(forms.Form):
    folded_fields = ("threads", "strategy", "bundle_size", "source_import", "error_limit")

    kind = forms.ChoiceField(
        label=_("Rows"), choices=lambda: [("", _("Choose…")), *((kind.name, kind.label) for kind in kinds.values())]
    )
    threads = forms.IntegerField(label=_("Threads"), min_value=1, max_value=MOST_THREADS, initial=4)
    strategy = forms.ChoiceField(
        label=_("Strategy"),
        choices=list(STRATEGIES.items()),
        initial="top-picking",
        help_text=_("Top picking suits almost everything. Bundling suits even rows, and individual a few heavy ones."),
    )
    bundle_size = forms.IntegerField(
        label=_("Bundle size"), min_value=1, required=False, help_text=_("For bundling. Empty for a bundle per thread.")
    )
    source_import = forms.IntegerField(
        label=_("Import"), min_value=1, required=False, help_text=_("Its number, to post it alone.")
    )
    error_limit = forms.IntegerField(
        label=_("Error limit"),
        min_value=0,
        required=False,
        help_text=_("Stop in Error once more rows than this have failed."),
    )
    chosen = forms.BooleanField(required=False, widget=forms.HiddenInput)
    # The id of the last row that the user has seen. Later rows are not posted.
    up_to = forms.IntegerField(required=False, widget=forms.HiddenInput)

    def clean(self) -> None:
        number, kind = self.cleaned_data.get("source_import"), self.cleaned_data.get("kind")
        if number and kind and not Import.objects.filter(pk=number, kind=kind, status=ImportStatus.STAGED).exists():
            refusal = gettext("There is no staged import {number} of {kind}.")
            raise ValidationError(refusal.format(number=number, kind=kind))


@project_language()
def caption_of_posting(kind: RegisteredKind) -> str:
    # Translators: This is a job's caption. The kind is a plural such as "vendor invoices", and may follow a colon.
    return gettext("Post {kind}").format(kind=kind.plural)


def _permission(params: Mapping[str, Any]) -> str | None:
    return kinds[params["kind"]].permission("change") if params.get("kind") in kinds else None


@batch_task(
    name="staging.post",
    caption=_("Post staged rows"),
    form=PostForm,
    permission=_permission,
    offered_to=lambda user: any(kind.allows(Actor.of(user), "change") for kind in kinds.values()),
    titled=lambda params: caption_of_posting(kinds[params["kind"]]),
    replans=True,
)
def coordinate(
    ctx: RunningTask,
    kind: str,
    threads: int,
    strategy: str,
    bundle_size: int | None,
    source_import: int | None,
    error_limit: int | None,
    chosen: bool,
    up_to: int | None,
) -> None:
    """Posts the rows of one kind that are To be processed."""
    staged = kind_named(kind)
    source = Import.objects.get(pk=source_import) if source_import else None
    taken = backlog.snapshot(
        staged,
        ctx.run_id,
        source=source,
        chosen_for_job=ctx.job_id if chosen else None,
        up_to=up_to,
        companies=companies_to_work_on(ctx) if staged.scope_field else None,
    )
    # A resumed run has counts from before. The rows that it gave back then must not be counted twice.
    earlier = ctx.family_counts(ctx.claim.id)
    ctx.count(ROWS, rows_done(earlier) + taken.rows - earlier[ROWS])
    if not taken.rows:
        # Translators: The kind is a plural such as "vendor invoices". It may come first, before a colon.
        ctx.log(gettext("There are no {kind} to post.").format(kind=staged.plural))
        return
    count = text.number(taken.rows)
    ctx.log(ngettext("{count} row to post.", "{count} rows to post.", taken.rows).format(count=count))
    if source:
        words = ngettext("Run {run}: {count} row of {file}.", "Run {run}: {count} rows of {file}.", taken.rows)
    else:
        words = ngettext("Run {run}: {count} row.", "Run {run}: {count} rows.", taken.rows)
    detail = words.format(run=ctx.run_id, count=count, file=source)
    history.of_posting(staged, ctx.run_id, ctx.job.companies, detail, by=actor_for())
    if staged.has_lanes and strategy != "top-picking":
        ctx.log(gettext("These rows keep their order in lanes, so the workers pick lanes and not slices."))
        strategy = "top-picking"

    params = {"kind": kind, "error_limit": error_limit, "earlier_errors": earlier[IN_ERROR]}
    if strategy == "top-picking":
        add_workers(ctx, THREAD, [taken] * threads, params | {"threads": threads})
    else:
        size = 1 if strategy == "individual" else bundle_size
        slices = _slices(backlog.rows_of_run(staged, ctx.run_id), taken, threads, size)
        add_workers(ctx, _ROW if size == 1 else _BUNDLE, slices, params | {"threads": 1})


def add_workers(ctx: RunningTask, caption: Words, slices: list[Slice], params: Mapping[str, Any]) -> None:
    """Add a worker task for each slice. The workers do the work, so they get the coordinator's timeout and retries."""
    words = str(caption)
    for number, part in enumerate(slices, 1):
        ctx.header.add_runtime_task(
            post_rows,
            params={**params, **part._asdict()},
            caption=words.format(number=number, total=len(slices)),
            timeout=ctx.claim.timeout,
            retries=ctx.claim.retries,
        )
    ctx.header.save()


def _slices(rows: Rows, taken: Slice, threads: int, size: int | None) -> list[Slice]:
    if size and taken.rows / size > MOST_TASKS:
        refusal = ngettext(
            "{count} row would make over {limit} tasks. Use top picking, or larger bundles.",
            "{count} rows would make over {limit} tasks. Use top picking, or larger bundles.",
            taken.rows,
        )
        raise ValidationError(refusal.format(count=text.number(taken.rows), limit=text.number(MOST_TASKS)))
    ids = rows.filter(pk__range=(taken.first_id, taken.last_id)).values("pk")
    found = (
        db.fetch(_SLICES_OF_A_SIZE, rows=ids, size=size) if size else db.fetch(_EVEN_SLICES, rows=ids, number=threads)
    )
    return list(map(Slice._make, found))
