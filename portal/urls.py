from django.contrib import admin
from django.urls import include, path

from portal import health, metrics

admin.site.site_header = admin.site.site_title = "Headroom accounts"
handler500 = health.server_error

urlpatterns = [
    path("", include("portal.reviews.urls")),
    path("", include("portal.operators.urls")),
    path("", include("portal.search.urls")),
    path("", include("portal.library.urls")),
    path("", include("portal.rejections.urls")),
    path("", include("portal.overview.urls")),
    path("targets/", include("portal.targets.urls")),
    path("api/runner/", include("portal.jobs.api")),
    path("api/v1/", include("portal.api.urls")),
    path("reviews/<int:pk>/", include("portal.sharing.urls")),
    path("reviews/<int:pk>/<int:number>/", include("portal.attachments.urls")),
    path("profiles/", include("portal.profiles.urls")),
    path("calculators/", include("portal.calculators.urls")),
    path("runners/", include("portal.jobs.urls")),
    path("healthz", health.healthz),
    path("metrics", metrics.page),
    path("", include("portal.people.urls")),
    path("", include("portal.notifications.urls")),
    path("", include("portal.audit.urls")),
    path("admin/", admin.site.urls),
]
