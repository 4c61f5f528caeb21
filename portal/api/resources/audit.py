from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.access import IsAdministrator
from portal.api.base import Resource, Serializer, filter_arguments
from portal.audit.models import COLUMNS, LOOKUPS, Entry


class AuditEntrySerializer(serializers.ModelSerializer[Entry]):
    class Meta:
        model = Entry
        fields = COLUMNS


class AuditQuery(Serializer):
    kind = serializers.ChoiceField(Entry.Kind.values, required=False)
    actor = serializers.CharField(required=False)
    since = serializers.DateField(required=False)
    until = serializers.DateField(required=False)


class Audit(Resource):
    serializer_class = AuditEntrySerializer
    permission_classes = [IsAdministrator]

    @extend_schema(parameters=[AuditQuery])
    def list(self, request: Request) -> Response:
        """List the audit log, newest first. Only administrators may."""
        return self.respond_page(Entry.objects.filter(**filter_arguments(self.query(AuditQuery), LOOKUPS)))
