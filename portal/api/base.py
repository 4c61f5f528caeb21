"""The view set and the serializer fields that all resources share."""

from collections.abc import Mapping
from math import isfinite
from typing import Any, cast

from django.contrib.auth.models import User
from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from portal.core.links import absolute
from portal.reviews.models import Review, Revision

MAX_ENTRIES = 1000

Serializer = serializers.Serializer[Any]


class Resource(GenericViewSet[Any]):
    lookup_value_converter = "int"

    @property
    def user(self) -> User:
        """The signed-in user. The permission class keeps visitors from every endpoint that reads this."""
        return cast(User, self.request.user)

    @property
    def review(self) -> Review:
        return get_object_or_404(Review, pk=self.kwargs["review"])

    @property
    def revision(self) -> Revision:
        return get_object_or_404(self.review.revisions, number=self.kwargs["number"])

    def body(self, serializer: type[Serializer], *, partial: bool = False) -> dict[str, Any]:
        """Return the request's body as validated by `serializer`."""
        data = self.request.data
        # A field's own `max_length` is checked only after each of its entries.
        for name, value in data.items() if isinstance(data, dict) else ():
            if isinstance(value, list | dict) and len(value) > MAX_ENTRIES:
                raise serializers.ValidationError({name[:100]: [f"Has more than {MAX_ENTRIES:,} entries."]})
        return _validated(serializer(data=data, partial=partial))

    def query(self, serializer: type[Serializer]) -> dict[str, Any]:
        """Return the query string as validated by `serializer`."""
        return _validated(serializer(data=self.request.query_params.dict()))

    def respond(self, item: object, serializer: type[Serializer] | None = None, status: int = 200) -> Response:
        return Response(
            (serializer or self.get_serializer_class())(item, context={"request": self.request}).data, status
        )

    def respond_page(self, items: Any, serializer: type[Serializer] | None = None) -> Response:
        page, context = self.paginate_queryset(items), {"request": self.request}
        shown = (serializer or self.get_serializer_class())(page, many=True, context=context)
        return self.get_paginated_response(shown.data)


class PageURLField(serializers.URLField):
    """The absolute URL of an object's HTML page."""

    def __init__(self, source: str | None = "get_absolute_url", **options: Any) -> None:
        super().__init__(source=source, read_only=True, **options)

    def to_representation(self, value: str) -> str:
        return absolute(value, self.context["request"])


class FiniteFloatField(serializers.FloatField):
    """A float that is null where it is infinite, since JSON has no infinity."""

    def to_representation(self, value: float) -> Any:
        return value if isfinite(value) else None


class BaselineField(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        explained = "The engine, version, head, GPU and workload of the timings. Empty if nothing was timed."
        super().__init__(read_only=True, help_text=explained, **options)


class KernelRangeSerializer(Serializer):
    """The largest calls that a kernel got right. A head's wheel leaves larger ones to the engine."""

    sizes = serializers.DictField(child=serializers.IntegerField(), help_text="By dimension, or a scalar such as `k`.")
    products = serializers.DictField(child=serializers.IntegerField(), help_text="By names such as `tokens*vocab`.")
    extents = serializers.DictField(child=serializers.IntegerField(), help_text="In elements, by argument.")


class RangeSerializer(KernelRangeSerializer):
    """The largest calls that a submission got right. A change of several kernels has them under `parts`."""

    parts = serializers.DictField(child=KernelRangeSerializer(), help_text="By operator. Empty for one kernel.")


class IntervalSerializer(Serializer):
    """A figure with its 99% interval."""

    value = FiniteFloatField()
    low = FiniteFloatField()
    high = FiniteFloatField(allow_null=True)


class ReasonSerializer(Serializer):
    reason = serializers.CharField(required=False, allow_blank=True, default="")


def filter_arguments(values: Mapping[str, Any], lookups: Mapping[str, str]) -> dict[str, Any]:
    """Turn the query's values into keyword arguments of `QuerySet.filter`, leaving out those not given."""
    return {lookup: values[name] for name, lookup in lookups.items() if name in values}


def _validated(serializer: Serializer) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
