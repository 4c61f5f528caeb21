from django.urls import path

from portal.sharing import views
from portal.sharing.bundles import views as bundles

urlpatterns = [
    path("share/", views.share, name="share"),
    path("export.md", views.export, name="export"),
    path("bundle.json.gz", bundles.of_review, name="review-bundle"),
    path("badge.svg", views.badge, name="badge"),
]
