"""The home page's panels, health, metrics and verification. `include("batchjobs.monitoring")` adds two routes."""

from django.urls import path

from batchjobs.monitoring import health, metrics

urlpatterns = [path("healthz", health.healthz), path("metrics", metrics.metrics)]
