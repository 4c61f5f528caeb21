"""Filters that format figures which span many powers of ten. Prefixes are decimal, as on data sheets."""

from django import template

register = template.Library()


@register.filter
def figure(value: float) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


@register.filter
def size(count: float) -> str:
    return _scaled(count, "B", "kB", "MB", "GB", "TB", "PB")


@register.filter
def duration(seconds: float) -> str:
    return _scaled(seconds * 1e9, "ns", "µs", "ms", "s")


@register.filter
def flops(count: float) -> str:
    return _scaled(count, "FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP")


@register.filter
def share(fraction: float) -> str:
    return f"{figure(fraction * 100)}%"


@register.filter
def grouped(count: int) -> str:
    return f"{count:,}"


def _scaled(value: float, *units: str) -> str:
    power = next((power for power in range(len(units)) if abs(value) < 999.5 * 1000**power), len(units) - 1)
    return f"{figure(value / 1000**power)} {units[power]}"
