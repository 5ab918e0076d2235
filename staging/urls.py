"""The URLs of the whole HTTP API, which include the routes for staged rows."""

from batchjobs.urls import urlpatterns

__all__ = ["urlpatterns"]
