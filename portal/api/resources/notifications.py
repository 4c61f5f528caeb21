from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import PageURLField, Resource, Serializer, filter_arguments
from portal.notifications.models import Notification


class NotificationSerializer(serializers.ModelSerializer[Notification]):
    url = PageURLField("path")
    review = serializers.IntegerField(source="event.review_id")
    kind = serializers.CharField(source="event.kind")
    created_at = serializers.DateTimeField(source="event.created_at")

    class Meta:
        model = Notification
        fields = ["id", "url", "review", "kind", "headline", "detail", "is_read", "created_at"]


class NotificationQuery(Serializer):
    is_read = serializers.BooleanField(required=False)


class Notifications(Resource):
    serializer_class = NotificationSerializer
    permission_classes = [IsAuthenticated]

    @extend_schema(parameters=[NotificationQuery])
    def list(self, request: Request) -> Response:
        """List your notifications, newest first."""
        wanted = filter_arguments(self.query(NotificationQuery), {"is_read": "is_read"})
        return self.respond_page(self.user.notifications.filter(**wanted).select_related("event"))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def read(self, request: Request, pk: int) -> Response:
        self.user.notifications.filter(pk=pk).update(is_read=True)
        return self.respond(get_object_or_404(self.user.notifications, pk=pk))
