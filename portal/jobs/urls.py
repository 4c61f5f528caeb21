from django.urls import path

from portal.jobs import views

urlpatterns = [path("", views.runners, name="runners")]
