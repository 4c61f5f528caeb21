from django.urls import path

from portal.audit import views

urlpatterns = [path("settings/audit/", views.entries, name="audit")]
