"""Endpoints for the operators and fusions, with all that a program needs to write a kernel or an adapter."""

from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from kernels import operators
from portal.api.base import PageURLField, Resource, Serializer
from portal.operators.description import Description
from portal.targets.queries import all_targets


def _words(**options: object) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), **options)  # type: ignore[arg-type]


class ArgumentSerializer(Serializer):
    name = serializers.CharField()
    dims = _words(
        allow_null=True,
        help_text="Set for a tensor that may have any layout of the envelope. Other tensors are dense.",
    )
    dtype = serializers.CharField(allow_null=True, help_text="Set if such a tensor does not have the call's dtype.")
    is_written = serializers.BooleanField(help_text="The call writes a result to it.")
    may_be_overwritten = serializers.BooleanField(help_text="`envelope.mutates` may name it.")


class SizeSerializer(Serializer):
    max = serializers.IntegerField(help_text="How far the checks go, unless the envelope limits it.")
    multiple_of = serializers.IntegerField()
    divided_by = serializers.CharField(allow_null=True, help_text="The dimension that it is a multiple of.")
    may_be_limited = serializers.BooleanField(help_text="`envelope.dims` may name it.")


class DomainSerializer(Serializer):
    """The calls that a kernel must get right, unless its envelope leaves them out."""

    sizes = serializers.DictField(child=SizeSerializer())
    scalars = serializers.DictField(child=serializers.ListField(), help_text="Values that are tried, in rising order.")
    magnitudes = _words(help_text="The inputs that are scaled up and down as far as the result fits its dtype.")
    distributions = _words(help_text="The kinds of values that are drawn, besides ordinary ones.")
    features = _words(help_text="The arguments that are 0 or None unless used. `envelope.without` may name them.")
    variants = serializers.DictField(help_text="The switches of `envelope.variants`, with their defaults.")


class OperatorSerializer(Serializer):
    name = serializers.CharField(source="spec.name", help_text="The `operator` of kernel.toml.")
    url = PageURLField()
    title = serializers.CharField(source="spec.title")
    summary = serializers.CharField(source="spec.summary")
    signature = serializers.CharField(source="spec.signature")
    formula = serializers.CharField(source="spec.formula")
    parts = _words(help_text="The operators of a fusion, in order. Otherwise it is empty.")
    arguments = ArgumentSerializer(many=True)
    outputs = _words(source="spec.outputs", help_text="One that has an argument's name is written in place.")
    domain = DomainSerializer()
    engines = _words(source="spec.seats", help_text="Those that have a seat for it.")


class ServedCallSerializer(Serializer):
    target = serializers.CharField()
    dtype = serializers.CharField()
    seat = serializers.CharField()
    dims = serializers.DictField(child=serializers.IntegerField())
    scalars = serializers.DictField()
    variants = serializers.DictField()
    calls = serializers.IntegerField(help_text="In one block of the target's workload.")


class WholeOperatorSerializer(OperatorSerializer):
    targets = _words(help_text="Those that call it, and so that a claim on it can name.")
    served = ServedCallSerializer(many=True)
    reference = serializers.DictField(child=serializers.CharField(), help_text="The reference's source, by file.")
    examples = _words(help_text="The shipped submissions to start from.")


class Operators(Resource):
    serializer_class = OperatorSerializer
    lookup_url_kwarg = "operator"
    lookup_value_converter = "name"

    def list(self, request: Request) -> Response:
        """List the operators, and then the fusions, with their signatures and domains."""
        names = (*operators.names(), *operators.fusions())
        return self.respond_page([Description(operators.spec(name), []) for name in names])

    @extend_schema(responses=WholeOperatorSerializer)
    def retrieve(self, request: Request, operator: str) -> Response:
        """Get an operator or a fusion, with its reference and the calls that each target makes to it."""
        if not operators.is_known(name := operator.lower()):
            raise Http404
        return self.respond(Description(operators.spec(name), [*all_targets().values()]), WholeOperatorSerializer)
