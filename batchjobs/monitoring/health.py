"""The route `/healthz`, which says whether the database can be reached and takes writes."""

from django.contrib.auth.decorators import login_not_required
from django.db import Error, connection, transaction
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

from batchjobs.kit import db
from batchjobs.kit.unavailable import unavailable


@login_not_required
@never_cache
@transaction.non_atomic_requests
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        if not db.drop_if_unfit():
            connection.ensure_connection()
        cause = "It is read-only." if db.is_lost() else ""
    except Error as error:
        cause = str(error)
    if cause:
        return unavailable(HttpResponse("The database cannot be reached, or takes no writes.\n", "text/plain"), cause)
    db.outage.ends()
    return HttpResponse("ok\n", "text/plain")
