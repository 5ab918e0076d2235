"""Lists that stay quick over millions of rows."""

from typing import Any

from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import PAGE_VAR, ChangeList
from django.core.paginator import Paginator
from django.db import DataError, transaction
from django.db.models import Max
from django.http import HttpRequest

from batchjobs.kit import db, internals, text
from batchjobs.kit.admin.questions import CHECKSUM, UP_TO, checksum_of_ids


class AtLeast(int):
    """A count that was stopped early. It prints as "1,000+"."""

    def __str__(self) -> str:
        return f"{text.number(int(self))}+"


class BoundedChangeList(ChangeList):
    """A change list that stops counting at a limit, because an exact count of millions of rows makes a list slow."""

    model_admin: Any

    def get_results(self, request: HttpRequest) -> None:
        try:
            with transaction.atomic():
                db.execute("SET LOCAL jit TO off")  # compiling would take longer than the bounded scan
                self._find_page(self.model_admin.counted_ahead(request))
        # Someone has typed an invalid lookup into the URL.
        except (DataError, IndexError, ValueError) as error:
            raise IncorrectLookupParameters(error) from error
        self.model_admin.prepare_page(request, list(self.result_list))

    def _find_page(self, counted_ahead: int) -> None:
        start = (min(max(self.page_num, 1), 10**6) - 1) * self.list_per_page
        # The scan is unordered, so that it can be parallel and stop early. If it finds every match, the later queries
        # use these ids and do not scan again.
        found = list(self.queryset.order_by().values_list("pk", flat=True)[: start + counted_ahead + 1])
        count, is_cut = len(found), len(found) > start + counted_ahead
        last_start = max(count - 1, 0) // self.list_per_page * self.list_per_page
        start = min(start, last_start)  # an action may have emptied the page that was asked for
        end, ordering = start + self.list_per_page, internals.explicit_ordering(self.queryset)
        # Record what "select all" stands for. If the list is too long to count, record only the highest id, so that an
        # action leaves out newer rows.
        if is_cut:
            self.listed = {UP_TO: self.model._base_manager.aggregate(highest=Max("pk"))["highest"]}
        else:
            self.listed = {UP_TO: max(found, default=0), CHECKSUM: checksum_of_ids(found)}
        self.is_cut = is_cut
        self.matches = matches = (
            self.queryset if is_cut else db.with_ids(self.root_queryset, sorted(found)).order_by(*ordering)
        )
        page = self.root_queryset.filter(pk__in=list(matches.values_list("pk", flat=True)[start:end]))
        self.result_list = self.apply_select_related(page).order_by(*ordering)
        self.result_count = AtLeast(count - 1) if is_cut else count
        self.paginator = Paginator(range(self.result_count), self.list_per_page)
        self.page_num = end // self.list_per_page
        self.first_shown, self.last_shown = min(start + 1, count), min(end, count)
        self.full_result_count, self.show_full_result_count, self.show_admin_actions = None, False, True
        self.can_show_all, self.multi_page = False, count > self.list_per_page

    def page_links(self) -> list[tuple[object, str]]:
        """Each page number with its URL. The current page and the gaps have an empty URL."""
        numbers = self.paginator.get_elided_page_range(self.page_num, on_each_side=2, on_ends=1)
        links: list[tuple[object, str]] = []
        for number in numbers if self.multi_page else ():
            is_link = isinstance(number, int) and number != self.page_num
            links.append((number, self.get_query_string({PAGE_VAR: number}) if is_link else ""))
        return links
