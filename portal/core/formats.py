"""Template filters for figures and source code."""

from django import template
from django.utils.safestring import SafeString, mark_safe

from knowledge.highlighting import highlight

register = template.Library()


@register.filter
def gain(ratio: float) -> str:
    return f"{ratio:.3f}×" if ratio < 10 else f"{ratio:,.1f}×"


@register.filter
def speedup(ratio: float) -> str:
    return f"{ratio:,.2f}×"


@register.filter
def percent(fraction: float) -> str:
    return f"{fraction:.1%}"


@register.filter
def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.10g} ms"


@register.filter
def exact_percent(fraction: float) -> str:
    """Format a fraction without rounding it, for a threshold that somebody chose."""
    return f"{fraction * 100:g}%"


def highlighted_lines(text: str, filename: str) -> list[SafeString]:
    """Return each line as HTML."""
    # A string that is never closed, as where a hunk ends inside a docstring, would take in the last line's end.
    html = highlight(text.removesuffix("\n"), filename.rpartition(".")[2])
    return [mark_safe(line) for line in html.split("\n")] if text else []


@register.filter
def highlighted(text: str, filename: str) -> SafeString:
    return mark_safe("".join(f'<span class="line">{line}\n</span>' for line in highlighted_lines(text, filename)))
