from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ModelViewSet

from portal.api.access import IsAdministrator
from portal.api.base import Resource
from portal.notifications import outbox, webhooks
from portal.notifications.models import WEB_ADDRESS, Delivery, Webhook
from portal.reviews.models import Event


class WebhookSerializer(serializers.ModelSerializer[Webhook]):
    url = serializers.CharField(max_length=500, validators=[WEB_ADDRESS])
    kinds = serializers.ListField(
        child=serializers.ChoiceField(Event.Kind.values), required=False, help_text="Empty for all."
    )

    class Meta:
        model = Webhook
        fields = ["id", "url", "kinds", "secret", "created_at"]
        read_only_fields = ["secret"]


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    class Meta:
        model = Delivery
        fields = ["id", "uuid", "type", "body", "state", "tries", "result", "due_at", "created_at"]


class Webhooks(Resource, ModelViewSet[Webhook]):
    """Manage webhooks. Only administrators may."""

    queryset = Webhook.objects.all()
    serializer_class = WebhookSerializer
    permission_classes = [IsAdministrator]

    @extend_schema(request=None, responses={202: DeliverySerializer})
    @action(detail=True, methods=["post"])
    def ping(self, request: Request, pk: int) -> Response:
        return self.respond(webhooks.ping(self.get_object()), DeliverySerializer, status=202)

    @extend_schema(responses=DeliverySerializer(many=True))
    @action(detail=True)
    def deliveries(self, request: Request, pk: int) -> Response:
        """List the webhook's deliveries, newest first."""
        return self.respond_page(self.get_object().deliveries.all(), DeliverySerializer)

    @extend_schema(request=None, responses={202: DeliverySerializer})
    @action(detail=True, methods=["post"], url_path="deliveries/<int:delivery>/again")
    def again(self, request: Request, pk: int, delivery: int) -> Response:
        """Send a delivery again, with the same id."""
        found = self.get_object().deliveries.filter(pk=delivery)
        outbox.send_again(found)
        return self.respond(get_object_or_404(found), DeliverySerializer, status=202)
