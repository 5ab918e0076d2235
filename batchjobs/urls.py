"""The HTTP API. Include this, or else the `urls` of an app that adds routes to it."""

from importlib import import_module
from typing import Any, cast

from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.urls import path

from batchjobs.engine import hooks
from batchjobs.extension.http import api

for _module in ("batchjobs.http.jobs", *hooks.routes):
    import_module(_module)
_urls = api.urls
for _pattern in _urls[0]:
    # Under ATOMIC_REQUESTS a dead database would fail outside the API, as a 500 and not a 503.
    _pattern.callback = login_not_required(transaction.non_atomic_requests(cast(Any, _pattern.callback)))

urlpatterns = [path("api/v1/", _urls)]
