from django.urls import path

from portal.attachments import views

urlpatterns = [
    path("attachments/", views.attach, name="attach"),
    path("attachments/<int:attachment>/remove", views.remove, name="remove-attachment"),
]
