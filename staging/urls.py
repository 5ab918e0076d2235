"""The whole HTTP API, of which the routes for rows are a part."""

from batchjobs.urls import urlpatterns

__all__ = ["urlpatterns"]
