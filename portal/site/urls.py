from django.contrib import admin
from django.urls import include, path

from portal.site import health, metrics
from portal.site.forms import lapse
from portal.site.intake import malformed

admin.site.site_header = admin.site.site_title = "Headroom accounts"
handler400 = malformed.bad_request
handler500 = health.server_error

urlpatterns = [
    path("", include("portal.pages.urls")),
    path("api/runner/", include("portal.api.runner")),
    path("api/v1/", include("portal.api.urls")),
    path("accounts/kept/<int:pk>/", lapse.resend, name="kept-form"),
    path("healthz", health.healthz),
    path("metrics", metrics.page),
    path("admin/", admin.site.urls),
]
