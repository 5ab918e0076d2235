"""Health, metrics and verification. Opt in to the two routes with `path("", include("batchjobs.monitoring"))`."""

from django.urls import path

from batchjobs.monitoring import health, metrics

urlpatterns = [path("healthz", health.healthz), path("metrics", metrics.metrics)]
