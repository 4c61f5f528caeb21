"""The tag that links to the roofline calculator with given inputs."""

from collections.abc import Mapping

from django import template
from django.urls import reverse
from django.utils.http import urlencode

register = template.Library()


@register.simple_tag
def roofline_url(*inputs: Mapping[str, object], **more: object) -> str:
    merged = {name: str(value) for each in (*inputs, more) for name, value in each.items()}
    return f"{reverse('roofline-calculator')}?{urlencode(merged)}"
