from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("admin/", admin.site.urls),
    path("", include("staging.urls")),
    path("", include("batchjobs.monitoring")),
]
