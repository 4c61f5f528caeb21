from django.urls import path

from portal.sharing.bundles import views

urlpatterns = [
    path("bundle.json.gz", views.of_all, name="bundle"),
    path("imports/", views.imports, name="imports"),
    path("imports/change", views.change, name="change-imports"),
]
