from django.urls import path

from portal.operators import controls, views

urlpatterns = [
    path("operators/", views.index, name="operators"),
    path("operators/<str:name>/", views.operator, name="operator"),
    path("hardware/<slug:key>/", views.hardware, name="hardware"),
    path("models/<slug:key>/", views.model, name="model"),
    path("reading-list/", views.reading, name="reading-list"),
    path("controls/", controls.matrix, name="controls"),
    path("controls.json", controls.raw, name="controls-json"),
]
